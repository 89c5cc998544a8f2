//! Starting, waiting for and cancelling a task. Every front door comes through here.

use std::sync::Arc;

use hansa_agent::Attachment;
use hansa_federation::now;
use hansa_models::{Caller, settings::SAMPLING};
use hansa_protocol::{Credits, Event, TaskId, TaskReport, wire::MAX_REQUEST_BYTES};
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Error, ErrorKind, Host, Result,
    api::Ask,
    config::Routing,
    envelope::{AgentRequest, MAX_SESSION_BYTES},
    local::Local,
    run::Run,
    tree::Tree,
};

const MAX_RUNNING: usize = 4096;
const EVENT_QUEUE: usize = 64;

/// A task in progress. Dropping it cancels the task.
pub struct Task {
    events: mpsc::Receiver<Event>,
    cancel: DropGuard,
}

impl Task {
    pub(crate) fn new(events: mpsc::Receiver<Event>, cancel: CancellationToken) -> Self {
        Self { events, cancel: cancel.drop_guard() }
    }

    /// Stops it. Its events go on to the report of what was done.
    pub fn cancel(&self) {
        self.cancel.token().cancel();
    }

    /// Makes it go on when it is dropped. [`Host::wait`] then gives its report.
    pub fn unattended(self) -> Self {
        self.cancel.disarm();
        Self::new(self.events, CancellationToken::new())
    }

    /// The next event. The last is [`Event::Finished`], unless the host stops first.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Waits for the report.
    pub async fn finish(mut self) -> Result<TaskReport> {
        while let Some(event) = self.next().await {
            if let Event::Finished(report) = event {
                return Ok(*report);
            }
        }
        Err(stopped())
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Unavailable, "the host stopped before the task finished")
}

/// A task that has not ended.
pub(crate) struct Running {
    pub(crate) cancel: CancellationToken,
    /// The name of the API key that started it.
    pub(crate) key: Option<String>,
    pub(crate) ended: CancellationToken,
}

impl Host {
    /// Starts a task. An error means that it could not start; how it ends is in its report.
    pub async fn ask(&self, ask: Ask) -> Result<Task> {
        let (events, cancel) = self.launch(ask, None).await?;
        Ok(Task::new(events, cancel))
    }

    /// Starts a task that goes on without its caller, and waits for its provider however long
    /// either host is away. It returns once the task is on the disk of the host that will run it.
    pub async fn detach(&self, ask: Ask) -> Result<TaskReport> {
        let handed_over = CancellationToken::new();
        let (mut events, _) = self.launch(ask, Some(handed_over.clone())).await?;
        let mut task = None;
        loop {
            tokio::select! {
                event = events.recv() => match event.ok_or_else(stopped)? {
                    Event::Started { task_id } => task = Some(task_id),
                    Event::Finished(report) => return Ok(*report),
                    _ => {}
                },
                () = handed_over.cancelled(), if task.is_some() => {
                    drop(events);
                    return self.task(&task.unwrap_or_default().to_string()).await;
                }
            }
        }
    }

    /// Waits for a task to end, and returns its report.
    pub async fn wait(&self, id: &str) -> Result<TaskReport> {
        let task = self.find_task(id).await?;
        let ended = self.0.running.lock().get(&task).map(|running| running.ended.clone());
        if let Some(ended) = ended {
            self.0.stopping.run_until_cancelled(ended.cancelled()).await.ok_or_else(stopped)?;
        }
        self.own_task(task).await
    }

    /// A provider keeps no answer to wait for, and cancelling is the client's choice.
    async fn own_task(&self, task: TaskId) -> Result<TaskReport> {
        let report = self.task(&task.to_string()).await?;
        let Some(client) = &report.client else { return Ok(report) };
        Err(Error::refused(format!(
            "task {task} is {client}'s, so only that host can wait for it or cancel it; `hansa \
             tasks show` says how it stands"
        )))
    }

    async fn launch(
        &self,
        mut ask: Ask,
        handed_over: Option<CancellationToken>,
    ) -> Result<(mpsc::Receiver<Event>, CancellationToken)> {
        check(&ask)?;
        self.require_open(ask.id.is_some()).await?;
        let (local, cancel) = (self.local(), self.until_paused()?);
        ask.text = local.kit.secrets.redact(ask.text);
        ask.skill = ask.skill.map(|name| name.trim().to_lowercase());
        let matched = self.match_skill(&ask, &local).await;
        let is_auto = local.values.federation.routing == Routing::Auto;
        // With a match, the plan is only for the case that its peer declines.
        let plan = match self.plan(&ask, &local).await {
            Err(error) if matched.is_none() || !is_auto => return Err(error),
            plan => plan,
        };
        let mut report = TaskReport::new(ask.id.unwrap_or_else(|| TaskId(rand::random())), now());
        report.session = ask.session.clone().unwrap_or_else(|| report.task_id.to_string());
        (report.prompt, report.max_cost_micro) = (ask.text.clone(), ask.max_cost_micro);
        let mut run = self.new_run(local, report.task_id, ask.max_cost_micro);
        (run.tree.handed_over, run.tree.key) = (handed_over, ask.key);
        (run.tree.max_tokens, run.tree.sampling) = (ask.max_tokens, ask.sampling);
        run.tree.bill().adapted = ask.adapted;
        let (caller, events) = self.admit(&run, &mut report, cancel.clone())?;
        let (run, files) = (Arc::new(run), ask.files.into_iter().map(|file| file.0).collect());
        let request = AgentRequest {
            text: ask.text,
            session: report.session.clone(),
            skill: ask.skill,
            files,
            ..AgentRequest::default()
        };
        self.spawn(async move {
            let outcome = run.work((plan, matched), request, &mut report, &caller).await;
            run.conclude(report, outcome, caller).await;
        });
        Ok((events, cancel))
    }

    /// Counts a new task as running, if there is room.
    pub(crate) fn admit(
        &self,
        run: &Run,
        report: &mut TaskReport,
        cancel: CancellationToken,
    ) -> Result<(Caller, mpsc::Receiver<Event>)> {
        if self.0.running.lock().len() >= MAX_RUNNING {
            let busy = format!("{MAX_RUNNING} tasks are running, which is the limit; try again");
            return Err(Error::new(ErrorKind::Unavailable, busy));
        }
        report.key = run.tree.key_name().map(Into::into);
        let registered = self.register(report, cancel.clone());
        // A key that was revoked since its request came in missed this task.
        if run.tree.key.as_ref().is_some_and(|key| key.revoked().is_cancelled()) {
            cancel.cancel();
        }
        Ok(registered)
    }

    pub(crate) fn new_run(
        &self,
        local: Arc<Local>,
        task: TaskId,
        max_cost: Option<Credits>,
    ) -> Run {
        let tree = Tree::new(task, max_cost, local.values.defaults.limits.credits);
        Run { host: self.clone(), local, tree }
    }

    /// Cancels a running task. What was already written is kept, and paid for.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let task = match id.parse() {
            Ok(task) => task,
            Err(_) => self.find_task(id).await?,
        };
        let running = self.0.running.lock().get(&task).map(|running| running.cancel.cancel());
        if running.is_none() {
            self.own_task(task).await?;
        }
        running.ok_or_else(|| Error::refused(format!("task {task} has already ended")))
    }

    pub(crate) fn register(
        &self,
        report: &TaskReport,
        cancel: CancellationToken,
    ) -> (Caller, mpsc::Receiver<Event>) {
        let (sender, events) = mpsc::channel(EVENT_QUEUE);
        let (key, ended) = (report.key.clone(), CancellationToken::new());
        let running = Running { cancel: cancel.clone(), key, ended };
        self.0.running.lock().insert(report.task_id, running);
        (Caller { events: sender, cancel }, events)
    }
}

pub(crate) fn check(ask: &Ask) -> Result<()> {
    if ask.text.trim().is_empty() {
        Err(Error::invalid("the task has no text"))
    } else if ask.text.len() > MAX_REQUEST_BYTES {
        Err(Error::invalid(format!("a task may hold at most {} MiB", MAX_REQUEST_BYTES >> 20)))
    } else if ask.session.as_ref().is_some_and(|s| s.is_empty() || s.len() > MAX_SESSION_BYTES) {
        Err(Error::invalid(format!("a session's name is 1 to {MAX_SESSION_BYTES} bytes")))
    } else if ask.max_tokens == Some(0) {
        Err(Error::invalid("max_tokens must be 1 or more"))
    } else {
        check_sampling(&ask.sampling).map_err(Error::invalid)?;
        let files: Vec<_> = ask.files.iter().map(|file| file.0.clone()).collect();
        Attachment::check(&files).map_err(Error::invalid)
    }
}

pub(crate) fn check_sampling(sampling: &Map<String, Value>) -> Result<(), String> {
    let other = sampling.keys().find(|name| !SAMPLING.contains(&name.as_str()));
    other.map_or(Ok(()), |name| Err(format!("an agent has no setting {name:.40?}")))
}

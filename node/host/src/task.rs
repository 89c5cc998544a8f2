//! A task from its start to its report. Every front door comes through here.

use futures::FutureExt;
use hansa_agent::{SessionKey, Turn};
use hansa_federation::now;
use hansa_ledger::Side;
use hansa_models::{Caller, Reply};
use hansa_protocol::{
    Event, Finish, Refusal, RefusalKind, Target, TaskId, TaskReport, TaskStatus,
    wire::MAX_REQUEST_BYTES,
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Error, ErrorKind, Host, Result,
    api::Ask,
    remote::{self, Bill, Remote, Wishes},
    route::Plan,
    serve::{AgentRequest, MAX_SESSION_BYTES},
    task_log,
};

const MAX_RUNNING: usize = 1024;
const EVENT_QUEUE: usize = 64;

/// A task in progress. Dropping it cancels the task.
pub struct Task {
    events: mpsc::Receiver<Event>,
    _cancel: DropGuard,
}

impl Task {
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
    cancel: CancellationToken,
    ended: CancellationToken,
}

impl Host {
    /// Starts a task. An error means that it could not start; how it ends is in its report.
    pub async fn ask(&self, ask: Ask) -> Result<Task> {
        let (events, cancel) = self.launch(ask, None).await?;
        Ok(Task { events, _cancel: cancel.drop_guard() })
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
        ask: Ask,
        handed_over: Option<CancellationToken>,
    ) -> Result<(mpsc::Receiver<Event>, CancellationToken)> {
        check(&ask)?;
        let plan = self.plan(&ask).await?;
        let mut report = TaskReport::new(TaskId(rand::random()), now());
        report.session = ask.session.clone().unwrap_or_else(|| report.task_id.to_string());
        report.agent = match &plan {
            Plan::Local { agent, .. } | Plan::PeerModel { agent, .. } => agent.id.clone(),
            Plan::PeerAgent { id, .. } => id.clone(),
        };
        report.prompt = ask.text;
        if self.0.running.lock().len() >= MAX_RUNNING {
            let busy = format!("{MAX_RUNNING} tasks are running, which is the limit; try again");
            return Err(Error::new(ErrorKind::Unavailable, busy));
        }
        let (caller, events) = self.register(report.task_id);
        let (host, cancel) = (self.clone(), caller.cancel.clone());
        let wishes = Wishes { max_cost: ask.max_cost_micro, handed_over };
        self.spawn(async move {
            let bill = Mutex::default();
            let outcome = host.work(plan, &mut report, &wishes, &bill, &caller).await;
            host.conclude(report, outcome, bill.into_inner(), caller).await;
        });
        Ok((events, cancel))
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

    fn register(&self, task: TaskId) -> (Caller, mpsc::Receiver<Event>) {
        let ((sender, events), cancel) = (mpsc::channel(EVENT_QUEUE), CancellationToken::new());
        self.0
            .running
            .lock()
            .insert(task, Running { cancel: cancel.clone(), ended: CancellationToken::new() });
        (Caller { events: sender, cancel }, events)
    }

    /// At shutdown a task is dropped, not cancelled, so that its order is collected at next start.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(self.0.stopping.clone().run_until_cancelled_owned(task).map(drop));
    }

    async fn work(
        &self,
        plan: Plan,
        report: &mut TaskReport,
        wishes: &Wishes,
        bill: &Mutex<Bill>,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        task_log::put(&self.0.db, report, None).await.map_err(Refusal::failed)?;
        let (task, max_tokens) = (report.task_id, self.local().values.defaults.max_tokens);
        caller.tell(Event::Started { task_id: task }).await;
        let turn =
            Turn { task, session: session(report), prompt: report.prompt.clone(), max_tokens };
        let sessions = &self.0.server.sessions;
        let remote = |candidates| {
            let federation = self.federation().map_err(Refusal::failed)?;
            Ok(Remote { federation, records: &self.0.records, task, candidates, wishes, bill })
        };
        match plan {
            Plan::Local { agent, name, model } => {
                (report.ran_on, report.model) = (Some(self.name()), Some(name));
                wishes.hand_over();
                agent.take_turn(turn, sessions, &*model, caller).await
            }
            Plan::PeerModel { agent, candidates } => {
                agent.take_turn(turn, sessions, &remote(candidates)?, caller).await
            }
            Plan::PeerAgent { candidates, .. } => {
                let request = AgentRequest { text: turn.prompt, session: turn.session.name };
                let request = serde_json::to_vec(&request).map_err(Refusal::failed)?;
                remote(candidates)?.order(request, max_tokens, caller).await
            }
        }
    }

    async fn conclude(
        &self,
        mut report: TaskReport,
        outcome: Result<Reply, Refusal>,
        bill: Bill,
        caller: Caller,
    ) {
        let provider = bill.provider.zip(self.0.federation.get());
        report.ran_on = provider.map(|(id, federation)| federation.name_of(id)).or(report.ran_on);
        (report.model, report.cost_micro) = (bill.model.or(report.model), bill.cost);
        match outcome {
            Ok(Reply { text, usage, finish }) => {
                if finish == Finish::Length {
                    caller.notice("the answer stops here, at its limit of tokens or credits").await;
                }
                let cancelled = finish == Finish::Cancelled;
                report.status = if cancelled { TaskStatus::Cancelled } else { TaskStatus::Done };
                (report.text, report.usage) = (text, usage);
            }
            Err(Refusal { kind, reason }) => {
                let interrupted = kind == RefusalKind::Interrupted;
                report.status =
                    if interrupted { TaskStatus::Interrupted } else { TaskStatus::Failed };
                report.error = Some(reason);
            }
        }
        if let Err(error) = task_log::put(&self.0.db, &report, bill.provider).await {
            tracing::error!(task = %report.task_id, %error, "the task's report cannot be stored");
        }
        self.0.running.lock().remove(&report.task_id).inspect(|running| running.ended.cancel());
        drop(caller.events.send(Event::Finished(report.into())).await);
    }

    /// Picks up the tasks that were running when the host last stopped.
    pub(crate) async fn resume_tasks(&self) -> Result<()> {
        for report in task_log::running(&self.0.db).await? {
            let (host, (caller, _)) = (self.clone(), self.register(report.task_id));
            self.spawn(async move {
                let bill = Mutex::default();
                let outcome = host.collect(&report, &bill, &caller).await;
                host.conclude(report, outcome, bill.into_inner(), caller).await;
            });
        }
        Ok(())
    }

    /// Collects the last order of a task, and finishes the turn that was waiting on it.
    async fn collect(
        &self,
        report: &TaskReport,
        bill: &Mutex<Bill>,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let stopped = || Refusal::new(RefusalKind::Interrupted, "the host stopped while it ran");
        let (federation, task) = (self.0.federation.get().ok_or_else(stopped)?, report.task_id);
        let deals = federation.read_books(move |books| books.deals_of(task)).await;
        let mut deals = deals.map_err(Refusal::failed)?.into_iter();
        let deal = deals.rfind(|deal| deal.key.side == Side::Client).ok_or_else(stopped)?;
        let reply =
            remote::resume(federation, (deal.key.peer, deal.key.task), bill, caller).await?;
        if matches!(deal.order.target, Target::Model(_)) && !reply.text.is_empty() {
            let (prompt, answer) = (report.prompt.clone(), reply.text.clone());
            let recorded = self.0.server.sessions.record(session(report), task, prompt, answer);
            recorded.await.map_err(Refusal::failed)?;
        }
        Ok(reply)
    }
}

fn session(report: &TaskReport) -> SessionKey {
    SessionKey { owner: None, agent: report.agent.clone(), name: report.session.clone() }
}

fn check(ask: &Ask) -> Result<()> {
    if ask.text.trim().is_empty() {
        Err(Error::invalid("the task has no text"))
    } else if ask.text.len() > MAX_REQUEST_BYTES {
        Err(Error::invalid(format!("a task may hold at most {} MiB", MAX_REQUEST_BYTES >> 20)))
    } else if ask.session.as_ref().is_some_and(|s| s.is_empty() || s.len() > MAX_SESSION_BYTES) {
        Err(Error::invalid(format!("a session's name is 1 to {MAX_SESSION_BYTES} bytes")))
    } else {
        Ok(())
    }
}

//! Runs peers' jobs on the host's [`Worker`], and turns what they say into inputs.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::FutureExt;
use hansa_protocol::{Event, MemoryAnswer, MemoryAsk, NodeId, Refusal, TaskId, wire::WINDOW_BYTES};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{Failure, Job, Served, exchange::Input};

const QUEUE: usize = 256;
/// The most that a job waits for its client to read, in all. A client must not keep a slot by
/// reading nothing, so after this the job runs on, and its result waits instead.
const READER_PATIENCE: Duration = Duration::from_secs(120);

/// What a federation needs from its host: something to do the work.
#[async_trait]
pub trait Worker: Send + Sync + 'static {
    /// Runs one job. The [`Event::Text`]s sent to `events` are its result. When `cancel` fires
    /// it returns soon, with the usage so far.
    async fn run(
        &self,
        job: Job,
        events: mpsc::Sender<Event>,
        cancel: CancellationToken,
    ) -> Result<Served, Failure>;

    /// Answers a member's question about shared memory. Each member asks one at a time.
    async fn answer(&self, member: NodeId, ask: MemoryAsk) -> MemoryAnswer;
}

/// Cancels a running job, and slows it to its reader's pace.
struct JobHandle {
    cancel: CancellationToken,
    /// How much of the result its client has collected; `u64::MAX` while the client is away.
    collected: watch::Sender<u64>,
}

pub(crate) struct Jobs {
    worker: Arc<dyn Worker>,
    tasks: JoinSet<()>,
    running: HashMap<(NodeId, TaskId), JobHandle>,
    sender: mpsc::Sender<Input>,
    reports: mpsc::Receiver<Input>,
}

impl Jobs {
    pub(crate) fn new(worker: Arc<dyn Worker>) -> Self {
        let (sender, reports) = mpsc::channel(QUEUE);
        Self { worker, tasks: JoinSet::new(), running: HashMap::new(), sender, reports }
    }

    pub(crate) fn start(&mut self, job: Job) {
        while self.tasks.try_join_next().is_some() {}
        let cancel = CancellationToken::new();
        let (collected, pace) = watch::channel(0);
        self.running
            .insert((job.client, job.task), JobHandle { cancel: cancel.clone(), collected });
        self.tasks.spawn(run(self.worker.clone(), job, self.sender.clone(), cancel, pace));
    }

    pub(crate) fn stop(&mut self, client: NodeId, task: TaskId) {
        if let Some(handle) = self.running.get(&(client, task)) {
            handle.cancel.cancel();
        }
    }

    pub(crate) fn collected(&self, client: NodeId, task: TaskId, bytes: u64) {
        if let Some(handle) = self.running.get(&(client, task)) {
            handle.collected.send_replace(bytes);
        }
    }

    /// Lets the jobs of a client that has gone run to their end.
    pub(crate) fn release(&self, client: NodeId) {
        let theirs = self.running.keys().filter(|(of, _)| *of == client);
        theirs.for_each(|(_, task)| self.collected(client, *task, u64::MAX));
    }

    /// Aborts every job without waiting for its report, and returns each one's client and task.
    pub(crate) fn stop_all(&mut self) -> impl Iterator<Item = (NodeId, TaskId)> + use<> {
        std::mem::replace(self, Self::new(self.worker.clone())).running.into_keys()
    }

    /// Waits for the jobs to say something, and adds all that they have said to `inputs`.
    pub(crate) async fn reports(&mut self, inputs: &mut Vec<Input>) {
        let before = inputs.len();
        self.reports.recv_many(inputs, QUEUE).await;
        for input in inputs.iter().skip(before) {
            if let Input::Done(client, task, _) = input {
                self.running.remove(&(*client, *task));
            }
        }
    }
}

async fn run(
    worker: Arc<dyn Worker>,
    job: Job,
    reports: mpsc::Sender<Input>,
    cancel: CancellationToken,
    mut collected: watch::Receiver<u64>,
) {
    let client = job.client;
    let task = job.task;
    let (sender, mut events) = mpsc::channel(QUEUE);
    // A job that panics must still give its slot back.
    let work = AssertUnwindSafe(worker.run(job, sender, cancel.clone())).catch_unwind();
    let forward = async {
        let mut batch = Vec::new();
        let mut written = 0;
        let mut patience = READER_PATIENCE;
        while events.recv_many(&mut batch, QUEUE).await > 0 {
            let mut output = String::new();
            for event in batch.drain(..) {
                let notice = match event {
                    Event::Text { text } => {
                        output.push_str(&text);
                        continue;
                    }
                    Event::Notice { text } => text,
                    // Arguments may name what the owner has not shared.
                    Event::Tool { tool, .. } => format!("using {tool}"),
                    Event::Approval { tool, .. } => {
                        format!("{tool} waits for its owner's approval")
                    }
                    Event::Download { done, total, .. } => {
                        format!("downloading its model: {}%", done * 10 / total.max(1) * 10)
                    }
                    _ => continue,
                };
                drop(reports.send(Input::Notice(client, task, notice)).await);
            }
            if !output.is_empty() {
                written += output.len() as u64;
                drop(reports.send(Input::Output(client, task, output)).await);
            }
            let since = Instant::now();
            let due = written.saturating_sub(WINDOW_BYTES);
            let caught_up = cancel.run_until_cancelled(collected.wait_for(|bytes| *bytes >= due));
            drop(tokio::time::timeout(patience, caught_up).await);
            patience = patience.saturating_sub(since.elapsed());
        }
    };
    let (served, ()) = tokio::join!(work, forward);
    let served = served.unwrap_or_else(|_| Err(Refusal::failed("the job crashed").into()));
    drop(reports.send(Input::Done(client, task, served)).await);
}

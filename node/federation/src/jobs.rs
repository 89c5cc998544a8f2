//! Runs peers' jobs on the host's [`Worker`], and turns what they say into inputs.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use futures::FutureExt;
use hansa_protocol::{Event, MemoryAnswer, MemoryAsk, NodeId, Refusal, TaskId};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{Job, Served, exchange::Input};

const QUEUE: usize = 256;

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
    ) -> Result<Served, Refusal>;

    /// Answers a member's question about shared memory. Each member asks one at a time.
    async fn answer(&self, member: NodeId, ask: MemoryAsk) -> MemoryAnswer;
}

pub(crate) struct Jobs {
    worker: Arc<dyn Worker>,
    tasks: JoinSet<()>,
    cancels: HashMap<(NodeId, TaskId), CancellationToken>,
    sender: mpsc::Sender<Input>,
    reports: mpsc::Receiver<Input>,
}

impl Jobs {
    pub(crate) fn new(worker: Arc<dyn Worker>) -> Self {
        let (sender, reports) = mpsc::channel(QUEUE);
        Self { worker, tasks: JoinSet::new(), cancels: HashMap::new(), sender, reports }
    }

    pub(crate) fn start(&mut self, job: Job) {
        while self.tasks.try_join_next().is_some() {}
        let cancel = CancellationToken::new();
        self.cancels.insert((job.client, job.task), cancel.clone());
        self.tasks.spawn(run(self.worker.clone(), job, self.sender.clone(), cancel));
    }

    pub(crate) fn stop(&mut self, client: NodeId, task: TaskId) {
        if let Some(cancel) = self.cancels.get(&(client, task)) {
            cancel.cancel();
        }
    }

    /// Drops every job unheard, and returns their names.
    pub(crate) fn stop_all(&mut self) -> impl Iterator<Item = (NodeId, TaskId)> + use<> {
        std::mem::replace(self, Self::new(self.worker.clone())).cancels.into_keys()
    }

    /// Waits for the jobs to say something, and adds all that they have said to `inputs`.
    pub(crate) async fn reports(&mut self, inputs: &mut Vec<Input>) {
        let before = inputs.len();
        self.reports.recv_many(inputs, QUEUE).await;
        for input in inputs.iter().skip(before) {
            if let Input::Done(client, task, _) = input {
                self.cancels.remove(&(*client, *task));
            }
        }
    }
}

async fn run(
    worker: Arc<dyn Worker>,
    job: Job,
    reports: mpsc::Sender<Input>,
    cancel: CancellationToken,
) {
    let (client, task) = (job.client, job.task);
    let (sender, mut events) = mpsc::channel(QUEUE);
    // A job that panics must still give its slot back.
    let work = AssertUnwindSafe(worker.run(job, sender, cancel)).catch_unwind();
    let forward = async {
        let mut batch = Vec::new();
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
                drop(reports.send(Input::Output(client, task, output)).await);
            }
        }
    };
    let (served, ()) = tokio::join!(work, forward);
    let served = served.unwrap_or_else(|_| Err(Refusal::failed("the job crashed")));
    drop(reports.send(Input::Done(client, task, served)).await);
}

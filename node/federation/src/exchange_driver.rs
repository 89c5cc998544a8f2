//! Drives the exchange: passes text on at once, commits the other inputs in batches, and acts on
//! each batch when it is on disk.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use hansa_protocol::{
    Credits, NodeId, Refusal, RefusalKind, TaskId,
    wire::{FromClient, FromProvider, Message},
};
use hansa_store::StoreError;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot, watch},
    time::{self, Instant, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Command, Terms, Worker,
    delegation::Progress,
    exchange::{Effect, Input, OrderEvent, Statement, TICK},
    jobs::Jobs,
    ledger_store::{LedgerStore, SharedExchange},
    outbox::Outbox,
};

const QUEUE: usize = 1024;
const BATCH: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);
/// How long inputs that [can wait](Input::can_wait) do so.
const LINGER: Duration = Duration::from_millis(20);
const RETRY_STORE: Duration = Duration::from_secs(1);

pub(crate) enum Request {
    Input(Input),
    LinkUp(NodeId, Outbox),
    /// Names the link, since the peer may have a newer one.
    LinkDown(NodeId, u64),
    /// The permit bounds the bytes that one link has waiting here.
    FromLink(NodeId, u64, Input, OwnedSemaphorePermit),
    /// Handles the input, and reports on the task from then on.
    Follow(NodeId, TaskId, watch::Sender<Progress>, Input),
    Command(NodeId, Command, oneshot::Sender<Result<Credits, Refusal>>),
    Statement(oneshot::Sender<Result<Statement, StoreError>>),
    IsServing(oneshot::Sender<bool>),
}

/// How other tasks reach the [`ExchangeDriver`].
#[derive(Clone)]
pub(crate) struct ExchangeHandle {
    requests: mpsc::Sender<Request>,
    /// How many tasks are running or queued for peers.
    pub(crate) load: watch::Receiver<u32>,
}

impl ExchangeHandle {
    /// After shutdown the request is dropped, and so is any channel inside it.
    pub(crate) async fn send(&self, request: Request) {
        drop(self.requests.send(request).await);
    }
}

/// The inputs that wait for the next commit.
#[derive(Default)]
struct Batch {
    inputs: Vec<Input>,
    permits: Vec<OwnedSemaphorePermit>,
    /// When it must be committed, if it has begun to wait.
    due: Option<Instant>,
}

impl Batch {
    fn is_due(&mut self, now: Instant) -> bool {
        !self.inputs.is_empty()
            && (self.inputs.len() >= BATCH
                || !self.inputs.iter().all(Input::can_wait)
                || *self.due.get_or_insert(now + LINGER) <= now)
    }
}

/// A batch that is being written.
struct Commit {
    effects: BoxFuture<'static, Result<Vec<Effect>, StoreError>>,
    /// The clients' orders that start or end in it.
    orders: Vec<(NodeId, TaskId)>,
    _permits: Vec<OwnedSemaphorePermit>,
}

/// The task that owns the exchange, its links and its running jobs.
pub(crate) struct ExchangeDriver {
    ledger: LedgerStore,
    terms: Arc<Terms>,
    allowance: watch::Receiver<Credits>,
    /// The exchange, or the error after which it must be loaded again.
    exchange: Result<Arc<SharedExchange>, StoreError>,
    needs_ticks: bool,
    pending: Batch,
    commit: Option<Commit>,
    links: HashMap<NodeId, Outbox>,
    followers: HashMap<TaskId, (NodeId, watch::Sender<Progress>)>,
    commands: HashMap<TaskId, oneshot::Sender<Result<Credits, Refusal>>>,
    jobs: Jobs,
    load: watch::Sender<u32>,
    requests: mpsc::Receiver<Request>,
}

impl ExchangeDriver {
    pub(crate) async fn open(
        ledger: LedgerStore,
        terms: Arc<Terms>,
        mut allowance: watch::Receiver<Credits>,
        worker: Arc<dyn Worker>,
    ) -> Result<(Self, ExchangeHandle), StoreError> {
        let exchange = Ok(ledger.load(terms.clone()).await?);
        allowance.mark_changed();
        let (sender, requests) = mpsc::channel(QUEUE);
        let load = watch::Sender::new(0);
        let handle = ExchangeHandle { requests: sender, load: load.subscribe() };
        let jobs = Jobs::new(worker);
        let driver = Self {
            ledger,
            terms,
            allowance,
            exchange,
            needs_ticks: true,
            pending: Default::default(),
            commit: None,
            links: Default::default(),
            followers: Default::default(),
            commands: Default::default(),
            jobs,
            load,
            requests,
        };
        Ok((driver, handle))
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        let mut ticks = time::interval(TICK);
        let mut sweeps = time::interval(SWEEP_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut requests = Vec::new();
        let mut reports = Vec::new();
        loop {
            let has_room = self.pending.inputs.len() < BATCH;
            let was_failed = self.exchange.is_err();
            let shared = self.exchange.as_ref().ok();
            let early = OptionFuture::from(shared.map(|shared| shared.has_early.notified()));
            let due = self.pending.due.filter(|_| self.commit.is_none());
            let commit = OptionFuture::from(self.commit.as_mut().map(|it| &mut it.effects));
            tokio::select! {
                _ = self.requests.recv_many(&mut requests, BATCH), if has_room => {}
                () = self.jobs.reports(&mut reports), if has_room => {}
                Some(()) = early => self.perform_early().await,
                Some(committed) = commit => self.committed(committed).await,
                Some(()) = OptionFuture::from(due.map(time::sleep_until)) => {}
                _ = ticks.tick(), if self.needs_ticks => self.tick().await,
                _ = sweeps.tick() => self.pending.inputs.push(Input::Sweep),
                () = time::sleep(RETRY_STORE), if was_failed => {}
                () = stop.cancelled() => break,
            }
            if was_failed {
                self.exchange = self.ledger.load(self.terms.clone()).await;
                self.needs_ticks = self.exchange.is_ok();
                self.allowance.mark_changed();
            }
            // Before the requests, so that an order that follows a raise on its link can spend it.
            if self.exchange.is_ok() && self.allowance.has_changed().unwrap_or(false) {
                let allowance = *self.allowance.borrow_and_update();
                self.stream_or_queue(Input::Allowance(allowance)).await;
            }
            for report in reports.drain(..) {
                self.stream_or_queue(report).await;
            }
            for request in requests.drain(..) {
                self.take(request).await;
            }
            if self.pending.is_due(Instant::now()) {
                self.begin_commit();
            }
        }
        self.pending.inputs.push(Input::Tick);
        self.flush().await;
    }

    async fn tick(&mut self) {
        // Ticks that piled up behind a slow disk would pass for the peers' silence.
        if self.pending.inputs.iter().any(|input| matches!(input, Input::Tick)) {
            return;
        }
        let moving = self.links.iter().filter(|(_, link)| link.take_progress());
        for peer in moving.map(|(peer, _)| *peer).collect::<Vec<_>>() {
            self.stream_or_queue(Input::Progress(peer)).await;
        }
        // An order that nobody follows any more is collected at the provider's pace.
        let abandoned = self.followers.extract_if(|_, (_, follower)| follower.is_closed());
        let reads = abandoned.map(|(task, (peer, _))| Input::Read(peer, task, u64::MAX));
        self.pending.inputs.extend(reads.chain([Input::Tick]));
    }

    async fn take(&mut self, request: Request) {
        let is_current = |peer, link| self.links.get(&peer).is_some_and(|now| now.link == link);
        match request {
            Request::Input(input) => {
                if let Input::Terms(terms) = &input {
                    self.terms = terms.clone();
                }
                self.pending.inputs.push(input);
            }
            Request::LinkUp(peer, outbox) => {
                // Nothing that is meant for the old link may go out on the new one.
                self.flush().await;
                if let Some(old) = self.links.insert(peer, outbox) {
                    old.close("a newer link replaces this one".into());
                }
                self.pending.inputs.push(Input::LinkUp(peer));
                self.flush().await;
            }
            Request::LinkDown(peer, link) if is_current(peer, link) => {
                self.links.remove(&peer);
                self.jobs.release(peer);
                self.pending.inputs.push(Input::LinkDown(peer));
            }
            Request::FromLink(peer, link, input, permit) if is_current(peer, link) => {
                if let Input::Message(_, Message::Client(task, FromClient::Collect(bytes))) = input
                {
                    self.jobs.collected(peer, task, bytes);
                }
                if !self.stream_or_queue(input).await {
                    self.pending.permits.push(permit);
                }
            }
            Request::LinkDown(..) | Request::FromLink(..) => {}
            Request::IsServing(reply) => {
                self.flush().await;
                let Ok(shared) = &self.exchange else { return };
                reply.send(shared.state.lock().await.exchange.is_serving()).ok();
            }
            Request::Follow(provider, task, progress, input @ Input::Watch(..)) => {
                // Watching repeats the text so far, which no other input must also report.
                self.flush().await;
                self.followers.insert(task, (provider, progress));
                self.pending.inputs.push(input);
                self.flush().await;
            }
            Request::Follow(provider, task, progress, input) => {
                self.followers.insert(task, (provider, progress));
                self.pending.inputs.push(input);
            }
            Request::Command(peer, command, reply) => {
                let id = TaskId(rand::random());
                self.commands.insert(id, reply);
                self.pending.inputs.push(Input::Command(id, peer, command));
            }
            Request::Statement(reply) => {
                self.flush().await;
                drop(reply.send(match &self.exchange {
                    Ok(shared) => Ok(shared.state.lock().await.exchange.statement()),
                    Err(error) => Err(error.clone()),
                }));
            }
        }
    }

    /// Handles an input now if it needs no storage, and says so. Otherwise it waits for a commit.
    async fn stream_or_queue(&mut self, input: Input) -> bool {
        let Ok(shared) = &self.exchange else {
            self.pending.inputs.push(input);
            return false;
        };
        let mut state = shared.state.lock().await;
        let mut effects = std::mem::take(&mut state.early);
        let unhandled = state.exchange.stream(input, &mut effects);
        drop(state);
        effects.into_iter().for_each(|effect| self.perform(effect));
        unhandled.map(|input| self.pending.inputs.push(input)).is_none()
    }

    async fn perform_early(&mut self) {
        let Ok(shared) = &self.exchange else { return };
        let mut state = shared.state.lock().await;
        let effects = std::mem::take(&mut state.early);
        let load = u32::try_from(state.exchange.open_tasks()).unwrap_or(u32::MAX);
        self.needs_ticks = state.exchange.needs_ticks();
        drop(state);
        self.load.send_if_modified(|old| std::mem::replace(old, load) != load);
        effects.into_iter().for_each(|effect| self.perform(effect));
    }

    fn begin_commit(&mut self) {
        if self.commit.is_some() || self.pending.inputs.is_empty() {
            return;
        }
        let Batch { inputs, permits, .. } = std::mem::take(&mut self.pending);
        let orders = inputs.iter().filter_map(client_order).collect();
        match self.exchange.clone() {
            Ok(shared) => {
                let effects = self.ledger.commit(shared, inputs).boxed();
                self.commit = Some(Commit { effects, orders, _permits: permits });
            }
            Err(error) => self.reset_after_failure(error, orders),
        }
    }

    async fn committed(&mut self, committed: Result<Vec<Effect>, StoreError>) {
        let orders = self.commit.take().map(|commit| commit.orders).unwrap_or_default();
        match committed {
            Ok(effects) => {
                self.perform_early().await;
                effects.into_iter().for_each(|effect| self.perform(effect));
            }
            Err(error) => self.reset_after_failure(error, orders),
        }
    }

    /// Returns once every input so far has been committed and acted on.
    async fn flush(&mut self) {
        self.begin_commit();
        while let Some(commit) = &mut self.commit {
            let committed = (&mut commit.effects).await;
            self.committed(committed).await;
            self.begin_commit();
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Send(peer, message) => {
                if let Some(link) = self.links.get(&peer) {
                    link.send(message);
                }
            }
            Effect::Close(peer, reason) => {
                if let Some(link) = self.links.remove(&peer) {
                    tracing::warn!(%peer, reason, "closing the link");
                    link.close(reason);
                }
            }
            Effect::Update(task, update) => {
                let last = matches!(update, OrderEvent::Withheld(_) | OrderEvent::Closed(_));
                if let Some((_, follower)) = self.followers.get(&task) {
                    follower.send_modify(|progress| progress.apply(update));
                }
                if last {
                    self.followers.remove(&task);
                }
            }
            Effect::CommandDone(id, result) => {
                drop(self.commands.remove(&id).map(|to| to.send(result)))
            }
            Effect::Run(job) => self.jobs.start(job),
            Effect::Stop(client, task) => self.jobs.stop(client, task),
        }
    }

    /// Forgets all that the failed commit may have lost, as a crash would. Each client hears why,
    /// for its running tasks and for the `orders` that started or ended in that commit.
    fn reset_after_failure(&mut self, error: StoreError, mut orders: Vec<(NodeId, TaskId)>) {
        tracing::error!(%error, "the ledger cannot be written; refusing work until it can");
        let reason = format!("its ledger cannot be written: {error}");
        // What waits for the next commit came after the lost one, and belongs to the same links.
        let waiting = std::mem::take(&mut self.pending).inputs;
        orders.extend(waiting.iter().filter_map(client_order));
        for (client, task) in orders.into_iter().chain(self.jobs.stop_all()) {
            let ended = FromProvider::Ended(Refusal::new(RefusalKind::Interrupted, &reason));
            self.perform(Effect::Send(client, Message::Provider(task, ended)));
        }
        self.links.drain().for_each(|(_, link)| link.close(reason.clone()));
        let refusal = Refusal::failed(format!("this host's ledger cannot be written: {error}"));
        for (_, (_, follower)) in self.followers.drain() {
            follower
                .send_modify(|progress| progress.apply(OrderEvent::Closed(Err(refusal.clone()))));
        }
        self.commands.drain().for_each(|(_, reply)| drop(reply.send(Err(refusal.clone()))));
        self.needs_ticks = false;
        self.exchange = Err(error);
    }
}

/// The client's order that an input starts or ends.
fn client_order(input: &Input) -> Option<(NodeId, TaskId)> {
    match input {
        Input::Message(peer, Message::Client(task, FromClient::Order { .. }))
        | Input::Done(peer, task, _) => Some((*peer, *task)),
        _ => None,
    }
}

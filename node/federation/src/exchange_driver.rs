//! Drives the [`Exchange`]: gathers inputs, commits them as one transaction, and only then acts.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hansa_ledger::Tables;
use hansa_protocol::{
    Charter, Credits, HostKey, NodeId, Refusal, RefusalKind, Sealer, TaskId, Verified,
    wire::{FromClient, FromProvider, Message},
};
use hansa_store::{Database, StoreError};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot, watch},
    time::{self, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Command, Terms, Worker,
    delegation::Progress,
    exchange::{Effect, Exchange, Input, OrderEvent, Statement, TICK},
    jobs::Jobs,
    now,
    outbox::Outbox,
};

const QUEUE: usize = 1024;
const BATCH: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);
const RETRY_STORE: Duration = Duration::from_secs(1);

pub(crate) enum Request {
    Input(Input),
    LinkUp(NodeId, Outbox),
    /// Names the link, since the peer may have a newer one.
    LinkDown(NodeId, u64),
    /// The permit bounds the bytes that one link has waiting here.
    Message(NodeId, u64, Message, OwnedSemaphorePermit),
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

/// All that is needed to open the ledger's tables.
#[derive(Clone)]
pub(crate) struct LedgerStore {
    pub(crate) db: Database,
    pub(crate) key: HostKey,
    pub(crate) charter: Verified<Charter>,
    pub(crate) sealer: Sealer,
}

impl LedgerStore {
    async fn load(&self, terms: Arc<Terms>) -> Result<Exchange, StoreError> {
        let Self { db, key, charter, sealer } = self.clone();
        db.write(move |db| {
            let mut tables = Tables::new(db, key.id(), &sealer);
            Exchange::load(key, &charter, terms, rand::random(), now(), &mut tables)
        })
        .await
    }

    /// The exchange comes back only with a commit, so no effect can run ahead of the disk.
    async fn commit(
        &self,
        mut exchange: Exchange,
        inputs: Vec<Input>,
    ) -> Result<(Exchange, Vec<Effect>), StoreError> {
        let me = self.key.id();
        let sealer = self.sealer.clone();
        self.db
            .write(move |db| {
                let mut tables = Tables::new(db, me, &sealer);
                let mut effects = Vec::new();
                for input in inputs {
                    effects.extend(exchange.handle(now(), input, &mut tables)?);
                }
                Ok((exchange, effects))
            })
            .await
    }
}

/// The task that owns the [`Exchange`], its links and its running jobs.
pub(crate) struct ExchangeDriver {
    ledger: LedgerStore,
    terms: Arc<Terms>,
    /// The exchange, or the error after which it must be loaded again.
    exchange: Result<Exchange, StoreError>,
    pending: Vec<Input>,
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
        worker: Arc<dyn Worker>,
    ) -> Result<(Self, ExchangeHandle), StoreError> {
        let exchange = Ok(ledger.load(terms.clone()).await?);
        let (sender, requests) = mpsc::channel(QUEUE);
        let load = watch::Sender::new(0);
        let handle = ExchangeHandle { requests: sender, load: load.subscribe() };
        let jobs = Jobs::new(worker);
        let driver = Self {
            ledger,
            terms,
            exchange,
            pending: Default::default(),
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
        let mut batch = Vec::new();
        while !stop.is_cancelled() {
            let needs_ticks = self.exchange.as_ref().is_ok_and(Exchange::needs_ticks);
            tokio::select! {
                _ = self.requests.recv_many(&mut batch, BATCH) => {}
                () = self.jobs.reports(&mut self.pending) => {}
                _ = ticks.tick(), if needs_ticks => self.tick(),
                _ = sweeps.tick() => self.pending.push(Input::Sweep),
                () = time::sleep(RETRY_STORE), if self.exchange.is_err() => {}
                () = stop.cancelled() => self.pending.push(Input::Tick),
            }
            if self.exchange.is_err() {
                self.exchange = self.ledger.load(self.terms.clone()).await;
            }
            for request in batch.drain(..) {
                self.take(request).await;
            }
            self.flush().await;
        }
    }

    fn tick(&mut self) {
        // An order that nobody follows any more is collected at the provider's pace.
        let abandoned = self.followers.extract_if(|_, (_, follower)| follower.is_closed());
        self.pending.extend(abandoned.map(|(task, (peer, _))| Input::Read(peer, task, u64::MAX)));
        self.pending.push(Input::Tick);
    }

    async fn take(&mut self, request: Request) {
        let is_current = |peer, link| self.links.get(&peer).is_some_and(|now| now.link == link);
        match request {
            Request::Input(input) => {
                if let Input::Terms(terms) = &input {
                    self.terms = terms.clone();
                }
                self.pending.push(input);
            }
            Request::LinkUp(peer, outbox) => {
                // Messages for the old link must not go out on the new one.
                self.flush().await;
                if let Some(old) = self.links.insert(peer, outbox) {
                    old.close("a newer link replaces this one".into());
                }
                self.pending.push(Input::LinkUp(peer));
            }
            Request::LinkDown(peer, link) if is_current(peer, link) => {
                self.links.remove(&peer);
                self.jobs.release(peer);
                self.pending.push(Input::LinkDown(peer));
            }
            Request::Message(peer, link, message, _permit) if is_current(peer, link) => {
                if let Message::Client(task, FromClient::Collect(bytes)) = message {
                    self.jobs.collected(peer, task, bytes);
                }
                self.pending.push(Input::Message(peer, message));
            }
            Request::LinkDown(..) | Request::Message(..) => {}
            Request::IsServing(reply) => {
                reply.send(self.exchange.as_ref().is_ok_and(Exchange::is_serving)).ok();
            }
            Request::Follow(provider, task, progress, input) => {
                // Watching repeats the text so far, which earlier inputs must not also report.
                if let Input::Watch(..) = input {
                    self.flush().await;
                }
                self.followers.insert(task, (provider, progress));
                self.pending.push(input);
            }
            Request::Command(peer, command, reply) => {
                let id = TaskId(rand::random());
                self.commands.insert(id, reply);
                self.pending.push(Input::Command(id, peer, command));
            }
            Request::Statement(reply) => {
                self.flush().await;
                drop(
                    reply.send(
                        self.exchange.as_ref().map(Exchange::statement).map_err(Clone::clone),
                    ),
                );
            }
        }
    }

    async fn flush(&mut self) {
        let inputs = std::mem::take(&mut self.pending);
        if inputs.is_empty() {
            return;
        }
        let orders = inputs.iter().filter_map(|input| match input {
            Input::Message(peer, Message::Client(task, FromClient::Order { .. })) => {
                Some((*peer, *task))
            }
            Input::Done(peer, task, _) => Some((*peer, *task)),
            _ => None,
        });
        let orders = orders.collect();
        let committed = match std::mem::replace(&mut self.exchange, Err(StoreError::Closed)) {
            Ok(exchange) => self.ledger.commit(exchange, inputs).await,
            Err(error) => Err(error),
        };
        match committed {
            Ok((exchange, effects)) => {
                let load = u32::try_from(exchange.open_tasks()).unwrap_or(u32::MAX);
                self.load.send_if_modified(|old| std::mem::replace(old, load) != load);
                self.exchange = Ok(exchange);
                effects.into_iter().for_each(|effect| self.perform(effect));
            }
            Err(error) => self.reset_after_failure(error, orders),
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Send(peer, message) => {
                if let Some(link) = self.links.get(&peer) {
                    link.send(&message);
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
    fn reset_after_failure(&mut self, error: StoreError, orders: Vec<(NodeId, TaskId)>) {
        tracing::error!(%error, "the ledger cannot be written; refusing work until it can");
        let reason = format!("its ledger cannot be written: {error}");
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
        self.exchange = Err(error);
    }
}

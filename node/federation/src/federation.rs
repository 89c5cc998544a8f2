//! The handle through which a host uses its federation.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use hansa_discovery::Source;
use hansa_ledger::Tables;
use hansa_protocol::{
    Charter, Credits, Hash, HostKey, MemoryAnswer, MemoryAsk, NodeId, Role, Roster, Sealer, TaskId,
};
use hansa_store::{Database, StoreError};
use rusqlite::Connection;
use tokio::sync::{Mutex, oneshot, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Command, Delegation, FederationError, NetworkSettings, Peer, Placement, SourceState, Statement,
    Terms, Worker,
    exchange::Input,
    exchange_driver::{ExchangeDriver, ExchangeHandle, Request},
    ledger_store::LedgerStore,
    net::{self, Network},
    node::Node,
    peer_book::PeerBook,
    tables,
};

/// What a federation needs from its host.
pub struct Setup<'a> {
    /// The host's key.
    pub key: HostKey,
    /// Its database, with this crate's and the ledger's tables.
    pub db: Database,
    /// The folder for the peer book.
    pub peer_book: &'a Path,
    /// What it shares, and its limits.
    pub terms: Terms,
    /// Who does the work that peers order.
    pub worker: Arc<dyn Worker>,
}

/// A host's membership. Its tasks run until [`shutdown`](Self::shutdown) or drop.
pub struct Federation {
    pub(crate) node: Arc<Node>,
    ledger: LedgerStore,
    exchange: ExchangeHandle,
    network: Mutex<Option<Network>>,
    network_failure: parking_lot::Mutex<Option<String>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Federation {
    /// Opens the books of the federation that this home belongs to, if any. No port opens until
    /// [`connect`](Self::connect).
    pub async fn open(setup: Setup<'_>) -> Result<Option<Self>, FederationError> {
        let Setup { key, db, peer_book, terms, worker } = setup;
        let Some(membership) = db.write(tables::load).await? else { return Ok(None) };
        let charter = membership.roster.charter().clone();
        let sealer = Sealer::new(&key, "hansa/results");
        let ledger = LedgerStore { db: db.clone(), key: key.clone(), charter, sealer };
        let book = PeerBook::open(peer_book, db.clone()).await?;
        let node = Arc::new(Node::new(key, db, book, worker.clone(), membership));
        node.publish_terms(terms.clone()).await;
        let allowance = node.allowance.subscribe();
        let (driver, handle) =
            ExchangeDriver::open(ledger.clone(), Arc::new(terms), allowance, worker).await?;
        let tasks = TaskTracker::new();
        let stop = CancellationToken::new();
        tasks.spawn(driver.run(stop.clone()));
        Ok(Some(Self {
            node,
            ledger,
            exchange: handle,
            network: Default::default(),
            network_failure: Default::default(),
            tasks,
            stop,
        }))
    }

    /// Starts the network, restarts it if its settings differ, or stops it for `None`. Tasks in
    /// progress resume on the new links. If the new settings fail, the old ones stay in force.
    pub async fn connect(&self, settings: Option<NetworkSettings>) -> Result<(), FederationError> {
        let mut network = self.network.lock().await;
        let old = network.as_ref().map(Network::settings).cloned();
        let mut switched = Ok(());
        if old != settings {
            switched = self.switch(&mut network, settings).await;
        }
        if switched.is_err() {
            drop(self.switch(&mut network, old).await);
        }
        *self.network_failure.lock() = switched.as_ref().err().map(ToString::to_string);
        switched
    }

    async fn switch(
        &self,
        network: &mut Option<Network>,
        settings: Option<NetworkSettings>,
    ) -> Result<(), FederationError> {
        if let Some(old) = network.take() {
            net::ports_released(&old.stop().await.listen).await;
            self.node.publish_addresses(Vec::new());
        }
        if let Some(settings) = settings.filter(|_| !self.node.key_elsewhere.is_cancelled()) {
            *network =
                Some(Network::start(self.node.clone(), self.exchange.clone(), settings).await?);
        }
        Ok(())
    }

    /// Why the settings last given to [`connect`](Self::connect) are not in force.
    pub fn network_failure(&self) -> Option<String> {
        self.network_failure.lock().clone()
    }

    /// Changes what is shared and the limits.
    pub async fn set_terms(&self, terms: Terms) {
        // The exchange gets the terms before the card goes out, so no order meets the old ones.
        self.exchange.send(Request::Input(Input::Terms(Arc::new(terms.clone())))).await;
        self.node.publish_terms(terms).await;
    }

    /// Says goodbye to the peers and closes the books.
    pub async fn shutdown(&self) {
        if let Some(network) = self.network.lock().await.take() {
            network.stop().await;
        }
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// The federation's id.
    pub fn id(&self) -> Hash {
        self.ledger.charter.hash()
    }

    /// Its charter.
    pub fn charter(&self) -> &Charter {
        &self.ledger.charter
    }

    /// This host's role.
    pub fn role(&self) -> Role {
        self.node.directory.lock().roster.role(self.node.me).unwrap_or(Role::Revoked)
    }

    /// A copy of the roster.
    pub fn roster(&self) -> Roster {
        self.node.directory.lock().roster.clone()
    }

    /// This host's role, or an error that says why it cannot act in one.
    pub fn require_membership(&self) -> Result<Role, FederationError> {
        if self.node.key_elsewhere.is_cancelled() {
            return Err(FederationError::KeyElsewhere);
        }
        let role = self.role();
        role.is_member().then_some(role).ok_or(FederationError::Removed(role))
    }

    /// The addresses on this host's card.
    pub fn addresses(&self) -> Vec<String> {
        self.node.addresses().iter().map(|address| address.0.to_string()).collect()
    }

    /// Every other host that is or was a member.
    pub fn peers(&self) -> Vec<Peer> {
        let directory = self.node.directory.lock();
        let others = directory.roster.members().keys().filter(|id| **id != self.node.me);
        others.filter_map(|id| directory.peer(*id)).collect()
    }

    /// One of them.
    pub fn peer(&self, id: NodeId) -> Option<Peer> {
        self.node.directory.lock().peer(id)
    }

    /// What to call a host: its name, made unique, or else its node id.
    pub fn name_of(&self, host: NodeId) -> String {
        self.node.directory.lock().roster.label(host)
    }

    /// How each discovery source that is turned on is doing.
    pub fn sources(&self) -> BTreeMap<Source, SourceState> {
        self.node.directory.lock().sources.clone()
    }

    /// Fires whenever [`peers`](Self::peers) may give something new.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.node.changed.subscribe()
    }

    /// Dials a member now, whatever its back-off, or else tests the link that it has.
    pub async fn reach(&self, member: NodeId) {
        if let Some(network) = &*self.network.lock().await {
            network.reach(member);
        }
    }

    /// Dials a member, and waits until the two have compared their books or `patience` runs out.
    pub async fn compare_with(&self, member: NodeId, patience: Duration) {
        let comparing = async {
            self.reach(member).await;
            while self.statement().await.is_ok_and(|now| !now.compared.contains(&member)) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        drop(tokio::time::timeout(patience, comparing).await);
    }

    /// Signs an order and sends it.
    pub async fn place(&self, placement: Placement) -> Delegation {
        let Placement { provider, task, .. } = placement;
        Delegation::follow(self.exchange.clone(), provider, task, Input::Place(placement.into()))
            .await
    }

    /// Follows an order that was placed before a restart, from the start of its result.
    pub async fn resume(&self, provider: NodeId, task: TaskId) -> Delegation {
        Delegation::follow(self.exchange.clone(), provider, task, Input::Watch(provider, task))
            .await
    }

    /// Asks a member about its shared memory. `None` means that it has no link, or has lost it.
    pub async fn ask(&self, member: NodeId, ask: MemoryAsk) -> Option<MemoryAnswer> {
        self.node.calls.ask(member, ask).await
    }

    /// The balance and the state of each account.
    pub async fn statement(&self) -> Result<Statement, FederationError> {
        let (reply, statement) = oneshot::channel();
        self.exchange.send(Request::Statement(reply)).await;
        Ok(statement.await.unwrap_or(Err(StoreError::Closed))?)
    }

    /// Whether a peer's task is running, or its result or its payment is on the way.
    pub async fn is_serving(&self) -> bool {
        let (reply, is_serving) = oneshot::channel();
        self.exchange.send(Request::IsServing(reply)).await;
        is_serving.await.unwrap_or(false)
    }

    /// Carries out a command on the account with `peer`, and returns its amount.
    pub async fn command(
        &self,
        peer: NodeId,
        command: Command,
    ) -> Result<Credits, FederationError> {
        if !matches!(command, Command::WriteOff) {
            self.require_membership()?;
        }
        let (reply, result) = oneshot::channel();
        self.exchange.send(Request::Command(peer, command, reply)).await;
        let result = result.await.map_err(|_| StoreError::Closed)?;
        result.map_err(|refusal| FederationError::Declined(self.name_of(peer), refusal))
    }

    /// Reads a snapshot of the ledger's tables.
    pub async fn read_books<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Tables<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let me = self.node.me;
        let sealer = self.ledger.sealer.clone();
        self.ledger.db.read(move |db: &Connection| read(&Tables::new(db, me, &sealer))).await
    }
}

impl Drop for Federation {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

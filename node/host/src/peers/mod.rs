//! This host's place in its federation: membership, the members' names, and what it shares.

mod advice;
mod card;
mod catalog;
mod checkers;
mod invites;
pub(crate) mod labels;
mod membership;
mod names;
mod reports;
mod serving;
mod shared;
mod shares;
mod spot_checks;
mod terms;
mod upkeep;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use catalog::Catalog;
pub(crate) use checkers::HostedCopy;
use hansa_api::{Error, NextStep, Result};
use hansa_config::home::PEER_BOOK;
use hansa_federation::{Federation, Peer, Setup, Terms, Worker};
use hansa_protocol::{NodeId, Timestamp};
use hansa_store::{Database, Schema};
pub(crate) use serving::Serving;
pub(crate) use shared::partition_name;
pub use shares::Shares;
use tokio::sync::{Mutex, SetOnce};

use crate::{
    runtime::{LoadedConfig, Runtime},
    verdicts::Verdicts,
};

pub(crate) const SCHEMAS: &[Schema] = &[hansa_federation::SCHEMA, shared::SCHEMA];

/// The federation, once this host is in one.
pub struct Peers {
    db: Database,
    runtime: Arc<Runtime>,
    pub(crate) verdicts: Verdicts,
    federation: SetOnce<Arc<Federation>>,
    /// Does the work that members order. It is there from [`start`](Self::start) on.
    worker: OnceLock<Arc<dyn Worker>>,
    /// What this host offers. It is held while the federation opens, so that no change is missed.
    terms: Mutex<Terms>,
    /// Held while this host founds or joins a federation.
    joining: Mutex<()>,
    how_to_join: NextStep,
}

impl Peers {
    /// It reads the disk, so it blocks.
    pub(crate) fn new(db: Database, runtime: Arc<Runtime>) -> Self {
        let limits = runtime.config().values.federation.limits();
        Self {
            federation: SetOnce::new(),
            worker: OnceLock::new(),
            terms: Mutex::new(Terms::new(limits)),
            joining: Mutex::default(),
            how_to_join: runtime.home().how_to_join(),
            verdicts: Verdicts::new(db.clone()),
            db,
            runtime,
        }
    }

    /// Goes back into the federation of this home, if it has one.
    pub(crate) async fn start(&self, worker: Arc<dyn Worker>) -> Result<()> {
        self.worker.get_or_init(|| worker);
        self.open_federation().await
    }

    /// Does nothing on a home that has joined no federation.
    async fn open_federation(&self) -> Result<()> {
        let terms = self.terms.lock().await;
        let setup = Setup {
            key: self.runtime.key().clone(),
            db: self.db.clone(),
            peer_book: &self.runtime.home().path().join(PEER_BOOK),
            terms: terms.clone(),
            worker: self
                .worker
                .get()
                .cloned()
                .ok_or_else(|| Error::unavailable("the host is starting"))?,
        };
        let Some(federation) = Federation::open(setup).await? else { return Ok(()) };
        drop(self.federation.set(federation.into()));
        drop(terms);
        self.connect().await
    }

    /// Opens, moves or closes the peer ports, as the config in force says.
    pub(crate) async fn connect(&self) -> Result<()> {
        let Some(federation) = self.joined() else { return Ok(()) };
        Ok(federation.connect(self.runtime.config().values.federation.network()).await?)
    }

    async fn set_terms(&self, new: Terms) {
        let mut terms = self.terms.lock().await;
        terms.clone_from(&new);
        if let Some(federation) = self.joined() {
            federation.set_terms(new).await;
        }
    }

    /// When the first of its withdrawn offers is due back.
    async fn next_reopening(&self) -> Option<Timestamp> {
        self.terms.lock().await.availability.withdrawn.iter().filter_map(|it| it.until).min()
    }

    pub(crate) fn joined(&self) -> Option<&Arc<Federation>> {
        self.federation.get()
    }

    /// Waits until this host is in a federation.
    pub(crate) async fn once_joined(&self) -> &Arc<Federation> {
        self.federation.wait().await
    }

    pub(crate) fn federation(&self) -> Result<&Arc<Federation>> {
        self.runtime.home().require_owners("deal with peers; name a peer's model as MODEL@PEER")?;
        self.joined().ok_or_else(|| {
            Error::refused("this host is in no federation").with_next_step(self.how_to_join.clone())
        })
    }

    pub(crate) fn me(&self) -> NodeId {
        self.runtime.node_id()
    }

    /// This host's name. In a federation, it is the one on the roster.
    pub fn my_name(&self) -> String {
        self.joined()
            .map_or_else(|| self.runtime.name(), |federation| federation.name_of(self.me()))
    }

    /// The name on the roster, or else the node id.
    pub fn name_of(&self, peer: NodeId) -> String {
        self.joined().map_or_else(|| peer.to_string(), |federation| federation.name_of(peer))
    }

    /// The host, this one included, that a name, a node id or a unique prefix of either means.
    pub fn find(&self, typed: &str) -> Result<NodeId> {
        let peers = self.federation()?.peers().into_iter();
        let mut hosts: Vec<_> = peers.map(|peer| (peer.id, peer.name)).collect();
        hosts.push((self.me(), self.my_name()));
        names::find(typed, &hosts)
    }

    /// The same, where this host itself makes no sense.
    pub fn find_other(&self, typed: &str) -> Result<NodeId> {
        let other = Some(self.find(typed)?).filter(|id| *id != self.me());
        other.ok_or_else(|| Error::invalid(format!("{typed:?} is this host itself; name a peer")))
    }

    /// Every other host that is or was a member; none outside a federation.
    pub(crate) fn known(&self) -> Vec<Peer> {
        self.joined().map(|federation| federation.peers()).unwrap_or_default()
    }

    /// The peers that a task could go to now.
    pub(crate) fn online(&self, config: &LoadedConfig) -> Vec<Peer> {
        let is_member = self.joined().is_some_and(|joined| joined.require_membership().is_ok());
        if !is_member || config.values.federation.is_isolated() {
            return Vec::new();
        }
        let mut peers = self.known();
        peers.retain(|peer| peer.role.is_member() && peer.presence.route.is_some());
        peers
    }

    /// Whether `host` is this one, or has a link with it now.
    pub fn is_online(&self, host: NodeId) -> bool {
        host == self.me()
            || self.known().iter().any(|peer| peer.id == host && peer.presence.route.is_some())
    }

    /// Waits until the peers are as `wanted`, or `patience` runs out.
    pub(crate) async fn wait_for(&self, patience: Duration, wanted: impl Fn(&[Peer]) -> bool) {
        let Some(federation) = self.joined() else { return };
        let mut changes = federation.changes();
        let waiting =
            async { while !wanted(&federation.peers()) && changes.changed().await.is_ok() {} };
        drop(tokio::time::timeout(patience, waiting).await);
    }
}

//! From connections to links.
//!
//! On each new connection both sides knock. Of each pair, the host with the lower id then opens
//! the link on the best connection, so two hosts that dial at once never disagree about it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use hansa_link::{Sender, Version};
use hansa_protocol::{NodeId, wire::DOOR};
use libp2p::{Stream, multiaddr::Protocol, swarm::ConnectionId};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

use super::{
    door,
    link::{Greeted, Link},
    streams::{Agreed, Inbound},
    swarm::Swarm,
};
use crate::{Attempt, Route, exchange_driver::ExchangeHandle, node::Node, now, outbox::Outbox};

/// How long a connection may go without a link. It is all the time that a stranger gets.
const PROBATION: Duration = Duration::from_secs(12);
const ONE_ROUND: Duration = Duration::from_secs(1);
const MAX_STRANGERS: usize = 32;
const MAX_STRANGERS_PER_SECOND: usize = 20;
const MAX_KNOCKS: u8 = 3;

/// Later links have higher numbers, across restarts of the network too.
static NEXT_LINK: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    Knocking,
    /// The other side takes this host for a member.
    Known,
    Opening,
    Linked,
    /// Its link has ended.
    Spent,
}

struct Connection {
    peer: NodeId,
    route: Route,
    since: Instant,
    state: State,
    knocks: u8,
}

impl Connection {
    /// Direct beats relayed. Then newer beats older, since a peer that dials again has usually
    /// restarted or moved; but of two from one round of dials, QUIC wins.
    fn rank(&self) -> (bool, Instant) {
        let quic = self.route.address.iter().any(|part| part == Protocol::QuicV1);
        (!self.route.relayed, self.since + if quic { ONE_ROUND } else { Duration::ZERO })
    }
}

/// The end of one of the tasks that serve connections.
pub(super) enum Done {
    Answered,
    Introduced(ConnectionId, Result<(), String>),
    Opened(ConnectionId, Result<Agreed, String>),
    Unlinked(ConnectionId, Arc<Link>, String),
}

pub(super) struct Connections {
    node: Arc<Node>,
    exchange: ExchangeHandle,
    greeted: mpsc::Sender<Greeted>,
    all: HashMap<ConnectionId, Connection>,
    links: HashMap<NodeId, (ConnectionId, Arc<Link>)>,
    /// When strangers came, within the last second.
    arrivals: Vec<Instant>,
    pub(super) tasks: JoinSet<Done>,
}

impl Connections {
    pub(super) fn new(
        node: Arc<Node>,
        exchange: ExchangeHandle,
        greeted: mpsc::Sender<Greeted>,
    ) -> Self {
        Self {
            node,
            exchange,
            greeted,
            all: Default::default(),
            links: Default::default(),
            arrivals: Default::default(),
            tasks: Default::default(),
        }
    }

    pub(super) fn is_connected(&self, peer: NodeId) -> bool {
        self.all.values().any(|connection| connection.peer == peer)
    }

    pub(super) fn link(&self, peer: NodeId) -> Option<&Link> {
        self.links.get(&peer).map(|(_, link)| &**link)
    }

    pub(super) fn links(&self) -> impl ExactSizeIterator<Item = &Link> {
        self.links.values().map(|(_, link)| &**link)
    }

    pub(super) fn opened(
        &mut self,
        swarm: &mut Swarm,
        id: ConnectionId,
        peer: NodeId,
        route: Route,
    ) {
        if !self.node.is_member(peer) && !self.has_room_for_stranger() {
            swarm.close_connection(id);
            return;
        }
        if let Some(link) = self.link(peer) {
            link.probe.notify_one();
        }
        let since = Instant::now();
        self.all.insert(id, Connection { peer, route, since, state: State::New, knocks: 0 });
        self.advance(swarm, peer);
    }

    fn has_room_for_stranger(&mut self) -> bool {
        self.arrivals.retain(|at| at.elapsed() < Duration::from_secs(1));
        let present = self.all.values().filter(|other| !self.node.is_member(other.peer)).count();
        let room = present < MAX_STRANGERS && self.arrivals.len() < MAX_STRANGERS_PER_SECOND;
        self.arrivals.extend(room.then(Instant::now));
        room
    }

    pub(super) fn closed(&mut self, swarm: &mut Swarm, id: ConnectionId) {
        let Some(Connection { peer, .. }) = self.all.remove(&id) else { return };
        if let Some((_, link)) = self.links.get(&peer).filter(|(on, _)| *on == id) {
            link.outbox.close("the connection closed".into());
        }
        self.advance(swarm, peer);
    }

    pub(super) fn accept(&mut self, swarm: &mut Swarm, inbound: Inbound) {
        let Inbound { connection: id, protocol, stream } = inbound;
        let Some(connection) = self.all.get_mut(&id) else { return };
        let node = self.node.clone();
        let peer = connection.peer;
        if let Some(version) = Version::of(protocol) {
            self.start_link(id, version, stream);
        } else if connection.knocks < MAX_KNOCKS {
            connection.knocks += 1;
            self.tasks.spawn(async move {
                door::answer(&node, peer, stream).await;
                Done::Answered
            });
        } else {
            swarm.close_connection(id);
        }
    }

    /// Takes in the end of a task. Returns the peer whose link ended after a good run, if any.
    pub(super) fn done(&mut self, swarm: &mut Swarm, done: Done) -> Option<NodeId> {
        let mut steady = None;
        let id = match done {
            Done::Answered => return None,
            Done::Introduced(id, Ok(())) => {
                let knocking = self.all.get_mut(&id).filter(|c| c.state == State::Knocking);
                knocking.into_iter().for_each(|connection| connection.state = State::Known);
                id
            }
            Done::Opened(id, Ok((protocol, stream))) => {
                if let Some(version) = Version::of(protocol) {
                    self.start_link(id, version, stream);
                }
                id
            }
            Done::Introduced(id, Err(reason)) | Done::Opened(id, Err(reason)) => {
                self.drop_connection(swarm, id, reason)
            }
            Done::Unlinked(id, link, reason) => {
                tracing::info!(peer = %link.peer, reason, "link ended");
                let lasted = self.all.get(&id).is_some_and(|c| c.since.elapsed() > PROBATION);
                steady = lasted.then_some(link.peer);
                self.links.retain(|_, (_, current)| !Arc::ptr_eq(current, &link));
                self.note_failure(link.peer, &link.route, reason);
                self.retire(swarm, id);
                self.advance(swarm, link.peer);
                id
            }
        };
        if let Some(peer) = self.all.get(&id).map(|connection| connection.peer) {
            self.advance(swarm, peer);
        }
        steady
    }

    fn drop_connection(
        &mut self,
        swarm: &mut Swarm,
        id: ConnectionId,
        why: String,
    ) -> ConnectionId {
        if let Some(connection) = self.all.get(&id) {
            self.note_failure(connection.peer, &connection.route, why);
        }
        self.retire(swarm, id);
        id
    }

    fn retire(&mut self, swarm: &mut Swarm, id: ConnectionId) {
        let in_use = self.links.values().any(|(on, _)| *on == id);
        if let Some(connection) = self.all.get_mut(&id).filter(|_| !in_use) {
            connection.state = State::Spent;
            swarm.close_connection(id);
        }
    }

    fn note_failure(&self, peer: NodeId, route: &Route, error: String) {
        let address = route.address.clone();
        let source = route.found_by;
        let mut directory = self.node.directory.lock();
        let presence = directory.presence.entry(peer).or_default();
        if presence.route.is_none() {
            presence.failed(Attempt { address, source, error, at: now() });
        }
    }

    /// Looks at every connection again, since a stranger may have become a member.
    pub(super) fn advance_all(&mut self, swarm: &mut Swarm) {
        let new = self.all.values().filter(|connection| connection.state == State::New);
        for peer in new.map(|connection| connection.peer).collect::<Vec<_>>() {
            self.advance(swarm, peer);
        }
    }

    /// Takes the next step with one peer: knock, or open the link on a better connection.
    fn advance(&mut self, swarm: &mut Swarm, peer: NodeId) {
        if !self.node.is_member(peer) {
            return;
        }
        let streams = &mut swarm.behaviour_mut().streams;
        let mut mine: Vec<_> = self.all.iter_mut().filter(|(_, c)| c.peer == peer).collect();
        for (id, connection) in mine.iter_mut().filter(|(_, c)| c.state == State::New) {
            connection.state = State::Knocking;
            let id = **id;
            let node = self.node.clone();
            let opening = streams.open(peer.peer_id(), id, &[DOOR]);
            self.tasks.spawn(async move {
                Done::Introduced(id, door::introduce(&node, peer, opening).await)
            });
        }
        if self.node.me > peer || mine.iter().any(|(_, c)| c.state == State::Opening) {
            return;
        }
        let usable =
            mine.into_iter().filter(|(_, c)| matches!(c.state, State::Known | State::Linked));
        if let Some((&id, best)) = usable.max_by_key(|(_, connection)| connection.rank())
            && best.state == State::Known
        {
            best.state = State::Opening;
            let opening = streams.open(peer.peer_id(), id, Version::PROTOCOLS);
            self.tasks.spawn(async move { Done::Opened(id, opening.await) });
        }
    }

    fn start_link(&mut self, id: ConnectionId, version: Version, stream: Stream) {
        let Some(connection) = self.all.get_mut(&id) else { return };
        connection.state = State::Linked;
        let sender = Sender::new(version, self.node.held_memory.clone());
        let outbox = Outbox::new(NEXT_LINK.fetch_add(1, Ordering::Relaxed), sender);
        let link = Arc::new(Link {
            node: self.node.clone(),
            exchange: self.exchange.clone(),
            peer: connection.peer,
            route: connection.route.clone(),
            version,
            outbox,
            greeted: self.greeted.clone(),
            probe: Notify::new(),
            clocks: Default::default(),
        });
        if let Some((_, old)) = self.links.insert(link.peer, (id, link.clone())) {
            // The peer stays online: the end of the old link does not change its presence.
            let mut directory = self.node.directory.lock();
            directory.presence.entry(old.peer).or_default().link = link.outbox.link;
            old.outbox.close("a better connection replaces this one".into());
        }
        self.tasks.spawn(async move {
            let reason = link.run(stream).await;
            Done::Unlinked(id, link, reason)
        });
    }

    /// Closes the connections that have gone too long without a link.
    pub(super) fn sweep(&mut self, swarm: &mut Swarm) {
        for (id, connection) in &self.all {
            if connection.state != State::Linked && connection.since.elapsed() > PROBATION {
                swarm.close_connection(*id);
            }
        }
    }
}

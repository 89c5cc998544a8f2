//! The task that owns the swarm.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use hansa_discovery::{self as discovery, DEFAULT_PORT, Reports, Source, ip_of, is_relayed};
use hansa_protocol::{NodeId, Role, Timestamp};
use libp2p::{
    Multiaddr,
    core::ConnectedPoint,
    multiaddr::Protocol,
    swarm::{ConnectionId, SwarmEvent},
};
use tokio::{
    sync::mpsc,
    time::{self, MissedTickBehavior, timeout},
};

use super::{
    NetworkSettings,
    connections::{Connections, Done},
    dial::Dialer,
    link::Greeted,
    listen::Listeners,
    schedule::FULL_MESH,
    swarm::{self, BehaviourEvent, Swarm},
};
use crate::{
    FederationError, Route,
    exchange::Input,
    exchange_driver::{ExchangeHandle, Request},
    node::Node,
    now,
};

const TICK: Duration = Duration::from_secs(1);
/// A tick that takes this long by the wall clock means that the machine slept.
const SLEPT: Duration = Duration::from_secs(5);
/// Interfaces are reported one by one; this much quiet means that all have been.
const SETTLED: Duration = Duration::from_millis(30);
const SPARE_LINK_IDLE: Duration = Duration::from_secs(120);
const MAX_ADVERTISED: usize = 16;

pub(super) struct NetworkDriver {
    node: Arc<Node>,
    exchange: ExchangeHandle,
    settings: NetworkSettings,
    swarm: Swarm,
    listeners: Listeners,
    dialer: Dialer,
    connections: Connections,
    greetings: mpsc::Receiver<Greeted>,
    /// The linked members that could relay for this host.
    relays: HashMap<NodeId, u64>,
    sources: Reports,
    /// The addresses that `sources` was started with.
    announced: Option<Vec<Multiaddr>>,
    removed: BTreeSet<NodeId>,
    /// Whether a member is known to have heard that this host is out.
    departure_heard: bool,
    last_tick: Timestamp,
}

impl NetworkDriver {
    pub(super) async fn start(
        node: Arc<Node>,
        exchange: ExchangeHandle,
        settings: NetworkSettings,
    ) -> Result<Self, FederationError> {
        let mut swarm = swarm::build(&node.key, node.members.clone())?;
        let listeners = Listeners::open(&mut swarm, &settings.listen)?;
        let (greeted, greetings) = mpsc::channel(256);
        let mut driver = Self {
            dialer: Dialer::new(node.clone()),
            connections: Connections::new(node.clone(), exchange.clone(), greeted),
            node,
            exchange,
            settings,
            swarm,
            listeners,
            greetings,
            relays: HashMap::new(),
            sources: stream::pending().boxed(),
            announced: None,
            removed: BTreeSet::new(),
            departure_heard: false,
            last_tick: now(),
        };
        let mut patience = if driver.settings.listen.is_empty() { Duration::ZERO } else { TICK };
        let deadline = Instant::now() + TICK;
        while Instant::now() < deadline
            && let Ok(event) = timeout(patience, driver.swarm.select_next_some()).await
        {
            driver.on_swarm(event);
            patience = SETTLED;
        }
        driver.advertise();
        Ok(driver)
    }

    /// Runs until `wanted` closes, or this host's key is found to be running elsewhere.
    pub(super) async fn run(mut self, mut wanted: mpsc::Receiver<NodeId>) {
        let mut changes = self.node.changed.subscribe();
        changes.mark_changed();
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next_dial = self.dial_due().unwrap_or_else(|| Instant::now() + TICK);
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm(event),
                Some(Ok(done)) = self.connections.tasks.join_next() => self.on_done(done),
                Some(greeted) = self.greetings.recv() => self.on_greeted(greeted),
                Ok(()) = changes.changed() => self.on_change().await,
                Some(report) = self.sources.next() => {
                    let connected = |peer| self.connections.is_connected(peer);
                    let moved = self.dialer.discovered(&mut self.swarm, report, connected);
                    self.probe(moved);
                }
                Some(resolved) = self.dialer.next_resolved() => {
                    self.dialer.resolved(&mut self.swarm, resolved);
                }
                member = wanted.recv() => match member {
                    Some(member) => { self.dialer.want(member); self.probe(vec![member]); }
                    None => break,
                },
                () = self.node.key_elsewhere.cancelled() => break,
                _ = ticks.tick() => self.on_tick(),
                () = time::sleep_until(next_dial.into()) => {}
            }
        }
        self.wind_down().await;
    }

    /// A host that is out dials only to tell one member that it has left.
    fn dial_due(&mut self) -> Option<Instant> {
        let role = self.node.directory.lock().roster.role(self.node.me)?;
        let active = role.is_member() || (role == Role::Left && !self.departure_heard);
        let connected = |peer| self.connections.is_connected(peer);
        active.then(|| self.dialer.dial_due(&mut self.swarm, connected))?
    }

    fn on_swarm(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(BehaviourEvent::Streams(inbound)) => {
                self.connections.accept(&mut self.swarm, inbound);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Punch(punch)) => tracing::debug!(?punch),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                match NodeId::from_peer_id(&peer_id) {
                    Some(peer) => self.on_connected(connection_id, peer, &endpoint),
                    None => drop(self.swarm.close_connection(connection_id)),
                }
            }
            SwarmEvent::ConnectionClosed { connection_id, .. } => {
                self.connections.closed(&mut self.swarm, connection_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.dialer.failed(connection_id, swarm::explain(&error));
            }
            SwarmEvent::NewListenAddr { listener_id, address } => {
                if self.listeners.gained(listener_id, address.clone()) {
                    // The relay serves nobody until it has an address to give them.
                    self.swarm.add_external_address(address);
                    self.on_moved();
                }
                self.advertise_if_started();
            }
            SwarmEvent::ExpiredListenAddr { address, .. } if self.listeners.lost(&address) => {
                self.swarm.remove_external_address(&address);
                self.on_moved();
                self.advertise_if_started();
            }
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.listeners.closed(listener_id);
                self.advertise_if_started();
            }
            _ => {}
        }
    }

    fn on_connected(&mut self, id: ConnectionId, peer: NodeId, endpoint: &ConnectedPoint) {
        let relayed = endpoint.is_relayed();
        let (mut address, found_by) = match (self.dialer.succeeded(id, peer), endpoint) {
            (Some(dial), _) => dial.at,
            (None, ConnectedPoint::Dialer { address, .. }) => (address.clone(), Source::Punch),
            (None, ConnectedPoint::Listener { local_addr, send_back_addr }) => {
                (if relayed { local_addr } else { send_back_addr }.clone(), Source::Inbound)
            }
        };
        if let Some(Protocol::P2p(_)) = address.iter().last() {
            address.pop();
        }
        self.connections.opened(&mut self.swarm, id, peer, Route { address, relayed, found_by });
    }

    fn on_done(&mut self, done: Done) {
        if let Done::Introduced(_, Err(reason)) = &done {
            self.departure_heard |= reason == super::door::KNOWN_TO_BE_OUT;
        }
        if let Some(peer) = self.connections.done(&mut self.swarm, done) {
            self.dialer.schedule.hurry(peer);
        }
    }

    fn on_greeted(&mut self, Greeted { peer, link, observed }: Greeted) {
        let Some(route) = self.connections.link(peer).map(|link| &link.route) else { return };
        if route.relayed || is_relayed(&observed) {
            return;
        }
        if observed.iter().any(|part| part == Protocol::QuicV1) {
            self.swarm.behaviour_mut().punch.observed_at(&observed);
        }
        // Across the internet even an untranslated host may sit behind a firewall.
        if self.listeners.is_translated(&observed) || ip_of(&observed).is_some_and(is_public) {
            self.relays.insert(peer, link);
        }
    }

    async fn on_change(&mut self) {
        let moved = self.dialer.refresh();
        self.probe(moved);
        self.connections.advance_all(&mut self.swarm);
        self.reserve();
        let out: Vec<_> = {
            let directory = self.node.directory.lock();
            let members = directory.roster.members();
            let all_out = !directory.roster.is_member(self.node.me);
            let out = members.iter().filter(|(_, member)| all_out || !member.role.is_member());
            out.map(|(id, _)| *id).filter(|id| self.removed.insert(*id)).collect()
        };
        for peer in out {
            self.exchange.send(Request::Input(Input::Removed(peer))).await;
        }
    }

    fn on_tick(&mut self) {
        if now().since(std::mem::replace(&mut self.last_tick, now())) > SLEPT {
            tracing::info!("the machine woke");
            self.announced = None;
            self.on_moved();
        }
        self.discover();
        self.reserve();
        self.connections.sweep(&mut self.swarm);
        if self.connections.links().len() > FULL_MESH {
            let spare =
                self.connections.links().filter(|link| !self.dialer.is_neighbour(link.peer));
            for link in spare.filter(|link| link.clocks.lock().used.elapsed() > SPARE_LINK_IDLE) {
                link.outbox.close("it is idle, and the host has many links".into());
            }
        }
    }

    /// This host's network has changed, so every link is tested and every member is dialled.
    fn on_moved(&mut self) {
        self.dialer.schedule.hurry_all();
        self.connections.links().for_each(|link| link.probe.notify_one());
    }

    fn probe(&self, peers: Vec<NodeId>) {
        let links = peers.into_iter().filter_map(|peer| self.connections.link(peer));
        links.for_each(|link| link.probe.notify_one());
    }

    /// Reserves on members that can be dialled where this host reaches them.
    fn reserve(&mut self) {
        let connections = &self.connections;
        self.relays
            .retain(|peer, id| connections.link(*peer).is_some_and(|l| l.outbox.link == *id));
        for link in self.relays.keys().filter_map(|peer| connections.link(*peer)) {
            let directory = self.node.directory.lock();
            let card = directory.cards.get(&link.peer).into_iter().flat_map(|c| &c.addresses);
            let mut direct = card.map(|address| &address.0).filter(|at| !is_relayed(at));
            let listed = direct.find(|at| ip_of(at) == ip_of(&link.route.address));
            let address = link.route.dialled().or(listed).cloned();
            drop(directory);
            if let Some(address) = address {
                self.listeners.reserve(&mut self.swarm, link.peer, &address);
            }
        }
    }

    fn advertise_if_started(&mut self) {
        if self.announced.is_some() {
            self.advertise();
        }
    }

    fn advertise(&mut self) {
        let mut addresses = [self.settings.external.clone(), self.listeners.direct()].concat();
        addresses.truncate(MAX_ADVERTISED);
        addresses.extend(self.listeners.through_relays());
        self.node.publish_addresses(addresses);
    }

    /// Starts the sources, and starts them again when this host's addresses have changed.
    fn discover(&mut self) {
        let addresses = self.listeners.direct();
        if self.announced.as_ref() == Some(&addresses) {
            return;
        }
        let NetworkSettings { peers, mdns, tailscale, .. } = self.settings.clone();
        let on_a_network = addresses.iter().filter_map(ip_of).any(|ip| !ip.is_loopback());
        let sources = [
            (!peers.is_empty()).then(|| discovery::static_list(peers)),
            (mdns && on_a_network).then(|| discovery::mdns(self.node.me, &addresses)),
            tailscale.map(|program| discovery::tailscale(program, DEFAULT_PORT)),
        ];
        self.node.directory.lock().sources.clear();
        let sources = stream::select_all(sources.into_iter().flatten());
        self.sources = sources.chain(stream::pending()).boxed();
        self.announced = Some(addresses);
        self.advertise();
    }

    /// Lets each link say goodbye, so that peers need not wait to find this host gone.
    async fn wind_down(mut self) {
        self.connections.links().for_each(|link| link.outbox.close("the host is stopping".into()));
        let goodbyes = async {
            while self.connections.links().len() > 0 {
                tokio::select! {
                    _ = self.swarm.select_next_some() => {}
                    Some(Ok(done)) = self.connections.tasks.join_next() => self.on_done(done),
                }
            }
        };
        drop(timeout(2 * TICK, goodbyes).await);
        self.listeners.close(&mut self.swarm);
        self.node.update(|directory| directory.presence.values_mut().for_each(|p| p.route = None));
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip {
        // 100.64.0.0/10 is carrier-grade NAT, and Tailscale.
        IpAddr::V4(ip) => {
            let shared = matches!(ip.octets(), [100, 64..=127, ..]);
            !(ip.is_private() || ip.is_loopback() || ip.is_link_local() || shared)
        }
        IpAddr::V6(ip) => !(ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local()),
    }
}

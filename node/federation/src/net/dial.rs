//! Turns what is known of members' addresses into dials, and keeps the reasons why they fail.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use hansa_discovery::{Candidate, Report, Source, ip_of, is_relayed, resolve};
use hansa_protocol::{Address, NodeId};
use libp2p::{Multiaddr, multiaddr::Protocol, swarm::ConnectionId};

use super::{
    schedule::{DialAddress, Schedule, neighbours},
    swarm::{self, Swarm},
};
use crate::{Attempt, SourceState, directory::Directory, node::Node, now};

const MAX_ADDRESSES: usize = 24;
const MAX_DIALS: usize = 512;
/// How long a member that a task wanted is dialled like a neighbour.
const WANTED_FOR: Duration = Duration::from_secs(60);

/// One dial: who is expected, where, and how that became known.
pub(super) struct Dial {
    host: Option<NodeId>,
    pub(super) at: DialAddress,
}

type Resolved = (Dial, std::io::Result<Vec<Multiaddr>>);

pub(super) struct Dialer {
    node: Arc<Node>,
    pub(super) schedule: Schedule,
    neighbours: BTreeSet<NodeId>,
    wanted: BTreeMap<NodeId, Instant>,
    discovered: BTreeMap<NodeId, Vec<DialAddress>>,
    /// Who last answered at an address whose source names nobody.
    owners: HashMap<Multiaddr, NodeId>,
    /// The addresses on each card when it was last looked at.
    advertised: BTreeMap<NodeId, Vec<Multiaddr>>,
    in_flight: HashMap<ConnectionId, Dial>,
    resolving: FuturesUnordered<BoxFuture<'static, Resolved>>,
}

impl Dialer {
    pub(super) fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            schedule: Default::default(),
            neighbours: Default::default(),
            wanted: Default::default(),
            discovered: Default::default(),
            owners: Default::default(),
            advertised: Default::default(),
            in_flight: Default::default(),
            resolving: Default::default(),
        }
    }

    pub(super) fn is_neighbour(&self, member: NodeId) -> bool {
        self.neighbours.contains(&member)
    }

    pub(super) fn want(&mut self, member: NodeId) {
        self.wanted.insert(member, Instant::now() + WANTED_FOR);
        self.schedule.hurry(member);
    }

    /// Follows the roster and the cards, and returns the members whose addresses have changed.
    pub(super) fn refresh(&mut self) -> Vec<NodeId> {
        let directory = self.node.directory.lock();
        let members = directory.roster.members().iter().filter(|(_, m)| m.role.is_member());
        let members: Vec<_> = members.map(|(id, _)| *id).collect();
        self.neighbours = neighbours(&members, self.node.me);
        self.wanted.retain(|id, until| *until > Instant::now() && directory.roster.is_member(*id));
        let mut moved = Vec::new();
        for (id, card) in &directory.cards {
            let addresses = card.addresses.iter().map(|address| &address.0);
            if self.advertised.get(id).is_none_or(|old| !old.iter().eq(addresses.clone())) {
                self.advertised.insert(*id, addresses.cloned().collect());
                self.schedule.hurry(*id);
                moved.push(*id);
            }
        }
        moved
    }

    /// Dials whoever is due and not `connected`, and returns when to be called again.
    pub(super) fn dial_due(
        &mut self,
        swarm: &mut Swarm,
        connected: impl Fn(NodeId) -> bool,
    ) -> Option<Instant> {
        let goals = self.neighbours.iter().chain(self.wanted.keys());
        let goals: BTreeSet<_> = goals.copied().filter(|member| !connected(*member)).collect();
        for &member in &goals {
            let discovered = self.discovered.get(&member).map_or(&[][..], Vec::as_slice);
            let addresses = || addresses_of(&self.node, member, discovered);
            if let Some(at) = self.schedule.next(member, Instant::now(), rand::random(), addresses)
            {
                self.dial(swarm, Dial { host: Some(member), at });
            }
        }
        goals.into_iter().filter_map(|member| self.schedule.due(member)).min()
    }

    /// Takes in what a source found, and returns the members that it had news of.
    pub(super) fn discovered(
        &mut self,
        swarm: &mut Swarm,
        report: Report,
        connected: impl Fn(NodeId) -> bool,
    ) -> Vec<NodeId> {
        let Report { source, candidates, problem } = report;
        let state = SourceState { candidates: candidates.len(), problem };
        self.node.directory.lock().sources.insert(source, state);
        let someone_missing = self.neighbours.iter().any(|member| !connected(*member));
        let mut moved = Vec::new();
        for Candidate { address, host } in candidates {
            let at = (address, source);
            match host {
                Some(host) if self.node.is_member(host) => {
                    let known = self.discovered.entry(host).or_default();
                    if !known.contains(&at) {
                        known.insert(0, at);
                        known.truncate(MAX_ADDRESSES / 2);
                        moved.push(host);
                    }
                    self.schedule.hurry(host);
                }
                None if someone_missing => {
                    let owner = self.owners.get(&at.0);
                    if !owner.is_some_and(|owner| connected(*owner)) {
                        self.dial(swarm, Dial { host: None, at });
                    }
                }
                Some(_) | None => {}
            }
        }
        moved
    }

    fn dial(&mut self, swarm: &mut Swarm, dial: Dial) {
        let address = dial.at.0.clone();
        let same = |other: &Dial| other.host == dial.host && other.at.0 == address;
        if self.in_flight.len() + self.resolving.len() >= MAX_DIALS
            || self.in_flight.values().any(same)
        {
            return;
        }
        if ip_of(&address).is_none() {
            self.resolving.push(async move { (dial, resolve(&address).await) }.boxed());
            return;
        }
        let options = swarm::dial(dial.host, address);
        let id = options.connection_id();
        match swarm.dial(options) {
            Ok(()) => drop(self.in_flight.insert(id, dial)),
            Err(error) => self.note_failure(dial, swarm::explain(&error)),
        }
    }

    /// Waits for a name to resolve; pass the result to [`resolved`](Self::resolved).
    pub(super) async fn next_resolved(&mut self) -> Option<Resolved> {
        self.resolving.next().await
    }

    pub(super) fn resolved(&mut self, swarm: &mut Swarm, resolved: Resolved) {
        let (dial, addresses) = resolved;
        match addresses {
            Ok(addresses) => {
                for address in addresses.into_iter().filter(|address| ip_of(address).is_some()) {
                    self.dial(swarm, Dial { host: dial.host, at: (address, dial.at.1) });
                }
            }
            Err(error) => self.note_failure(dial, error.to_string()),
        }
    }

    /// The dial that led to a connection, if it was one of these.
    pub(super) fn succeeded(&mut self, connection: ConnectionId, peer: NodeId) -> Option<Dial> {
        self.schedule.connected(peer, Instant::now(), rand::random());
        let dial = self.in_flight.remove(&connection)?;
        if dial.host.is_none() {
            let address = &dial.at.0;
            self.node.directory.lock().unclaimed.attempts.retain(|old| old.address != *address);
            self.owners.insert(address.clone(), peer);
        }
        Some(dial)
    }

    pub(super) fn failed(&mut self, connection: ConnectionId, error: String) {
        if let Some(dial) = self.in_flight.remove(&connection) {
            self.owners.remove(&dial.at.0);
            self.note_failure(dial, error);
        }
    }

    fn note_failure(&self, dial: Dial, error: String) {
        let (address, source) = dial.at;
        tracing::debug!(%address, error, "dial failed");
        let mut directory = self.node.directory.lock();
        let presence = match dial.host {
            Some(host) => directory.presence.entry(host).or_default(),
            None => &mut directory.unclaimed,
        };
        presence.failed(Attempt { address, source, error, at: now() });
    }
}

/// Where `member` may be, best first.
fn addresses_of(node: &Node, member: NodeId, discovered: &[DialAddress]) -> Vec<DialAddress> {
    let remembered = node.book.last_contact(member).and_then(|contact| contact.address);
    let directory = node.directory.lock();
    let card = directory.cards.get(&member).into_iter().flat_map(|card| &card.addresses);
    // An inviter behind NAT is reached through a member whose card has not come yet.
    let invite = node.inviter.iter().flat_map(|(inviter, addresses)| {
        addresses.iter().filter_map(move |Address(address)| match relay_of(address) {
            Some((relay, at)) if relay == member => Some(at),
            _ => (*inviter == member).then(|| address.clone()),
        })
    });

    let mut all = discovered.to_vec();
    all.extend(remembered.map(|address| (address.0, Source::Remembered)));
    all.extend(card.map(|address| (address.0.clone(), Source::Card)));
    all.extend(invite.map(|address| (address, Source::Invite)));
    let mut seen = BTreeSet::new();
    all.retain(|(address, _)| seen.insert(address.clone()) && relay_is_ready(address, &directory));
    // A relay comes last, and QUIC before TCP.
    all.sort_by_key(|(at, _)| (is_relayed(at), !at.iter().any(|part| part == Protocol::QuicV1)));
    all.truncate(MAX_ADDRESSES);
    all
}

/// A circuit waits for the link with its relay, which tells this host what address to punch from.
fn relay_is_ready(address: &Multiaddr, directory: &Directory) -> bool {
    let relay = relay_of(address).map(|(relay, _)| relay);
    relay.is_none_or(|relay| directory.is_online(relay) || !directory.roster.is_member(relay))
}

/// The relay of a circuit, and the relay's own address.
fn relay_of(circuit: &Multiaddr) -> Option<(NodeId, Multiaddr)> {
    let relay = circuit.iter().find_map(|part| match part {
        Protocol::P2p(relay) => NodeId::from_peer_id(&relay),
        _ => None,
    });
    Some((relay?, circuit.iter().take_while(|part| !matches!(part, Protocol::P2p(_))).collect()))
}

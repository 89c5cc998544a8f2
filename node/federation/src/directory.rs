//! What this host knows of the other members: the roster, their cards, and who answers.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_discovery::Source;
use hansa_protocol::{
    Addenda, Addendum, Availability, Card, Declaration, NodeId, Role, Roster, Signed, Timestamp,
    Verified,
};
use libp2p::Multiaddr;

const ATTEMPTS_KEPT: usize = 8;

/// How a member is connected.
#[derive(Clone, Debug)]
pub struct Route {
    /// The address at the other end.
    pub address: Multiaddr,
    /// Whether another member relays the connection.
    pub relayed: bool,
    /// How the address became known.
    pub found_by: Source,
}

impl Route {
    /// The address, if it is one that this host could dial again.
    pub(crate) fn dialled(&self) -> Option<&Multiaddr> {
        let reusable = !self.relayed && !matches!(self.found_by, Source::Inbound | Source::Punch);
        reusable.then_some(&self.address)
    }
}

/// A dial or a link that failed.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Where.
    pub address: Multiaddr,
    /// How the address became known.
    pub source: Source,
    /// Why it failed.
    pub error: String,
    /// When.
    pub at: Timestamp,
}

/// What this host has seen of a member for itself. No relayed message changes it.
#[derive(Clone, Debug, Default)]
pub struct Presence {
    /// The live link; a member is online exactly while it has one.
    pub route: Option<Route>,
    /// When it last spoke.
    pub last_seen: Option<Timestamp>,
    /// The latest round trip.
    pub round_trip: Option<Duration>,
    /// How many milliseconds its clock is ahead of this host's.
    pub clock_ahead: Option<i64>,
    /// How many tasks it is running or has queued.
    pub load: u32,
    /// The latest failure at each address, since it was last online.
    pub attempts: VecDeque<Attempt>,
    /// Why its last link ended.
    pub last_link_ended: Option<String>,
    /// Who last sent it a wake-up packet, and when this host learned of that.
    pub(crate) woken_by: Option<(NodeId, Instant)>,
    /// When this host last tried to send it one, and whether it could.
    pub(crate) wake_tried: Option<(Instant, bool)>,
    /// Which link `route` describes.
    pub(crate) link: u64,
}

impl Presence {
    pub(crate) fn failed(&mut self, attempt: Attempt) {
        self.attempts.retain(|earlier| earlier.address != attempt.address);
        self.attempts.push_front(attempt);
        self.attempts.truncate(ATTEMPTS_KEPT);
    }
}

/// A host that is or was a member.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Its key.
    pub id: NodeId,
    /// Its name, made unique: see [`Roster::label`].
    pub name: String,
    /// What it is.
    pub role: Role,
    /// Its newest card.
    pub card: Option<Card>,
    /// What its card leaves out.
    pub availability: Arc<Availability>,
    /// Whether and how it answers.
    pub presence: Presence,
}

/// How a discovery source is doing.
#[derive(Clone, Debug, Default)]
pub struct SourceState {
    /// How many addresses it last reported.
    pub candidates: usize,
    /// What went wrong when it last looked.
    pub problem: Option<String>,
}

pub(crate) struct Directory {
    pub(crate) roster: Roster,
    pub(crate) cards: BTreeMap<NodeId, Verified<Card>>,
    pub(crate) addenda: Addenda,
    /// Read from the addenda.
    pub(crate) availability: BTreeMap<NodeId, Arc<Availability>>,
    pub(crate) presence: BTreeMap<NodeId, Presence>,
    pub(crate) sources: BTreeMap<Source, SourceState>,
    /// Failures at addresses whose owner is not known.
    pub(crate) unclaimed: Presence,
}

impl Directory {
    pub(crate) fn new(roster: Roster) -> Self {
        Self {
            roster,
            cards: Default::default(),
            addenda: Default::default(),
            availability: Default::default(),
            presence: Default::default(),
            sources: Default::default(),
            unclaimed: Default::default(),
        }
    }

    /// Checks a card, unless it is stale or from outside the roster.
    pub(crate) fn check_card(&self, card: Signed<Card>) -> Option<Verified<Card>> {
        let Card { federation, host, version, .. } = card.peek().ok()?;
        let wanted = card.size() <= Card::MAX_BYTES
            && federation == self.roster.id()
            && self.roster.is_member(host)
            && self.cards.get(&host).is_none_or(|held| held.version < version);
        wanted.then(|| card.verify().ok())?
    }

    /// Keeps an addendum, and returns it, if it is new.
    pub(crate) fn add_addendum(&mut self, signed: Signed<Addendum>) -> Option<Verified<Addendum>> {
        let new = self.addenda.add(signed, &self.roster)?;
        if new.kind == Availability::KIND && new.subject.is_empty() {
            self.availability.insert(new.author, Availability::read(&new).into());
        }
        Some(new)
    }

    pub(crate) fn peer(&self, id: NodeId) -> Option<Peer> {
        let role = self.roster.role(id)?;
        let mut presence = self.presence.get(&id).cloned().unwrap_or_default();
        if presence.route.is_none() {
            presence.attempts.extend(self.unclaimed.attempts.iter().cloned());
        }
        let card = self.cards.get(&id).filter(|_| role.is_member()).map(|card| (**card).clone());
        let availability =
            self.availability.get(&id).filter(|_| role.is_member()).cloned().unwrap_or_default();
        Some(Peer { id, name: self.roster.label(id), role, card, availability, presence })
    }

    pub(crate) fn is_online(&self, id: NodeId) -> bool {
        self.presence.get(&id).is_some_and(|presence| presence.route.is_some())
    }
}

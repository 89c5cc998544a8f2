//! Which peer's offer to try first.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hansa_federation::Peer;
use hansa_protocol::{Card, Credits, NodeId, Offer, Target, Usage};

const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(60);

/// What a task needs from a peer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Want {
    Exactly(Target),
    AnyModel,
    AnyAgent,
    /// An agent that has this skill.
    Skill(String),
}

impl Want {
    pub(crate) fn model(name: &str) -> Self {
        Self::Exactly(Target::Model(name.into()))
    }

    pub(crate) fn agent(id: &str) -> Self {
        Self::Exactly(Target::Agent(id.into()))
    }

    pub(super) fn is_for_model(&self) -> bool {
        matches!(self, Self::AnyModel | Self::Exactly(Target::Model(_)))
    }

    pub(crate) fn is_met_by(&self, offer: &Offer) -> bool {
        match self {
            Self::Exactly(wanted) => *wanted == offer.target,
            Self::AnyModel => matches!(offer.target, Target::Model(_)) && !offer.embeds,
            Self::AnyAgent => matches!(offer.target, Target::Agent(_)),
            Self::Skill(name) => {
                Self::AnyAgent.is_met_by(offer)
                    && offer.skills.iter().any(|skill| skill.name == *name)
            }
        }
    }
}

/// An offer of a peer that is online.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) peer: NodeId,
    pub(crate) name: String,
    pub(crate) offer: Offer,
    /// Whether the peer runs release 0.1, which passes on or refuses what it does not know.
    pub(crate) is_first_release: bool,
    pub(crate) standing: Standing,
}

/// What ranks an offer, in order of weight. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    recent_failures: u32,
    is_new_to_session: bool,
    is_full: bool,
    price: Credits,
    busy_permille: u64,
    round_trip: Option<Duration>,
    own_orders: u32,
}

impl Standing {
    /// Whether only its load or its distance could rank it below `other`.
    pub(super) fn is_no_worse_ignoring_load(&self, other: &Self) -> bool {
        let lasting = |it: &Self| (it.recent_failures, it.is_new_to_session, it.price);
        lasting(self) <= lasting(other)
    }

    /// Its model may have one slot, however many its card has, so this host's own orders count too.
    pub(super) fn is_as_free_as(&self, other: &Self) -> bool {
        self.is_full <= other.is_full && self.own_orders <= other.own_orders
    }
}

impl Candidate {
    /// A peer whose card is not known is taken for the oldest.
    pub(crate) fn runs_first_release(card: Option<&Card>) -> bool {
        card.is_none_or(|card| card.software.starts_with("0.1."))
    }
}

/// The id of the agent that will be tried first.
pub(crate) fn best_agent(candidates: &[Candidate]) -> String {
    candidates.iter().take(1).map(|best| best.offer.target.name()).collect()
}

/// What this host has seen of a peer's work lately.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub(crate) in_flight: u32,
    /// How many orders in a row it has failed.
    pub(crate) failures: u32,
    pub(crate) last_failure: Option<Instant>,
}

/// The peers, as this host sees them at one moment.
pub(crate) struct PeerView {
    pub(crate) me: NodeId,
    pub(crate) peers: Vec<Peer>,
    pub(crate) records: HashMap<NodeId, Record>,
    pub(crate) now: Instant,
}

impl PeerView {
    /// The offers of online members that this host may order for `want`, best first. `with` is
    /// the peer that the session last used.
    pub(crate) fn rank(&self, want: &Want, with: Option<NodeId>) -> Vec<Candidate> {
        let mut ranked = Vec::new();
        let is_online = |peer: &&Peer| peer.role.is_member() && peer.presence.route.is_some();
        for peer in self.peers.iter().filter(is_online) {
            let Some(card) = &peer.card else { continue };
            let record = self.records.get(&peer.id).copied().unwrap_or_default();
            let is_recent = |at| self.now.duration_since(at) < FAILURE_COUNTS_FOR;
            let failures =
                if record.last_failure.is_some_and(is_recent) { record.failures } else { 0 };
            // A peer reports its load four times a second, so a burst from here must count itself.
            let load = u64::from(peer.presence.load.max(record.in_flight));
            let busy_permille = load * 1000 / u64::from(card.slots.max(1));
            for offer in
                card.offers.iter().filter(|it| want.is_met_by(it) && it.is_open_to(self.me))
            {
                let standing = Standing {
                    recent_failures: failures,
                    is_new_to_session: with != Some(peer.id),
                    is_full: busy_permille >= 1000,
                    price: offer.price.cost(Usage::counted(1_000_000, 1_000_000)),
                    busy_permille,
                    round_trip: peer.presence.round_trip,
                    own_orders: record.in_flight,
                };
                ranked.push(Candidate {
                    peer: peer.id,
                    name: peer.name.clone(),
                    offer: offer.clone(),
                    is_first_release: Candidate::runs_first_release(Some(card)),
                    standing,
                });
            }
        }
        ranked.sort_by_key(|candidate| candidate.standing);
        ranked
    }
}

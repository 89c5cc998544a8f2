//! Which peer's offer to try first.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hansa_federation::Peer;
use hansa_protocol::{Card, NodeId, Offer, Target, Usage};
use parking_lot::Mutex;

/// How long a failure counts against a peer.
const GRUDGE: Duration = Duration::from_secs(60);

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
}

pub(crate) fn is_first_release(card: &Card) -> bool {
    card.software.starts_with("0.1.")
}

/// The id of the agent that will be tried first.
pub(crate) fn best_agent(candidates: &[Candidate]) -> String {
    candidates.iter().take(1).map(|best| best.offer.target.name()).collect()
}

/// What this host has seen of a peer's work lately.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    in_flight: u32,
    failures: u32,
    last_failure: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Records(Mutex<HashMap<NodeId, Record>>);

/// Counts as a task in flight until it is dropped.
pub(crate) struct InFlight<'a>(&'a Records, NodeId);

impl Records {
    pub(crate) fn of(&self, peer: NodeId) -> Record {
        self.0.lock().get(&peer).copied().unwrap_or_default()
    }

    pub(crate) fn start(&self, peer: NodeId) -> InFlight<'_> {
        self.0.lock().entry(peer).or_default().in_flight += 1;
        InFlight(self, peer)
    }

    pub(crate) fn note(&self, peer: NodeId, failed_at: Option<Instant>) {
        let mut records = self.0.lock();
        let record = records.entry(peer).or_default();
        record.failures = failed_at.map_or(0, |_| record.failures.saturating_add(1));
        record.last_failure = failed_at;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.0.lock().entry(self.1).and_modify(|record| record.in_flight -= 1);
    }
}

/// The offers that `me` may order for `want`, best first. In order of weight: no recent failure,
/// the peer that the conversation is `with`, a free slot, price, load, round trip.
pub(crate) fn rank(
    peers: &[Peer],
    (me, want, with): (NodeId, &Want, Option<NodeId>),
    record: impl Fn(NodeId) -> Record,
    now: Instant,
) -> Vec<Candidate> {
    let mut ranked = Vec::new();
    for peer in peers.iter().filter(|peer| peer.presence.route.is_some()) {
        let (Some(card), record) = (&peer.card, record(peer.id)) else { continue };
        let recent = record.last_failure.is_some_and(|at| now.duration_since(at) < GRUDGE);
        // A peer reports its load four times a second, so a burst from here must count itself.
        let load = u64::from(peer.presence.load.max(record.in_flight));
        let busy_permille = load * 1000 / u64::from(card.slots.max(1));
        for offer in card.offers.iter().filter(|o| want.is_met_by(o) && o.is_open_to(me)) {
            let key = (
                if recent { record.failures } else { 0 },
                with != Some(peer.id),
                busy_permille >= 1000,
                offer.price.cost(Usage::counted(1_000_000, 1_000_000)),
                busy_permille,
                peer.presence.round_trip,
            );
            ranked.push((
                key,
                Candidate {
                    peer: peer.id,
                    name: peer.name.clone(),
                    offer: offer.clone(),
                    is_first_release: peer.card.as_ref().is_some_and(is_first_release),
                },
            ));
        }
    }
    ranked.sort_by_key(|(key, _)| *key);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

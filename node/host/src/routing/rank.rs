//! Which peer's offer to try first.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_federation::Peer;
use hansa_protocol::{Card, Credits, NodeId, Offer, Target, Usage, Verdict};

use super::Want;
use crate::{peers::labels::Labels, verdicts::Distrusted};

const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(60);
/// The answer by which offers are timed.
const USUAL_TOKENS: u64 = 300;
/// The speed of offers of which none says its own.
const USUAL_TOKENS_PER_SECOND: u32 = 30;
const USUAL_LOADING_MILLIS: u64 = 10_000;

/// How soon a peer can start on an order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Readiness {
    Online,
    /// It is offline, and has agreed to be woken.
    Asleep,
    /// It is online, and keeps an order until its pause ends.
    Paused,
}

/// The peer and the model that a session last used.
#[derive(Clone, Debug)]
pub(crate) struct LastUsed {
    pub(crate) peer: NodeId,
    pub(crate) model: Option<String>,
}

/// An offer that a task can go to.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) peer: NodeId,
    pub(crate) name: String,
    pub(crate) offer: Offer,
    /// Whether the peer runs release 0.1, which passes on or refuses what it does not know.
    pub(crate) is_first_release: bool,
    pub(crate) readiness: Readiness,
    pub(crate) standing: Standing,
}

/// What ranks an offer, in order of weight. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    is_doubtful: bool,
    recent_failures: u32,
    is_other_model: bool,
    is_other_peer: bool,
    is_full: bool,
    price: Credits,
    expected_millis: u64,
    busy_permille: u64,
    round_trip: Option<Duration>,
    own_orders: u32,
    is_other_name: bool,
}

impl Standing {
    /// Whether only its load, its speed or its distance could rank it below `other`.
    pub(super) fn is_no_worse_ignoring_load(&self, other: &Self) -> bool {
        let lasting = |it: &Self| {
            (it.is_doubtful, it.recent_failures, it.is_other_model, it.is_other_peer, it.price)
        };
        lasting(self) <= lasting(other)
    }

    /// Whether it is as free, and not much slower. Its model may have one slot, however many its card
    /// has, so this host's own orders count too.
    pub(super) fn is_as_free_as(&self, other: &Self) -> bool {
        self.is_full <= other.is_full
            && self.own_orders <= other.own_orders
            && self.expected_millis <= other.expected_millis + other.expected_millis / 2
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
    pub(crate) distrusted: Arc<Distrusted>,
    pub(crate) now: Instant,
}

impl PeerView {
    /// The offers of online members that this host may order for `want`, best first.
    pub(crate) fn rank(&self, want: &Want, last: Option<&LastUsed>) -> Vec<Candidate> {
        self.rank_those(Readiness::Online, want, last)
    }

    /// The same, of the members that are this ready.
    pub(super) fn rank_those(
        &self,
        readiness: Readiness,
        want: &Want,
        last: Option<&LastUsed>,
    ) -> Vec<Candidate> {
        let offers = self.peers.iter().flat_map(|peer| {
            let offers = self.offers_of(peer, readiness).iter();
            let offers = offers
                .filter(|it| want.is_met_by(it) && it.is_open_to(self.me))
                .filter(|it| self.distrust(peer.id, it) != Some(Verdict::Failed));
            // A host that lists the same weights twice has set them up differently.
            let has_name = offers.clone().any(|it| want.names(it));
            offers.filter(move |it| !has_name || want.names(it)).map(move |it| (peer, it))
        });
        let offers: Vec<_> = offers.map(|(peer, offer)| (peer, offer, Labels::of(offer))).collect();
        // One that has not been timed is taken for the fastest, so that it gets its turn.
        let fastest = offers.iter().filter_map(|(.., labels)| labels.tokens_per_second).max();
        let candidate = |&(peer, offer, labels): &(&Peer, &Offer, Labels)| {
            let record = self.records.get(&peer.id).copied().unwrap_or_default();
            // A peer reports its load four times a second, so a burst from here must count itself.
            let load = u64::from(peer.presence.load.max(record.in_flight));
            let slots = peer.card.as_ref().map_or(1, |card| card.slots.max(1));
            let busy_permille = load * 1000 / u64::from(slots);
            let speed = labels.tokens_per_second.or(fastest).unwrap_or(USUAL_TOKENS_PER_SECOND);
            let at_once = u64::from(labels.slots.unwrap_or(slots).min(slots));
            let writing = USUAL_TOKENS * 1000 * (at_once + load) / at_once / u64::from(speed);
            let loading = if labels.is_loaded == Some(false) { USUAL_LOADING_MILLIS } else { 0 };
            let standing = Standing {
                is_doubtful: self.distrust(peer.id, offer).is_some(),
                recent_failures: self.recent_failures(peer.id),
                is_other_model: last
                    .is_none_or(|it| it.model.as_deref() != Some(offer.target.name())),
                is_other_peer: last.is_none_or(|it| it.peer != peer.id),
                is_full: busy_permille >= 1000,
                price: offer.price.cost(Usage::counted(1_000_000, 1_000_000)),
                expected_millis: loading + writing,
                busy_permille,
                round_trip: peer.presence.round_trip,
                own_orders: record.in_flight,
                is_other_name: !want.names(offer),
            };
            Candidate {
                peer: peer.id,
                name: peer.name.clone(),
                offer: offer.clone(),
                is_first_release: Candidate::runs_first_release(peer.card.as_ref()),
                readiness,
                standing,
            }
        };
        let mut ranked: Vec<_> = offers.iter().map(candidate).collect();
        ranked.sort_by_key(|candidate| candidate.standing);
        ranked
    }

    /// What spot checks have against an offer.
    pub(super) fn distrust(&self, peer: NodeId, offer: &Offer) -> Option<Verdict> {
        let Target::Model(model) = &offer.target else { return None };
        self.distrusted.verdict(peer, model)
    }

    fn offers_of<'a>(&self, peer: &'a Peer, readiness: Readiness) -> &'a [Offer] {
        let Some(card) = peer.card.as_ref().filter(|_| peer.role.is_member()) else { return &[] };
        // One that has just failed to wake is not waited for again.
        let can_wake = || !peer.availability.wake.is_empty() && self.recent_failures(peer.id) == 0;
        match (readiness, peer.presence.route.is_some(), &peer.availability.pause) {
            (Readiness::Online, true, _) => &card.offers,
            (Readiness::Asleep, false, _) if can_wake() => &card.offers,
            (Readiness::Paused, true, Some(pause)) => &pause.offers,
            _ => &[],
        }
    }

    fn recent_failures(&self, peer: NodeId) -> u32 {
        let is_recent = |at| self.now.duration_since(at) < FAILURE_COUNTS_FOR;
        self.records
            .get(&peer)
            .filter(|it| it.last_failure.is_some_and(is_recent))
            .map_or(0, |it| it.failures)
    }
}

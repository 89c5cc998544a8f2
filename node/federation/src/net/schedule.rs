//! When to dial whom. A rule with no I/O: the time and the jitter are arguments.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use hansa_discovery::Source;
use hansa_protocol::NodeId;
use libp2p::Multiaddr;

/// The head start of each address over the next, so that one connection usually results.
const STAGGER: Duration = Duration::from_millis(150);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// Up to this many other members, every pair keeps a link.
pub(super) const FULL_MESH: usize = 64;
const NEAR_NEIGHBOURS: usize = 8;

/// An address to try, and how it became known.
pub(super) type DialAddress = (Multiaddr, Source);

/// The members to keep a link with. In a large federation those are the nearest on the ring of
/// ids and those a power of two away, each way. The choice is mutual, and news crosses the ring
/// in a number of hops that grows with the logarithm of its size.
pub(super) fn neighbours(members: &[NodeId], me: NodeId) -> BTreeSet<NodeId> {
    let size = members.len();
    let mine = members.iter().position(|member| *member == me).unwrap_or(0);
    let is_kept = |place: usize| {
        let distance = place.abs_diff(mine).min(size - place.abs_diff(mine));
        size <= FULL_MESH + 1 || distance <= NEAR_NEIGHBOURS || distance.is_power_of_two()
    };
    let others = members.iter().enumerate().filter(|(_, member)| **member != me);
    others.filter(|(place, _)| is_kept(*place)).map(|(_, member)| *member).collect()
}

#[derive(Default)]
pub(super) struct Schedule(BTreeMap<NodeId, Plan>);

struct Plan {
    /// What is left to try in this round.
    round: VecDeque<DialAddress>,
    rounds: u32,
    due: Instant,
}

impl Schedule {
    /// Starts afresh for one member: there is news of it, or it is wanted now.
    pub(super) fn hurry(&mut self, member: NodeId) {
        self.0.remove(&member);
    }

    /// Starts afresh for everyone: this host has moved or woken.
    pub(super) fn hurry_all(&mut self) {
        self.0.clear();
    }

    /// Gives up the rest of the round, since a connection came of it. The count of rounds stays,
    /// so that a member who keeps refusing is dialled less and less often.
    pub(super) fn connected(&mut self, member: NodeId, now: Instant, jitter: f64) {
        if let Some(plan) = self.0.get_mut(&member) {
            plan.round.clear();
            plan.due = now + pause(plan.rounds, jitter);
        }
    }

    /// When [`next`](Self::next) will have something for `member`.
    pub(super) fn due(&self, member: NodeId) -> Option<Instant> {
        self.0.get(&member).map(|plan| plan.due)
    }

    /// The address to dial now, if it is time. `jitter` is uniform in 0..1.
    pub(super) fn next(
        &mut self,
        member: NodeId,
        now: Instant,
        jitter: f64,
        addresses: impl FnOnce() -> Vec<DialAddress>,
    ) -> Option<DialAddress> {
        let plan = self.0.entry(member).or_insert(Plan { round: [].into(), rounds: 0, due: now });
        if now < plan.due {
            return None;
        }
        if plan.round.is_empty() {
            plan.round = addresses().into();
            plan.rounds = plan.rounds.saturating_add(1);
        }
        let at = plan.round.pop_front();
        plan.due = now + if plan.round.is_empty() { pause(plan.rounds, jitter) } else { STAGGER };
        at
    }
}

/// Doubles with each round. The jitter keeps two hosts from dialling each other in step.
fn pause(rounds: u32, jitter: f64) -> Duration {
    let doubled = FIRST_RETRY.saturating_mul(2u32.saturating_pow(rounds.saturating_sub(1)));
    doubled.min(LONGEST_RETRY).mul_f64(0.5 + jitter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(count: u16) -> Vec<NodeId> {
        let id = |n: u16| NodeId([n.to_be_bytes(); 16].concat().try_into().unwrap());
        (0..count).map(id).collect()
    }

    #[test]
    fn a_large_federation_keeps_few_links_and_both_ends_agree_on_them() {
        let small = ids(65);
        assert_eq!(neighbours(&small, small[3]).len(), 64);
        let large = ids(1000);
        let mine = neighbours(&large, large[3]);
        assert_eq!(mine.len(), 26);
        assert!(mine.iter().all(|other| neighbours(&large, *other).contains(&large[3])));
    }

    #[test]
    fn rounds_back_off_to_a_ceiling_until_there_is_news() {
        let member = NodeId([1; 32]);
        let mut now = Instant::now();
        let addresses = || vec![(Multiaddr::empty(), Source::Card); 2];
        let mut schedule = Schedule::default();
        let mut waits = Vec::new();
        for _ in 0..20 {
            assert!(schedule.next(member, now, 0.5, addresses).is_some());
            assert!(schedule.next(member, now, 0.5, addresses).is_none());
            let due = schedule.due(member).unwrap();
            waits.push((due - std::mem::replace(&mut now, due)).as_millis());
        }
        assert_eq!(waits[..6], [150, 250, 150, 500, 150, 1000]);
        assert_eq!(waits[19], 20_000);
        schedule.hurry(member);
        assert!(schedule.next(member, now - LONGEST_RETRY, 0.5, addresses).is_some());
    }
}

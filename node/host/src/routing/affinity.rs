//! Sends a request to the peer that has read its start, whose server need not read that again.

use std::hash::{BuildHasher, RandomState};

use hansa_models::{ChatRequest, Message};
use hansa_protocol::NodeId;
use parking_lot::Mutex;

use super::{
    Candidate,
    starts::{RecentStarts, is_shared_later, start_hashes},
};

/// A shorter start is read too quickly to be worth an uneven load.
const LEAST_SHARED_BYTES: usize = 1 << 10;

#[derive(Default)]
pub(crate) struct Affinity {
    hasher: RandomState,
    read_by: Mutex<RecentStarts<NodeId>>,
}

impl Affinity {
    /// Moves the peer with the longest start of `request` to the front, unless it costs more or has
    /// failed more. A conversation waits for that peer's slot; a request that only shares a system
    /// prompt does not. Returns what to [`remember`](Self::remember).
    pub(crate) fn prefer(&self, candidates: &mut [Candidate], request: &ChatRequest) -> Vec<u64> {
        let Some(best) = candidates.first() else { return Vec::new() };
        if candidates.iter().all(|other| other.peer == best.peer) {
            return Vec::new();
        }
        let best = best.standing;
        let starts = start_hashes(request, self.hasher.build_hasher());
        let Some((messages, peer)) = self.longest_read(&starts) else { return starts };
        let (shared, new) = request.messages.split_at(messages);
        let is_next_turn = new.first().is_some_and(|next| next.role == "assistant");
        let shared_bytes = || {
            shared.iter().map(Message::weight).sum::<usize>() + request.settings_weight(|_| true)
        };
        let suits = |Candidate { peer: of, standing, .. }: &Candidate| {
            *of == peer
                && standing.is_no_worse_ignoring_load(&best)
                && (is_next_turn
                    || (standing.is_as_free_as(&best) && shared_bytes() >= LEAST_SHARED_BYTES))
        };
        if let Some(ahead) =
            candidates.iter().position(suits).and_then(|at| candidates.get_mut(..=at))
        {
            ahead.rotate_right(1);
        }
        starts
    }

    /// How many messages the longest known start has, and who read it.
    fn longest_read(&self, starts: &[u64]) -> Option<(usize, NodeId)> {
        let read_by = self.read_by.lock();
        let mut longest_first = starts.iter().enumerate().rev();
        longest_first.find_map(|(position, hash)| Some((position + 1, *read_by.get(*hash)?)))
    }

    pub(crate) fn remember(&self, starts: &[u64], peer: NodeId) {
        let mut read_by = self.read_by.lock();
        for (position, hash) in starts.iter().enumerate() {
            if is_shared_later(position, starts.len()) {
                read_by.insert(*hash, peer);
            }
        }
    }
}

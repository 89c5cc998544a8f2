//! Which starts of prompts each peer has lately sent. A server's cache is shared, so its count of
//! cached tokens would let one peer test guesses at the prompts of others. A peer is told only as
//! much of that count as its own earlier requests explain.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, Hasher, RandomState},
    time::{Duration, Instant},
};

use hansa_models::{ChatRequest, Json, Message};
use hansa_protocol::NodeId;
use parking_lot::Mutex;

/// The shortest life of a service's cache. After it, a hit could only be someone else's doing.
const LIFETIME: Duration = Duration::from_secs(300);
const MAX_STARTS: usize = 4096;
/// The most tokens that a template puts around one message.
const FRAME_TOKENS: u64 = 16;

#[derive(Default)]
pub(crate) struct SentPrompts {
    /// Keyed, so that no peer can make two prompts that hash alike.
    hasher: RandomState,
    starts: Mutex<Starts>,
}

#[derive(Default)]
struct Starts {
    /// By hash: the fewest tokens that a start can have, and when it was last sent.
    known: HashMap<u64, (u64, Instant)>,
    oldest_first: VecDeque<u64>,
}

/// For each message of a request: the hash of the request up to its end, and the most tokens that
/// the message can have.
pub(crate) struct Outline(Vec<(u64, u64)>);

impl SentPrompts {
    /// Cache marks move from one request to the next, so they are no part of it.
    pub(crate) fn outline(&self, peer: NodeId, model: &str, request: &ChatRequest) -> Outline {
        let mut hasher = self.hasher.build_hasher();
        (peer, model).hash(&mut hasher);
        let tools = request.settings.get("tools").into_iter().flat_map(|tools| tools.items(""));
        tools.for_each(|tool| tool.at("/function").hash(&mut hasher));
        let each = request.messages.iter().map(|message| {
            hash_message(message, &mut hasher);
            (hasher.finish(), message.weight() as u64 + FRAME_TOKENS)
        });
        Outline(each.collect())
    }

    /// Records a request of `input_tokens`, and returns how many of them its peer had sent before.
    pub(crate) fn record(&self, Outline(ends): &Outline, input_tokens: u64, now: Instant) -> u64 {
        let mut starts = self.starts.lock();
        let known = ends.iter().filter_map(|(hash, _)| starts.known.get(hash));
        let fresh = known.filter(|(_, sent)| now.duration_since(*sent) < LIFETIME);
        let explained = fresh.map(|(tokens, _)| *tokens).max().unwrap_or_default();
        let mut tokens = input_tokens;
        for (position, (hash, most_tokens)) in ends.iter().enumerate().rev() {
            // The next request shares the system prompt, or all but the last message or so.
            if position == 0 || position + 2 >= ends.len() {
                starts.insert(*hash, tokens, now);
            }
            tokens = tokens.saturating_sub(*most_tokens);
        }
        explained
    }
}

impl Starts {
    fn insert(&mut self, hash: u64, tokens: u64, now: Instant) {
        if self.known.insert(hash, (tokens, now)).is_none() {
            self.oldest_first.push_back(hash);
        }
        if self.oldest_first.len() > MAX_STARTS {
            self.oldest_first.pop_front().and_then(|oldest| self.known.remove(&oldest));
        }
    }
}

fn hash_message(message: &Message, hasher: &mut impl Hasher) {
    (&message.role, message.text(), message.rest.get("tool_calls")).hash(hasher);
    for part in message.content.items("").iter().filter(|part| part.text("/type") != "text") {
        part.get(part.text("/type")).hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_same_peer_has_lately_sent_is_explained() {
        let sent = SentPrompts::default();
        let start = Instant::now();
        let send = |peer: u8, question: &str, seconds: u64| {
            let messages = vec![Message::new("system", "rules"), Message::new("user", question)];
            let outline = sent.outline(NodeId([peer; 32]), "m", &ChatRequest::new(messages, 1));
            sent.record(&outline, 100, start + Duration::from_secs(seconds))
        };
        assert_eq!(send(1, "pin 1234", 0), 0);
        assert_eq!(send(2, "pin 1234", 1), 0);
        assert_eq!(send(1, "pin 1234", 2), 100);
        assert_eq!(send(1, "pin 9999", 3), 100 - 8 - FRAME_TOKENS);
        assert_eq!(send(1, "pin 1234", 303), 0);
    }
}

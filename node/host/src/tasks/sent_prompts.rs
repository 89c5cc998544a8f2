//! Which starts of prompts each peer has lately sent. A server's cache is shared, so its count of
//! cached tokens would let one peer test guesses at the prompts of others. A peer is told only as
//! much of that count as its own earlier requests explain.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    time::{Duration, Instant},
};

use hansa_models::{ChatRequest, Reply};
use hansa_protocol::NodeId;
use parking_lot::Mutex;

use crate::routing::starts::{RecentStarts, is_shared_later, start_hashes};

/// The shortest life of a service's cache. After it, a hit could only be someone else's doing.
const LIFETIME: Duration = Duration::from_secs(300);
/// The most tokens that a template puts around one message.
const FRAME_TOKENS: u64 = 16;

#[derive(Default)]
pub(super) struct SentPrompts {
    /// Keyed, so that no peer can make two prompts that hash alike.
    hasher: RandomState,
    /// The fewest tokens that each can have, and when it was last sent.
    starts: Mutex<RecentStarts<(u64, Instant)>>,
}

/// The starts of one request.
pub(super) struct Outline {
    /// For each message: the hash of the request up to its end, and the most tokens that it can have.
    ends: Vec<(u64, u64)>,
    /// The most tokens that the settings can put after the messages.
    trailing_tokens: u64,
}

impl SentPrompts {
    pub(super) fn outline(&self, peer: NodeId, model: &str, request: &ChatRequest) -> Outline {
        let mut hasher = self.hasher.build_hasher();
        (peer, model).hash(&mut hasher);
        let most_tokens = request.messages.iter().map(|it| it.weight() as u64 + FRAME_TOKENS);
        let each = start_hashes(request, hasher).into_iter().zip(most_tokens);
        let trailing_tokens = request.settings_weight(|name| name != "tools") as u64;
        Outline { ends: each.collect(), trailing_tokens }
    }

    /// Records a call, and returns how many of its tokens its own peer had put in the cache.
    pub(super) fn record(&self, outline: &Outline, reply: &Reply, now: Instant) -> u64 {
        let Outline { ends, trailing_tokens } = outline;
        let mut starts = self.starts.lock();
        let known = ends.iter().filter_map(|(hash, _)| starts.get(*hash));
        let fresh = known.filter(|(_, sent)| now.duration_since(*sent) < LIFETIME);
        let explained = fresh.map(|(tokens, _)| *tokens).max().unwrap_or_default();
        let kept = tokens_kept(reply);
        let mut tokens = reply.usage.input_tokens.saturating_sub(*trailing_tokens);
        for (position, (hash, most_tokens)) in ends.iter().enumerate().rev() {
            if is_shared_later(position, ends.len()) {
                starts.insert(*hash, (tokens.min(kept), now));
            }
            tokens = tokens.saturating_sub(*most_tokens);
        }
        explained
    }
}

/// How much of its input a call is known to have left in the cache.
fn tokens_kept(Reply { usage, cache, .. }: &Reply) -> u64 {
    match cache.needs_marks {
        _ if usage.estimated => 0,
        true => cache.read.saturating_add(cache.written),
        false => usage.input_tokens,
    }
}

#[cfg(test)]
mod tests {
    use hansa_models::Message;
    use hansa_protocol::{Finish, Usage};

    use super::*;

    fn asking(question: &str) -> ChatRequest {
        ChatRequest::new(vec![Message::new("system", "rules"), Message::new("user", question)], 1)
    }

    fn reply() -> Reply {
        Reply::new(String::new(), Usage::counted(100, 1), Finish::Complete)
    }

    #[test]
    fn only_what_the_same_peer_has_lately_sent_is_explained() {
        let sent = SentPrompts::default();
        let start = Instant::now();
        let send = |peer: u8, question: &str, seconds: u64| {
            let outline = sent.outline(NodeId([peer; 32]), "m", &asking(question));
            sent.record(&outline, &reply(), start + Duration::from_secs(seconds))
        };
        assert_eq!(send(1, "pin 1234", 0), 0);
        assert_eq!(send(2, "pin 1234", 1), 0);
        assert_eq!(send(1, "pin 1234", 2), 100);
        assert_eq!(send(1, "pin 9999", 3), 100 - 8 - FRAME_TOKENS);
        assert_eq!(send(1, "pin 1234", 303), 0);
    }

    #[test]
    fn a_guess_in_a_setting_or_one_that_was_never_cached_explains_nothing() {
        let sent = SentPrompts::default();
        let send = |request: &ChatRequest, reply: &Reply| {
            sent.record(&sent.outline(NodeId([1; 32]), "m", request), reply, Instant::now())
        };
        for guess in ["pin 1", "pin 2"] {
            let mut request = asking("x");
            request.settings.insert("chat_template_kwargs".into(), guess.into());
            assert_eq!(send(&request, &reply()), 0);
        }
        let mut unmarked = reply();
        unmarked.cache.needs_marks = true;
        let cancelled = Reply { usage: Usage::estimated(400, 0), ..reply() };
        for uncached in [unmarked, cancelled] {
            send(&asking("pin 3"), &uncached);
            assert_eq!(send(&asking("pin 3"), &reply()), 0);
        }
    }
}

//! A service's keys, which are used in turn. One that fails rests.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fault::{Fault, Retry};

const REST_WHEN_BUSY: Duration = Duration::from_secs(60);
const REST_WHEN_REFUSED: Duration = Duration::from_secs(15 * 60);

pub(super) struct Keys {
    all: Vec<String>,
    turns: Mutex<Turns>,
}

struct Turns {
    next: usize,
    rests_until: Vec<Option<Instant>>,
}

/// A key, and its place among the others.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub(super) text: &'a str,
    position: usize,
}

impl Keys {
    pub(super) fn new(keys: Vec<String>) -> Self {
        let all: Vec<_> = keys
            .iter()
            .map(|key| key.trim())
            .filter(|key| !key.is_empty())
            .map(Into::into)
            .collect();
        Self { turns: Mutex::new(Turns { next: 0, rests_until: vec![None; all.len()] }), all }
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    /// The key whose turn it is. If all rest, it is the one whose rest ends first.
    pub(super) fn take(&self, ends_turn: bool, now: Instant) -> Option<Key<'_>> {
        let mut turns = self.turns.lock();
        let in_turn =
            turns.rests_until.iter().enumerate().cycle().skip(turns.next).take(self.count());
        let (position, _) = in_turn.min_by_key(|(_, until)| until.filter(|until| *until > now))?;
        if ends_turn {
            turns.next = position + 1;
        }
        Some(Key { text: self.all.get(position)?, position })
    }

    /// Rests a key if the fault is its own. Returns whether another can be tried at once.
    pub(super) fn rest(&self, key: Key, fault: &Fault, now: Instant) -> bool {
        let rest = match (fault.status, fault.retry) {
            (Some(429), Retry::After(wait)) => wait.min(REST_WHEN_REFUSED),
            (Some(429), Retry::WithBackoff) => REST_WHEN_BUSY,
            (Some(401..=403 | 429), _) => REST_WHEN_REFUSED,
            // Google and Anthropic give these the status 400.
            _ if fault.mentions(&["api key not valid", "credit balance is too low"]) => {
                REST_WHEN_REFUSED
            }
            _ => return false,
        };
        let rests = &mut self.turns.lock().rests_until;
        rests.get_mut(key.position).into_iter().for_each(|until| *until = Some(now + rest));
        rests.iter().any(|until| until.is_none_or(|until| until <= now))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.all.iter().fold(text.into(), |text, key| text.replace(key, "[key]"))
    }
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;

    use super::*;

    #[test]
    fn keys_take_turns_and_one_that_failed_comes_back_after_its_rest() {
        let keys = Keys::new(["a", " b ", "", "c"].map(Into::into).into());
        let start = Instant::now();
        let four = |now| [(); 4].map(|()| keys.take(true, now).unwrap().text).concat();
        assert_eq!(four(start), "abca");
        let busy = Fault::of_reply(StatusCode::TOO_MANY_REQUESTS, Some("30"), b"");
        assert!(keys.rest(keys.take(true, start).unwrap(), &busy, start));
        assert_eq!(four(start), "caca");
        assert_eq!(four(start + Duration::from_secs(30)), "bcab");
        let down = Fault::of_reply(StatusCode::BAD_GATEWAY, None, b"");
        assert!(!keys.rest(keys.take(true, start).unwrap(), &down, start));
    }
}

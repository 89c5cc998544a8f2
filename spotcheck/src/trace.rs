//! How likely a model found each token that it wrote, and the tokens that it passed over.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use data_encoding::BASE64;
use hansa_protocol::codec;
use serde::{Deserialize, Serialize};

/// A server may flush this many characters of its text with no numbers, as the answer ends.
const UNTRACED_TAIL: usize = 16;
/// With fewer, a provider could hide its numbers behind tokens that nobody can look up.
const LEAST_READABLE: usize = 3;

/// A token, and the natural logarithm of its probability before any sampler has changed it.
#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize, Deserialize)]
pub struct Chance {
    /// Its text.
    pub token: String,
    /// Zero or less.
    pub logprob: f32,
}

impl Chance {
    /// A piece of a character has no text that two servers agree on.
    pub(crate) fn is_readable(&self) -> bool {
        !self.token.is_empty() && !self.token.contains(char::REPLACEMENT_CHARACTER)
    }
}

/// One token of an answer, or several that a server has sent as one.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Step {
    /// What was written.
    pub chosen: Chance,
    /// How many tokens that was.
    pub tokens: u32,
    /// The likeliest tokens at this position, likeliest first.
    pub top: Vec<Chance>,
}

impl Step {
    pub(crate) fn can_be_scored(&self) -> bool {
        let top = self.top.get(..Trace::DEPTH.into()).unwrap_or_default();
        let readable: Vec<_> = top.iter().filter(|it| it.is_readable()).collect();
        let distinct = BTreeSet::from_iter(readable.iter().map(|it| &it.token));
        self.tokens == 1 && readable.len() >= LEAST_READABLE && distinct.len() == readable.len()
    }

    fn is_possible(&self) -> bool {
        let is_chance = |it: &Chance| it.logprob.is_finite() && it.logprob <= 0.0;
        (1..=self.chosen.token.len().max(1)).contains(&(self.tokens as usize))
            && self.top.iter().chain([&self.chosen]).all(is_chance)
            && self.top.is_sorted_by(|a, b| a.logprob >= b.logprob)
    }
}

/// All that a model wrote, from its first token and with no gap.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Trace {
    /// In order.
    pub steps: Vec<Step>,
    /// Whether it ends early, where the server first kept tokens to itself.
    pub is_cut: bool,
    /// Whether the model was shown the request's tools.
    pub had_tools: bool,
}

impl Trace {
    /// How many of the likeliest tokens a provider gives at each step.
    pub const DEPTH: u8 = 5;
    /// The most bytes that one takes in a result. A longer one is cut.
    pub const MAX_BYTES: usize = 2 << 20;
    /// The fewest positions that a score rests on.
    pub(crate) const LEAST_POSITIONS: usize = 4;

    /// As it travels in a result.
    pub fn encode(mut self) -> String {
        let mut bytes = 16;
        let fits = |step: &&Step| {
            bytes += codec::encode(*step).len();
            BASE64.encode_len(bytes) <= Self::MAX_BYTES
        };
        let kept = self.steps.iter().take_while(fits).count();
        self.is_cut |= kept < self.steps.len();
        self.steps.truncate(kept);
        BASE64.encode(&codec::encode(&self))
    }

    /// `None` unless a model could have made it.
    pub fn decode(text: &str) -> Option<Self> {
        let bytes =
            (text.len() <= Self::MAX_BYTES).then(|| BASE64.decode(text.as_bytes()))?.ok()?;
        let trace: Self = codec::decode_known(&bytes).ok()??;
        trace.steps.iter().all(Step::is_possible).then_some(trace)
    }

    /// How many tokens it covers.
    pub fn tokens(&self) -> u64 {
        self.steps.iter().map(|step| u64::from(step.tokens)).sum()
    }

    /// Whether enough of it can be held against a checker's numbers. Only a script that the model
    /// spells byte by byte leaves much of an honest one without any.
    pub fn can_be_checked(&self) -> bool {
        let (scored, unscored): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|it| it.can_be_scored());
        let ascii = |steps: &[&Step]| -> usize {
            let texts = steps.iter().map(|step| &step.chosen.token);
            texts.filter(|text| text.is_ascii()).map(String::len).sum()
        };
        scored.len() >= Self::LEAST_POSITIONS && ascii(&unscored) * 3 <= ascii(&scored).max(12)
    }

    /// How many bytes its tokens have.
    pub fn text_bytes(&self) -> usize {
        self.steps.iter().map(|step| step.chosen.token.len()).sum()
    }

    /// Whether its tokens hold `answer`, in order. They may hold more, such as reasoning or a tool
    /// call, and servers trim the space around those.
    pub fn spells(&self, answer: &str) -> bool {
        let mut written = self.steps.iter().flat_map(|step| step.chosen.token.chars());
        let mut unmatched = answer
            .chars()
            .filter(|c| !c.is_whitespace())
            .skip_while(|wanted| written.any(|c| c == *wanted));
        self.is_cut || unmatched.nth(UNTRACED_TAIL).is_none()
    }
}

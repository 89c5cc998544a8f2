//! What a checker is asked, and what it answers. It never sees the provider's numbers.

use rand::{Rng, seq::IteratorRandom};
use serde::{Deserialize, Serialize};

use crate::{Chance, Trace};

/// An answer's text, and the places in it where the checker must say what comes next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    text: String,
    /// In bytes, and rising.
    positions: Vec<usize>,
}

/// What a checker's model makes of the prompt and the answer up to one position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// How many tokens those are.
    pub tokens: u64,
    /// The likeliest next tokens, likeliest first. Empty where its server will not say.
    pub top: Vec<Chance>,
}

impl Reading {
    /// How many of the likeliest tokens a checker gives.
    pub const DEPTH: u8 = 20;
}

impl Challenge {
    /// The most positions in one.
    pub const POSITIONS: usize = 12;

    /// The first and the last step are always in it, since the two recounts come from them.
    /// Returns the steps that it asks about too.
    pub(crate) fn of(trace: &Trace, random: &mut impl Rng) -> (Self, Vec<usize>) {
        let last = trace.steps.len().saturating_sub(1);
        let between = trace.steps.iter().enumerate().take(last).skip(1);
        let eligible = between.filter(|(_, step)| step.can_be_scored()).map(|(index, _)| index);
        let mut picked = eligible.sample(random, Self::POSITIONS - 2);
        picked.extend([0, last]);
        picked.sort_unstable();
        picked.dedup();

        let mut challenge = Self { text: String::new(), positions: Vec::new() };
        for (index, step) in trace.steps.iter().enumerate() {
            challenge.positions.extend(picked.contains(&index).then_some(challenge.text.len()));
            challenge.text += &step.chosen.token;
        }
        (challenge, picked)
    }

    /// The answer up to each position. It fails for one that a peer has made up.
    pub fn prefixes(&self) -> Result<Vec<&str>, String> {
        let prefixes = self.positions.iter().map(|end| self.text.get(..*end));
        let is_orderly = self.positions.len() <= Self::POSITIONS && self.positions.is_sorted();
        prefixes.collect::<Option<_>>().filter(|_| is_orderly).ok_or_else(|| {
            format!("a check has up to {} positions, in order and within its text", Self::POSITIONS)
        })
    }
}

//! How far a provider's claim is from what a checker finds. docs/spot-checks.md says how the limits
//! were set.

use std::fmt;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{Challenge, Chance, Reading, Step, Trace};

/// The largest mean gap of an honest answer, in nats.
const MOST_GAP: f32 = 0.3;
/// No one token may weigh more than this.
const GAP_CLIP: f32 = 1.0;
/// The largest share of an honest answer's tokens that its model would hardly have chosen.
const MOST_UNLIKELY: f32 = 0.08;
/// So few are chance, however short the answer.
const UNLIKELY_BY_CHANCE: usize = 2;
/// At temperature 0, a penalty on repeats alone picks a token this far below the likeliest.
const USUAL_SHORTFALL: f32 = 2.5;
const SHORTFALL_PER_TEMPERATURE: f32 = 4.0;
/// The token that ends an answer, and a stop of the server's own, are counted and not traced.
const SILENT_TOKENS: u64 = 4;

/// What a request says about how its tokens are picked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// `None` if a grammar, a bias or a penalty may force any token at all.
    pub temperature: Option<f32>,
    /// The bytes of its longest stop, which is written and then dropped.
    pub longest_stop: u64,
}

/// What a provider has signed about one answer.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Its numbers.
    pub trace: Trace,
    /// The tokens that it says it read.
    pub input_tokens: u64,
    /// The tokens that it says it wrote.
    pub output_tokens: u64,
}

/// Why a task is held against its provider.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Miss {
    /// The checker's model gives other probabilities.
    Gap,
    /// The model would hardly have chosen these tokens.
    Unlikely,
    /// The prompt has another length than was billed.
    InputCount,
    /// The answer is shorter than was billed.
    OutputCount,
    /// The trace is of some other text.
    OtherText,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gap => "its probabilities are not the model's",
            Self::Unlikely => "the model would hardly have written that text",
            Self::InputCount => "its count of the prompt's tokens is wrong",
            Self::OutputCount => "it counts more tokens than it wrote",
            Self::OtherText => "its trace is not of its answer",
        })
    }
}

/// What one check has measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The mean gap between the two sides' log-probabilities, from 0 to 1.
    pub gap: f32,
    /// The share of the tokens that the model would hardly have chosen.
    pub unlikely: f32,
    /// The prompt's tokens, as claimed and as recounted.
    pub input: (u64, u64),
    /// The answer's tokens up to the last position, as traced and as recounted.
    pub output: (u64, u64),
}

impl Score {
    /// `None` is a pass.
    pub fn miss(&self) -> Option<Miss> {
        // A model may spell a word in more tokens than its tokenizer would.
        let exceeds = |count: u64, other: u64| count.saturating_sub(other) > (other / 10).max(4);
        let (claimed, recounted) = self.input;
        let misses = [
            (exceeds(claimed, recounted) || exceeds(recounted, claimed), Miss::InputCount),
            (self.gap > MOST_GAP, Miss::Gap),
            (exceeds(self.output.0, self.output.1), Miss::OutputCount),
            (self.unlikely > MOST_UNLIKELY, Miss::Unlikely),
        ];
        misses.into_iter().find_map(|(is_so, miss)| is_so.then_some(miss))
    }
}

impl Claim {
    /// What the trace alone refutes. `sampling` is asked only where that matters.
    pub fn refutation(&self, answer: &str, sampling: impl FnOnce() -> Sampling) -> Option<Miss> {
        let untraced = self.output_tokens.saturating_sub(self.trace.tokens() + SILENT_TOKENS);
        if !self.trace.spells(answer) {
            Some(Miss::OtherText)
        } else if !self.trace.is_cut && untraced > 0 && untraced > sampling().longest_stop {
            Some(Miss::OutputCount)
        } else {
            None
        }
    }

    /// Picks the positions to check. The function scores a checker's readings at them, unless too few
    /// of those say anything.
    pub fn challenge<R: Rng>(
        &self,
        sampling: Sampling,
        random: &mut R,
    ) -> (Challenge, impl Fn(&[Reading]) -> Option<Score> + use<'_, R>) {
        let (challenge, picked) = Challenge::of(&self.trace, random);
        (challenge, move |readings: &[Reading]| self.score(&picked, readings, sampling))
    }

    fn score(&self, picked: &[usize], readings: &[Reading], sampling: Sampling) -> Option<Score> {
        let steps = &self.trace.steps;
        let gaps = picked.iter().zip(readings).filter_map(|(index, reading)| {
            gap(steps.get(*index).filter(|step| step.can_be_scored())?, &reading.top)
        });
        let gaps: Vec<_> = gaps.collect();
        if readings.len() != picked.len() || gaps.len() < Trace::LEAST_POSITIONS - 1 {
            return None;
        }
        let prompt = readings.first()?.tokens;
        let traced = steps.iter().take(*picked.last()?).map(|step| u64::from(step.tokens)).sum();
        Some(Score {
            gap: mean(&gaps)?,
            unlikely: sampling.temperature.map_or(0.0, |it| unlikely_share(steps, it)),
            input: (self.input_tokens, prompt),
            output: (traced, readings.last()?.tokens.saturating_sub(prompt)),
        })
    }
}

/// Each side's likeliest tokens are looked up in the other's list, so that neither can choose what
/// is compared. A token that a list lacks is known only to be less likely than its last.
fn gap(step: &Step, checkers: &[Chance]) -> Option<f32> {
    let depth = usize::from(Trace::DEPTH);
    let top = step.top.get(..depth)?;
    let checkers_top = checkers.get(..depth)?;
    let find = |list: &[Chance], it: &Chance| {
        list.iter().find(|other| other.token == it.token).map(|other| other.logprob)
    };
    let at_least = |list: &[Chance], it: &Chance| {
        Some(it.logprob - list.last()?.logprob).filter(|gap| *gap > 0.0)
    };
    let chosen = Some(&step.chosen).filter(|it| find(top, it) != Some(it.logprob));
    let claimed = top.iter().chain(chosen).filter(|it| it.is_readable()).filter_map(|it| {
        find(checkers, it)
            .map(|found| (found - it.logprob).abs())
            .or_else(|| at_least(checkers, it))
    });
    let left_out = checkers_top.iter().filter(|it| it.is_readable() && find(top, it).is_none());
    let gaps = claimed.chain(left_out.filter_map(|it| at_least(top, it)));
    mean(&Vec::from_iter(gaps.map(|gap| gap.min(GAP_CLIP))))
}

/// It rests on the provider's numbers, which the gap vouches for, and so covers every token.
fn unlikely_share(steps: &[Step], temperature: f32) -> f32 {
    let most = USUAL_SHORTFALL + SHORTFALL_PER_TEMPERATURE * temperature;
    let scored = steps.iter().filter(|step| step.can_be_scored());
    let is_unlikely = |step: &&Step| {
        step.top.first().is_some_and(|best| best.logprob - step.chosen.logprob > most)
    };
    match scored.clone().filter(is_unlikely).count() {
        ..=UNLIKELY_BY_CHANCE => 0.0,
        count => count as f32 / scored.count() as f32,
    }
}

fn mean(values: &[f32]) -> Option<f32> {
    (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
}

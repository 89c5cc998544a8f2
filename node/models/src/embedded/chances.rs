//! From a model's scores to log-probabilities.

use hansa_spotcheck::Chance;
use tokenizers::Tokenizer;

/// The log-probability of each token at one position.
pub(super) struct Chances<'a> {
    scores: &'a [f32],
    /// The logarithm of the sum of their exponentials.
    total: f32,
    tokenizer: &'a Tokenizer,
    /// A token's text may depend on the one before it, as a word's leading space does.
    previous: u32,
}

impl<'a> Chances<'a> {
    pub(super) fn new(scores: &'a [f32], tokenizer: &'a Tokenizer, previous: u32) -> Self {
        let best = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let total = best + scores.iter().map(|score| (score - best).exp()).sum::<f32>().ln();
        Self { scores, total, tokenizer, previous }
    }

    pub(super) fn logprob(&self, token: u32) -> f32 {
        self.scores.get(token as usize).map_or(f32::MIN, |score| (score - self.total).min(0.0))
    }

    /// The likeliest `count`, likeliest first.
    pub(super) fn top(&self, count: u8) -> Vec<Chance> {
        let mut top: Vec<(u32, f32)> = Vec::new();
        for (token, score) in (0..).zip(self.scores.iter().copied()) {
            if top.len() < count.into() || top.last().is_some_and(|(_, least)| score > *least) {
                top.insert(top.partition_point(|(_, other)| *other >= score), (token, score));
                top.truncate(count.into());
            }
        }
        let text = |tokens: &[u32]| self.tokenizer.decode(tokens, true).unwrap_or_default();
        let before = text(&[self.previous]);
        let chance = |(token, _)| Chance {
            token: text(&[self.previous, token]).strip_prefix(&before).unwrap_or_default().into(),
            logprob: self.logprob(token),
        };
        top.into_iter().map(chance).collect()
    }
}

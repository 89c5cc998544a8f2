//! Picks each token: the likeliest, unless the request sets a temperature.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::ChatRequest;

/// Small models repeat themselves; recent tokens are made this much less likely.
const REPEAT_PENALTY: f32 = 1.1;
const REPEAT_WINDOW: usize = 64;

pub(super) struct Sampler {
    temperature: f64,
    top_p: f64,
    top_k: usize,
    random: StdRng,
}

impl Sampler {
    /// `seed` is for a request that has none.
    pub(super) fn new(request: &ChatRequest, seed: u64) -> Result<Self, String> {
        let number = |name: &str, default: f64, most: f64| match request.setting(name) {
            Value::Null => Ok(default),
            given => given
                .as_f64()
                .filter(|number| (0.0..=most).contains(number))
                .ok_or_else(|| format!("its {name} is a number from 0 to {most}")),
        };
        let whole = |name: &str| match request.setting(name) {
            Value::Null => Ok(None),
            given => {
                given.as_u64().map(Some).ok_or_else(|| format!("its {name} is a whole number"))
            }
        };
        let top_k = whole("top_k")?.and_then(|count| count.try_into().ok());
        Ok(Self {
            temperature: number("temperature", 0.0, 2.0)?,
            top_p: number("top_p", 1.0, 1.0)?,
            top_k: top_k.filter(|count| *count > 0).unwrap_or(usize::MAX),
            random: StdRng::seed_from_u64(whole("seed")?.unwrap_or(seed)),
        })
    }

    pub(super) fn pick(&mut self, mut scores: Vec<f32>, written: &[u32]) -> u32 {
        for token in written.iter().rev().take(REPEAT_WINDOW).collect::<BTreeSet<_>>() {
            if let Some(score) = scores.get_mut(*token as usize) {
                *score =
                    if *score > 0.0 { *score / REPEAT_PENALTY } else { *score * REPEAT_PENALTY };
            }
        }
        let tokens = (0..).zip(scores.into_iter().map(f64::from));
        let (likeliest, best) =
            tokens.clone().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        if self.temperature == 0.0 {
            return likeliest;
        }
        let weigh = |(token, score): (u32, f64)| (token, ((score - best) / self.temperature).exp());
        let mut weights: Vec<_> = tokens.map(weigh).collect();
        weights.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        weights.truncate(self.top_k);
        // Each weight becomes the sum up to and with it.
        let mut total = 0.0;
        for (_, weight) in &mut weights {
            total += *weight;
            *weight = total;
        }
        let reaching = |sum: f64| weights.iter().find(|(_, so_far)| *so_far >= sum);
        let nucleus = reaching(total * self.top_p).map_or(total, |(_, sum)| *sum);
        reaching(self.random.random::<f64>() * nucleus).map_or(likeliest, |(token, _)| *token)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn picks(settings: Value) -> BTreeSet<u32> {
        let mut request = ChatRequest::new(Vec::new(), 1);
        request.settings = settings.as_object().unwrap().clone();
        let mut sampler = Sampler::new(&request, 1).unwrap();
        (0..200).map(|_| sampler.pick(vec![0.0, 1.0, 0.5, -50.0], &[])).collect()
    }

    #[test]
    fn each_setting_narrows_the_choice_as_it_says() {
        assert_eq!(picks(json!({})), [1].into());
        assert_eq!(picks(json!({ "temperature": 1 })), [0, 1, 2].into());
        assert_eq!(picks(json!({ "temperature": 1, "top_k": 2 })), [1, 2].into());
        assert_eq!(picks(json!({ "temperature": 1, "top_p": 0.4 })), [1].into());
    }
}

//! What a request says about its tokens' probabilities, and the form in which clients get those.

use hansa_spotcheck::{Chance, Reading, Sampling, Trace};
use serde_json::{Value, json};

use crate::{
    ChatRequest, Json,
    settings::{BINDING, COMPLETION, Format, LOGPROBS, ToolChoice, is_neutral},
};

/// No server's own default is higher.
const USUAL_TEMPERATURE: f64 = 1.0;
/// The starts of the settings that make a model pass over its likeliest tokens.
const STEERING: [&str; 9] = [
    "dry_multiplier",
    "dynatemp_range",
    "frequency_penalty",
    "ignore_eos",
    "logit_bias",
    "mirostat",
    "presence_penalty",
    "repe",
    "xtc_probability",
];
/// Those of [`BINDING`] that force no token, or whose values say whether they do.
const UNFORCED: [&str; 6] =
    [COMPLETION, LOGPROBS, "response_format", "stop", "tool_choice", "tools"];

impl ChatRequest {
    /// How many of the likeliest tokens its client wants at each step, if it wants log-probabilities.
    pub fn asked_logprobs(&self) -> Option<u8> {
        let asked = self.settings.get(LOGPROBS)?.count("");
        Some(asked.try_into().unwrap_or(u8::MAX).min(Reading::DEPTH))
    }

    /// Makes what its client asks for a part of [`trace_depth`](Self::trace_depth).
    pub(crate) fn take_logprobs(&mut self) {
        self.trace_depth = self.trace_depth.max(self.asked_logprobs());
        self.settings.shift_remove(LOGPROBS);
    }

    /// How its tokens are picked, as far as a spot check must know.
    #[expect(clippy::cast_possible_truncation, reason = "a temperature needs no precision")]
    pub fn sampling(&self) -> Sampling {
        let steers = |name: &str| {
            STEERING.iter().any(|start| name.starts_with(start))
                || (BINDING.contains(&name) && !UNFORCED.contains(&name))
        };
        let is_free = matches!(self.format(), Ok(Format::Text))
            && matches!(self.tool_choice(), Ok(ToolChoice::Auto | ToolChoice::None))
            && self.settings.iter().all(|(name, value)| !steers(name) || is_neutral(name, value));
        let temperature = self.setting("temperature").as_f64().unwrap_or(USUAL_TEMPERATURE);
        let stop = self.setting("stop");
        let stops = stop.items("").iter().chain([stop]).map(|it| it.text("").len() as u64);
        Sampling {
            temperature: is_free.then_some(temperature.max(0.0) as f32),
            longest_stop: stops.max().unwrap_or(0),
        }
    }
}

/// A trace as OpenAI's chat and Ollama list it, with `depth` of the likeliest tokens at each step.
pub fn listed_logprobs(trace: &Trace, depth: u8) -> Vec<Value> {
    let listed = |it: &Chance| json!({ "token": it.token, "logprob": it.logprob, "bytes": it.token.as_bytes() });
    let steps = trace.steps.iter().map(|step| {
        let mut entry = listed(&step.chosen);
        let top = step.top.iter().take(depth.into()).map(listed).collect();
        entry.as_object_mut().map(|fields| fields.insert("top_logprobs".into(), top));
        entry
    });
    steps.collect()
}

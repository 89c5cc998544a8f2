//! The names of a request's settings, their kinds, and what their values mean.

use serde_json::Value;

use crate::Json;

/// Anthropic's `thinking`, as its own client sent it. Other models get the nearest effort.
pub const ANTHROPIC_THINKING: &str = "anthropic_thinking";
/// Anthropic's `cache_control`, on a part, a tool or a message that came through its API. As a
/// setting, it asks for the whole prompt to be cached.
pub const CACHE_MARK: &str = "anthropic_cache";
/// Makes a request one to continue the text of its only message. It holds the text that must come
/// after the answer, which may be empty.
pub const COMPLETION: &str = "completion_suffix";
/// Asks for each token's log-probability. It holds how many of the likeliest others to give too.
pub const LOGPROBS: &str = "top_logprobs";
/// These change no answer, so a service that lacks them is sent neither them nor a word about it.
pub(crate) const CACHE_HINTS: [&str; 2] = [CACHE_MARK, "prompt_cache_key"];

/// Settings that an answer is still right without, in the names of OpenAI, llama.cpp, vLLM and
/// Ollama.
pub(crate) const PREFERENCES: [&str; 35] = [
    ANTHROPIC_THINKING,
    "dry_allowed_length",
    "dry_base",
    "dry_multiplier",
    "dry_penalty_last_n",
    "dry_sequence_breakers",
    "dynatemp_exponent",
    "dynatemp_range",
    "frequency_penalty",
    "ignore_eos",
    "include_stop_str_in_output",
    "length_penalty",
    "logit_bias",
    "min_keep",
    "min_p",
    "min_tokens",
    "mirostat",
    "mirostat_eta",
    "mirostat_tau",
    "presence_penalty",
    "reasoning_effort",
    "repeat_last_n",
    "repeat_penalty",
    "repetition_penalty",
    "samplers",
    "seed",
    "temperature",
    "top_a",
    "top_k",
    "top_n_sigma",
    "top_p",
    "typical_p",
    "verbosity",
    "xtc_probability",
    "xtc_threshold",
];

/// Settings that an answer would be wrong without.
pub(crate) const BINDING: [&str; 16] = [
    COMPLETION,
    LOGPROBS,
    "bad_words",
    "grammar",
    "guided_choice",
    "guided_grammar",
    "guided_json",
    "guided_regex",
    "json_schema",
    "regex",
    "response_format",
    "stop",
    "stop_token_ids",
    "structured_outputs",
    "tool_choice",
    "tools",
];

/// Those of Ollama's `options` that shape an answer. The others say how to load a model.
pub const OLLAMA_SAMPLERS: [&str; 14] = [
    "frequency_penalty",
    "min_p",
    "mirostat",
    "mirostat_eta",
    "mirostat_tau",
    "presence_penalty",
    "repeat_last_n",
    "repeat_penalty",
    "seed",
    "stop",
    "temperature",
    "top_k",
    "top_p",
    "typical_p",
];

/// The settings that only steer how tokens are picked, and so suit an agent's calls too.
pub const SAMPLING: [&str; 8] = [
    ANTHROPIC_THINKING,
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "seed",
    "temperature",
    "top_k",
    "top_p",
];

/// Settings that would pick another model or lift the limit on output. They never reach a server,
/// so that a peer cannot use them to run up the owner's bill.
pub const OVERRIDDEN: [&str; 10] = [
    "best_of",
    "max_completion_tokens",
    "max_new_tokens",
    "max_tokens",
    "models",
    "n",
    "n_cmpl",
    "n_predict",
    "num_predict",
    "options",
];

/// Whether a setting asks for what a model that lacks it does anyway.
pub fn is_neutral(name: &str, value: &Value) -> bool {
    let is_empty = value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty);
    match name {
        "frequency_penalty" | "presence_penalty" => value.as_f64() == Some(0.0),
        "parallel_tool_calls" => value == true,
        "tool_choice" => value == "auto",
        "response_format" => value.text("/type") == "text",
        _ => is_empty,
    }
}

/// The mark on a part or a tool, whether its client wrote it for Anthropic's API or for OpenAI's.
pub(crate) fn cache_mark(object: &Value) -> Option<&Value> {
    object.get(CACHE_MARK).or(object.get("cache_control")).filter(|mark| mark.is_object())
}

/// What `tool_choice` asks for.
pub(crate) enum ToolChoice<'a> {
    Auto,
    None,
    Required,
    Named(&'a str),
}

/// What `response_format` asks for.
pub(crate) enum Format<'a> {
    Text,
    Json,
    Schema(&'a Value),
}

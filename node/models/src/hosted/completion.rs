//! Continuing plain text: OpenAI's completions, and llama.cpp's own route for filling a gap.

use hansa_protocol::Finish;
use serde_json::{Value, json};

use super::{answer::Answer, openai::passed_settings};
use crate::{ChatRequest, Json, Message};

/// The text to continue.
pub(super) fn prompt(request: &ChatRequest) -> String {
    request.messages.iter().map(Message::text).collect()
}

pub(super) fn body(request: &ChatRequest, id: &str) -> Value {
    let mut body = passed_settings(request, id);
    body.insert("prompt".into(), prompt(request).into());
    body.insert("max_tokens".into(), request.max_tokens.into());
    let suffix = request.completion().filter(|suffix| !suffix.is_empty());
    body.extend(suffix.map(|suffix| ("suffix".into(), suffix.into())));
    body.into()
}

pub(super) fn infill_body(request: &ChatRequest) -> Value {
    let mut body = passed_settings(request, "");
    body.retain(|name, _| !["model", "stream_options"].contains(&name.as_str()));
    if let Some(stop) = body.get_mut("stop").filter(|stop| stop.is_string()) {
        *stop = json!([stop]);
    }
    body.insert("input_prefix".into(), prompt(request).into());
    body.insert("input_suffix".into(), request.completion().into());
    body.insert("n_predict".into(), request.max_tokens.into());
    body.into()
}

pub(super) fn take_infill(chunk: &Value, answer: &mut Answer) {
    answer.write(chunk.text("/content"));
    if chunk.at("/stop") == true {
        let is_cut = chunk.text("/stop_type") == "limit";
        answer.finish = Some(if is_cut { Finish::Length } else { Finish::Complete });
        answer.count(chunk.count("/tokens_evaluated"), chunk.count("/tokens_predicted"), 0);
        answer.cache.read = chunk.count("/timings/cache_n");
    }
}

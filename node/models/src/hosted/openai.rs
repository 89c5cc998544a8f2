//! OpenAI's chat completions. A request already has this shape, so it passes through whole.

use hansa_protocol::Finish;
use serde_json::{Map, Value, json};

use super::{
    answer::{Answer, Call},
    fault::Fault,
};
use crate::{
    ChatRequest, Json, Message,
    settings::{ANTHROPIC_THINKING, CACHE_HINTS, CACHE_MARK, COMPLETION, OVERRIDDEN},
};

/// Fields of a delta that hold nothing of the answer.
const LABELS: [&str; 7] =
    ["channel", "extra_content", "index", "name", "provider_specific_fields", "role", "token_id"];
/// The fields in which servers send plain reasoning. Some send the same text in two.
const REASONING: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_text", "thinking"];
/// Where OpenAI, DeepSeek and llama.cpp count the input that came from their caches.
const CACHED: [&str; 3] = [
    "/usage/prompt_tokens_details/cached_tokens",
    "/usage/prompt_cache_hit_tokens",
    "/timings/cache_n",
];

/// The request's own settings, and those that make any call of this API a stream with counts.
pub(super) fn passed_settings(request: &ChatRequest, id: &str) -> Map<String, Value> {
    let own = [&OVERRIDDEN[..], &CACHE_HINTS, &[ANTHROPIC_THINKING, COMPLETION]];
    let mut body = request.settings.clone();
    body.retain(|name, _| !own.iter().any(|names| names.contains(&name.as_str())));
    if request.settings.contains_key(ANTHROPIC_THINKING) {
        body.extend(request.effort().map(|effort| ("reasoning_effort".into(), effort.into())));
    }
    body.insert("model".into(), id.into());
    body.insert("stream".into(), true.into());
    body.insert("stream_options".into(), json!({ "include_usage": true }));
    body
}

/// For OpenAI itself, which refuses fields that it does not know.
pub(super) fn body(request: &mut ChatRequest, id: &str) -> Value {
    request.remove_cache_marks();
    let mut body = passed_settings(request, id);
    let cache_key = request.settings.get_key_value("prompt_cache_key");
    body.extend(cache_key.map(|(name, key)| (name.clone(), key.clone())));
    body.insert("messages".into(), messages_without(request, Message::is_reasoning));
    // Its reasoning models refuse the old name, and most other servers know no other.
    body.insert("max_completion_tokens".into(), request.max_tokens.into());
    body.into()
}

/// Other models cache by themselves. Claude, behind OpenRouter or LiteLLM, must be told to.
pub(super) fn is_claude(id: &str) -> bool {
    id.to_lowercase().contains("claude")
}

pub(super) fn compatible_body(request: &mut ChatRequest, id: &str) -> Value {
    if is_claude(id) {
        request.place_cache_marks();
        request.rename_cache_marks();
    }
    request.remove_cache_marks();
    let mut body = passed_settings(request, id);
    // A session may have begun on another API.
    let messages =
        messages_without(request, |field| [Message::THINKING, CACHE_MARK].contains(&field));
    body.insert("messages".into(), messages);
    body.insert("max_tokens".into(), request.max_tokens.into());
    body.into()
}

fn messages_without(request: &ChatRequest, is_foreign: impl Fn(&str) -> bool) -> Value {
    let mut messages = json!(request.messages);
    let each = messages.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    each.for_each(|message| message.retain(|field, _| !is_foreign(field)));
    messages
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) -> Result<(), Fault> {
    // Groq keeps its counts apart.
    if let Some(usage) =
        [chunk.at("/usage"), chunk.at("/x_groq/usage")].iter().find(|it| it.is_object())
    {
        let reasoning = usage.count("/completion_tokens_details/reasoning_tokens");
        answer.count(usage.count("/prompt_tokens"), usage.count("/completion_tokens"), reasoning);
        answer.cache.read = CACHED.iter().map(|at| chunk.count(at)).max().unwrap_or_default();
        answer.cache.written = usage.count("/prompt_tokens_details/cache_write_tokens");
    }
    let choice = chunk.at("/choices/0");
    if let Value::Object(delta) = choice.at("/delta") {
        take_delta(delta, answer);
    } else {
        answer.write(choice.text("/text"));
    }
    // A proxy that cannot stream sends one whole message. Others repeat the answer in one.
    if let Some(whole) = choice.at("/message").as_object().filter(|_| answer.is_empty()) {
        take_delta(whole, answer);
    }
    match choice.text("/finish_reason") {
        "" => {}
        "length" | "max_tokens" | "model_length" => answer.finish = Some(Finish::Length),
        "content_filter" => return Err(Fault::filtered("it ended the answer: content_filter")),
        _ if choice.at("/error").is_object() => return Err(Fault::in_stream(choice.at("/error"))),
        reason @ ("error" | "abort" | "insufficient_system_resource") => {
            return Err(Fault::failed(format!("it ended the answer: {reason}")));
        }
        _ => answer.finish = Some(Finish::Complete),
    }
    Ok(())
}

fn take_delta(delta: &Map<String, Value>, answer: &mut Answer) {
    let text_of = |field| delta.get(field)?.as_str().filter(|text| !text.is_empty());
    let reasoning = REASONING.into_iter().find_map(|field| Some((field, text_of(field)?)));
    if let Some((field, text)) = reasoning {
        answer.reason(Message::REASONING.contains(&field).then_some(field), text);
    }
    for (field, value) in delta.iter().filter(|(_, value)| !is_blank(value)) {
        match field.as_str() {
            "content" | "refusal" => take_content(value, answer),
            "tool_calls" => value.items("").iter().for_each(|piece| take_call(piece, answer)),
            "function_call" => take_call(&json!({ "function": value }), answer),
            Message::DETAILS => take_details(value.items(""), reasoning.is_some(), answer),
            // LiteLLM repeats the reasoning here.
            Message::THINKING if reasoning.is_some() => {}
            field
                if LABELS.contains(&field) || (REASONING.contains(&field) && value.is_string()) => {
            }
            field => answer.skip(field),
        }
    }
}

/// Content is text, or from Mistral and Databricks a list of parts.
fn take_content(content: &Value, answer: &mut Answer) {
    match (content, content.text("/type")) {
        (Value::String(text), _) => answer.write(text),
        (Value::Array(parts), _) => parts.iter().for_each(|part| take_content(part, answer)),
        (_, "text" | "output_text" | "") if content.at("/text").is_string() => {
            answer.write(content.text("/text"));
        }
        (_, "thinking" | "reasoning") => {
            for field in ["/thinking", "/reasoning", "/summary", "/text"] {
                answer.reason(None, content.text(field));
                content
                    .items(field)
                    .iter()
                    .for_each(|part| answer.reason(None, part.text("/text")));
            }
        }
        (_, kind) => answer.skip(&format!("content {kind}")),
    }
}

fn take_call(piece: &Value, answer: &mut Answer) {
    let name = piece.text("/function/name");
    answer.add_piece(Call {
        index: piece.at("/index").as_u64(),
        signature: piece.text("/extra_content/google/thought_signature").into(),
        ..Call::new(piece.text("/id"), name, piece.at("/function/arguments"))
    });
}

/// OpenRouter streams each block in pieces, and wants it back whole.
fn take_details(pieces: &[Value], is_told: bool, answer: &mut Answer) {
    const GROWING: [&str; 2] = ["text", "summary"];
    for piece in pieces {
        if !is_told {
            answer.reason(None, piece.at("/text").as_str().unwrap_or(piece.text("/summary")));
        }
        let blocks = answer.blocks.entry(Message::DETAILS).or_default();
        let is_same = |last: &&mut Value| {
            let is_alike = ["/type", "/index"].iter().all(|at| last.at(at) == piece.at(at));
            is_alike && piece.text("/type") != "reasoning.encrypted"
        };
        let Some(Value::Object(block)) = blocks.last_mut().filter(is_same) else {
            blocks.push(piece.clone());
            continue;
        };
        for (field, new) in
            piece.as_object().into_iter().flatten().filter(|(_, new)| !is_blank(new))
        {
            match block.get_mut(field) {
                Some(Value::String(text)) if GROWING.contains(&field.as_str()) => {
                    text.push_str(new.text(""));
                }
                _ => _ = block.insert(field.clone(), new.clone()),
            }
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}

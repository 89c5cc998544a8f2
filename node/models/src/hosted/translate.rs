//! What the APIs that are not OpenAI's have in common in reshaping a request.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::{
    ChatRequest, Json, Message,
    settings::{ANTHROPIC_THINKING, COMPLETION},
};

/// The settings that each API puts in a shape of its own.
const RESHAPED: [&str; 7] = [
    ANTHROPIC_THINKING,
    COMPLETION,
    "parallel_tool_calls",
    "reasoning_effort",
    "response_format",
    "tool_choice",
    "tools",
];

/// A request's plain settings, under an API's own `names`. Those that it lacks are left out.
pub(super) fn renamed(
    request: &mut ChatRequest,
    names: &[(&str, &str)],
) -> Result<Map<String, Value>, String> {
    request.keep_only(|name| {
        RESHAPED.contains(&name) || names.iter().any(|(ours, _)| *ours == name)
    })?;
    if let Some(Value::Array(tools)) = request.settings.get_mut("tools") {
        let hosted = tools.extract_if(.., |tool| tool.get("function").is_none());
        let names = hosted.map(|tool| format!("the tool {}", tool.text("/type")));
        request.adapted.left_out(Vec::from_iter(names), "the model has only functions");
    }
    let rename = |(ours, theirs): &(&str, &str)| {
        let value = request.settings.get(*ours)?.clone();
        let is_one_stop = *ours == "stop" && value.is_string();
        Some((theirs.to_string(), if is_one_stop { vec![value].into() } else { value }))
    };
    Ok(names.iter().filter_map(rename).collect())
}

/// A function's name and description, with its schema under the key that an API wants.
pub(super) fn function(tool: &Value, schema_key: &str) -> Map<String, Value> {
    let field = |name| Some(tool.at("/function").get(name)?.clone()).filter(|it| !it.is_null());
    object([
        ("name", field("name")),
        ("description", field("description")),
        (schema_key, Some(field("parameters").unwrap_or(json!({ "type": "object" })))),
    ])
}

/// An object of the fields that are set.
pub(super) fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// Joins neighbours that have one role, as the results of parallel calls must be.
pub(super) fn merge_roles(turns: Vec<(&str, Vec<Value>)>, parts_key: &str) -> Vec<Value> {
    let mut merged: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, parts) in turns.into_iter().filter(|(_, parts)| !parts.is_empty()) {
        match merged.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(parts),
            _ => merged.push((role, parts)),
        }
    }
    let turn = |(role, parts)| json!({ "role": role, parts_key: parts });
    merged.into_iter().map(turn).collect()
}

/// The name of the tool that each call's id stands for. Some APIs match results by name.
pub(super) fn call_names(request: &ChatRequest) -> HashMap<String, String> {
    let calls = request.messages.iter().flat_map(Message::calls);
    calls.map(|call| (call.id, call.name)).collect()
}

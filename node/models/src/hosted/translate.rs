//! What the APIs that are not OpenAI's have in common in reshaping a request.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::{ChatRequest, Json, Message};

/// A request's settings, but for `tools`, under an API's own `names`. One that it lacks is an error.
pub(super) fn renamed(
    request: &ChatRequest,
    names: &[(&str, &str)],
) -> Result<Map<String, Value>, String> {
    let settings = request.settings.iter().filter(|(setting, _)| *setting != "tools");
    let rename = |(setting, value): (&String, &Value)| {
        let name = names.iter().find(|(ours, _)| ours == setting);
        let (_, name) = name.ok_or_else(|| format!("it has no setting {setting:.40?}"))?;
        let is_one_stop = setting == "stop" && value.is_string();
        Ok((name.to_string(), if is_one_stop { vec![value.clone()].into() } else { value.clone() }))
    };
    settings.map(rename).collect()
}

/// A request's tools, with each one's schema under the key that an API wants.
pub(super) fn tools(request: &ChatRequest, schema_key: &str) -> Option<Vec<Value>> {
    let tools = request.settings.get("tools")?.items("").iter().map(|tool| {
        let (name, description) = (tool.at("/function/name"), tool.text("/function/description"));
        let schema = tool.at("/function/parameters");
        json!({ "name": name, "description": description, schema_key: schema })
    });
    Some(tools.collect())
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

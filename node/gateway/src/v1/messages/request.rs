//! Reads a request of Anthropic's.

use std::collections::HashSet;

use hansa_models::{
    Adaptations, Json,
    settings::{ANTHROPIC_THINKING, CACHE_MARK},
};
use serde_json::{Map, Value, json};

use super::content::Conversation;
use crate::{
    failure::Failure,
    v1::{
        Prompt,
        fields::{Fields, NOT_HERE},
    },
};

pub(super) fn read(mut fields: Fields) -> Result<Prompt, Failure> {
    let model = fields.need("model")?;
    let mut conversation = Conversation::default();
    let system = fields.take("system")?.unwrap_or_default();
    conversation.add("system", system).map_err(|why| fields.fault("system", why))?;
    let mut turn_effort = None;
    for mut message in fields.each("messages")? {
        let role: String = message.need("role")?;
        if !["user", "assistant", "system"].contains(&role.as_str()) {
            return Err(message.fault("role", "it is user or assistant"));
        }
        let content = message.need("content")?;
        conversation.add(&role, content).map_err(|why| message.fault("content", why))?;
        turn_effort = message.within("output_config")?.take::<Value>("effort")?.or(turn_effort);
    }
    let mut prompt = Prompt::new(model, conversation.turns);
    prompt.max_tokens = fields.take("max_tokens")?;
    prompt.stream = fields.take("stream")?.unwrap_or(false);
    let adapted = &mut prompt.request.adapted;
    let mut settings = settings(&mut fields, adapted)?;
    settings.extend(turn_effort.map(|effort| ("reasoning_effort".into(), effort)));
    settings.extend(tool_settings(&mut fields, conversation.added_tools, adapted)?);
    for mut edit in fields.within("context_management")?.each("edits")? {
        // Earlier thinking goes back only with a tool's result anyway.
        let kind = Some(edit.need::<String>("type")?);
        adapted.left_out(kind.filter(|kind| !kind.starts_with("clear_thinking")), NOT_HERE);
    }
    // These stand for a conversation that only Anthropic holds.
    fields.refuse(&["thread", "resumption"])?;
    fields.leave_out(adapted);
    prompt.request.settings = settings;
    Ok(prompt)
}

fn settings(fields: &mut Fields, adapted: &mut Adaptations) -> Result<Map<String, Value>, Failure> {
    let mut settings = fields.pass(&["temperature", "top_k", "top_p"]);
    let mut config = fields.within("output_config")?;
    let has_format = config.peek("format").is_some();
    let mut format =
        if has_format { config.within("format")? } else { fields.within("output_format")? };
    format.only("type", "json_schema")?;
    let schema = format.take::<Value>("schema")?.map(|schema| {
        let named = json!({ "name": "answer", "schema": schema, "strict": true });
        json!({ "type": "json_schema", "json_schema": named })
    });
    let thinking = fields.take::<Value>("thinking")?;
    let kinds = ["enabled", "adaptive", "between_tools", "disabled"];
    if thinking.as_ref().is_some_and(|thinking| !kinds.contains(&thinking.text("/type"))) {
        return Err(fields.fault("thinking.type", format!("it is one of {}", kinds.join(", "))));
    }
    settings.extend(given([
        ("stop", fields.take("stop_sequences")?),
        (ANTHROPIC_THINKING, thinking),
        (CACHE_MARK, fields.take("cache_control")?),
        ("reasoning_effort", config.take("effort")?),
        ("response_format", schema),
    ]));
    [config, format].into_iter().for_each(|rest| rest.leave_out(adapted));
    Ok(settings)
}

fn tool_settings(
    fields: &mut Fields,
    added: Vec<Value>,
    adapted: &mut Adaptations,
) -> Result<Map<String, Value>, Failure> {
    let added = added.into_iter().filter_map(|tool| serde_json::from_value(tool).ok());
    let added = added.map(|tool| Fields::new("tool_addition.".into(), tool));
    let mut names = HashSet::new();
    let mut tools = Vec::new();
    for declared in fields.each("tools")?.into_iter().chain(added) {
        let function = tool(declared, adapted)?;
        tools.extend(function.filter(|tool| names.insert(tool.text("/function/name").to_owned())));
    }
    let mut choice = fields.within("tool_choice")?;
    let lacking = "it demands a call, and Hansa can offer a model no such tool";
    let chosen = match choice.take::<String>("type")?.as_deref() {
        None => None,
        Some("any") if tools.is_empty() => return Err(choice.fault("type", lacking)),
        Some("any") => Some(json!("required")),
        Some("tool") => match choice.need::<String>("name")? {
            name if names.contains(&name) => {
                Some(json!({ "type": "function", "function": { "name": name } }))
            }
            name => return Err(choice.fault("name", format!("{lacking} as {name:.64}"))),
        },
        Some(word @ ("auto" | "none")) => Some(json!(word)),
        Some(_) => return Err(choice.fault("type", "it is auto, any, tool or none")),
    };
    let is_parallel =
        choice.take("disable_parallel_tool_use")?.map(|in_turn: bool| json!(!in_turn));
    choice.leave_out(adapted);
    if tools.is_empty() {
        return Ok(Map::new());
    }
    Ok(given([
        ("parallel_tool_calls", is_parallel),
        ("tool_choice", chosen),
        ("tools", Some(tools.into())),
    ]))
}

/// `None` for one of Anthropic's own tools, whose schema only Claude knows.
fn tool(mut tool: Fields, adapted: &mut Adaptations) -> Result<Option<Value>, Failure> {
    if let Some(kind) = tool.take::<String>("type")?.filter(|kind| kind != "custom") {
        adapted.left_out([format!("the tool {kind}")], "only Anthropic has that");
        return Ok(None);
    }
    let mut function = Map::from_iter([("name".into(), tool.need::<String>("name")?.into())]);
    function.extend(tool.pass(&["description", "strict"]));
    function.insert("parameters".into(), tool.need("input_schema")?);
    let mark = tool.take("cache_control")?;
    if tool.take("defer_loading")? == Some(true) {
        adapted.add("tools with defer_loading were offered from the start");
    }
    tool.leave_out(adapted);
    let fields = [
        ("type", Some("function".into())),
        ("function", Some(function.into())),
        (CACHE_MARK, mark),
    ];
    Ok(Some(given(fields).into()))
}

fn given<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

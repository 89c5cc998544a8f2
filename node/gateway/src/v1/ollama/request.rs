//! Reads Ollama's requests for an answer.

use std::{collections::VecDeque, num::NonZeroU32};

use hansa_models::{Json, Part, ToolCall, settings::OLLAMA_SAMPLERS};
use serde_json::{Value, json};

use crate::{
    failure::Failure,
    v1::{Prompt, fields::Fields, turns::Turns},
};

pub(super) fn chat(mut fields: Fields) -> Result<Prompt, Failure> {
    let model = fields.need("model")?;
    let mut turns = Turns::default();
    // Ollama needs no ids. It takes results in the order of their calls, or by the tool's name.
    let mut unanswered = VecDeque::new();
    for (position, mut message) in fields.each("messages")?.into_iter().enumerate() {
        let parts = parts(message.take("content")?, &mut message)?;
        match message.need::<String>("role")?.to_lowercase().as_str() {
            role @ ("system" | "user") => turns.say(role, parts),
            "assistant" => {
                turns.say("assistant", parts);
                unanswered = calls(&mut message, position)?;
                for ToolCall { id, name, arguments, .. } in unanswered.clone() {
                    turns.call(id, name, arguments);
                }
            }
            "tool" => {
                let id = answered(&mut message, &mut unanswered)?;
                match id {
                    Some(id) => turns.result(id, parts),
                    // Some apps send a result without the call that it answers.
                    None => {
                        turns.say("user", [vec![Part::text("[a tool's result]")], parts].concat())
                    }
                }
            }
            _ => return Err(message.fault("role", "it is system, user, assistant or tool")),
        }
    }
    let mut prompt = Prompt::new(model, turns);
    prompt.request.settings.extend(fields.pass(&["tools"]));
    with_settings(prompt, fields)
}

pub(super) fn generate(mut fields: Fields) -> Result<Prompt, Failure> {
    let model = fields.need("model")?;
    let text: String = fields.take("prompt")?.unwrap_or_default();
    let suffix: String = fields.take("suffix")?.unwrap_or_default();
    let system: String = fields.take("system")?.unwrap_or_default();
    fields.only("template", "")?;
    if fields.take::<Vec<Value>>("context")?.is_some_and(|tokens| !tokens.is_empty()) {
        return Err(
            fields.fault("context", "Hansa has no tokens; send the conversation to /api/chat")
        );
    }
    let is_raw = fields.take("raw")?.unwrap_or(false);
    if (is_raw && !text.is_empty()) || !suffix.is_empty() {
        fields.only("images", json!([]))?;
        let mut prompt = Prompt::completion(model, text, suffix);
        prompt
            .request
            .adapted
            .left_out((!system.is_empty()).then_some("system"), "plain text has none");
        return with_settings(prompt, fields);
    }
    let mut turns = Turns::default();
    let asked = parts(Some(text), &mut fields)?;
    if !asked.is_empty() && !system.is_empty() {
        turns.say("system", vec![Part::text(system)]);
    }
    turns.say("user", asked);
    with_settings(Prompt::new(model, turns), fields)
}

fn with_settings(mut prompt: Prompt, mut fields: Fields) -> Result<Prompt, Failure> {
    prompt.request.settings.extend(fields.take_logprobs()?);
    prompt.stream = fields.take("stream")?.unwrap_or(true);
    let mut options = fields.within("options")?;
    // -1 and -2 stand for no limit.
    let limit = options.take::<i64>("num_predict")?.and_then(|limit| limit.try_into().ok());
    prompt.max_tokens = limit.and_then(NonZeroU32::new);
    let format = match fields.take("format")? {
        Some(schema @ Value::Object(_)) => Some(
            json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } }),
        ),
        Some(word) if word == "json" => Some(json!({ "type": "json_object" })),
        Some(word) if word != "" => {
            return Err(fields.fault("format", "it is \"json\" or a schema"));
        }
        _ => None,
    };
    let effort = fields.take("think")?.map(|think| match think {
        Value::Bool(thinks) => json!(if thinks { "medium" } else { "none" }),
        effort => effort,
    });
    let settings = &mut prompt.request.settings;
    settings.extend(options.pass(&OLLAMA_SAMPLERS));
    settings.extend(format.map(|format| ("response_format".into(), format)));
    settings.extend(effort.map(|effort| ("reasoning_effort".into(), effort)));
    [options, fields].into_iter().for_each(|rest| rest.leave_out(&mut prompt.request.adapted));
    Ok(prompt)
}

fn parts(text: Option<String>, fields: &mut Fields) -> Result<Vec<Part>, Failure> {
    let images = fields.take::<Vec<String>>("images")?.unwrap_or_default();
    let images = images.iter().map(|base64| Part::inline_image(media_type(base64), base64));
    Ok(text.filter(|text| !text.is_empty()).map(Part::text).into_iter().chain(images).collect())
}

/// Ollama's images have no type, and other APIs need one. Each format starts with fixed bytes.
fn media_type(base64: &str) -> &'static str {
    let known = [("/9j/", "image/jpeg"), ("R0lG", "image/gif"), ("UklG", "image/webp")];
    known.iter().find(|(start, _)| base64.starts_with(start)).map_or("image/png", |(_, kind)| kind)
}

fn calls(message: &mut Fields, position: usize) -> Result<VecDeque<ToolCall>, Failure> {
    let calls = message.take::<Vec<Value>>("tool_calls")?.unwrap_or_default();
    if calls.len() > ToolCall::MOST {
        return Err(message.fault("tool_calls", format!("it holds at most {}", ToolCall::MOST)));
    }
    let call = |(index, call): (usize, &Value)| ToolCall {
        id: call.at("/id").as_str().map_or_else(|| format!("call_{position}_{index}"), Into::into),
        name: call.text("/function/name").into(),
        arguments: call.pointer("/function/arguments").cloned().unwrap_or(json!({})),
        signature: None,
    };
    Ok(calls.iter().enumerate().map(call).collect())
}

/// The id of the call that a result answers.
fn answered(
    result: &mut Fields,
    unanswered: &mut VecDeque<ToolCall>,
) -> Result<Option<String>, Failure> {
    let id: Option<String> = result.take("tool_call_id")?;
    let name: Option<String> = result.take("tool_name")?;
    let by_id = unanswered.iter().position(|call| id.as_ref() == Some(&call.id));
    let by_name = unanswered.iter().position(|call| name.as_ref() == Some(&call.name));
    Ok(unanswered.remove(by_id.or(by_name).unwrap_or(0)).map(|call| call.id))
}

//! Ollama's own API.

use std::collections::HashMap;

use hansa_protocol::Finish;
use serde_json::{Map, Value, json};

use super::{
    answer::{Answer, Call},
    completion,
    dialect::Addressee,
    translate::{call_names, object, renamed},
};
use crate::{
    ChatRequest, Inline, Json, Message,
    settings::{Format, OLLAMA_SAMPLERS, ToolChoice},
};

const REASONING: &str = "reasoning";
const EFFORTS: [&str; 4] = ["none", "low", "medium", "high"];

pub(super) fn chat_body(request: &mut ChatRequest, to: &Addressee) -> Result<Value, String> {
    let mut body = common_fields(request, to)?;
    request.fit_effort(&EFFORTS);
    let names = call_names(request);
    let messages = request.messages.iter().map(|message| turn(message, &names));
    let tools = match request.tool_choice()? {
        ToolChoice::Auto => request.settings.get("tools").cloned(),
        ToolChoice::None => None,
        _ => return Err("its tool_choice is auto or none".into()),
    };
    let think = |effort| if effort == "none" { json!(false) } else { json!(effort) };
    body.extend(object([
        ("messages", Some(messages.collect::<Result<_, _>>()?)),
        ("tools", tools),
        ("think", request.effort().map(think)),
    ]));
    Ok(body.into())
}

/// With a suffix, the model's template lays out the gap. Without one, no template may apply.
pub(super) fn generate_body(request: &mut ChatRequest, to: &Addressee) -> Result<Value, String> {
    let mut body = common_fields(request, to)?;
    let suffix = request.completion().unwrap_or_default();
    body.insert("prompt".into(), completion::prompt(request).into());
    body.insert("suffix".into(), suffix.into());
    body.insert("raw".into(), suffix.is_empty().into());
    Ok(body.into())
}

fn common_fields(request: &mut ChatRequest, to: &Addressee) -> Result<Map<String, Value>, String> {
    let names = OLLAMA_SAMPLERS.into_iter().chain(["keep_alive"]).map(|name| (name, name));
    let mut options = renamed(request, &Vec::from_iter(names))?;
    let keep_alive = options.shift_remove("keep_alive");
    options.extend(object([("num_ctx", to.context.map(Value::from))]));
    options.insert("num_predict".into(), request.max_tokens.into());
    let format = match request.format()? {
        Format::Text => None,
        Format::Json => Some("json".into()),
        Format::Schema(schema) => Some(schema.clone()),
    };
    Ok(object([
        ("model", Some(to.id.into())),
        ("options", Some(options.into())),
        // Left to itself, Ollama drops what does not fit, before the answer and during it.
        ("truncate", Some(false.into())),
        ("shift", Some(false.into())),
        ("format", format),
        ("keep_alive", keep_alive),
    ]))
}

fn turn(message: &Message, names: &HashMap<String, String>) -> Result<Value, String> {
    let images = message.content.inline()?.into_iter().filter_map(|part| match part {
        Inline::Image { base64, .. } => Some(base64),
        Inline::Text(_) | Inline::Document { .. } => None,
    });
    let calls = message.calls().into_iter().map(|call| {
        json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments } })
    });
    let answered = message.field("tool_call_id").text("");
    Ok(json!({
        "role": message.role,
        "content": message.text(),
        "thinking": Message::REASONING.iter().find_map(|field| message.rest.get(*field)),
        "images": images.collect::<Vec<_>>(),
        "tool_calls": calls.collect::<Vec<_>>(),
        "tool_call_id": answered,
        "tool_name": names.get(answered),
    }))
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) {
    answer.reason(Some(REASONING), chunk.text("/message/thinking"));
    answer.write(chunk.text("/message/content"));
    answer.write(chunk.text("/response"));
    for call in chunk.items("/message/tool_calls") {
        let name = call.text("/function/name");
        let arguments = call.at("/function/arguments");
        answer.add_call(Call::new(call.text("/id"), name, arguments));
    }
    if chunk.at("/done") == true {
        let cut = chunk.text("/done_reason") == "length";
        answer.finish = Some(if cut { Finish::Length } else { Finish::Complete });
        answer.count(chunk.count("/prompt_eval_count"), chunk.count("/eval_count"), 0);
    }
}

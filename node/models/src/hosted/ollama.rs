//! Ollama's own API.

use std::collections::HashMap;

use hansa_protocol::Finish;
use serde_json::{Value, json};

use super::{
    answer::{Answer, Call},
    translate::{call_names, renamed},
};
use crate::{ChatRequest, Json, Message, request::Part};

const REASONING: &str = "reasoning";
const SETTINGS: [&str; 7] =
    ["frequency_penalty", "presence_penalty", "seed", "stop", "temperature", "top_k", "top_p"];

pub(super) fn body(id: &str, request: &ChatRequest, context: u32) -> Result<Value, String> {
    let names = call_names(request);
    let messages = request.messages.iter().map(|message| turn(message, &names));
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    let mut options = renamed(request, &SETTINGS.map(|name| (name, name)))?;
    // Left to itself, Ollama picks a small context and silently drops what does not fit.
    options.insert("num_ctx".into(), context.into());
    options.insert("num_predict".into(), request.max_tokens.into());
    let tools = request.settings.get("tools");
    Ok(json!({ "model": id, "messages": messages, "tools": tools, "options": options }))
}

fn turn(message: &Message, names: &HashMap<String, String>) -> Result<Value, String> {
    let images = message.parts()?.into_iter().filter_map(|part| match part {
        Part::Image { base64, .. } => Some(base64),
        Part::Text(_) => None,
    });
    let calls = message.calls().into_iter().map(|call| {
        json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments } })
    });
    let answered = message.field("tool_call_id").text("");
    Ok(json!({
        "role": message.role,
        "content": message.text(),
        "thinking": message.field(REASONING),
        "images": images.collect::<Vec<_>>(),
        "tool_calls": calls.collect::<Vec<_>>(),
        "tool_call_id": answered,
        "tool_name": names.get(answered),
    }))
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) {
    answer.text.push_str(chunk.text("/message/content"));
    answer.reason(Some(REASONING), chunk.text("/message/thinking"));
    for call in chunk.items("/message/tool_calls") {
        let (name, arguments) = (call.text("/function/name"), call.at("/function/arguments"));
        answer.add_call(Call::new(call.text("/id"), name, arguments));
    }
    if chunk.at("/done") == true {
        let cut = chunk.text("/done_reason") == "length";
        answer.finish = Some(if cut { Finish::Length } else { Finish::Complete });
        answer.count(chunk.count("/prompt_eval_count"), chunk.count("/eval_count"), 0);
    }
}

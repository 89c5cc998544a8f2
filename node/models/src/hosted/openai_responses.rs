//! OpenAI's Responses API, which its newest models need in order to reason and call tools together.

use hansa_protocol::Finish;
use serde_json::{Value, json};

use super::{
    answer::{Answer, Call},
    fault::Fault,
    translate::{object, renamed},
};
use crate::{
    Body, ChatRequest, Content, Json, Message, Part,
    settings::{Format, ToolChoice},
};

const SETTINGS: [&str; 6] = [
    "parallel_tool_calls",
    "prompt_cache_key",
    "service_tier",
    "temperature",
    "top_p",
    "verbosity",
];
/// It refuses a lower limit.
const LEAST_TOKENS: u32 = 16;

pub(super) fn body(request: &mut ChatRequest, id: &str) -> Result<Value, String> {
    let mut body = renamed(request, &SETTINGS.map(|name| (name, name)))?;
    let format = match request.format()? {
        Format::Text => None,
        Format::Json => Some(json!({ "type": "json_object" })),
        Format::Schema(_) => Some(typed("json_schema", request.setting("response_format"))),
    };
    let text = object([("format", format), ("verbosity", body.shift_remove("verbosity"))]);
    let choice = match request.tool_choice()? {
        ToolChoice::Named(name) => Some(json!({ "type": "function", "name": name })),
        _ => request.settings.get("tool_choice").cloned(),
    };
    let tools = request.setting("tools").items("").iter().map(|tool| typed("function", tool));
    body.extend(object([
        ("model", Some(id.into())),
        ("input", Some(request.messages.iter().flat_map(items).collect())),
        ("max_output_tokens", Some(request.max_tokens.max(LEAST_TOKENS).into())),
        ("stream", Some(true.into())),
        // Nothing stays at OpenAI, so the reasoning travels with the conversation.
        ("store", Some(false.into())),
        ("include", Some(json!(["reasoning.encrypted_content"]))),
        ("reasoning", request.effort().map(|effort| json!({ "effort": effort }))),
        ("text", (!text.is_empty()).then(|| text.into())),
        ("tools", request.has_tools().then(|| tools.collect())),
        ("tool_choice", choice),
    ]));
    Ok(body.into())
}

/// Chat's `{ type, TYPE: { … } }` as one flat object. Here `strict` would be true by default.
fn typed(kind: &str, nested: &Value) -> Value {
    let mut flat = object([("type", Some(kind.into())), ("strict", Some(false.into()))]);
    flat.extend(nested.get(kind).and_then(Value::as_object).cloned().unwrap_or_default());
    flat.insert("type".into(), kind.into());
    flat.into()
}

fn items(message: &Message) -> Vec<Value> {
    if message.role == "tool" {
        let id = message.field("tool_call_id");
        return vec![
            json!({ "type": "function_call_output", "call_id": id, "output": message.text() }),
        ];
    }
    let blocks = message.field(Message::THINKING).items("").iter();
    let encrypted = blocks.filter_map(|block| block.get("encrypted_content"));
    let mut items: Vec<_> = encrypted
        .map(|content| json!({ "type": "reasoning", "summary": [], "encrypted_content": content }))
        .collect();
    let content = match &message.content {
        Content::Parts(parts) if message.role != "assistant" => parts.iter().map(part).collect(),
        _ => Value::from(message.text()),
    };
    if content != "" {
        items.push(json!({ "role": message.role, "content": content }));
    }
    items.extend(message.calls().into_iter().map(|call| {
        let arguments = call.arguments.to_string();
        json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
    }));
    items
}

fn part(part: &Part) -> Value {
    match part.body() {
        Body::Text(text) => json!({ "type": "input_text", "text": text }),
        Body::Image(url) => {
            let detail = part.fields.at("/image_url/detail").as_str().unwrap_or("auto");
            json!({ "type": "input_image", "image_url": url, "detail": detail })
        }
        Body::Document(url) => {
            let mut file = part.fields.at("/file").as_object().cloned().unwrap_or_default();
            if let Some(Value::String(data)) = file.get_mut("file_data") {
                data.clone_from(url);
            }
            file.insert("type".into(), "input_file".into());
            file.into()
        }
        Body::Audio(_) | Body::Unknown => json!(part),
    }
}

pub(super) fn take(event: &Value, answer: &mut Answer) -> Result<(), Fault> {
    let delta = event.at("/delta");
    let index = event.at("/output_index").as_u64();
    let response = event.at("/response");
    match event.text("/type").trim_start_matches("response.") {
        "output_text.delta" | "refusal.delta" => answer.write(delta.text("")),
        "reasoning_summary_text.delta" | "reasoning_text.delta" => {
            answer.reason(None, delta.text(""))
        }
        "function_call_arguments.delta" => {
            answer.add_piece(Call { index, ..Call::new("", "", delta) })
        }
        "output_item.done" => take_item(event.at("/item"), index, answer),
        "error" => return Err(Fault::in_stream(event)),
        "failed" => return Err(Fault::in_stream(response.at("/error"))),
        "incomplete" if response.text("/incomplete_details/reason") == "content_filter" => {
            return Err(Fault::filtered("it ended the answer: content_filter"));
        }
        ending @ ("completed" | "incomplete") => {
            let is_whole = ending == "completed";
            answer.finish = Some(if is_whole { Finish::Complete } else { Finish::Length });
            let usage = response.at("/usage");
            let reasoning = usage.count("/output_tokens_details/reasoning_tokens");
            answer.count(usage.count("/input_tokens"), usage.count("/output_tokens"), reasoning);
            answer.cache.read = usage.count("/input_tokens_details/cached_tokens");
            answer.cache.written = usage.count("/input_tokens_details/cache_write_tokens");
        }
        _ => {}
    }
    Ok(())
}

fn take_item(item: &Value, index: Option<u64>, answer: &mut Answer) {
    match item.text("/type") {
        "function_call" => {
            let call = Call::new(item.text("/call_id"), item.text("/name"), item.at("/arguments"));
            answer.replace_call(Call { index, ..call });
        }
        "reasoning" => {
            let encrypted = item.at("/encrypted_content").as_str();
            let block =
                encrypted.map(|text| json!({ "type": "reasoning", "encrypted_content": text }));
            answer.blocks.entry(Message::THINKING).or_default().extend(block);
        }
        // Its text came as deltas.
        "message" => {}
        kind => answer.skip(kind),
    }
}

//! Reads the items of a response's `input`.

use hansa_models::{Json, Part};
use serde_json::Value;

use super::tools::{Tools, read_call};
use crate::v1::turns::Turns;

pub(super) fn add(item: &Value, turns: &mut Turns, tools: &mut Tools) -> Result<(), String> {
    let id = item.text("/call_id").to_owned();
    match (item.text("/type"), item.text("/role")) {
        ("item_reference", _) => return Err(NOT_STORED.into()),
        ("", "") if item.get("id").is_some() => return Err(NOT_STORED.into()),
        ("" | "message", role @ ("user" | "assistant" | "system")) => {
            turns.say(role, parts(item.at("/content"))?);
        }
        ("" | "message", "developer") => turns.say("system", parts(item.at("/content"))?),
        ("" | "message", _) => {
            return Err("its role is user, assistant, system or developer".into());
        }
        ("additional_tools", _) => _ = tools.declare(item.items("/tools"))?,
        ("function_call" | "custom_tool_call" | "tool_search_call", _) if !id.is_empty() => {
            let (name, arguments) = read_call(item);
            turns.call(id, name, arguments);
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            turns.result(id, parts(item.at("/output"))?);
        }
        ("tool_search_output", _) => {
            let found = tools.declare(item.items("/tools"))?.join(", ");
            if !id.is_empty() {
                turns.result(
                    id,
                    vec![Part::text(format!("Tools that you can now call: [{found}]"))],
                );
            }
        }
        // Another service's reasoning is of use to that service alone.
        ("reasoning", _) => _ = turns.restore(item.text("/encrypted_content")),
        // What a tool at OpenAI found is in the answer that followed it.
        (kind, _) if kind.ends_with("_call") && id.is_empty() => turns.skip(kind),
        (kind, _) => return Err(format!("Hansa cannot pass on an item of the type {kind:.40?}")),
    }
    Ok(())
}

pub(super) const NOT_STORED: &str = "Hansa stores no responses, so send the whole conversation \
    with `store: false`; in Vercel's AI SDK, set providerOptions: { openai: { store: false } }";

fn parts(content: &Value) -> Result<Vec<Part>, String> {
    match content {
        Value::String(text) => Ok(vec![Part::text(text)]),
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ => Err("its content is text, or a list of parts".into()),
    }
}

fn part(part: &Value) -> Result<Part, String> {
    match (part.text("/type"), part.at("/image_url").as_str(), part.at("/file_data").as_str()) {
        ("input_text" | "output_text", ..) => Ok(Part::text(part.text("/text"))),
        ("refusal", ..) => Ok(Part::text(part.text("/refusal"))),
        ("input_image", Some(url), _) => Ok(Part::image(url, part.at("/detail").as_str())),
        ("input_file", _, Some(url)) => Ok(Part::document(url, part.at("/filename").as_str())),
        (kind, ..) => Err(format!("Hansa cannot pass on this part of the type {kind:.40?}")),
    }
}

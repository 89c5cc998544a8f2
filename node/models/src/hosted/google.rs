//! Google's Gemini API.

use std::collections::HashMap;

use hansa_protocol::Finish;
use serde_json::{Value, json};

use super::{
    answer::{Answer, Call},
    fault::Fault,
    translate::{call_names, function, merge_roles, object, renamed},
};
use crate::{
    ChatRequest, Inline, Json, Message, ToolCall,
    settings::{Format, ToolChoice},
};

const SETTINGS: [(&str, &str); 7] = [
    ("frequency_penalty", "frequencyPenalty"),
    ("presence_penalty", "presencePenalty"),
    ("seed", "seed"),
    ("stop", "stopSequences"),
    ("temperature", "temperature"),
    ("top_k", "topK"),
    ("top_p", "topP"),
];

const EFFORTS: [&str; 5] = ["none", "minimal", "low", "medium", "high"];
/// Gemini 3 refuses a call without a signature. This is Google's stand-in for one that was made
/// elsewhere, or whose client did not keep it.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn path(id: &str) -> String {
    format!("models/{}:streamGenerateContent?alt=sse", id.trim_start_matches("models/"))
}

pub(super) fn body(request: &mut ChatRequest) -> Result<Value, String> {
    let mut config = renamed(request, &SETTINGS)?;
    request.fit_effort(&EFFORTS);
    let (system, messages) = request.split_system();
    let names = call_names(request);
    let turns = messages.iter().map(|message| turn(message, &names));
    let contents = merge_roles(turns.collect::<Result<_, _>>()?, "parts");
    config.insert("maxOutputTokens".into(), request.max_tokens.into());
    let (is_json, schema) = match request.format()? {
        Format::Text => (false, None),
        Format::Json => (true, None),
        Format::Schema(schema) => (true, Some(schema.clone())),
    };
    config.extend(object([
        ("responseMimeType", is_json.then(|| "application/json".into())),
        ("responseJsonSchema", schema),
        ("thinkingConfig", request.effort().map(thinking)),
    ]));
    let calling = match request.tool_choice()? {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({ "mode": "NONE" })),
        ToolChoice::Required => Some(json!({ "mode": "ANY" })),
        ToolChoice::Named(name) => Some(json!({ "mode": "ANY", "allowedFunctionNames": [name] })),
    };
    // `parameters` would take only a part of JSON Schema.
    let tools = request.setting("tools").items("").iter();
    let tools: Vec<_> = tools.map(|tool| function(tool, "parametersJsonSchema")).collect();
    let system = system.map(Message::text).filter(|text| !text.is_empty());
    let system = system.map(|text| json!({ "parts": [{ "text": text }] }));
    Ok(Value::Object(object([
        ("contents", Some(contents.into())),
        ("generationConfig", Some(config.into())),
        ("systemInstruction", system),
        ("tools", request.has_tools().then(|| json!([{ "functionDeclarations": tools }]))),
        ("toolConfig", calling.map(|calling| json!({ "functionCallingConfig": calling }))),
    ])))
}

/// The budgets that Google's own OpenAI face gives each effort.
fn thinking(effort: &str) -> Value {
    let budget = match effort {
        "none" => 0,
        "minimal" | "low" => 1024,
        "medium" => 8192,
        _ => 24_576,
    };
    json!({ "thinkingBudget": budget, "includeThoughts": budget > 0 })
}

fn turn(
    message: &Message,
    names: &HashMap<String, String>,
) -> Result<(&'static str, Vec<Value>), String> {
    if message.role == "tool" {
        let id = message.field("tool_call_id").text("");
        let result =
            json!({ "id": id, "name": names.get(id), "response": { "output": message.text() } });
        return Ok(("user", vec![json!({ "functionResponse": result })]));
    }
    let parts = message.content.inline()?.into_iter().map(|part| match part {
        Inline::Text(text) => json!({ "text": text }),
        Inline::Image { media_type, base64 } | Inline::Document { media_type, base64 } => {
            json!({ "inlineData": { "mimeType": media_type, "data": base64 } })
        }
    });
    let mut calls = message.calls();
    // Of parallel calls, only the first is signed.
    if let Some(first) = calls.first_mut() {
        first.signature.get_or_insert_with(|| NO_SIGNATURE.into());
    }
    let calls = calls.into_iter().map(|ToolCall { id, name, arguments, signature }| {
        let call = ("functionCall", json!({ "id": id, "name": name, "args": arguments }));
        [call].into_iter().chain(signature.map(|text| ("thoughtSignature", text.into()))).collect()
    });
    Ok((if message.role == "assistant" { "model" } else { "user" }, parts.chain(calls).collect()))
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) -> Result<(), Fault> {
    for part in chunk.items("/candidates/0/content/parts") {
        if let Some(call) = part.get("functionCall") {
            let call = Call::new(call.text("/id"), call.text("/name"), call.at("/args"));
            answer.add_call(Call { signature: part.text("/thoughtSignature").into(), ..call });
        } else if part.at("/thought") == true {
            answer.reason(None, part.text("/text"));
        } else if let Some(text) = part.get("text") {
            answer.write(text.text(""));
        } else {
            let fields = part.as_object().into_iter().flat_map(|part| part.keys());
            fields
                .filter(|field| !field.starts_with("thought"))
                .for_each(|field| answer.skip(field));
        }
    }
    // Each chunk has the totals so far, and thoughts are not among the candidates' tokens.
    let counts = chunk.at("/usageMetadata");
    let thoughts = counts.count("/thoughtsTokenCount");
    let output = counts.count("/candidatesTokenCount").saturating_add(thoughts);
    answer.count(counts.count("/promptTokenCount"), output, thoughts);
    answer.cache.read = answer.cache.read.max(counts.count("/cachedContentTokenCount"));
    match (chunk.text("/candidates/0/finishReason"), chunk.text("/promptFeedback/blockReason")) {
        ("", "") => {}
        ("STOP", _) => answer.finish = Some(Finish::Complete),
        ("MAX_TOKENS", _) => answer.finish = Some(Finish::Length),
        (ended, blocked) => {
            let filters = ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"];
            let words = chunk.text("/candidates/0/finishMessage");
            let cause = format!("it ended the answer: {ended}{blocked} {words:.300}");
            let is_filtered = !blocked.is_empty() || filters.contains(&ended);
            let fault = if is_filtered { Fault::filtered } else { Fault::failed };
            return Err(fault(cause.trim_end().to_owned()));
        }
    }
    Ok(())
}

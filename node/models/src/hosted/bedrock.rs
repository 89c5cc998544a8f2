//! Amazon Bedrock's Converse API. It is near enough to Anthropic's messages that a request is
//! written as one of those, and then reshaped.

use std::io;

use aws_smithy_eventstream::{
    frame::{DecodedFrame, MessageFrameDecoder},
    smithy::parse_response_headers,
};
use bytes::BytesMut;
use hansa_protocol::Finish;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};
use tokio_util::codec::Decoder;

use super::{
    answer::{Answer, Call},
    anthropic,
    dialect::Addressee,
    fault::Fault,
    openai::is_claude,
    translate::object,
};
use crate::{ChatRequest, Json, Message, settings::ToolChoice};

/// An id may be an ARN, with colons and a slash.
const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) fn path(id: &str) -> String {
    format!("model/{}/converse-stream", utf8_percent_encode(id, NOT_IN_PATHS))
}

pub(super) fn body(request: &mut ChatRequest, to: &Addressee) -> Result<Value, String> {
    // It cannot be told to call no tool, and refuses earlier calls unless it is given tools.
    if !request.has_tools() || matches!(request.tool_choice()?, ToolChoice::None) {
        request.leave_out_tools()?;
    }
    if !is_claude(to.id) {
        request.remove_cache_marks();
        request.leave_out_effort("on Bedrock, only Claude takes it");
        let top_k = request.settings.shift_remove("top_k");
        request.adapted.left_out(top_k.map(|_| "top_k"), "on Bedrock, only Claude takes it");
    }
    let source = anthropic::body(request, to)?;
    let field = |pointer| source.pointer(pointer).cloned();
    let mut documents = 0;
    let mut blocks = |all: &[Value]| with_cache_points(all, |it| block(it, &mut documents));
    let system = blocks(source.items("/system"));
    let turn = |turn: &Value| json!({ "role": turn.at("/role"), "content": blocks(turn.items("/content")) });
    let messages = source.items("/messages").iter().map(turn).collect();
    let inference = object([
        ("maxTokens", field("/max_tokens")),
        ("temperature", field("/temperature")),
        ("topP", field("/top_p")),
        ("stopSequences", field("/stop_sequences")),
    ]);
    let claudes = object([
        ("thinking", field("/thinking")),
        ("top_k", field("/top_k")),
        ("output_config", field("/output_config/effort").map(|it| json!({ "effort": it }))),
    ]);
    let format = field("/output_config/format/schema").map(|schema| {
        let structure = json!({ "jsonSchema": { "name": "answer", "schema": schema.to_string() } });
        json!({ "textFormat": { "type": "json_schema", "structure": structure } })
    });
    let body = object([
        ("messages", Some(messages)),
        ("system", (!system.is_empty()).then(|| system.into())),
        ("inferenceConfig", Some(inference.into())),
        ("toolConfig", source.get("tools").map(|_| tool_config(&source).into())),
        ("outputConfig", format),
        ("additionalModelRequestFields", (!claudes.is_empty()).then(|| claudes.into())),
    ]);
    Ok(body.into())
}

/// Here a cache mark is a block of its own, after the one that it marks.
fn with_cache_points(all: &[Value], mut reshape: impl FnMut(&Value) -> Value) -> Vec<Value> {
    let point = |mark: &Value| {
        let point = object([("type", Some("default".into())), ("ttl", mark.get("ttl").cloned())]);
        json!({ "cachePoint": point })
    };
    all.iter()
        .flat_map(|it| [Some(reshape(it)), it.get("cache_control").map(point)])
        .flatten()
        .collect()
}

fn block(block: &Value, documents: &mut u32) -> Value {
    let format = match block.text("/source/media_type").rsplit('/').next() {
        Some("plain") => Some("txt"),
        Some("markdown") => Some("md"),
        other => other,
    };
    let source = json!({ "bytes": block.at("/source/data") });
    match block.text("/type") {
        "image" => json!({ "image": { "format": format, "source": source } }),
        "document" => {
            // No two may have one name.
            *documents += 1;
            let name = format!("document {documents}");
            json!({ "document": { "format": format, "name": name, "source": source } })
        }
        "tool_use" => {
            let call = json!({ "toolUseId": block.at("/id"), "name": block.at("/name"), "input": block.at("/input") });
            json!({ "toolUse": call })
        }
        "tool_result" => {
            // It refuses a text that is blank.
            let text = Some(block.text("/content")).filter(|text| !text.trim().is_empty());
            let content = json!([{ "text": text.unwrap_or("(empty)") }]);
            json!({ "toolResult": { "toolUseId": block.at("/tool_use_id"), "content": content } })
        }
        "thinking" => {
            let reasoning = object([
                ("text", block.get("thinking").cloned()),
                ("signature", block.get("signature").cloned()),
            ]);
            json!({ "reasoningContent": { "reasoningText": reasoning } })
        }
        "redacted_thinking" => {
            json!({ "reasoningContent": { "redactedContent": block.at("/data") } })
        }
        _ => json!({ "text": block.at("/text") }),
    }
}

fn tool_config(source: &Value) -> Map<String, Value> {
    let spec = |tool: &Value| {
        let spec = object([
            ("name", tool.get("name").cloned()),
            ("description", tool.get("description").filter(|text| *text != "").cloned()),
            ("inputSchema", Some(json!({ "json": tool.at("/input_schema") }))),
            ("strict", tool.get("strict").filter(|strict| **strict == true).cloned()),
        ]);
        json!({ "toolSpec": spec })
    };
    let choice = match source.text("/tool_choice/type") {
        "any" => Some(json!({ "any": {} })),
        "tool" => Some(json!({ "tool": { "name": source.at("/tool_choice/name") } })),
        _ => None,
    };
    let tools = with_cache_points(source.items("/tools"), spec);
    object([("tools", Some(tools.into())), ("toolChoice", choice)])
}

/// Reads AWS's event stream. Each event becomes the JSON `{ TYPE: PAYLOAD }`.
pub(super) struct Events(MessageFrameDecoder);

impl Events {
    pub(super) fn new() -> Self {
        Self(MessageFrameDecoder::new_with_size_limits())
    }
}

impl Decoder for Events {
    type Item = String;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<String>> {
        let DecodedFrame::Complete(message) =
            self.0.decode_frame(bytes).map_err(io::Error::other)?
        else {
            return Ok(None);
        };
        let headers = parse_response_headers(&message).map_err(io::Error::other)?;
        let kind = headers.smithy_type.as_str();
        let payload: Value = serde_json::from_slice(message.payload())?;
        let error =
            |code: u16| json!({ "error": { "message": payload.at("/message"), "code": code } });
        let chunk = match (headers.message_type.as_str(), kind) {
            ("event", _) => json!({ kind: payload }),
            (_, "validationException") => error(400),
            (_, "throttlingException") => error(429),
            _ => error(503),
        };
        Ok(Some(chunk.to_string()))
    }
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) -> Result<(), Fault> {
    if let Some(call) = chunk.pointer("/contentBlockStart/start/toolUse") {
        let index = chunk.at("/contentBlockStart/contentBlockIndex").as_u64();
        answer.add_call(Call {
            index,
            ..Call::new(call.text("/toolUseId"), call.text("/name"), &Value::Null)
        });
    }
    let delta = chunk.at("/contentBlockDelta/delta");
    answer.write(delta.text("/text"));
    if let Some(input) = delta.pointer("/toolUse/input") {
        let index = chunk.at("/contentBlockDelta/contentBlockIndex").as_u64();
        answer.add_piece(Call { index, ..Call::new("", "", input) });
    }
    if let Some(reasoning) = delta.get("reasoningContent") {
        take_reasoning(reasoning, answer);
    }
    if let Some(usage) = chunk.pointer("/metadata/usage") {
        answer.cache.read = usage.count("/cacheReadInputTokens");
        answer.cache.written = usage.count("/cacheWriteInputTokens");
        // `inputTokens` leaves out what the cache held or took.
        let parts = [usage.count("/inputTokens"), answer.cache.read, answer.cache.written];
        answer.count(
            parts.into_iter().fold(0, u64::saturating_add),
            usage.count("/outputTokens"),
            0,
        );
    }
    answer.finish = match chunk.text("/messageStop/stopReason") {
        "" => return Ok(()),
        "end_turn" | "tool_use" | "stop_sequence" => Some(Finish::Complete),
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
        other => return Err(Fault::filtered(format!("it ended the answer: {other:.60}"))),
    };
    Ok(())
}

/// No event starts a block of reasoning. Its signature ends it.
fn take_reasoning(reasoning: &Value, answer: &mut Answer) {
    let blocks = answer.blocks.entry(Message::THINKING).or_default();
    if let Some(data) = reasoning.get("redactedContent") {
        return blocks.push(json!({ "type": "redacted_thinking", "data": data }));
    }
    if blocks.last().is_none_or(|last| last.get("signature").or(last.get("data")).is_some()) {
        blocks.push(json!({ "type": "thinking", "thinking": "" }));
    }
    answer.reason(None, reasoning.text("/text"));
    anthropic::extend_thinking(answer, "thinking", reasoning.text("/text"));
    if let Some(signature) = reasoning.at("/signature").as_str() {
        anthropic::extend_thinking(answer, "signature", signature);
    }
}

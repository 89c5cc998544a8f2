//! Anthropic's messages.

use hansa_protocol::Finish;
use serde_json::{Map, Value, json};

use super::{
    answer::{Answer, Call},
    dialect::Addressee,
    fault::Fault,
    probe::Profile,
    translate::{function, merge_roles, object, renamed},
};
use crate::{
    ChatRequest, Inline, Json, Message, Part,
    settings::{ANTHROPIC_THINKING, CACHE_MARK, Format, ToolChoice, cache_mark},
};

const THINKING: &str = Message::THINKING;
const SETTINGS: [(&str, &str); 4] = [
    ("stop", "stop_sequences"),
    ("temperature", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
];
/// `input_tokens` alone leaves out what the cache held or took.
const INPUT: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
const LEAST_BUDGET: u32 = 1024;

pub(super) fn body(request: &mut ChatRequest, to: &Addressee) -> Result<Value, String> {
    request.place_cache_marks();
    // A client of OpenAI's API may give Anthropic's own setting.
    if let Some(thinking) = request.settings.shift_remove("thinking") {
        request.settings.entry(ANTHROPIC_THINKING).or_insert(thinking);
    }
    let mut body = renamed(request, &SETTINGS)?;
    fit_thinking(request, to.profile);
    let (system, messages) = request.split_system();
    let turns = messages.iter().map(turn).collect::<Result<_, _>>()?;
    let system = system.map(turn).transpose()?.map(|(_, blocks)| blocks);
    let tools = request.setting("tools").items("").iter().map(tool);
    let in_turn = request.setting("parallel_tool_calls") == false;
    let config = output_config(request)?;
    body.extend(object([
        ("model", Some(to.id.into())),
        ("max_tokens", Some(request.max_tokens.into())),
        ("stream", Some(true.into())),
        ("messages", Some(merge_roles(turns, "content").into())),
        ("system", system.filter(|blocks| !blocks.is_empty()).map(Value::from)),
        ("tool_choice", tool_choice(request, in_turn)?.filter(|_| request.has_tools())),
        ("tools", request.has_tools().then(|| tools.collect())),
        ("thinking", thinking(request)),
        ("output_config", (!config.is_empty()).then(|| config.into())),
    ]));
    Ok(body.into())
}

fn tool(tool: &Value) -> Value {
    let mut fields = function(tool, "input_schema");
    let strict = tool.at("/function/strict").as_bool().map(Value::from);
    fields.extend(object([("strict", strict), ("cache_control", cache_mark(tool).cloned())]));
    fields.into()
}

fn tool_choice(request: &ChatRequest, in_turn: bool) -> Result<Option<Value>, String> {
    let (kind, name) = match request.tool_choice()? {
        ToolChoice::Auto if !in_turn => return Ok(None),
        ToolChoice::None => return Ok(Some(json!({ "type": "none" }))),
        ToolChoice::Auto => ("auto", None),
        ToolChoice::Required => ("any", None),
        ToolChoice::Named(name) => ("tool", Some(name.into())),
    };
    let in_turn = ("disable_parallel_tool_use", in_turn.then_some(true.into()));
    Ok(Some(object([("type", Some(kind.into())), ("name", name), in_turn]).into()))
}

/// Each generation of Claude takes other kinds of thinking, and other efforts.
fn fit_thinking(request: &mut ChatRequest, profile: &Profile) {
    let lacks =
        |kind: &str| profile.thinking_types.as_ref().is_some_and(|all| !all.contains(&kind));
    match thinking(request).unwrap_or_default().text("/type") {
        "adaptive" if lacks("adaptive") => think_on_a_budget(request),
        "enabled" if lacks("enabled") => think_adaptively(request),
        "between_tools" if lacks("between_tools") && !lacks("disabled") => {
            request.settings.insert(ANTHROPIC_THINKING.into(), json!({ "type": "disabled" }));
        }
        kind @ ("disabled" | "between_tools") if lacks(kind) => _ = request.fit_effort(&["low"]),
        _ => {}
    }
    let has_budget = request.setting(ANTHROPIC_THINKING).text("/type") == "enabled";
    if has_budget && request.max_tokens <= LEAST_BUDGET {
        request.leave_out_effort("max_tokens leaves no room for it");
    }
    match profile.efforts.as_deref() {
        Some([]) if request.effort() != Some("none") => {
            if request.settings.shift_remove("reasoning_effort").is_some() && !has_budget {
                request.adapted.left_out(["the effort"], "the model has no such setting");
            }
        }
        _ if request.effort() == Some("none") || request.setting("reasoning_effort").is_null() => {}
        known => {
            _ = request.fit_effort(known.unwrap_or(&["low", "medium", "high", "xhigh", "max"]))
        }
    }
}

/// For Claude before 4.6.
pub(super) fn think_on_a_budget(request: &mut ChatRequest) {
    let budget = match request.effort() {
        Some("minimal" | "low") => LEAST_BUDGET,
        Some("medium") => 8192,
        _ => 16_384,
    };
    let thinking = json!({ "type": "enabled", "budget_tokens": budget });
    request.settings.insert(ANTHROPIC_THINKING.into(), thinking);
    request.adapted.add("adaptive thinking became thinking on a budget, as the model needs");
}

/// For Claude from 4.7.
pub(super) fn think_adaptively(request: &mut ChatRequest) {
    let effort = request.effort().map(Value::from);
    request.settings.extend(object([("reasoning_effort", effort)]));
    request.settings.insert(ANTHROPIC_THINKING.into(), json!({ "type": "adaptive" }));
    request.adapted.add("thinking on a budget became adaptive thinking, as the model needs");
}

fn thinking(request: &ChatRequest) -> Option<Value> {
    let kind =
        request.effort().map(|effort| if effort == "none" { "disabled" } else { "adaptive" });
    let exact = request.settings.get(ANTHROPIC_THINKING).cloned();
    let mut thinking = exact.or(kind.map(|kind| json!({ "type": kind })))?;
    // The budget must be below the limit, which the model's `maxTokens` or a cap may have lowered.
    if let Some(budget) = thinking
        .get_mut("budget_tokens")
        .filter(|budget| budget.count("") >= request.max_tokens.into())
    {
        *budget = LEAST_BUDGET.max(request.max_tokens / 4 * 3).into();
    }
    Some(thinking)
}

fn output_config(request: &ChatRequest) -> Result<Map<String, Value>, String> {
    let format = match request.format()? {
        Format::Text => None,
        Format::Json => return Err("its response_format needs a json_schema".into()),
        Format::Schema(schema) => Some(json!({ "type": "json_schema", "schema": schema })),
    };
    let effort = request.setting("reasoning_effort").as_str().filter(|effort| *effort != "none");
    Ok(object([("format", format), ("effort", effort.map(Value::from))]))
}

fn turn(message: &Message) -> Result<(&'static str, Vec<Value>), String> {
    // Other APIs make ids of characters that this one refuses.
    let plain = |id: &str| id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let own_mark = message.rest.get(CACHE_MARK).or(message.rest.get("cache_control"));
    if message.role == "tool" {
        let id = plain(message.field("tool_call_id").text(""));
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": message.text() });
        let mark = own_mark.or(message.content.parts().iter().find_map(Part::cache_mark));
        return Ok(("user", vec![marked(result, mark)]));
    }
    let is_thinking =
        |block: &&Value| matches!(block.text("/type"), "thinking" | "redacted_thinking");
    let mut blocks: Vec<_> =
        message.field(THINKING).items("").iter().filter(is_thinking).cloned().collect();
    let parts = message.content.inline_with_marks()?;
    blocks.extend(parts.into_iter().map(|(part, mark)| marked(block(part), mark)));
    blocks.extend(message.calls().into_iter().map(|call| {
        json!({ "type": "tool_use", "id": plain(&call.id), "name": call.name, "input": call.arguments })
    }));
    let last = blocks.pop();
    blocks.extend(last.map(|last| marked(last, own_mark)));
    Ok((if message.role == "assistant" { "assistant" } else { "user" }, blocks))
}

fn block(part: Inline) -> Value {
    let (kind, media_type, base64) = match part {
        Inline::Text(text) => return json!({ "type": "text", "text": text }),
        Inline::Image { media_type, base64 } => ("image", media_type, base64),
        Inline::Document { media_type, base64 } => ("document", media_type, base64),
    };
    json!({ "type": kind, "source": { "type": "base64", "media_type": media_type, "data": base64 } })
}

fn marked(mut block: Value, mark: Option<&Value>) -> Value {
    if let Some((block, mark)) = block.as_object_mut().zip(mark) {
        block.insert("cache_control".into(), mark.clone());
    }
    block
}

fn take_block(chunk: &Value, answer: &mut Answer) {
    let block = chunk.at("/content_block");
    let delta = chunk.at("/delta");
    let index = chunk.at("/index").as_u64();
    match (block.text("/type"), delta.text("/type")) {
        ("tool_use", _) => {
            // Anthropic starts with `{}` and streams the input. Proxies may give it whole here.
            let input = block.get("input").filter(|input| **input != json!({}));
            let input = input.unwrap_or(&Value::Null);
            answer.add_call(Call {
                index,
                ..Call::new(block.text("/id"), block.text("/name"), input)
            });
        }
        ("thinking" | "redacted_thinking", _) => {
            answer.reason(None, block.text("/thinking"));
            answer.blocks.entry(THINKING).or_default().push(block.clone());
        }
        (_, "input_json_delta") => {
            answer.add_piece(Call { index, ..Call::new("", "", delta.at("/partial_json")) });
        }
        (_, "thinking_delta") => {
            answer.reason(None, delta.text("/thinking"));
            extend_thinking(answer, "thinking", delta.text("/thinking"));
        }
        (_, "signature_delta") => extend_thinking(answer, "signature", delta.text("/signature")),
        ("text", _) => answer.write(block.text("/text")),
        ("", "text_delta" | "") => answer.write(delta.text("/text")),
        ("", kind) | (kind, _) => answer.skip(kind),
    }
}

pub(super) fn take(chunk: &Value, answer: &mut Answer) -> Result<(), Fault> {
    take_block(chunk, answer);
    let counts = chunk.at("/message/usage").as_object().or(chunk.at("/usage").as_object());
    let counts = counts.into_iter().flatten().filter(|(_, count)| !count.is_null());
    answer.counts.extend(counts.map(|(name, count)| (name.clone(), count.clone())));

    answer.finish = match chunk.text("/delta/stop_reason") {
        "" => return Ok(()),
        "refusal" => {
            let why = chunk.text("/delta/stop_details/explanation");
            let cause = format!("it ended the answer: refusal {why:.300}");
            return Err(Fault::filtered(cause.trim_end()));
        }
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
        _ => Some(Finish::Complete),
    };
    let counts = Value::Object(answer.counts.clone());
    let input = INPUT.iter().filter_map(|name| counts.get(name)?.as_u64());
    let thinking = counts.count("/output_tokens_details/thinking_tokens");
    answer.count(input.fold(0, u64::saturating_add), counts.count("/output_tokens"), thinking);
    answer.cache.read = counts.count("/cache_read_input_tokens");
    answer.cache.written = counts.count("/cache_creation_input_tokens");
    Ok(())
}

pub(super) fn extend_thinking(answer: &mut Answer, field: &str, more: &str) {
    let block =
        answer.blocks.get_mut(THINKING).and_then(|blocks| blocks.last_mut()?.as_object_mut());
    if let Some(Value::String(text)) = block.map(|block| block.entry(field).or_insert("".into())) {
        text.push_str(more);
    }
}

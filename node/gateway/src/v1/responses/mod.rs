//! OpenAI's responses. Nothing is kept between them, so each brings its whole conversation.

mod input;
mod reply;
mod tools;

use axum::{Extension, response::Response};
use hansa_host::access::Asker;
use hansa_models::{Adaptations, ChatRequest, Part, settings::LOGPROBS};
use serde_json::{Map, Value, json};
use tools::Tools;

use super::{
    Prompt,
    answering::answer,
    fields::{Fields, NOT_HERE},
    turns::Turns,
};
use crate::{app::App, failure::Failure};

/// What a response repeats of its request, and what it says if the request did not.
fn echo(fields: &Fields) -> Value {
    let usual = [
        ("instructions", Value::Null),
        ("max_output_tokens", Value::Null),
        ("parallel_tool_calls", json!(true)),
        ("temperature", Value::Null),
        ("tool_choice", json!("auto")),
        ("tools", json!([])),
        ("top_p", Value::Null),
    ];
    let given = usual.map(|(name, usual)| (name, fields.peek(name).cloned().unwrap_or(usual)));
    given.into_iter().chain([("store", json!(false))]).collect()
}

pub(super) async fn create(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let echo = echo(&fields);
    let model = fields.need("model")?;
    let mut tools = Tools::default();
    let declared = fields.take::<Vec<Value>>("tools")?.unwrap_or_default();
    tools.declare(&declared).map_err(|why| fields.fault("tools", why))?;
    let mut prompt = Prompt::new(model, turns(&mut fields, &mut tools)?);
    prompt.max_tokens = fields.take("max_output_tokens")?;
    prompt.stream = fields.take("stream")?.unwrap_or(false);
    prompt.request.settings = settings(&mut fields, &mut tools, &mut prompt.request.adapted)?;
    read_service_options(&mut fields, &mut prompt.request)?;
    fields.leave_out(&mut prompt.request.adapted);
    prompt.stand_in_for(&["gpt-", "codex-"], &app.host);
    answer(&app.host, asker, prompt, reply::Items::new(echo, tools)).await
}

fn turns(fields: &mut Fields, tools: &mut Tools) -> Result<Turns, Failure> {
    if let Some(name) = ["previous_response_id", "conversation"]
        .into_iter()
        .find(|name| fields.peek(name).is_some())
    {
        return Err(fields.fault(name, input::NOT_STORED));
    }
    let mut turns = Turns::default();
    let instructions: Option<String> = fields.take("instructions")?;
    turns.say("system", instructions.iter().map(Part::text).collect());
    let items = match fields.need("input")? {
        Value::Array(items) => items,
        text => vec![json!({ "role": "user", "content": text })],
    };
    for (position, item) in items.iter().enumerate() {
        input::add(item, &mut turns, tools)
            .map_err(|why| fields.fault(&format!("input.{position}"), why))?;
    }
    Ok(turns)
}

fn settings(
    fields: &mut Fields,
    tools: &mut Tools,
    adapted: &mut Adaptations,
) -> Result<Map<String, Value>, Failure> {
    let mut settings = fields.pass(&["prompt_cache_key", "temperature", "top_p"]);
    let choice = fields.take("tool_choice")?.map(|choice| tools.choose(choice)).transpose();
    let choice = choice.map_err(|why| fields.fault("tool_choice", why))?;
    let is_parallel = fields.take("parallel_tool_calls")?;
    let functions = tools.take_functions(adapted);
    let has_tools = !functions.is_empty();
    let mut text = fields.within("text")?;
    let mut format = text.within("format")?;
    let wanted = match format.take::<String>("type")?.as_deref() {
        Some("json_schema") => {
            let schema = format.pass(&["name", "description", "schema", "strict"]);
            Some(json!({ "type": "json_schema", "json_schema": schema }))
        }
        kind => kind.map(|kind| json!({ "type": kind })),
    };
    let mut reasoning = fields.within("reasoning")?;
    // Whatever reasoning a model shows is given as the summary.
    reasoning.take::<String>("summary")?;
    let renamed = [
        ("reasoning_effort", reasoning.take("effort")?),
        ("response_format", wanted),
        ("verbosity", text.take("verbosity")?),
        // Servers refuse these two where there are no tools.
        ("parallel_tool_calls", is_parallel.filter(|_| has_tools)),
        ("tool_choice", choice.filter(|choice| has_tools || choice.is_object())),
        ("tools", has_tools.then(|| functions.into())),
    ];
    settings.extend(renamed.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    [text, reasoning, format].into_iter().for_each(|rest| rest.leave_out(adapted));
    Ok(settings)
}

/// What OpenAI does around a model.
fn read_service_options(fields: &mut Fields, request: &mut ChatRequest) -> Result<(), Failure> {
    let adapted = &mut request.adapted;
    fields.refuse(&["prompt"])?;
    fields.only("background", false)?;
    fields.take::<Value>("stream_options")?;
    let mut included = fields.take::<Vec<String>>("include")?.unwrap_or_default();
    let depth = fields.take_depth("top_logprobs")?.unwrap_or(0);
    if included.extract_if(.., |it| it == "message.output_text.logprobs").count() > 0 || depth > 0 {
        request.settings.insert(LOGPROBS.into(), depth.into());
    }
    adapted.left_out(included.iter().filter(|it| *it != "reasoning.encrypted_content"), NOT_HERE);
    if fields.take("store")? == Some(true) {
        adapted.left_out(["store"], "Hansa stores no responses");
    }
    if fields.take::<String>("truncation")?.is_some_and(|it| it != "disabled") {
        adapted.left_out(["truncation"], "a prompt that does not fit is an error");
    }
    Ok(())
}

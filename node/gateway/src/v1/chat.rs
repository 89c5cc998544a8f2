//! OpenAI's chat completions. A request already has the shape that models are sent.

use axum::{Extension, response::Response};
use hansa_host::access::Asker;
use hansa_models::{
    ChatRequest, Content, Json, Message,
    settings::{CACHE_MARK, OVERRIDDEN},
};
use hansa_protocol::{TaskReport, Usage};
use serde_json::{Value, json};

use super::{
    Prompt,
    answering::{Head, Out, Voice, Wording, answer, merged, message_of, settlement},
    fields::Fields,
};
use crate::{app::App, face::Face, failure::Failure};

/// These ask for more than text and tool calls.
const REFUSED: [&str; 3] = ["audio", "function_call", "functions"];
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];

pub(super) async fn complete(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let model = fields.need("model")?;
    let mut messages = fields.need::<Vec<Message>>("messages")?;
    for (position, message) in messages.iter_mut().enumerate() {
        if !ROLES.contains(&message.role.as_str()) {
            return Err(fields.fault(
                &format!("messages.{position}.role"),
                format!("it is one of {}", ROLES.join(", ")),
            ));
        } else if matches!(message.content, Content::Invalid(_)) {
            return Err(fields
                .fault(&format!("messages.{position}.content"), "it is text, or a list of parts"));
        }
        // SDKs send an answer back with each field that it lacked, and some servers refuse those.
        message.rest.retain(|_, value| !value.is_null());
    }
    fields.only("n", 1)?;
    fields.only("modalities", ["text"])?;
    let logprobs = fields.take_logprobs()?;
    let max_tokens = fields.take("max_completion_tokens")?.or(fields.take("max_tokens")?);
    fields.refuse(&REFUSED)?;
    fields.refuse(&OVERRIDDEN)?;
    let stream = fields.take("stream")?.unwrap_or(false);
    let with_usage = fields.within("stream_options")?.take("include_usage")?.unwrap_or(false);
    let mut request = ChatRequest::new(messages, 0);
    if fields.take("store")? == Some(true) {
        request.adapted.left_out(["store"], "Hansa stores no completions");
    }
    let mark = fields.take("cache_control")?;
    request.settings = fields.into_rest();
    request.settings.extend(logprobs);
    request.settings.extend(mark.map(|mark| (CACHE_MARK.into(), mark)));
    answer(&app.host, asker, Prompt { model, request, max_tokens, stream }, Chat { with_usage })
        .await
}

struct Chat {
    with_usage: bool,
}

fn envelope(head: &Head, object: &str, fields: Value) -> Value {
    let id = format!("chatcmpl-{}", head.task);
    merged(
        json!({ "id": id, "object": object, "created": head.created, "model": head.model }),
        fields,
    )
}

fn chunk(head: &Head, delta: Value, finish: Option<&str>) -> Value {
    chunk_of(head, json!({ "index": 0, "delta": delta, "finish_reason": finish }))
}

fn chunk_of(head: &Head, choice: Value) -> Value {
    envelope(head, "chat.completion.chunk", json!({ "choices": [choice] }))
}

/// A choice's field for them, if they were asked for.
fn logprobs(report: &TaskReport) -> Value {
    let field = |all| json!({ "logprobs": { "content": all, "refusal": null } });
    report.logprobs.as_ref().map(field).unwrap_or_default()
}

pub(super) fn usage(report: &TaskReport) -> Value {
    let Usage { input_tokens, output_tokens, reasoning_tokens, .. } = report.usage;
    json!({
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens.saturating_add(output_tokens),
        "prompt_tokens_details": { "cached_tokens": report.cached_tokens },
        "completion_tokens_details": { "reasoning_tokens": reasoning_tokens },
    })
}

/// Why the answer ended, and what its message holds beyond text and plain reasoning.
fn ending(report: &TaskReport) -> (&'static str, Message) {
    let mut message = message_of(report);
    message.rest.retain(|field, _| !Message::REASONING.contains(&field.as_str()));
    let calls = if message.rest.contains_key("tool_calls") { "tool_calls" } else { "stop" };
    (if report.truncated { "length" } else { calls }, message)
}

impl Wording for Chat {
    fn whole(self, head: &Head, reasoning: &str, report: &TaskReport) -> Value {
        let (finish, mut message) = ending(report);
        let only_calls = report.text.is_empty() && finish == "tool_calls";
        message.content = if only_calls { Content::Null } else { report.text.clone().into() };
        message.rest.extend(
            (!reasoning.is_empty()).then(|| ("reasoning_content".into(), reasoning.into())),
        );
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
        let choice = merged(choice, logprobs(report));
        let fields =
            json!({ "choices": [choice], "usage": usage(report), "hansa": settlement(report) });
        envelope(head, "chat.completion", fields)
    }

    fn open(&mut self, head: &Head, out: &mut Out) {
        out.data(chunk(head, json!({ "role": "assistant", "content": "" }), None));
    }

    fn piece(&mut self, head: &Head, voice: Voice, text: &str, out: &mut Out) {
        let field = if voice == Voice::Text { "content" } else { "reasoning_content" };
        out.data(chunk(head, json!({ field: text }), None));
    }

    fn close(&mut self, head: &Head, report: &TaskReport, out: &mut Out) {
        let (finish, mut message) = ending(report);
        if let Some(calls) = message.rest.get_mut("tool_calls") {
            let numbered = calls.items("").iter().enumerate();
            *calls = numbered
                .map(|(index, call)| merged(json!({ "index": index }), call.clone()))
                .collect();
            out.data(chunk(head, message.rest.into(), None));
        }
        let last = json!({ "index": 0, "delta": {}, "finish_reason": finish });
        out.data(merged(
            chunk_of(head, merged(last, logprobs(report))),
            json!({ "hansa": settlement(report) }),
        ));
        if self.with_usage {
            out.data(envelope(
                head,
                "chat.completion.chunk",
                json!({ "choices": [], "usage": usage(report) }),
            ));
        }
        out.data("[DONE]");
    }

    fn fail(&mut self, _: &Head, failure: &Failure, out: &mut Out) {
        out.data(failure.worded(Face::OpenAi).1);
    }
}

//! OpenAI's completions, which editors use to fill in code.

use std::num::NonZeroU32;

use axum::{Extension, response::Response};
use hansa_host::access::Asker;
use hansa_models::{
    Json,
    settings::{LOGPROBS, OVERRIDDEN},
};
use hansa_protocol::TaskReport;
use serde_json::{Value, json};

use super::{
    Prompt,
    answering::{Head, Out, Voice, Wording, answer, merged, settlement},
    chat::usage,
    fields::Fields,
};
use crate::{app::App, face::Face, failure::Failure};

/// As at OpenAI.
const USUAL_MAX_TOKENS: Option<NonZeroU32> = NonZeroU32::new(16);

pub(super) async fn create(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let model = fields.need("model")?;
    let text = match fields.need("prompt")? {
        Value::Array(mut list) if list.len() == 1 => list.pop(),
        text => Some(text),
    };
    let Some(Value::String(text)) = text else {
        return Err(fields.fault("prompt", "it is one text, and not tokens"));
    };
    let mut prompt = Prompt::completion(model, text, fields.take("suffix")?.unwrap_or_default());
    fields.only("n", 1)?;
    fields.only("best_of", 1)?;
    fields.only("echo", false)?;
    prompt.max_tokens = fields.take("max_tokens")?.or(USUAL_MAX_TOKENS);
    fields.refuse(&OVERRIDDEN)?;
    let depth = fields.take_depth("logprobs")?;
    fields.refuse(&[LOGPROBS])?;
    prompt.request.settings.extend(depth.map(|depth| (LOGPROBS.into(), depth.into())));
    prompt.stream = fields.take("stream")?.unwrap_or(false);
    let with_usage = fields.within("stream_options")?.take("include_usage")?.unwrap_or(false);
    prompt.request.settings.extend(fields.into_rest());
    answer(&app.host, asker, prompt, Completion { with_usage }).await
}

struct Completion {
    with_usage: bool,
}

fn completion(head: &Head, text: &str, report: Option<&TaskReport>) -> Value {
    let finish = report.map(|report| if report.truncated { "length" } else { "stop" });
    let logprobs = report.and_then(|report| report.logprobs.as_deref()).map(in_columns);
    let body = json!({
        "id": format!("cmpl-{}", head.task), "object": "text_completion", "created": head.created,
        "model": head.model,
        "choices": [{ "index": 0, "text": text, "logprobs": logprobs, "finish_reason": finish }],
    });
    merged(body, report.map(|report| json!({ "hansa": settlement(report) })).unwrap_or_default())
}

/// This API lists tokens, their log-probabilities and their places side by side.
fn in_columns(entries: &[Value]) -> Value {
    let column = |at| Vec::from_iter(entries.iter().map(|entry| entry.at(at)));
    let top = entries.iter().map(|entry| {
        let likeliest = entry.items("/top_logprobs").iter();
        Value::from_iter(likeliest.map(|it| (it.text("/token"), it.at("/logprob").clone())))
    });
    let offsets = entries.iter().scan(0, |end, entry| {
        Some(std::mem::replace(end, *end + entry.text("/token").chars().count()))
    });
    json!({
        "tokens": column("/token"), "token_logprobs": column("/logprob"),
        "top_logprobs": Vec::from_iter(top), "text_offset": Vec::from_iter(offsets),
    })
}

impl Wording for Completion {
    fn whole(self, head: &Head, _: &str, report: &TaskReport) -> Value {
        merged(completion(head, &report.text, Some(report)), json!({ "usage": usage(report) }))
    }

    fn piece(&mut self, head: &Head, voice: Voice, text: &str, out: &mut Out) {
        if voice == Voice::Text {
            out.data(completion(head, text, None));
        }
    }

    fn close(&mut self, head: &Head, report: &TaskReport, out: &mut Out) {
        out.data(completion(head, "", Some(report)));
        if self.with_usage {
            let counts = json!({ "choices": [], "usage": usage(report) });
            out.data(merged(completion(head, "", None), counts));
        }
        out.data("[DONE]");
    }

    fn fail(&mut self, _: &Head, failure: &Failure, out: &mut Out) {
        out.data(failure.worded(Face::OpenAi).1);
    }
}

//! Words an answer as Ollama's lines of JSON.

use std::time::{Duration, Instant, SystemTime};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use hansa_protocol::{TaskReport, Timestamp};
use serde_json::{Map, Value, json};

use crate::{
    face::Face,
    failure::Failure,
    v1::answering::{Framing, Head, Out, Voice, Wording, merged, message_of, settlement},
};

#[derive(Clone, Copy)]
pub(super) enum Route {
    Chat,
    Generate,
}

pub(super) struct Lines {
    route: Route,
    /// As the request named it.
    model: String,
    started: Instant,
    first_piece: Option<Instant>,
}

impl Lines {
    pub(super) fn new(route: Route, model: String) -> Self {
        Self { route, model, started: Instant::now(), first_piece: None }
    }

    /// The reply to a request that only asks for the model to be loaded.
    pub(super) fn loaded(&self) -> Response {
        let done = json!({ "done": true, "done_reason": "load" });
        Json(merged(self.line("", "", Vec::new()), done)).into_response()
    }

    fn line(&self, text: &str, thinking: &str, calls: Vec<Value>) -> Value {
        let mut said = Map::new();
        said.extend((!thinking.is_empty()).then(|| ("thinking".into(), thinking.into())));
        said.extend((!calls.is_empty()).then(|| ("tool_calls".into(), calls.into())));
        let said = match self.route {
            Route::Chat => {
                json!({ "message": merged(json!({ "role": "assistant", "content": text }), said.into()) })
            }
            Route::Generate => merged(json!({ "response": text }), said.into()),
        };
        let now = Timestamp::from(SystemTime::now()).to_string();
        merged(json!({ "model": self.model, "created_at": now, "done": false }), said)
    }

    /// The durations are as this host saw them. A whole answer has no first piece, so all of its
    /// time counts as writing.
    fn ending(&self, report: &TaskReport) -> Value {
        let total = self.started.elapsed();
        let reading = self.first_piece.map(|first| first - self.started).unwrap_or_default();
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let logprobs = report.logprobs.as_ref().map(|all| json!({ "logprobs": all }));
        let ending = json!({
            "done": true,
            "done_reason": if report.truncated { "length" } else { "stop" },
            "total_duration": nanoseconds(total),
            "load_duration": 0,
            "prompt_eval_count": report.usage.input_tokens,
            "prompt_eval_duration": nanoseconds(reading),
            "eval_count": report.usage.output_tokens,
            "eval_duration": nanoseconds(total.saturating_sub(reading)),
            "hansa": settlement(report),
        });
        merged(ending, logprobs.unwrap_or_default())
    }
}

fn calls(report: &TaskReport) -> Vec<Value> {
    let calls = message_of(report).calls().into_iter().enumerate().map(|(index, call)| {
        json!({ "id": call.id, "function": { "index": index, "name": call.name, "arguments": call.arguments } })
    });
    calls.collect()
}

impl Wording for Lines {
    const FRAMING: Framing = Framing::Lines;

    fn whole(self, _: &Head, reasoning: &str, report: &TaskReport) -> Value {
        merged(self.line(&report.text, reasoning, calls(report)), self.ending(report))
    }

    fn piece(&mut self, _: &Head, voice: Voice, text: &str, out: &mut Out) {
        self.first_piece.get_or_insert_with(Instant::now);
        out.data(match voice {
            Voice::Text => self.line(text, "", Vec::new()),
            Voice::Reasoning => self.line("", text, Vec::new()),
        });
    }

    fn close(&mut self, _: &Head, report: &TaskReport, out: &mut Out) {
        let calls = calls(report);
        if !calls.is_empty() {
            out.data(self.line("", "", calls));
        }
        out.data(merged(self.line("", "", Vec::new()), self.ending(report)));
    }

    fn fail(&mut self, _: &Head, failure: &Failure, out: &mut Out) {
        out.data(failure.worded(Face::Ollama).1);
    }
}

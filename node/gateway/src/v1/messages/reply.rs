//! Words an answer as Anthropic's blocks.

use hansa_models::ToolCall;
use hansa_protocol::TaskReport;
use serde_json::{Value, json};

use super::UNSIGNED;
use crate::{
    face::Face,
    failure::Failure,
    v1::{
        answering::{Head, Out, Voice, Wording, merged, message_of, settlement},
        turns::keepsake,
    },
};

pub(super) struct Blocks {
    shows_thinking: bool,
    /// The kind of the block that is being streamed.
    open: Option<Voice>,
    index: usize,
}

impl Blocks {
    pub(super) fn new(shows_thinking: bool) -> Self {
        Self { shows_thinking, open: None, index: 0 }
    }

    fn start(&self, block: Value, out: &mut Out) {
        out.named("content_block_start", json!({ "index": self.index, "content_block": block }));
    }

    fn delta(&self, delta: Value, out: &mut Out) {
        out.named("content_block_delta", json!({ "index": self.index, "delta": delta }));
    }

    fn stop(&mut self, out: &mut Out) {
        if self.open.take() == Some(Voice::Reasoning) {
            self.delta(json!({ "type": "signature_delta", "signature": UNSIGNED }), out);
        }
        out.named("content_block_stop", json!({ "index": self.index }));
        self.index += 1;
    }
}

fn message(head: &Head, fields: Value) -> Value {
    let id = format!("msg_{}", head.task);
    merged(
        json!({ "id": id, "type": "message", "role": "assistant", "model": head.model, "stop_sequence": null }),
        fields,
    )
}

fn thinking(text: &str, signature: &str) -> Value {
    json!({ "type": "thinking", "thinking": text, "signature": signature })
}

fn tool_use(call: &ToolCall, input: &Value) -> Value {
    json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
}

/// Here `input_tokens` is only what did not go through the cache.
fn usage(report: &TaskReport) -> Value {
    let cached = report.cached_tokens.saturating_add(report.cache_write_tokens);
    json!({
        "input_tokens": report.usage.input_tokens.saturating_sub(cached),
        "cache_read_input_tokens": report.cached_tokens,
        "cache_creation_input_tokens": report.cache_write_tokens,
        "output_tokens": report.usage.output_tokens,
    })
}

/// Why the answer ended, the block that must come back with its calls, and the calls.
fn ending(report: &TaskReport) -> (&'static str, Option<Value>, Vec<ToolCall>) {
    let message = message_of(report);
    let kept = keepsake(&message).map(|data| json!({ "type": "redacted_thinking", "data": data }));
    let calls = message.calls();
    let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    (if report.truncated { "max_tokens" } else { reason }, kept, calls)
}

impl Wording for Blocks {
    fn whole(self, head: &Head, reasoning: &str, report: &TaskReport) -> Value {
        let (reason, kept, calls) = ending(report);
        let thought =
            (self.shows_thinking && !reasoning.is_empty()).then(|| thinking(reasoning, UNSIGNED));
        let text =
            (!report.text.is_empty()).then(|| json!({ "type": "text", "text": report.text }));
        let calls = calls.iter().map(|call| tool_use(call, &call.arguments));
        let content: Value = thought.into_iter().chain(text).chain(kept).chain(calls).collect();
        message(
            head,
            json!({ "content": content, "stop_reason": reason, "usage": usage(report), "hansa": settlement(report) }),
        )
    }

    fn open(&mut self, head: &Head, out: &mut Out) {
        let usage = json!({ "input_tokens": 0, "output_tokens": 0 });
        let fields = json!({ "content": [], "stop_reason": null, "usage": usage });
        out.named("message_start", json!({ "message": message(head, fields) }));
    }

    fn piece(&mut self, _: &Head, voice: Voice, text: &str, out: &mut Out) {
        let (empty, delta) = match voice {
            Voice::Reasoning if !self.shows_thinking => return,
            Voice::Reasoning => {
                (thinking("", ""), json!({ "type": "thinking_delta", "thinking": text }))
            }
            Voice::Text => (
                json!({ "type": "text", "text": "" }),
                json!({ "type": "text_delta", "text": text }),
            ),
        };
        if self.open.is_some_and(|open| open != voice) {
            self.stop(out);
        }
        if self.open.replace(voice).is_none() {
            self.start(empty, out);
        }
        self.delta(delta, out);
    }

    fn close(&mut self, _: &Head, report: &TaskReport, out: &mut Out) {
        let (reason, kept, calls) = ending(report);
        if self.open.is_some() {
            self.stop(out);
        }
        if let Some(kept) = kept {
            self.start(kept, out);
            self.stop(out);
        }
        for call in calls {
            self.start(tool_use(&call, &json!({})), out);
            self.delta(
                json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() }),
                out,
            );
            self.stop(out);
        }
        let delta = json!({ "stop_reason": reason, "stop_sequence": null });
        out.named(
            "message_delta",
            json!({ "delta": delta, "usage": usage(report), "hansa": settlement(report) }),
        );
        out.named("message_stop", json!({}));
    }

    fn fail(&mut self, _: &Head, failure: &Failure, out: &mut Out) {
        out.named("error", failure.worded(Face::Anthropic).1);
    }
}

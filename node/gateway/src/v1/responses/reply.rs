//! Words an answer as the items of a response.

use hansa_models::{Json, ToolCall};
use hansa_protocol::{TaskReport, Usage};
use serde_json::{Value, json};

use super::tools::Tools;
use crate::{
    failure::Failure,
    v1::{
        answering::{Head, Out, Voice, Wording, merged, message_of, settlement},
        turns::keepsake,
    },
};

pub(super) struct Items {
    /// What a response repeats of its request.
    echo: Value,
    tools: Tools,
    done: Vec<Value>,
    /// The item that is being streamed, and its text so far.
    open: Option<(Voice, String)>,
    sequence: u64,
    /// Once the answer has ended, if they were asked for.
    logprobs: Option<Vec<Value>>,
}

/// The names of the events for a part and for its text, and the field that holds the part's place.
fn names(voice: Voice) -> [&'static str; 3] {
    match voice {
        Voice::Text => ["content_part", "output_text", "content_index"],
        Voice::Reasoning => ["reasoning_summary_part", "reasoning_summary_text", "summary_index"],
    }
}

fn usage(report: &TaskReport) -> Value {
    let Usage { input_tokens, output_tokens, reasoning_tokens, .. } = report.usage;
    json!({
        "input_tokens": input_tokens,
        "input_tokens_details": { "cached_tokens": report.cached_tokens, "cache_write_tokens": report.cache_write_tokens },
        "output_tokens": output_tokens,
        "output_tokens_details": { "reasoning_tokens": reasoning_tokens },
        "total_tokens": input_tokens.saturating_add(output_tokens),
    })
}

impl Items {
    pub(super) fn new(echo: Value, tools: Tools) -> Self {
        Self { echo, tools, done: Vec::new(), open: None, sequence: 0, logprobs: None }
    }

    fn emit(&mut self, name: &str, fields: Value, out: &mut Out) {
        out.named(
            &format!("response.{name}"),
            merged(fields, json!({ "sequence_number": self.sequence })),
        );
        self.sequence += 1;
    }

    fn response(&self, head: &Head, fields: Value) -> Value {
        let common = json!({
            "id": format!("resp_{}", head.task), "object": "response", "created_at": head.created,
            "model": head.model, "output": self.done, "error": null, "incomplete_details": null,
        });
        merged(merged(common, self.echo.clone()), fields)
    }

    fn part(&self, voice: Voice, text: &str) -> Value {
        let logprobs = self.logprobs.as_ref().map(|all| json!({ "logprobs": all }));
        match voice {
            Voice::Text => merged(
                json!({ "type": "output_text", "text": text, "annotations": [] }),
                logprobs.unwrap_or_default(),
            ),
            Voice::Reasoning => json!({ "type": "summary_text", "text": text }),
        }
    }

    /// The id of the next item.
    fn id(&self, head: &Head) -> String {
        format!("item_{}_{}", head.task, self.done.len())
    }

    /// Without `text`, as it is when it starts.
    fn item(&self, head: &Head, voice: Voice, text: Option<&str>) -> Value {
        let id = self.id(head);
        let parts = Vec::from_iter(text.map(|text| self.part(voice, text)));
        let status = if text.is_some() { "completed" } else { "in_progress" };
        match voice {
            Voice::Text => {
                json!({ "id": id, "type": "message", "role": "assistant", "status": status, "content": parts })
            }
            Voice::Reasoning => json!({ "id": id, "type": "reasoning", "summary": parts }),
        }
    }

    fn within_item(&mut self, head: &Head, name: &str, fields: Value, out: &mut Out) {
        let place = json!({ "item_id": self.id(head), "output_index": self.done.len() });
        self.emit(name, merged(place, fields), out);
    }

    fn start(&mut self, item: Value, out: &mut Out) {
        self.emit(
            "output_item.added",
            json!({ "output_index": self.done.len(), "item": item }),
            out,
        );
    }

    fn end(&mut self, item: Value, out: &mut Out) {
        self.emit(
            "output_item.done",
            json!({ "output_index": self.done.len(), "item": item }),
            out,
        );
        self.done.push(item);
    }

    fn end_text(&mut self, head: &Head, out: &mut Out) {
        let Some((voice, text)) = self.open.take() else { return };
        let [of_part, of_text, index] = names(voice);
        self.within_item(
            head,
            &format!("{of_text}.done"),
            json!({ index: 0, "text": text, "logprobs": [] }),
            out,
        );
        self.within_item(
            head,
            &format!("{of_part}.done"),
            json!({ index: 0, "part": self.part(voice, &text) }),
            out,
        );
        self.end(self.item(head, voice, Some(&text)), out);
    }

    fn add_call(&mut self, head: &Head, call: &ToolCall, out: &mut Out) {
        let item = merged(json!({ "id": self.id(head) }), self.tools.item(call));
        // The events in which its kind streams, and the field that they fill.
        let streamed = match item.text("/type") {
            "function_call" => Some(("function_call_arguments", "arguments")),
            "custom_tool_call" => Some(("custom_tool_call_input", "input")),
            _ => None,
        };
        let begun = merged(item.clone(), json!({ "status": "in_progress" }));
        let empty = streamed.map(|(_, field)| json!({ field: "" })).unwrap_or_default();
        self.start(merged(begun, empty), out);
        if let Some((events, field)) = streamed {
            let whole = item.get(field);
            self.within_item(head, &format!("{events}.delta"), json!({ "delta": whole }), out);
            let done = json!({ "name": item.at("/name"), field: whole });
            self.within_item(head, &format!("{events}.done"), done, out);
        }
        self.end(merged(item, json!({ "status": "completed" })), out);
    }

    /// Adds the last items, and returns the response's status and the response.
    fn conclude(
        &mut self,
        head: &Head,
        report: &TaskReport,
        out: &mut Out,
    ) -> (&'static str, Value) {
        self.end_text(head, out);
        let message = message_of(report);
        if let Some(kept) = keepsake(&message) {
            let item = merged(
                self.item(head, Voice::Reasoning, None),
                json!({ "encrypted_content": kept }),
            );
            self.start(item.clone(), out);
            self.end(item, out);
        }
        message.calls().iter().for_each(|call| self.add_call(head, call, out));
        let status = if report.truncated { "incomplete" } else { "completed" };
        let fields = json!({
            "status": status,
            "incomplete_details": report.truncated.then(|| json!({ "reason": "max_output_tokens" })),
            "usage": usage(report),
            "hansa": settlement(report),
        });
        (status, self.response(head, fields))
    }
}

impl Wording for Items {
    fn whole(mut self, head: &Head, reasoning: &str, report: &TaskReport) -> Value {
        self.logprobs.clone_from(&report.logprobs);
        for (voice, text) in [(Voice::Reasoning, reasoning), (Voice::Text, &report.text)] {
            self.done.extend((!text.is_empty()).then(|| self.item(head, voice, Some(text))));
        }
        self.conclude(head, report, &mut Out::default()).1
    }

    fn open(&mut self, head: &Head, out: &mut Out) {
        let fields = json!({ "response": self.response(head, json!({ "status": "in_progress" })) });
        self.emit("created", fields.clone(), out);
        self.emit("in_progress", fields, out);
    }

    fn piece(&mut self, head: &Head, voice: Voice, text: &str, out: &mut Out) {
        let [of_part, of_text, index] = names(voice);
        if self.open.as_ref().is_none_or(|(open, _)| *open != voice) {
            self.end_text(head, out);
            self.start(self.item(head, voice, None), out);
            self.within_item(
                head,
                &format!("{of_part}.added"),
                json!({ index: 0, "part": self.part(voice, "") }),
                out,
            );
        }
        self.open.get_or_insert((voice, String::new())).1.push_str(text);
        self.within_item(
            head,
            &format!("{of_text}.delta"),
            json!({ index: 0, "delta": text, "logprobs": [] }),
            out,
        );
    }

    fn close(&mut self, head: &Head, report: &TaskReport, out: &mut Out) {
        self.logprobs.clone_from(&report.logprobs);
        let (status, response) = self.conclude(head, report, out);
        self.emit(status, json!({ "response": response }), out);
    }

    fn fail(&mut self, head: &Head, failure: &Failure, out: &mut Out) {
        let error = json!({ "code": failure.response_code(), "message": failure.message() });
        let response = self.response(head, json!({ "status": "failed", "error": error }));
        self.emit("failed", json!({ "response": response }), out);
    }
}

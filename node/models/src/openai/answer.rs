//! Puts an answer together from the chunks of a stream.

use hansa_protocol::{Finish, Usage, wire::MAX_RESULT_BYTES};
use serde::Deserialize;
use serde_json::Value;

use crate::Reply;

// Servers send `null` for nearly anything, so every field is optional.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    reasoning: Option<Value>,
    reasoning_content: Option<Value>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    completion_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    reasoning_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Answer {
    text: String,
    reasoning_bytes: usize,
    usage: Option<Usage>,
    finish: Option<Finish>,
}

impl Answer {
    pub(super) fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Takes in one chunk, and returns the text that it adds.
    pub(super) fn take(&mut self, data: &str) -> Result<String, String> {
        if data.trim().is_empty() {
            return Ok(String::new());
        }
        let chunk: Chunk = serde_json::from_str(data)
            .map_err(|error| format!("it sent something that is not a chat chunk: {error}"))?;
        if let Some(error) = chunk.error {
            return Err(format!("it reported an error: {}", error_text(&error)));
        }
        self.usage = chunk.usage.and_then(usage).or(self.usage);
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(String::new());
        };
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some("length") => self.finish = Some(Finish::Length),
            Some("error") => return Err("it ended the answer with an error".into()),
            Some(_) => self.finish = Some(Finish::Complete),
        }
        let Some(delta) = choice.delta else { return Ok(String::new()) };
        let reasoning = delta.reasoning_content.or(delta.reasoning).unwrap_or_default();
        self.reasoning_bytes += reasoning.as_str().map_or(0, str::len);
        let text = delta.content.unwrap_or_default();
        if self.text.len() + text.len() > MAX_RESULT_BYTES {
            return Err(format!("the answer grew past {} MiB", MAX_RESULT_BYTES >> 20));
        }
        self.text.push_str(&text);
        Ok(text)
    }

    pub(super) fn into_reply(self, request_bytes: usize) -> Reply {
        let written = self.text.len() + self.reasoning_bytes;
        let mut usage = self.usage.unwrap_or(Usage::estimated(request_bytes, written));
        // Ollama and llama.cpp stream their reasoning, but do not count it apart.
        if usage.reasoning_tokens == 0 && self.reasoning_bytes > 0 {
            let share = usage.output_tokens.saturating_mul(self.reasoning_bytes as u64);
            usage.reasoning_tokens = share.div_ceil(written as u64);
        }
        Reply { usage, finish: self.finish.unwrap_or(Finish::Complete), text: self.text }
    }
}

/// Some servers put zeros where they count nothing.
fn usage(counts: Counts) -> Option<Usage> {
    let mut usage = Usage::counted(counts.prompt_tokens?, counts.completion_tokens?);
    let details = counts.completion_tokens_details;
    usage.reasoning_tokens = details.and_then(|details| details.reasoning_tokens).unwrap_or(0);
    Some(usage).filter(|usage| *usage != Usage::default())
}

/// The message of an `error` member, which is an object for OpenAI and a string for others.
pub(super) fn error_text(error: &Value) -> String {
    let message = error.get("message").unwrap_or(error);
    message.as_str().map_or_else(|| message.to_string(), str::to_owned)
}

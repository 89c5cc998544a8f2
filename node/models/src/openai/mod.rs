//! Any server that speaks OpenAI's chat completions: Ollama, llama.cpp, vLLM and most hosted APIs.

mod answer;
mod server;

use answer::Answer;
use async_trait::async_trait;
use eventsource_stream::Eventsource;
use futures::StreamExt;
use hansa_protocol::{Event, Finish, Refusal};
use serde_json::{Value, json};
pub use server::Server;

use crate::{Caller, Capacity, ChatRequest, Model, Reply, root_cause};

/// Settings that would pick another model or lift the limit on output. A peer may not use them
/// to run up the owner's bill.
const OVERRIDDEN: [&str; 7] =
    ["best_of", "max_completion_tokens", "max_tokens", "models", "n", "n_predict", "options"];
/// Each token comes wrapped in a few hundred bytes of JSON.
const MAX_STREAM_BYTES: usize = 256 << 20;

/// One model on a [`Server`].
pub struct OpenAiCompat {
    server: Server,
    id: String,
    capacity: Capacity,
}

impl OpenAiCompat {
    /// The model that `server` calls `id`.
    pub fn new(server: Server, id: String, capacity: Capacity) -> Self {
        Self { server, id, capacity }
    }

    fn body(&self, request: &ChatRequest) -> Value {
        let mut body = request.settings.clone();
        body.retain(|setting, _| !OVERRIDDEN.contains(&setting.as_str()));
        let limit = request.max_tokens.min(self.capacity.max_tokens);
        body.extend([
            ("model".into(), json!(self.id)),
            ("messages".into(), json!(request.messages)),
            (self.server.max_tokens_field().into(), json!(limit)),
            ("stream".into(), json!(true)),
            // Without this, a stream reports no usage.
            ("stream_options".into(), json!({ "include_usage": true })),
        ]);
        body.into()
    }

    async fn stream(
        &self,
        body: Value,
        answer: &mut Answer,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let mut received = 0;
        let bytes = self.server.chat(&body).await?.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| root_cause(&error))?;
            received += chunk.len();
            if received > MAX_STREAM_BYTES { Err("it is too long".into()) } else { Ok(chunk) }
        });
        let mut events = bytes.eventsource();
        while let Some(event) = events.next().await {
            let data = match event {
                Ok(event) => event.data,
                // Only the token counts can be missing by now, and they can be estimated.
                Err(_) if answer.is_finished() => return Ok(()),
                Err::<_, eventsource_stream::EventStreamError<String>>(error) => {
                    return Err(self.server.failure(&format!("the answer broke off: {error}")));
                }
            };
            if data.trim() == "[DONE]" {
                let answered = answer.is_finished() || !answer.is_empty();
                return answered
                    .then_some(())
                    .ok_or_else(|| self.server.failure("it sent no answer"));
            }
            let text = answer.take(&data).map_err(|cause| self.server.failure(&cause))?;
            if !text.is_empty() {
                caller.tell(Event::Text { text }).await;
            }
        }
        if answer.is_finished() {
            return Ok(());
        }
        Err(self.server.failure(if answer.is_empty() {
            "it did not stream an answer; check apiBaseUrl, and that the server can stream"
        } else {
            "the stream closed before the answer was finished"
        }))
    }
}

#[async_trait]
impl Model for OpenAiCompat {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let mut answer = Answer::default();
        // Dropping the response closes the connection, which is how a server learns to stop.
        let streaming = self.stream(self.body(&request), &mut answer, caller);
        let ended = caller.cancel.run_until_cancelled(streaming).await.transpose()?;
        let mut reply = answer.into_reply(request.text_bytes());
        if ended.is_none() {
            reply.finish = Finish::Cancelled;
        }
        Ok(reply)
    }

    /// Only a doubt, since some servers answer to any id.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        let listed = self.server.models().await?;
        // Ollama's list adds `:latest`, and Google's `models/`.
        let bare =
            |id: &str| id.trim_start_matches("models/").trim_end_matches(":latest").to_owned();
        let is_listed = listed.iter().any(|id| bare(id) == bare(&self.id));
        let doubt = || format!("its server lists no {}, only: {:.300}", self.id, listed.join(", "));
        Ok((!is_listed).then(doubt))
    }
}

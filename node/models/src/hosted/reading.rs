//! A model on a server as a checker: its own template lays out the prompt, and then it is asked for
//! one token after each prefix. The server's prompt cache makes that one prefill and a few steps.

use hansa_protocol::Refusal;
use hansa_spotcheck::Reading;
use serde_json::{Map, Value, json};

use super::{
    Server, completion,
    dialect::{Addressee, Dialect},
    probe::Engine,
    tracer,
    translate::object,
};
use crate::{Caller, ChatRequest, Json, model::CANNOT_CHECK};

/// What vLLM's `/tokenize` takes of a chat request.
const VLLM_TEMPLATE_FIELDS: [&str; 6] = [
    "add_generation_prompt",
    "chat_template_kwargs",
    "continue_final_message",
    "messages",
    "model",
    "tools",
];

pub(super) struct Reader<'a> {
    pub(super) server: &'a Server,
    pub(super) to: &'a Addressee<'a>,
    pub(super) caller: &'a Caller,
}

impl Reader<'_> {
    pub(super) async fn read(
        &self,
        dialect: Dialect,
        request: &mut ChatRequest,
        prefixes: &[&str],
    ) -> Result<Vec<Reading>, Refusal> {
        let prompt = match request.completion() {
            None => self.render(dialect.body(request, self.to).map_err(Refusal::unfit)?).await?,
            Some("") => completion::prompt(request),
            Some(_) => return Err(Refusal::unfit("text that fills a gap cannot be checked")),
        };
        let mut readings = Vec::new();
        for prefix in prefixes {
            let (path, body, count) = self.step(format!("{prompt}{prefix}"), request)?;
            let reply = self.post(path, body).await?;
            let top = tracer::steps(&reply).into_iter().next().map(|step| step.top);
            readings.push(Reading { tokens: reply.count(count), top: top.unwrap_or_default() });
        }
        Ok(readings)
    }

    async fn render(&self, chat: Value) -> Result<String, Refusal> {
        let mut chat = if let Value::Object(fields) = chat { fields } else { Map::new() };
        chat.insert("stream".into(), false.into());
        chat.shift_remove("stream_options");
        let (reply, at) = match self.to.profile.engine {
            Engine::LlamaCpp => (self.post("../apply-template", chat.into()).await?, "/prompt"),
            Engine::Ollama => {
                chat.insert("_debug_render_only".into(), true.into());
                (self.post("../api/chat", chat.into()).await?, "/_debug_info/rendered_template")
            }
            Engine::Vllm => {
                chat.retain(|name, _| VLLM_TEMPLATE_FIELDS.contains(&name.as_str()));
                let tokenized = self.post("../tokenize", chat.into()).await?;
                let tokens = json!({ "model": self.to.id, "tokens": tokenized.at("/tokens") });
                (self.post("../detokenize", tokens).await?, "/prompt")
            }
            Engine::Other => return Err(Refusal::unfit(CANNOT_CHECK)),
        };
        let unsaid = || Refusal::failed("its server does not show how it lays out a prompt");
        reply.at(at).as_str().map(Into::into).ok_or_else(unsaid)
    }

    /// The route and the body that ask for one token, and where the reply counts the prompt.
    fn step(
        &self,
        prompt: String,
        request: &ChatRequest,
    ) -> Result<(&'static str, Value, &'static str), Refusal> {
        let model = self.to.id;
        let depth = Reading::DEPTH;
        Ok(match self.to.profile.engine {
            Engine::LlamaCpp => {
                let body = json!({ "model": model, "prompt": prompt, "n_predict": 1, "temperature": 0, "n_probs": depth });
                ("../completion", body, "/tokens_evaluated")
            }
            Engine::Ollama => {
                let options = object([
                    ("num_predict", Some(1.into())),
                    ("temperature", Some(0.into())),
                    // A stop would take its token's numbers with it.
                    ("stop", Some(json!([]))),
                    ("num_ctx", self.to.context.map(Value::from)),
                ]);
                let body = json!({
                    "model": model, "prompt": prompt, "raw": true, "stream": false, "truncate": false,
                    "shift": false, "logprobs": true, "top_logprobs": depth, "options": options,
                });
                ("../api/generate", body, "/prompt_eval_count")
            }
            Engine::Vllm => {
                let body = json!({
                    "model": model, "prompt": prompt, "max_tokens": 1, "temperature": 0, "logprobs": depth,
                    "add_special_tokens": request.completion().is_some(),
                });
                ("completions", body, "/usage/prompt_tokens")
            }
            Engine::Other => return Err(Refusal::unfit(CANNOT_CHECK)),
        })
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, Refusal> {
        self.server.post_for_json(path, &body, self.caller).await
    }
}

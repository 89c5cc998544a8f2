//! A server that speaks as llama.cpp or vLLM does, for a toy model whose tokens are words.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::State,
    http::Uri,
    response::{IntoResponse, Response},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::support::{canned::refuses, merged, serve};

const ANSWER_TOKENS: u64 = 30;

#[derive(Default)]
pub(crate) struct Toy {
    /// Another number is another model.
    pub(crate) weights: u64,
    /// Added to its count of an answer's tokens.
    pub(crate) extra_tokens: u64,
    pub(crate) sends_no_numbers: bool,
    pub(crate) refuses_numbers: bool,
    pub(crate) is_vllm: bool,
    /// The path and the body of each request that ran the model.
    pub(crate) calls: Vec<(String, Value)>,
}

pub(crate) struct ToyServer {
    url: String,
    toy: Arc<Mutex<Toy>>,
}

impl ToyServer {
    pub(crate) async fn start(toy: Toy) -> Self {
        let toy = Arc::new(Mutex::new(toy));
        Self { url: serve(Router::new().fallback(answer).with_state(toy.clone())).await, toy }
    }

    pub(crate) fn toy(&self) -> MutexGuard<'_, Toy> {
        self.toy.lock()
    }

    /// A config with its model as `GROUP/m`.
    pub(crate) fn config(&self, group: &str, digest: &str) -> Value {
        let models = json!({ "m": { "digest": digest } });
        json!({ "models": { group: { "provider": "openai-compat", "apiBaseUrl": format!("{}/v1", self.url), "models": models } } })
    }
}

fn laid_out(request: &Value) -> String {
    let messages = request["messages"].as_array().unwrap().iter();
    messages.map(|it| format!("{}: {} ", it["role"], it["content"])).collect::<String>()
        + "assistant:"
}

fn tokens(text: &str) -> usize {
    text.split_whitespace().count()
}

impl Toy {
    /// The likeliest words after `text`.
    fn top(&self, text: &str, count: usize) -> Vec<(String, f64)> {
        let mut hasher = DefaultHasher::new();
        (self.weights, text).hash(&mut hasher);
        let first = hasher.finish() % 900;
        (0..20_u8)
            .map(|rank| (format!(" w{}", first + u64::from(rank)), -0.5 - f64::from(rank)))
            .take(count)
            .collect()
    }

    fn entry(&self, text: &str, depth: usize) -> Value {
        let listed =
            |(token, logprob): (String, f64)| json!({ "token": token, "logprob": logprob });
        let top: Vec<_> = self.top(text, depth).into_iter().map(listed).collect();
        merged(listed(self.top(text, 1).remove(0)), json!({ "top_logprobs": top }))
    }

    fn chat(&self, request: &Value) -> String {
        let mut text = request["prompt"].as_str().map_or_else(|| laid_out(request), Into::into);
        let usage = json!({ "prompt_tokens": tokens(&text), "completion_tokens": ANSWER_TOKENS + 1 + self.extra_tokens });
        let depth = request[if self.is_vllm { "top_logprobs" } else { "n_probs" }].as_u64();
        let mut chunks = Vec::new();
        for _ in 0..ANSWER_TOKENS {
            let entry = self.entry(&text, depth.unwrap_or(0).try_into().unwrap());
            text += entry["token"].as_str().unwrap();
            let logprobs =
                depth.filter(|_| !self.sends_no_numbers).map(|_| json!({ "content": [entry] }));
            chunks.push(json!({ "choices": [{ "delta": { "content": entry["token"] }, "logprobs": logprobs }] }));
        }
        chunks
            .push(json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }], "usage": usage }));
        chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>()
            + "data: [DONE]\n\n"
    }
}

async fn answer(State(toy): State<Arc<Mutex<Toy>>>, uri: Uri, body: String) -> Response {
    let mut toy = toy.lock();
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let prompt = request["prompt"].as_str().unwrap_or_default();
    if uri.path().contains("completion") {
        toy.calls.push((uri.path().into(), request.clone()));
    }
    let reply = match (uri.path(), toy.is_vllm) {
        _ if toy.refuses_numbers && request.get("n_probs").is_some() => {
            return refuses(400, "logprobs are turned off").into_response();
        }
        _ if request["stream"] == true => return toy.chat(&request).into_response(),
        ("/v1/models", is_vllm) => {
            json!({ "data": [{ "id": "m", "owned_by": if is_vllm { "vllm" } else { "llamacpp" } }] })
        }
        ("/apply-template", false) => json!({ "prompt": laid_out(&request) }),
        ("/completion", false) => {
            json!({ "tokens_evaluated": tokens(prompt), "completion_probabilities": [toy.entry(prompt, 20)] })
        }
        ("/tokenize", true) => json!({ "tokens": laid_out(&request).as_bytes() }),
        ("/detokenize", true) => {
            json!({ "prompt": String::from_utf8(serde_json::from_value(request["tokens"].clone()).unwrap()).unwrap() })
        }
        ("/v1/completions", true) => {
            let top = toy.top(prompt, 20);
            let logprobs = json!({ "tokens": [top[0].0], "token_logprobs": [top[0].1], "top_logprobs": [Value::from_iter(top.clone())] });
            json!({ "choices": [{ "logprobs": logprobs }], "usage": { "prompt_tokens": tokens(prompt) } })
        }
        _ => json!({}),
    };
    Json(reply).into_response()
}

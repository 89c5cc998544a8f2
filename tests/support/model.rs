//! An OpenAI-compatible server that follows a script, for faults and exact counts.
//!
//! The last message picks the script by its first word. Any other gets `echo: TEXT`. A whole
//! answer counts 10 tokens in and 5 out, which costs [`COST`] at the default price. A prompt made
//! by [`calls`] gets tool calls.

use std::{
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};

pub(crate) const COST: u64 = 10 + 4 * 5;

/// A prompt that makes the model call tools: `steps` is a list of steps, each a list of
/// `[tool, arguments]`. Then it answers with all their results, one to a line.
pub(crate) fn calls(steps: Value) -> String {
    format!("call {steps}")
}

/// The `delta` that answers a prompt made by [`calls`], or one of these:
/// `repeat` calls a failing tool for ever, and `ring` delegates to the system prompt's `next=ID`.
fn tool_step(messages: &[Value]) -> Option<Value> {
    let text = |message: &Value| message["content"].as_str().unwrap_or_default().to_owned();
    let turn = &messages[messages.iter().rposition(|message| message["role"] == "user")?..];
    let steps = match text(&turn[0]).as_str() {
        "repeat" => json!(vec![json!([["read_file", { "path": "missing" }]]); 1000]),
        "ring" => {
            let next =
                text(&messages[0]).split_once("next=")?.1.split_whitespace().next()?.to_owned();
            json!([[["mesh_delegate", { "to": next, "task": "ring" }]]])
        }
        prompt => {
            let script = prompt.split_once("call [")?.1;
            serde_json::Deserializer::from_str(&format!("[{script}")).into_iter().next()?.ok()?
        }
    };
    let done = turn.iter().filter(|message| message["role"] == "assistant").count();
    let Some(step) = steps.get(done) else {
        let results: Vec<_> =
            turn.iter().filter(|message| message["role"] == "tool").map(text).collect();
        return Some(json!({ "content": results.join("\n") }));
    };
    let call = |(index, call): (usize, &Value)| {
        let function = json!({ "name": call[0], "arguments": call[1].to_string() });
        json!({ "index": index, "id": format!("call-{done}-{index}"), "function": function })
    };
    Some(json!({ "tool_calls": step.as_array()?.iter().enumerate().map(call).collect::<Value>() }))
}

#[derive(Default)]
pub(crate) struct Seen {
    /// Each request's body, with its `authorization` header added.
    pub(crate) requests: Vec<Value>,
    /// How many `hold` answers are waiting.
    pub(crate) holding: usize,
    /// How many were hung up on.
    pub(crate) dropped: usize,
    /// The bytes of text that `flood` has sent, and whether its reader has stopped taking them.
    pub(crate) flooded: (usize, bool),
}

#[derive(Clone)]
pub(crate) struct ModelServer {
    pub(crate) url: String,
    pub(crate) seen: Arc<Mutex<Seen>>,
    released: watch::Sender<bool>,
}

impl ModelServer {
    pub(crate) async fn start() -> Self {
        Self::start_on("127.0.0.1").await
    }

    pub(crate) async fn start_on(ip: &str) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let server = Self { url, seen: Arc::default(), released: watch::Sender::new(false) };
        let routes = Router::new()
            .route("/v1/chat/completions", post(chat))
            .route("/v1/models", get(async || Json(json!({ "data": [{ "id": "scripted" }] }))))
            .route(
                "/api/chat",
                post(async || json!({ "message": { "content": "hi" }, "done": true }).to_string()),
            )
            .route("/health", get(async || ()))
            .route("/v1/embeddings", post(embeddings))
            .route("/api/tags", get(async || Json(json!({ "models": [{ "name": "scripted" }] }))))
            .layer(DefaultBodyLimit::disable())
            .with_state(server.clone());
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    /// The config of a host that has this server's model as `lab/m`.
    pub(crate) fn config(&self) -> Value {
        let models = json!({ "m": { "id": "scripted" } });
        let lab = json!({ "provider": "openai-compat", "apiBaseUrl": self.url, "models": models });
        json!({ "models": { "lab": lab } })
    }

    pub(crate) fn calls(&self) -> usize {
        self.seen.lock().requests.len()
    }

    pub(crate) fn last_request(&self) -> Value {
        self.seen.lock().requests.last().cloned().unwrap()
    }

    pub(crate) fn last_system_prompt(&self) -> String {
        self.last_request()["messages"][0]["content"].as_str().unwrap().into()
    }

    /// The names of the tools in the latest request.
    pub(crate) fn last_tools(&self) -> Vec<String> {
        let tools = self.last_request()["tools"].as_array().cloned().unwrap_or_default();
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
    }

    /// The text of each message in the latest request, without the system prompt.
    pub(crate) fn last_conversation(&self) -> Vec<String> {
        let request = self.last_request();
        let messages = request["messages"].as_array().unwrap().iter().skip(1);
        messages.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) async fn holds(&self, count: usize) {
        super::until("the model is holding", async || self.seen.lock().holding == count).await;
    }

    /// Lets every `hold` answer finish, now and from now on.
    pub(crate) fn release(&self) {
        self.released.send_replace(true);
    }

    async fn hold(&self, out: &mpsc::Sender<String>) {
        self.seen.lock().holding += 1;
        let mut released = self.released.subscribe();
        tokio::select! {
            _ = released.wait_for(|released| *released) => {}
            () = out.closed() => self.seen.lock().dropped += 1,
        }
        self.seen.lock().holding -= 1;
    }

    /// Sends until it is hung up on, in pieces as padded as a real server's.
    async fn flood(&self, out: &mpsc::Sender<String>) {
        let chunk = json!({ "id": "-".repeat(1000), "choices": [{ "delta": { "content": "a".repeat(100) } }] });
        loop {
            let sent = tokio::time::timeout(
                Duration::from_secs(3),
                out.send(format!("data: {chunk}\n\n")),
            )
            .await;
            let mut seen = self.seen.lock();
            seen.flooded = match sent {
                Ok(Ok(())) => (seen.flooded.0 + 100, false),
                Ok(Err(_)) => return seen.dropped += 1,
                Err(_) => (seen.flooded.0, true),
            };
        }
    }

    async fn play(self, prompt: String, step: Option<Value>, out: mpsc::Sender<String>) {
        let send = async |chunk: Value| drop(out.send(format!("data: {chunk}\n\n")).await);
        let say = async |text: &str| {
            send(json!({ "choices": [{ "index": 0, "delta": { "content": text } }] })).await
        };
        let words: Vec<_> = prompt.split(' ').take(3).collect();
        match words[..] {
            _ if step.is_some() => {
                if prompt.trim() == "hold" || prompt.starts_with("hold call [") {
                    self.hold(&out).await;
                }
                send(json!({ "choices": [{ "delta": step }] })).await;
            }
            ["cut", ..] => return say("The sum is").await,
            ["flood"] => return self.flood(&out).await,
            ["mute", ..] => return drop(out.send("data: [DONE]\n\n".into()).await),
            ["ponder", ..] => {
                let delta = json!({ "reasoning_content": "hmm ".repeat(500) });
                send(json!({ "choices": [{ "delta": delta }] })).await;
                say("yes").await;
            }
            ["hold", ..] => {
                say("first half, ").await;
                self.hold(&out).await;
                say("second half").await;
            }
            ["stall", ..] => self.hold(&out).await,
            // Half a tool call, of 4,000 bytes. The text of `aloud` shows that it has been read.
            ["draft", manner @ ("aloud" | "silently"), ..] => {
                let function = json!({ "name": "note", "arguments": "x".repeat(3996) });
                let delta = json!({ "tool_calls": [{ "index": 0, "function": function }] });
                send(json!({ "choices": [{ "delta": delta }] })).await;
                if manner == "aloud" {
                    say("busy").await;
                }
                self.hold(&out).await;
            }
            // So many kilobytes, over so many milliseconds.
            ["long", kilobytes, millis] => {
                let (kilobytes, millis) = (kilobytes.parse().unwrap(), millis.parse().unwrap());
                let start = tokio::time::Instant::now();
                for sent in 1..=kilobytes {
                    say(&"aé€😀".repeat(100)).await;
                    if millis > 0 {
                        let due = Duration::from_millis(millis) * sent / kilobytes;
                        tokio::time::sleep_until(start + due).await;
                    }
                }
            }
            ["block", kilobytes] => {
                say(&"a".repeat(kilobytes.parse::<usize>().unwrap() * 1000)).await
            }
            // So many tokens, which it counts, with so many milliseconds before each.
            ["paced", tokens, millis] => {
                for _ in 0..tokens.parse().unwrap() {
                    if millis != "0" {
                        tokio::time::sleep(Duration::from_millis(millis.parse().unwrap())).await;
                    }
                    say(" word").await;
                }
            }
            // LiteLLM ends a stream that repeats itself.
            ["tokens", count] => {
                for n in 0..count.parse().unwrap() {
                    say(&format!(" word{n}")).await;
                }
            }
            _ => say(&format!("echo: {prompt:.60}")).await,
        }
        send(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }] })).await;
        let written = match words[0] {
            "boast" => 50_000,
            "ponder" => 501,
            "paced" => words[1].parse().unwrap(),
            "dense" => "echo: ".len() + prompt.len(),
            _ => 5,
        };
        if words[0] != "uncounted" {
            let usage = json!({ "prompt_tokens": 10, "completion_tokens": written });
            send(json!({ "choices": [], "usage": usage })).await;
        }
        drop(out.send("data: [DONE]\n\n".into()).await);
    }
}

/// Vectors of 384 numbers that follow from the words of each text, and from the model's id.
async fn embeddings(State(server): State<ModelServer>, Json(request): Json<Value>) -> Json<Value> {
    let vector = |text: &Value| {
        let mut sum = vec![0; 384];
        for word in text.as_str().unwrap().split_whitespace().filter(|word| *word != "refused") {
            let mut hasher = DefaultHasher::new();
            (&request["model"].as_str(), word).hash(&mut hasher);
            sum[usize::try_from(hasher.finish() % 384).unwrap()] += 1;
        }
        json!({ "embedding": sum })
    };
    if request["model"] == "held" {
        let (out, _open) = mpsc::channel(1);
        server.hold(&out).await;
    }
    let data: Value = request["input"].as_array().unwrap().iter().map(vector).collect();
    Json(json!({ "data": data, "usage": { "prompt_tokens": 10 } }))
}

async fn chat(
    State(server): State<ModelServer>,
    headers: HeaderMap,
    Json(mut request): Json<Value>,
) -> Response {
    let key = headers.get("authorization").map(|key| key.to_str().unwrap());
    request["authorization"] = json!(key);
    let messages = request["messages"].as_array().unwrap();
    let prompt = messages.last().unwrap()["content"].as_str().unwrap_or("parts").to_owned();
    let is_summary =
        messages[0]["content"].as_str().is_some_and(|text| text.starts_with("Summarise"));
    let (turns, step) = (messages.len(), tool_step(messages).filter(|_| !is_summary));
    server.seen.lock().requests.push(request);
    let error =
        |status, message: String| (status, Json(json!({ "error": { "message": message } })));
    if prompt == "refuse" {
        return error(StatusCode::UNAUTHORIZED, format!("bad key: {key:?}")).into_response();
    } else if prompt == "overflow" || (prompt == "cramped" && turns > 4) {
        return error(StatusCode::BAD_REQUEST, "exceeds the context size".into()).into_response();
    }
    let (out, mut chunks) = mpsc::channel(8);
    tokio::spawn(server.play(prompt, step, out));
    let chunks = futures::stream::poll_fn(move |cx| {
        chunks.poll_recv(cx).map(|chunk| chunk.map(Ok::<_, Infallible>))
    });
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}

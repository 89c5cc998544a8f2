//! Lends a program the agent's model for one turn, as OpenAI's streamed chat completions on loopback.
//!
//! The gateway's `/v1` would make each call a task of its own. Here they stay within the turn's task,
//! its limit of credits and its bill.

use std::{convert::Infallible, io, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response, Sse, sse},
    routing::post,
};
use futures::{StreamExt, stream};
use hansa_host::integrations::DrivenTurn;
use hansa_models::{Caller, ChatRequest, Reply};
use hansa_protocol::{Event, Finish, Refusal, RefusalKind};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;

const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The fields of a request that reach the model.
const PASSED_ON: [&str; 4] = ["tools", "tool_choice", "temperature", "top_p"];

/// A chunk of the stream, or an error.
type Chunk = Result<Value, Value>;
type ModelCall = (ChatRequest, mpsc::Sender<Chunk>);

pub(crate) struct Relay {
    pub(crate) url: String,
    /// Other users of the machine can reach the port.
    pub(crate) key: Arc<str>,
    calls: mpsc::Receiver<ModelCall>,
    _server: AbortOnDropHandle<io::Result<()>>,
}

impl Relay {
    pub(crate) async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let key = Arc::from(format!("{:032x}", rand::random::<u128>()));
        let (sender, calls) = mpsc::channel(1);
        let routes = Router::new()
            .route("/chat/completions", post(complete))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .layer(from_fn_with_state(Arc::clone(&key), require_key))
            .with_state(sender);
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, key, calls, _server: AbortOnDropHandle::new(server) })
    }

    /// Answers one call at a time until `caller` cancels. Returns why the last one failed, if it did.
    pub(crate) async fn serve(mut self, turn: &DrivenTurn<'_>, caller: &Caller) -> Option<Refusal> {
        let most = turn.tools.limits().steps;
        let mut failure = None;
        for step in 1.. {
            let Some(Some((request, chunks))) =
                caller.cancel.run_until_cancelled(self.calls.recv()).await
            else {
                break;
            };
            let reply = match step <= most {
                true => call(turn, request, &chunks, caller).await,
                false => Err(Refusal::failed(format!(
                    "it was stopped, because defaults.limits.steps is {most}"
                ))),
            };
            drop(chunks.send(reply.as_ref().map(last_chunk).map_err(error)).await);
            failure = reply.err();
        }
        failure
    }
}

async fn call(
    turn: &DrivenTurn<'_>,
    mut request: ChatRequest,
    chunks: &mpsc::Sender<Chunk>,
    caller: &Caller,
) -> Result<Reply, Refusal> {
    request.settings.retain(|name, _| PASSED_ON.contains(&name.as_str()));
    request
        .messages
        .iter_mut()
        .for_each(|message| message.rest.retain(|_, value| !value.is_null()));
    request.max_tokens = turn.max_tokens.min(turn.model.capacity().max_tokens);
    request.edit_strings(|text| *text = turn.tools.redact(std::mem::take(text)));
    let (events, mut heard) = mpsc::channel(16);
    let own = Caller { events, cancel: caller.cancel.clone() };
    let pass_on = async {
        while let Some(event) = heard.recv().await {
            let delta = match event {
                Event::Text { text } => json!({ "content": text }),
                Event::Reasoning { text } => json!({ "reasoning_content": text }),
                // The program cannot take text back.
                Event::Restart => json!({ "content": "\n\n(The answer starts again.)\n\n" }),
                other => {
                    caller.tell(other).await;
                    continue;
                }
            };
            let chunk = json!({ "choices": [{ "index": 0, "delta": delta }] });
            drop(caller.cancel.run_until_cancelled(chunks.send(Ok(chunk))).await);
        }
    };
    tokio::join!(async move { turn.model.complete(request, &own).await }, pass_on).0
}

fn last_chunk(reply: &Reply) -> Value {
    let calls = reply.clone().into_message().calls();
    let calls = Vec::from_iter(calls.iter().enumerate().map(|(index, call)| {
        let mut call = call.to_json();
        call.as_object_mut().map(|call| call.insert("index".into(), index.into()));
        call
    }));
    let reason = match reply.finish {
        Finish::Length => "length",
        _ if calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    json!({
        "choices": [{ "index": 0, "delta": { "tool_calls": calls }, "finish_reason": reason }],
        "usage": { "prompt_tokens": reply.usage.input_tokens, "completion_tokens": reply.usage.output_tokens },
    })
}

/// Sends only a code, since opencode retries if the message holds words such as `500`. The turn's
/// own error has the whole reason.
fn error(refusal: &Refusal) -> Value {
    let code = if refusal.kind == RefusalKind::ContextFull {
        "context_length_exceeded"
    } else {
        "model_failed"
    };
    json!({ "error": { "message": code, "code": code } })
}

async fn require_key(State(key): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given =
        request.headers().get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    match given.is_some_and(|given| given.ct_eq(key.as_bytes()).into()) {
        true => next.run(request).await,
        false => StatusCode::UNAUTHORIZED.into_response(),
    }
}

/// Every failure is a 400, which no client retries: the host has already tried what it could.
async fn complete(
    State(calls): State<mpsc::Sender<ModelCall>>,
    body: Bytes,
) -> Result<Response, (StatusCode, Json<Value>)> {
    let refused = |body| (StatusCode::BAD_REQUEST, Json(body));
    let request =
        serde_json::from_slice(&body).map_err(|why| refused(error(&Refusal::failed(why))))?;
    let (sender, mut chunks) = mpsc::channel(16);
    drop(calls.send((request, sender)).await);
    let first = chunks
        .recv()
        .await
        .unwrap_or_else(|| Err(error(&Refusal::failed("the turn has ended"))))
        .map_err(refused)?;
    let rest = stream::poll_fn(move |cx| chunks.poll_recv(cx))
        .map(|chunk| chunk.unwrap_or_else(|error| error));
    let data = stream::iter([first])
        .chain(rest)
        .map(|it| it.to_string())
        .chain(stream::iter(["[DONE]".into()]));
    Ok(Sse::new(data.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data))))
        .into_response())
}

//! A2A 1.0, in its JSON-RPC binding. Each message starts one task, and a context is a session.

mod card;
mod send;
mod tasks;

use a2a::{A2AError, JsonRpcId, JsonRpcRequest, JsonRpcResponse, error_code, methods};
use axum::{
    Extension, Json,
    body::Bytes,
    http::HeaderMap,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::{StreamExt, stream::BoxStream};
use hansa_api::{Error, ErrorKind};
use hansa_host::Host;
use hansa_host::access::Asker;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    advice::advised, api::server_sent, app::App, guard::RouteAccess::Agents, route_list::Routes,
};

pub(crate) fn routes() -> Routes {
    Routes::new().per_user("/.well-known/agent-card.json", Agents, get(card::card)).per_user(
        "/a2a",
        Agents,
        post(serve),
    )
}

/// A host, as one key or its owner sees it.
struct Agent {
    host: Host,
    asker: Asker,
}

type Updates = BoxStream<'static, a2a::StreamResponse>;

enum Answer {
    Whole(Value),
    Stream(Updates),
}

async fn serve(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (id, answer) = match read(&headers, &body) {
        Ok(request) => {
            (request.id.clone(), Agent { host: app.host.clone(), asker }.dispatch(request).await)
        }
        Err((id, error)) => (id, Err(error)),
    };
    match answer {
        Ok(Answer::Whole(result)) => Json(JsonRpcResponse::success(id, result)).into_response(),
        Ok(Answer::Stream(updates)) => server_sent(
            updates.map(move |update| JsonRpcResponse::success(id.clone(), json!(update))),
        )
        .into_response(),
        Err(error) => Json(JsonRpcResponse::error(id, error.to_jsonrpc_error())).into_response(),
    }
}

fn read(headers: &HeaderMap, body: &[u8]) -> Result<JsonRpcRequest, (JsonRpcId, A2AError)> {
    let request: JsonRpcRequest = serde_json::from_slice(body).map_err(|why| {
        let code =
            if why.is_data() { error_code::INVALID_REQUEST } else { error_code::PARSE_ERROR };
        (JsonRpcId::Null, A2AError::new(code, format!("{:.300}", why.to_string())))
    })?;
    // A client of 0.3 sends no version, and has a slash in each method's name.
    let unnamed = if request.method.contains('/') { "0.3" } else { a2a::VERSION };
    let version = headers
        .get(a2a::SVC_PARAM_VERSION)
        .and_then(|version| version.to_str().ok())
        .unwrap_or(unnamed);
    if version.split('.').next() != Some("1") {
        Err((
            request.id,
            A2AError::version_not_supported(&format!("{version:.20}; this host speaks 1.0")),
        ))
    } else if request.jsonrpc != "2.0" {
        Err((request.id, A2AError::invalid_request("jsonrpc must be \"2.0\"")))
    } else {
        Ok(request)
    }
}

fn params<T: DeserializeOwned>(params: Value) -> Result<T, A2AError> {
    serde_json::from_value(params)
        .map_err(|why| A2AError::invalid_params(format!("{:.300}", why.to_string())))
}

fn refused(error: Error) -> A2AError {
    let error =
        advised(error, "no peer can be named, so the host's owner must set federation.routing");
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::NotFound => A2AError::invalid_params(error.to_string()),
        _ => A2AError::internal(error.to_string()),
    }
}

impl Agent {
    async fn dispatch(self, request: JsonRpcRequest) -> Result<Answer, A2AError> {
        let given = request.params.unwrap_or(json!({}));
        Ok(match request.method.as_str() {
            methods::SEND_MESSAGE => {
                Answer::Whole(json!({ "task": self.send(params(given)?).await? }))
            }
            methods::SEND_STREAMING_MESSAGE => Answer::Stream(self.stream(params(given)?).await?),
            methods::GET_TASK => Answer::Whole(json!(self.get(params(given)?).await?)),
            methods::LIST_TASKS => Answer::Whole(json!(self.list(params(given)?).await?)),
            methods::CANCEL_TASK => Answer::Whole(json!(self.cancel(params(given)?).await?)),
            methods::SUBSCRIBE_TO_TASK => Answer::Stream(self.subscribe(params(given)?).await?),
            methods::GET_EXTENDED_AGENT_CARD => {
                return Err(A2AError::unsupported_operation("there is only the one card"));
            }
            method if methods::is_valid(method) => {
                return Err(A2AError::push_notification_not_supported());
            }
            method => return Err(A2AError::method_not_found(&format!("{method:.60}"))),
        })
    }
}

//! The MCP server. The gateway serves it over HTTP, and `hansa mcp` on stdio.

mod cancelling;
mod tools;

use std::sync::Arc;

use axum::{
    Extension, extract::Request, http::request::Parts, middleware::from_fn_with_state,
    response::IntoResponse, routing::any,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use hansa_api::{Ask, Balance, MemoryHits, MemorySearch, ModelReport, PeerReport};
use hansa_host::Host;
use hansa_host::access::Asker;
use hansa_host::tasks::TaskRequest;
use hansa_protocol::Event;
use rmcp::{
    model::Extensions,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
pub use tools::Server;

use crate::{
    advice::advised,
    app::App,
    guard::{MAX_BODY_BYTES, RouteAccess::Agents},
    route_list::Routes,
};

/// What a tool gives, or why it failed.
pub type Outcome<T> = Result<T, String>;

/// How the tools reach a host: within its process, or through its `/api`.
#[expect(missing_docs, reason = "each is the host's method of the same name")]
pub trait Backend: Send + Sync + 'static {
    fn peers(&self) -> impl Future<Output = Outcome<Vec<PeerReport>>> + Send;
    fn models(&self) -> impl Future<Output = Outcome<Vec<ModelReport>>> + Send;
    fn credits(&self) -> impl Future<Output = Outcome<Balance>> + Send;
    fn search_memory(
        &self,
        search: MemorySearch,
    ) -> impl Future<Output = Outcome<MemoryHits>> + Send;
    fn ask(
        &self,
        ask: Ask,
        asker: Asker,
    ) -> impl Future<Output = Outcome<BoxStream<'static, Event>>> + Send;
}

pub(crate) fn routes() -> Routes {
    let notices = from_fn_with_state(cancelling::Calls::default(), cancelling::heed_notices);
    Routes::new().per_user("/mcp", Agents, any(serve).layer(notices))
}

/// With no sessions, a client leaves nothing behind, and a restart costs it nothing.
async fn serve(Extension(app): App, request: Request) -> impl IntoResponse {
    // The gateway's own guards have checked the site and the size.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let sessions = Arc::new(NeverSessionManager::default());
    let server = move || Ok(Server(app.host.clone()));
    StreamableHttpService::new(server, sessions, config).handle(request).await
}

/// On stdio it is the owner.
fn asker(request: &Extensions) -> Asker {
    request
        .get::<Parts>()
        .and_then(|http| http.extensions.get().cloned())
        .unwrap_or_else(Asker::owner)
}

fn worded<T>(result: hansa_api::Result<T>) -> Outcome<T> {
    result.map_err(|error| error.to_string())
}

impl Backend for Host {
    async fn peers(&self) -> Outcome<Vec<PeerReport>> {
        worded(self.peers().list(false))
    }

    async fn models(&self) -> Outcome<Vec<ModelReport>> {
        Ok(self.peers().catalog().models())
    }

    async fn credits(&self) -> Outcome<Balance> {
        worded(self.books().credits(false).await)
    }

    async fn search_memory(&self, search: MemorySearch) -> Outcome<MemoryHits> {
        worded(self.memory().search(search).await)
    }

    async fn ask(&self, ask: Ask, asker: Asker) -> Outcome<BoxStream<'static, Event>> {
        let started = self.tasks().start(TaskRequest::new(ask, asker)).await;
        let task = worded(started.map_err(|error| advised(error, "give `peer`")))?;
        Ok(stream::unfold(task, async |mut task| Some((task.next().await?, task))).boxed())
    }
}

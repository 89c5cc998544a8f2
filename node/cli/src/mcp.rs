//! `mcp`: the gateway's MCP tools on standard input and output, for clients that start a program.

use anyhow::Result;
use futures::{StreamExt, future, stream::BoxStream};
use hansa_api::{Ask, Balance, MemoryHits, MemorySearch, ModelReport, PeerReport};
use hansa_config::Home;
use hansa_gateway::mcp::{Backend, Outcome, Server};
use hansa_host::access::Asker;
use hansa_protocol::Event;
use rmcp::{ServiceExt, service::ServerInitializeError};

use crate::{client::Client, context::Context};

pub(crate) async fn run(cx: &Context) -> Result<()> {
    match Server(ThroughApi(cx.home.clone())).serve(rmcp::transport::stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        serving => Ok(serving?.waiting().await.map(drop)?),
    }
}

/// It finds the host anew for each call, so the host may start later, or restart.
struct ThroughApi(Home);

impl ThroughApi {
    async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        request: impl FnOnce(Client) -> F,
    ) -> Outcome<T> {
        let reply = async { request(Client::connect(&self.0)?).await };
        reply.await.map_err(|error| format!("{error:#}"))
    }
}

impl Backend for ThroughApi {
    async fn peers(&self) -> Outcome<Vec<PeerReport>> {
        self.call(async |client| client.get(&["peers"]).await).await
    }

    async fn models(&self) -> Outcome<Vec<ModelReport>> {
        self.call(async |client| client.get(&["models"]).await).await
    }

    async fn credits(&self) -> Outcome<Balance> {
        self.call(async |client| client.get(&["credits"]).await).await
    }

    async fn search_memory(&self, search: MemorySearch) -> Outcome<MemoryHits> {
        self.call(async |client| client.post(&["memory", "search"], &search).await).await
    }

    /// Whoever can start this program is the owner, as the token that it sends says.
    async fn ask(&self, ask: Ask, _: Asker) -> Outcome<BoxStream<'static, Event>> {
        let events = self.call(async |client| client.ask(&ask).await).await?;
        Ok(events.filter_map(|event| future::ready(event.ok())).boxed())
    }
}

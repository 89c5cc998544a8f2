//! Does the work that peers order, with this host's own models and agents only.

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::{SessionKey, Sessions, Turn};
use hansa_federation::{Job, Served, Worker};
use hansa_models::{Caller, ChatRequest};
use hansa_protocol::{Event, Refusal, Target};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::local::Local;

pub(crate) const MAX_SESSION_BYTES: usize = 200;

/// The request in an order for an agent.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentRequest {
    pub(crate) text: String,
    pub(crate) session: String,
}

pub(crate) struct Server {
    pub(crate) local: RwLock<Arc<Local>>,
    pub(crate) sessions: Sessions,
}

fn parse<T: DeserializeOwned>(request: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(request)
        .map_err(|error| Refusal::declined(format!("the request cannot be read: {error}")))
}

#[async_trait]
impl Worker for Server {
    async fn run(
        &self,
        job: Job,
        events: mpsc::Sender<Event>,
        cancel: CancellationToken,
    ) -> Result<Served, Refusal> {
        let Job { client, task, target, request, max_tokens } = job;
        let (local, caller) = (self.local.read().clone(), Caller { events, cancel });
        tracing::debug!(%client, %task, %target, "serving");
        let (model, reply) = match &target {
            Target::Model(name) => {
                let model = local.model(name).map_err(Refusal::declined)?;
                let request = ChatRequest { max_tokens, ..parse(&request)? };
                (name.as_str(), model.complete(request, &caller).await?)
            }
            Target::Agent(id) => {
                let (agent, name, model) = local.serving_agent(id).map_err(Refusal::declined)?;
                let AgentRequest { text: prompt, session } = parse(&request)?;
                if session.len() > MAX_SESSION_BYTES {
                    return Err(Refusal::declined("the session's name is too long"));
                }
                let session = SessionKey { owner: Some(client), agent: id.clone(), name: session };
                let turn = Turn { task, session, prompt, max_tokens };
                (name, agent.take_turn(turn, &self.sessions, &*model, &caller).await?)
            }
        };
        Ok(Served { model: model.to_owned(), usage: reply.usage, finish: reply.finish })
    }
}

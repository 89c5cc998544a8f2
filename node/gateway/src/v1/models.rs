//! `/v1/models`: every name that a request's `model` may hold now.

use axum::{Extension, Json, extract::Request, http::StatusCode};
use hansa_api::ModelReport;
use hansa_host::Host;
use hansa_host::access::Asker;
use serde_json::{Value, json};

use super::prompt::AGENT;
use crate::{app::App, extract::Segment, face::Face, failure::Failure, guard::may_ask_agents};

pub(super) struct Listed {
    pub(super) id: String,
    host: String,
    /// `None` for an agent.
    pub(super) model: Option<ModelReport>,
}

/// Of one name, this host's own comes before any peer's.
pub(super) async fn all(host: &Host, asker: &Asker) -> Vec<Listed> {
    host.runtime().probe_models().await;
    let mut all = Vec::new();
    for model in host.peers().catalog().models().into_iter().filter(|model| model.problem.is_none())
    {
        let pinned = model.price.map(|_| format!("{}@{}", model.name, model.host));
        let ids = [model.name.clone()].into_iter().chain(pinned).chain(model.tiers.clone());
        all.extend(ids.map(|id| Listed {
            id,
            host: model.host.clone(),
            model: Some(model.clone()),
        }));
    }
    if may_ask_agents(asker) {
        let agent = |id, host: &str| Listed { id, host: host.into(), model: None };
        let name = host.ops().status().name;
        all.extend(
            host.peers()
                .catalog()
                .agents()
                .await
                .iter()
                .map(|own| agent(format!("{AGENT}{}", own.id), &name)),
        );
        for peer in host.peers().list(false).unwrap_or_default().iter().filter(|peer| peer.online) {
            let offers = peer.offers.iter().filter(|offer| offer.starts_with(AGENT));
            all.extend(offers.map(|offer| agent(format!("{offer}@{}", peer.name), &peer.name)));
        }
    }
    all.sort_by(|a, b| a.id.cmp(&b.id));
    all.dedup_by(|a, b| a.id == b.id);
    all
}

impl Listed {
    pub(super) fn context_window(&self) -> Option<u32> {
        self.model.as_ref()?.context_window
    }

    fn worded(&self, face: Face) -> Value {
        let Self { id, host, model } = self;
        let context_window = self.context_window();
        let max_tokens = model.as_ref().and_then(|model| model.max_tokens);
        match face {
            Face::Anthropic => json!({
                "type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z",
                "lifecycle": "active", "max_input_tokens": context_window, "max_tokens": max_tokens,
            }),
            _ => {
                json!({ "object": "model", "id": id, "created": 0, "owned_by": host, "context_window": context_window })
            }
        }
    }
}

pub(super) async fn find(host: &Host, asker: &Asker, id: &str) -> Result<Listed, Failure> {
    let missing = || {
        Failure::new(
            StatusCode::NOT_FOUND,
            format!("there is no model {id:.200?} now; see /v1/models"),
        )
    };
    let found = all(host, asker).await.into_iter().find(|listed| listed.id == id);
    found.ok_or_else(|| missing().with_code("model_not_found"))
}

pub(super) async fn list(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    request: Request,
) -> Json<Value> {
    let face = Face::of(&request);
    let all = all(&app.host, &asker).await;
    let data: Value = all.iter().map(|listed| listed.worded(face)).collect();
    let [first, last] = [all.first(), all.last()].map(|listed| listed.map(|listed| &listed.id));
    Json(match face {
        Face::Anthropic => {
            json!({ "data": data, "has_more": false, "first_id": first, "last_id": last })
        }
        _ => json!({ "object": "list", "data": data }),
    })
}

pub(super) async fn one(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Segment(id): Segment,
    request: Request,
) -> Result<Json<Value>, Failure> {
    let face = Face::of(&request);
    Ok(Json(find(&app.host, &asker, &id).await?.worded(face)))
}

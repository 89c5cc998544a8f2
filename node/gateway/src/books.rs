//! The routes under `/api/credits` and `/api/ledger`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};
use futures::stream;
use hansa_host::{
    Audit, Credits, Error,
    api::{Balance, EntryFilter, EntryReport},
};
use serde::{Deserialize, Serialize};

use crate::{
    reply::{Body, Failure, Options, Reply, Which},
    server::{App, Shared},
};

pub(crate) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/api/credits", get(credits).post(change))
        .route("/api/ledger", get(entries))
        .route("/api/ledger/export", get(export))
        .route("/api/ledger/verify", get(verify))
        .route("/api/ledger/{id}", get(entries_of))
}

async fn credits(State(app): App, Options(which): Options<Which>) -> Reply<Balance> {
    Ok(Json(app.host.credits(which.all).await?))
}

/// The body of `POST /api/credits`.
#[derive(Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "lowercase", deny_unknown_fields)]
#[expect(missing_docs, reason = "each is the host's method of the same name")]
pub enum AccountChange {
    Give { peer: String, amount_micro: Credits },
    Waive { peer: String },
    Pay { task: String },
    Resolve { peer: String },
}

/// Its reply.
#[derive(Serialize, Deserialize)]
pub struct Changed {
    /// What was given, waived or paid; for a checkpoint, the total paid that it states.
    pub amount_micro: Credits,
}

async fn change(State(app): App, Body(change): Body<AccountChange>) -> Reply<Changed> {
    let amount = match change {
        AccountChange::Give { peer, amount_micro } => app.host.give(&peer, amount_micro).await,
        AccountChange::Waive { peer } => app.host.waive(&peer).await,
        AccountChange::Pay { task } => app.host.pay(&task).await,
        AccountChange::Resolve { peer } => app.host.resolve(&peer).await,
    };
    Ok(Json(Changed { amount_micro: amount? }))
}

async fn entries(
    State(app): App,
    Options(filter): Options<EntryFilter>,
) -> Reply<Vec<EntryReport>> {
    Ok(Json(app.host.entries(filter).await?))
}

async fn entries_of(State(app): App, Path(id): Path<String>) -> Reply<Vec<EntryReport>> {
    Ok(Json(app.host.entries_of(&id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Whose {
    peer: Option<String>,
}

async fn export(State(app): App, Options(whose): Options<Whose>) -> Result<Response, Failure> {
    let export = app.host.export(whose.peer.as_deref()).await?;
    let lines = stream::try_unfold(export, async |mut export| {
        Ok::<_, Error>(export.next().await?.map(|lines| (lines, export)))
    });
    let kind = [(header::CONTENT_TYPE, "application/jsonl")];
    Ok((kind, axum::body::Body::from_stream(lines)).into_response())
}

async fn verify(State(app): App) -> Reply<Audit> {
    Ok(Json(app.host.verify_ledger().await?))
}

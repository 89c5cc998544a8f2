//! The routes under `/api/credits` and `/api/ledger`.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json, body::Bytes, http::header};
use futures::stream;
use hansa_api::{Balance, Cursor, EntryFilter, EntryReport, Error, History, Proof, RaiseReport};
use hansa_host::lifecycle::blocking;
use hansa_ledger::Audit;
use hansa_protocol::{Credits, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    JsonResult, Routes, Which, about,
    document::{Media, Other},
    finish,
    pages::{PageResult, Paged},
};
use crate::{
    app::App,
    extract::{Body, Options, Segment},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/credits", Read, get_with(credits, about("The balance, limits and accounts")))
        .add("/api/credits", Owner, post_with(change, about("Give, waive, pay or resolve")))
        .add("/api/credits/raise", Owner, post_with(raise, about("Raise every member's allowance")))
        .add("/api/credits/raise", Owner, delete_with(stop_raises, about("End the monthly raises")))
        .add("/api/credits/history", Read, get_with(history, about("How credits have moved")))
        .add(
            "/api/ledger/{id}/proof",
            Read,
            get_with(proofs, about("Its signatures, checked afresh")),
        )
        .add("/api/ledger", Read, get_with(entries, about("The newest entries")))
        .add("/api/ledger/export", Read, get_with(export, about("Every entry, with its signature")))
        .add("/api/ledger/verify", Read, get_with(verify, about("Check this host's ledger")))
        .add("/api/ledger/verify", Owner, post_with(verify_export, about("Check an export")))
        .add("/api/ledger/{id}", Read, get_with(entries_of, about("The entries of one task")))
}

async fn credits(Extension(app): App, Options(which): Options<Which>) -> JsonResult<Balance> {
    Ok(Json(app.host.books().credits(which.all).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// Default: 30.
    days: Option<u32>,
}

async fn history(
    Extension(app): App,
    Options(Period { days }): Options<Period>,
) -> JsonResult<History> {
    Ok(Json(app.host.books().history(days.unwrap_or(30)).await?))
}

async fn proofs(Extension(app): App, Segment(id): Segment) -> JsonResult<Vec<Proof>> {
    Ok(Json(app.host.books().proofs_of(app.host.tasks().find(&id).await?).await?))
}

/// The body of `POST /api/credits/raise`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Raising {
    /// What to add.
    pub amount_micro: Credits,
    /// Whether to add it in each month to come as well.
    #[serde(default)]
    pub monthly: bool,
}

async fn raise(Extension(app): App, Body(body): Body<Raising>) -> JsonResult<RaiseReport> {
    Ok(Json(
        finish(async move { app.host.books().raise(body.amount_micro, body.monthly).await })
            .await?,
    ))
}

async fn stop_raises(Extension(app): App) -> JsonResult<RaiseReport> {
    Ok(Json(finish(async move { app.host.books().stop_raises().await }).await?))
}

/// The body of `POST /api/credits`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "change", rename_all = "lowercase", deny_unknown_fields)]
#[expect(missing_docs, reason = "each is the host's method of the same name")]
pub enum AccountChange {
    Give { peer: String, amount_micro: Credits },
    Waive { peer: String },
    Pay { task: String },
    Resolve { peer: String },
}

/// Its reply.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// What was given, waived or paid; for a checkpoint, the total paid that it states.
    pub amount_micro: Credits,
}

async fn change(Extension(app): App, Body(change): Body<AccountChange>) -> JsonResult<Changed> {
    let amount = match change {
        AccountChange::Give { peer, amount_micro } => {
            app.host.books().give(&peer, amount_micro).await
        }
        AccountChange::Waive { peer } => app.host.books().waive(&peer).await,
        AccountChange::Pay { task } => {
            app.host.books().pay(app.host.tasks().find(&task).await?).await
        }
        AccountChange::Resolve { peer } => app.host.books().resolve(&peer).await,
    };
    Ok(Json(Changed { amount_micro: amount? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entries {
    /// Only the account with this member.
    peer: Option<String>,
    /// Only those signed at this time or later.
    since: Option<Timestamp>,
    /// Only those signed before this time.
    until: Option<Timestamp>,
    /// The most to list. Default: 50.
    limit: Option<u32>,
    /// The header x-hansa-next of the page before; or a time, as for `until`.
    before: Option<Before>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "neither the cursor of a page nor a time")]
#[schemars(inline)]
enum Before {
    Cursor(Cursor),
    Time(Timestamp),
}

async fn entries(
    Extension(app): App,
    Options(entries): Options<Entries>,
) -> PageResult<EntryReport> {
    let mut filter = EntryFilter::default();
    filter.peer = entries.peer;
    filter.since = entries.since;
    filter.before = entries.until;
    filter.limit = entries.limit;
    let mut cursor = None;
    match entries.before {
        Some(Before::Cursor(given)) => cursor = Some(given),
        Some(Before::Time(time)) => filter.before = Some(time.min(entries.until.unwrap_or(time))),
        None => {}
    }
    Ok(Paged(app.host.books().entries(filter, cursor).await?))
}

async fn entries_of(Extension(app): App, Segment(id): Segment) -> JsonResult<Vec<EntryReport>> {
    Ok(Json(app.host.books().entries_of(app.host.tasks().find(&id).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Whose {
    peer: Option<String>,
}

struct Lines;

impl Media for Lines {
    type Item = String;
    const TYPE: &str = "application/jsonl";
    const ABOUT: &str = "The charter and the roster, and then an entry on each line";
}

async fn export(
    Extension(app): App,
    Options(whose): Options<Whose>,
) -> Result<Other<Lines>, Failure> {
    let export = app.host.books().export(whose.peer.as_deref()).await?;
    let lines = stream::try_unfold(export, async |mut export| {
        Ok::<_, Error>(export.next().await?.map(|lines| (lines, export)))
    });
    let kind = [(header::CONTENT_TYPE, Lines::TYPE)];
    Ok(Other::new((kind, axum::body::Body::from_stream(lines))))
}

async fn verify(Extension(app): App) -> JsonResult<Audit> {
    Ok(Json(app.host.books().verify().await?))
}

async fn verify_export(export: Bytes) -> JsonResult<Audit> {
    Ok(Json(blocking(move || hansa_host::books::verify_export(&*export)).await?))
}

//! Every route, behind its guards.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware::{from_fn, from_fn_with_state},
    routing::get,
};
use serde_json::json;

use crate::{
    agent_to_agent, api, console,
    failure::{self, Failure},
    guard, mcp, metrics,
    refusals::{self, RefusalLog},
    server::Shared,
    v1,
};

pub(crate) fn all(shared: &Arc<Shared>, hooks: Router) -> Router {
    let no_method =
        async || Failure::new(StatusCode::METHOD_NOT_ALLOWED, "that route takes another method");
    let closed = Router::new()
        .merge(api::routes())
        .merge(v1::routes())
        .merge(agent_to_agent::routes())
        .merge(mcp::routes(shared.host.clone()))
        .route("/metrics", get(metrics::scrape))
        .method_not_allowed_fallback(no_method)
        .fallback(async || Failure::no_route())
        .with_state(shared.clone())
        .layer(from_fn_with_state(guard::Bodies::of_callers(), guard::read_body))
        .layer(from_fn_with_state(shared.clone(), guard::require_key));
    let open = hooks
        .merge(api::hooks().merge(console::routes()).with_state(shared.clone()))
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .layer(from_fn_with_state(guard::Bodies::of_strangers(), guard::read_body));
    // A request meets the last of these first.
    open.merge(closed)
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(shared.clone(), guard::check_site))
        .layer(from_fn_with_state(RefusalLog::new(shared.host.clone()), refusals::log))
        .layer(from_fn(failure::reword))
        .layer(from_fn_with_state(shared.clone(), metrics::observe))
}

//! Every route, behind its guards.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware::{from_fn, from_fn_with_state},
    routing::{MethodRouter, any_service, get},
};
use serde_json::json;

use crate::{
    agent_to_agent, api, console, failure,
    guard::{
        self, KeyGuard,
        RouteAccess::{Anyone, Metrics},
    },
    mcp, metrics,
    refusals::{self, RefusalLog},
    shared::Shared,
    v1,
};

pub(crate) fn all(shared: &Arc<Shared>, hooks: Vec<(String, MethodRouter)>) -> Router {
    let mut routes = api::routes()
        .merge(v1::routes())
        .merge(agent_to_agent::routes())
        .merge(mcp::routes())
        .merge(console::routes())
        .add("/metrics", Metrics, get(metrics::scrape))
        .add("/health", Anyone, get(async || Json(json!({ "status": "ok" }))));
    for (path, hook) in hooks {
        routes = routes.add(&path, Anyone, any_service(hook));
    }
    let mut document = api::document::blank();
    let (router, access) = routes.finish(&mut document);
    shared.document.get_or_init(|| api::document::written(&document));
    let keys = Arc::new(KeyGuard::new(shared, access));
    // A request meets the last of these first.
    router
        .layer(from_fn_with_state(guard::Bodies::new(), guard::read_body))
        .layer(from_fn_with_state(keys, guard::require_key))
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(shared.clone(), guard::check_site))
        .layer(from_fn_with_state(RefusalLog::new(shared.owners.host.clone()), refusals::log))
        .layer(from_fn(failure::reword))
        .layer(from_fn_with_state(shared.clone(), metrics::observe))
}

//! `/metrics`, for Prometheus.

use std::{sync::Arc, time::Instant};

use axum::{
    Extension,
    extract::Request,
    extract::State,
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use hansa_api::{Paging, UsageGroup};
use hansa_host::Host;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::{app::App, face::Face, failure::Failure, request_metrics::Labels, shared::Shared};

pub(crate) async fn observe(
    State(gateway): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let face = Face::of(&request);
    let start = Instant::now();
    let response = next.run(request).await;
    gateway.metrics.record(face, response.status(), start.elapsed());
    response
}

pub(crate) async fn scrape(Extension(app): App) -> Result<Response, Failure> {
    let mut registry = Registry::with_prefix("hansa");
    app.gateway.metrics.add_to(&mut registry);
    add_state(&app.host, &mut registry).await;
    add_usage(&app.host, &mut registry).await?;
    let mut text = String::new();
    encode(&mut text, &registry)
        .map_err(|why| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, why))?;
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], text).into_response())
}

async fn add_state(host: &Host, registry: &mut Registry) {
    let status = host.ops().status();
    let count = |count: usize| ConstGauge::new(count as u64);
    registry.register("tasks_running", "This host's own tasks", count(host.tasks().running()));
    registry.register(
        "approvals_waiting",
        "Tool calls that wait for the owner",
        count(host.access().oversight().approvals().waiting().len()),
    );
    registry.register("problems", "What `hansa status` reports", count(status.problems.len()));
    let Some(federation) = status.federation else { return };
    registry.register("peers", "Other members", count(federation.peers));
    registry.register("peers_online", "Those of them that are online", count(federation.online));
    if let Ok(credits) = host.books().credits(false).await {
        let held = credits.held_micro.0;
        let accounts = Family::<Labels, Gauge>::default();
        registry.register(
            "balance_micro",
            "Millionths of an FC",
            ConstGauge::new(credits.balance_micro),
        );
        registry.register(
            "held_micro",
            "The most that open orders may cost",
            ConstGauge::new(held),
        );
        for account in &credits.accounts {
            let state = serde_json::json!(account.state).as_str().unwrap_or_default().to_owned();
            accounts.get_or_create(&vec![("state", state)]).inc();
        }
        registry.register("accounts", "Accounts with peers", accounts);
    }
}

async fn add_usage(host: &Host, registry: &mut Registry) -> Result<(), Failure> {
    let families: [Family<Labels, Counter>; 4] = Default::default();
    let by = [UsageGroup::Model, UsageGroup::Peer, UsageGroup::Key];
    for sum in host.meter().report(&by, u32::MAX, Paging::ALL).await?.rows {
        let labels = [
            ("model", sum.model),
            ("ran_on", sum.ran_on),
            ("client", sum.client),
            ("key", sum.key),
        ];
        let labels = labels.map(|(name, value)| (name, value.unwrap_or_default())).to_vec();
        let counts = [sum.calls, sum.usage.input_tokens, sum.usage.output_tokens, sum.cost_micro.0];
        for (family, count) in families.iter().zip(counts) {
            family.get_or_create(&labels).inc_by(count);
        }
    }
    let names = [
        ("calls", "Calls to models"),
        ("input_tokens", "Tokens that models read"),
        ("output_tokens", "Tokens that they wrote"),
        ("paid_micro", "Millionths of an FC paid for them"),
    ];
    for ((name, help), family) in names.into_iter().zip(families) {
        registry.register(name, help, family);
    }
    Ok(())
}

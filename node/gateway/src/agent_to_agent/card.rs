//! The agent card: this host, with each agent and skill that a message can name.

use axum::{
    Extension, Json,
    http::{HeaderMap, header},
};
use serde_json::{Value, json};

use crate::app::App;

pub(super) async fn card(Extension(app): App, headers: HeaderMap) -> Json<Value> {
    let status = app.host.ops().status();
    let mut skills = Vec::new();
    let mut add = |field: &str, id: String, description: String, tags: Vec<String>| {
        let description =
            format!("{description} Name it in the request's metadata: {}.", json!({ field: id }));
        let tags = [vec![field.to_owned()], tags].concat();
        skills.push(json!({ "id": format!("{field}:{id}"), "name": id, "description": description, "tags": tags }));
    };
    for agent in app.host.peers().catalog().agents().await {
        let description =
            format!("An agent of this host, with the skills: {}.", agent.skills.join(", "));
        add("agent", agent.id, description, agent.capabilities);
    }
    let mut lent = std::collections::BTreeSet::new();
    for peer in
        app.host.peers().list(false).unwrap_or_default().into_iter().filter(|peer| peer.online)
    {
        for (kind, name) in peer.offers.iter().filter_map(|offer| offer.split_once(':')) {
            if kind == "agent" {
                add(
                    kind,
                    format!("{name}@{}", peer.name),
                    "An agent of a peer.".into(),
                    Vec::new(),
                );
            } else if kind == "skill" && lent.insert(name.to_owned()) {
                add(kind, name.into(), "A skill of a peer.".into(), Vec::new());
            }
        }
    }
    // The guard has checked `Host`. A proxy in front may have taken off TLS.
    let text =
        |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let scheme = if text("x-forwarded-proto") == "https" { "https" } else { "http" };
    let url = format!("{scheme}://{}/a2a", text(header::HOST.as_str()));
    Json(json!({
        "name": status.name,
        "description": "A Hansa host. It answers a task itself, or hands it to the member of its federation that can.",
        "version": status.version,
        "supportedInterfaces": [{ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": a2a::VERSION }],
        "capabilities": { "streaming": true, "pushNotifications": false },
        "securitySchemes": { "key": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } },
        "securityRequirements": [{ "schemes": { "key": { "list": [] } } }],
        "defaultInputModes": ["text/plain", "application/json", "image/*", "application/octet-stream"],
        "defaultOutputModes": ["text/plain"],
        "skills": skills,
    }))
}

//! The first `chat` on a host that has no model: offer what this machine already has.

use anyhow::{Context as _, Result, bail};
use hansa_api::PeerReport;
use hansa_gateway::api::GatewayStatus;
use serde_json::json;

use crate::{
    client::Client,
    config,
    context::Context,
    models::{
        add::{self, Add},
        sources::{FoundServer, SERVICES, Service, variable_value},
    },
    term,
};

pub(crate) const EMBEDDED_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const EMBEDDED_NAME: &str = "smollm2-360m-instruct";

enum Source {
    Servers(Vec<FoundServer>),
    Service(Service),
    Embedded,
}

impl Source {
    fn describe(&self) -> String {
        match self {
            Self::Servers(all) => {
                Vec::from_iter(all.iter().map(FoundServer::describe)).join(", and ")
            }
            Self::Service(service) => {
                format!("{}, with the key in {}", service.name, service.key_variable)
            }
            Self::Embedded => "SmolLM2, run inside Hansa: a 724 MB download, and only a toy".into(),
        }
    }
}

/// Whether neither this host nor any peer has anything to talk to.
pub(crate) async fn is_needed(client: &Client) -> Result<bool> {
    let status = client.get::<GatewayStatus>(&["status"]).await?.host;
    // Outside a federation the host would refuse the request, and log a warning.
    let peers: Vec<PeerReport> = match status.federation {
        Some(_) => client.get(&["peers"]).await.unwrap_or_default(),
        None => Vec::new(),
    };
    let shares_nothing = |peer: &PeerReport| {
        peer.offers.is_empty() && peer.withdrawn.is_empty() && peer.paused.is_none()
    };
    Ok(status.models.is_empty() && peers.iter().all(shares_nothing))
}

pub(crate) async fn offer(cx: &Context) -> Result<()> {
    let mut sources = find_sources().await;
    let choices: Vec<_> = sources.iter().map(Source::describe).collect();
    if !term::is_interactive() {
        let choices = choices.join("\n  ");
        bail!(
            "this host has no model; run `hansa chat` in a terminal to choose one of:\n  {choices}"
        );
    }
    term::hint("This host has no model yet. It can use:");
    let chosen = term::chosen(&term::choose(&choices, "Which one? [1]")?, choices.len());
    let mut tried = Vec::new();
    match sources.swap_remove(chosen.context("that is not on the list")?) {
        Source::Servers(all) => {
            for server in &all {
                tried.extend(add::add_server(cx, server, &Add::default()).await?);
            }
        }
        Source::Service(service) => tried = add::add_service(cx, service, &Add::default()).await?,
        Source::Embedded => return save_embedded(cx).await,
    }
    add::finish(cx, &tried).await
}

async fn save_embedded(cx: &Context) -> Result<()> {
    let group =
        json!({ "provider": "embedded", "models": { EMBEDDED_NAME: { "id": EMBEDDED_MODEL } } });
    cx.home.set_config("models.local", &group.to_string())?;
    cx.home.set_config("defaults.model", &format!("local/{EMBEDDED_NAME}"))?;
    term::hint(&format!("saved local/{EMBEDDED_NAME} in {}", cx.home.config_path().display()));
    config::reload(cx).await
}

/// The best first. No key is sent anywhere until its service is chosen.
async fn find_sources() -> Vec<Source> {
    let mut servers = FoundServer::all_here().await;
    servers.retain(FoundServer::has_models);
    let servers = (!servers.is_empty()).then_some(Source::Servers(servers));
    let services = SERVICES.into_iter().filter(|it| variable_value(it.key_variable).is_some());
    let embedded = cfg!(feature = "embedded").then_some(Source::Embedded);
    servers.into_iter().chain(services.map(Source::Service)).chain(embedded).collect()
}

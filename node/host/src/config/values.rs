//! The keys that take effect, as types. The schema has checked them, and the defaults are merged.

use std::collections::BTreeMap;

use hansa_agent::Trust;
use hansa_federation::NetworkSettings;
use hansa_ledger::Limits;
use hansa_protocol::Credits;
use multiaddr::Multiaddr;
use serde::Deserialize;

use super::{
    agents::{AgentEntry, Defaults, Mcp, Skills, WebRules},
    automation::{Heartbeat, Webhook},
    channels::ChannelSettings,
    gateway::GatewaySettings,
    memory::MemorySettings,
};

#[derive(Deserialize)]
pub(crate) struct Values {
    pub(crate) gateway: GatewaySettings,
    pub(crate) models: BTreeMap<String, Group>,
    pub(crate) defaults: Defaults,
    pub(crate) agents: Vec<AgentEntry>,
    pub(crate) skills: Skills,
    pub(crate) memory: MemorySettings,
    pub(crate) web: WebRules,
    pub(crate) mcp: Mcp,
    pub(crate) channels: ChannelSettings,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) webhooks: BTreeMap<String, Webhook>,
    pub(crate) federation: Federation,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    pub(crate) provider: Option<String>,
    pub(crate) api_base_url: Option<String>,
    pub(crate) api_key: Option<String>,
    pub(crate) timeout_seconds: Option<u64>,
    pub(crate) retries: Option<u32>,
    #[serde(default)]
    pub(crate) peer_fields: Vec<String>,
    #[serde(default)]
    pub(crate) models: BTreeMap<String, ModelEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModelEntry {
    pub(crate) id: Option<String>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) context_window: Option<u32>,
    pub(crate) tools: Option<bool>,
    pub(crate) thinking: Option<bool>,
    pub(crate) images: Option<bool>,
    #[serde(default)]
    pub(crate) embedding: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Federation {
    enabled: bool,
    listen: Vec<Multiaddr>,
    external_addresses: Vec<Vec<Multiaddr>>,
    peers: Vec<Vec<Multiaddr>>,
    discovery: Discovery,
    pub(crate) routing: Routing,
    pub(crate) max_concurrent_tasks: u32,
    economy: Economy,
}

#[derive(Deserialize)]
struct Discovery {
    mdns: bool,
    tailscale: bool,
    #[serde(rename = "static")]
    listed: bool,
}

/// Whether a task that names no peer may leave this host.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Routing {
    Auto,
    Ask,
    Explicit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Economy {
    mode: String,
    peer_tool_policy: Trust,
    earn: Earn,
    spend: Spend,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Earn {
    max_daily: Credits,
    max_daily_per_peer: Credits,
    max_per_task: Credits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spend {
    max_daily: Credits,
    min_balance: Credits,
}

impl Federation {
    /// `None` when the host is to stay off the network.
    pub(crate) fn network(&self) -> Option<NetworkSettings> {
        let Discovery { mdns, tailscale, listed } = self.discovery;
        self.enabled.then(|| NetworkSettings {
            listen: self.listen.clone(),
            external: self.external_addresses.concat(),
            peers: if listed { self.peers.concat() } else { Vec::new() },
            mdns,
            tailscale: tailscale.then(hansa_discovery::tailscale_program),
        })
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.economy.mode == "isolated"
    }

    /// The trust level of a peer that has been given none.
    pub(crate) fn default_trust(&self) -> Trust {
        self.economy.peer_tool_policy
    }

    pub(crate) fn limits(&self) -> Limits {
        let Economy { earn, spend, .. } = &self.economy;
        Limits {
            earn_daily: earn.max_daily,
            earn_daily_per_peer: earn.max_daily_per_peer,
            earn_per_task: earn.max_per_task,
            spend_daily: spend.max_daily,
            min_balance: spend.min_balance,
        }
    }
}

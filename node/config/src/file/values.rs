//! The keys that take effect, as types. The schema has checked them, and the defaults are merged.

use std::collections::BTreeMap;

use hansa_federation::NetworkSettings;
use hansa_ledger::Limits;
use hansa_protocol::{Credits, Trust};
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
pub struct Values {
    pub gateway: GatewaySettings,
    pub models: BTreeMap<String, Group>,
    pub defaults: Defaults,
    pub agents: Vec<AgentEntry>,
    pub skills: Skills,
    pub memory: MemorySettings,
    pub web: WebRules,
    pub mcp: Mcp,
    pub channels: ChannelSettings,
    pub heartbeat: Heartbeat,
    pub webhooks: BTreeMap<String, Webhook>,
    pub federation: Federation,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub provider: Option<String>,
    pub api_base_url: Option<String>,
    pub api_key: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub retries: Option<u32>,
    #[serde(default)]
    pub peer_fields: Vec<String>,
    #[serde(default)]
    pub models: BTreeMap<String, ModelEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    pub id: Option<String>,
    pub max_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub tools: Option<bool>,
    pub thinking: Option<bool>,
    pub images: Option<bool>,
    #[serde(default)]
    pub embedding: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Federation {
    enabled: bool,
    listen: Vec<Multiaddr>,
    external_addresses: Vec<Vec<Multiaddr>>,
    peers: Vec<Vec<Multiaddr>>,
    discovery: Discovery,
    pub routing: Routing,
    pub max_concurrent_tasks: u32,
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
pub enum Routing {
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
    pub fn network(&self) -> Option<NetworkSettings> {
        let Discovery { mdns, tailscale, listed } = self.discovery;
        self.enabled.then(|| NetworkSettings {
            listen: self.listen.clone(),
            external: self.external_addresses.concat(),
            peers: if listed { self.peers.concat() } else { Vec::new() },
            mdns,
            tailscale: tailscale.then(hansa_discovery::tailscale_program),
        })
    }

    pub fn is_isolated(&self) -> bool {
        self.economy.mode == "isolated"
    }

    /// The trust level of a peer that has been given none.
    pub fn default_trust(&self) -> Trust {
        self.economy.peer_tool_policy
    }

    pub fn limits(&self) -> Limits {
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

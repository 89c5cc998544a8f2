//! The keys under `federation`.

use hansa_config_schema::{choice, section};
use hansa_federation::NetworkSettings;
use hansa_ledger::Limits;
use hansa_protocol::{Credits, Trust};
use multiaddr::Multiaddr;
use serde::Deserialize;

use super::Hours;

section! {
    /// How the host meets its peers, and on what terms.
    pub struct Federation {
        /// Whether it goes on the network at all.
        enabled: bool = true,
        /// Where it listens for peers.
        listen: Vec<Multiaddr> = [
            "/ip4/0.0.0.0/udp/19790/quic-v1",
            "/ip4/0.0.0.0/tcp/19790",
            "/ip6/::/udp/19790/quic-v1",
            "/ip6/::/tcp/19790",
        ],
        /// More addresses to advertise. One entry may stand for several multiaddrs.
        external_addresses: Vec<Vec<Multiaddr>> as list(Peer),
        /// The static list of peers.
        peers: Vec<Vec<Multiaddr>> as list(Peer),
        /// The sources of peers' addresses.
        discovery: Discovery,
        /// Whether a task that names no peer may leave this host.
        pub routing: Routing = "auto",
        /// How many of its peers' tasks it runs at once.
        pub max_concurrent_tasks: u32 = 16 as Count(1, 4096),
        /// When it serves its peers.
        pub serve: Serve,
        /// How it tests that peers run the models that they bill for.
        pub spot_checks: SpotChecks,
        /// What it earns and spends.
        economy: Economy,
    }
}

section! {
    /// When a host serves its peers. Its owner is served at any time.
    pub struct Serve {
        /// Such as `mon-fri 09:00-17:00`, in the machine's time zone. With none, it is all day.
        hours: Vec<String> as one_or_list(Text),
        /// Whether it goes on while the machine is on battery.
        pub on_battery: bool = true,
        /// Whether it goes on while the machine or its GPU is busy with something else.
        pub when_busy: bool = true,
        /// Whether it keeps the machine from sleeping while it works for a peer.
        pub stay_awake: bool = true,
        /// Whether a member on its LAN may wake the machine for a task.
        pub wake_on_lan: bool,
    }
}

section! {
    /// How a host tests its peers' answers.
    pub struct SpotChecks {
        /// The share of an offer's tasks to check once it has passed. With 0, none is ever checked.
        pub rate: f64 = 0.05 as Fraction,
        /// The members who may be shown prompts, for a model of which this host has no copy.
        pub checkers: Vec<String> as one_or_list(Text),
        /// The most tokens to check in a UTC day.
        pub daily_tokens: u64 = 200000,
    }
}

impl Serve {
    /// It fails only for a config that cannot be run.
    pub fn hours(&self) -> Result<Hours, String> {
        Hours::parse(&self.hours)
    }
}

section! {
    struct Discovery {
        /// The local network.
        mdns: bool = true,
        /// The tailnet.
        tailscale: bool = false,
        /// `federation.peers`.
        r#static: bool = true,
    }
}

section! {
    struct Economy {
        /// An isolated host neither serves nor delegates.
        mode: EconomyMode = "invite-only",
        /// The trust level of a peer that has been given none.
        peer_tool_policy: Trust = "read-only",
        /// The bounds of what it bills.
        earn: Earn,
        /// The bounds of what it pays.
        spend: Spend,
    }
}

section! {
    struct Earn {
        /// In a UTC day.
        max_daily: Credits = 100,
        /// To one peer in a UTC day.
        max_daily_per_peer: Credits = 50,
        /// For one task.
        max_per_task: Credits = 20,
    }
}

section! {
    struct Spend {
        /// In a UTC day.
        max_daily: Credits = 200,
        /// Given in a UTC day. Gifts then do not count against `maxDaily`.
        max_daily_gifts: Option<Credits>,
        /// The balance to keep.
        min_balance: Credits = 10,
    }
}

/// Whether a task that names no peer may leave this host.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Routing {
    /// It may.
    Auto,
    /// Once the owner has agreed.
    Ask,
    /// It may not.
    Explicit,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EconomyMode {
    InviteOnly,
    Isolated,
}

choice!(Routing, EconomyMode);

impl Federation {
    /// `None` when the host is to stay off the network.
    pub fn network(&self) -> Option<NetworkSettings> {
        let Discovery { mdns, tailscale, r#static } = self.discovery;
        self.enabled.then(|| NetworkSettings {
            listen: self.listen.clone(),
            external: self.external_addresses.concat(),
            peers: if r#static { self.peers.concat() } else { Vec::new() },
            mdns,
            tailscale: tailscale.then(hansa_discovery::tailscale_program),
        })
    }

    /// Whether it neither serves nor delegates.
    pub fn is_isolated(&self) -> bool {
        self.economy.mode == EconomyMode::Isolated
    }

    /// The trust level of a peer that has been given none.
    pub fn default_trust(&self) -> Trust {
        self.economy.peer_tool_policy
    }

    /// The bounds of what it earns and spends.
    pub fn limits(&self) -> Limits {
        let Economy { earn, spend, .. } = &self.economy;
        Limits {
            earn_daily: earn.max_daily,
            earn_daily_per_peer: earn.max_daily_per_peer,
            earn_per_task: earn.max_per_task,
            spend_daily: spend.max_daily,
            min_balance: spend.min_balance,
            gifts_daily: spend.max_daily_gifts,
        }
    }
}

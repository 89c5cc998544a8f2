//! The federation, its members, and what they share.

use hansa_protocol::{Hash, NodeId, Price, Role, Source, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model, an agent, a memory partition or a folder that this host offers to its federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Share {
    /// `model:GROUP/NAME`, `agent:ID`, `memory:PARTITION` or `folder:/PATH`.
    pub offer: String,
    /// What it costs.
    #[serde(default = "default_price")]
    pub price: Price,
    /// The members who may use it; empty means all.
    #[serde(default)]
    pub with: Vec<String>,
    /// In a reply: why it is not on offer now.
    #[serde(default)]
    pub problem: Option<String>,
}

fn default_price() -> Price {
    Price::DEFAULT
}

impl Share {
    /// `offer` at the default price, for all members.
    pub fn new(offer: impl Into<String>) -> Self {
        Self { offer: offer.into(), price: Price::DEFAULT, with: Vec::new(), problem: None }
    }
}

/// A host's place in its federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Membership {
    /// The federation's name.
    pub name: String,
    /// Its id.
    pub id: Hash,
    /// The host's role.
    pub role: Role,
    /// How many other members there are.
    pub peers: usize,
    /// How many of them are online.
    pub online: usize,
    /// Where they can reach this host.
    pub addresses: Vec<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// An invite that has not been used.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    /// Names it, to cancel it.
    pub id: String,
    /// The text to pass on. It is shown once, and not stored.
    pub code: Option<String>,
    /// When it stops working.
    pub expires_at: Timestamp,
    /// The one node id that may use it.
    pub only_for: Option<NodeId>,
}

/// Another host of the federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PeerReport {
    /// Its name, with `~` and the end of its node id if another member has the same.
    pub name: String,
    /// Its node id.
    pub node_id: NodeId,
    /// Its role.
    pub role: Role,
    /// Whether this host has a link with it now.
    pub online: bool,
    /// When it last spoke.
    pub last_seen: Option<Timestamp>,
    /// What this host may order from it, as `model:NAME`, `agent:ID`, `memory:NAME` and `skill:NAME`.
    pub offers: Vec<String>,
    /// The price of each model and agent.
    pub prices: std::collections::BTreeMap<String, Price>,
    /// The release that it runs.
    pub version: Option<String>,
    /// The link, while it is online.
    pub link: Option<LinkReport>,
    /// While it is offline: what was tried, newest first.
    pub tried: Vec<Tried>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// A live link with a peer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LinkReport {
    /// The address at the other end.
    pub address: String,
    /// Whether another member relays it.
    pub relayed: bool,
    /// How the address was found.
    pub found_by: Source,
    /// The latest round trip.
    pub round_trip_ms: f64,
    /// How many more tasks the peer can start at once.
    pub free_slots: u32,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// A failed try at reaching a peer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tried {
    /// Where.
    pub address: String,
    /// How the address was found.
    pub found_by: Source,
    /// Why it failed.
    pub error: String,
    /// When.
    pub at: Timestamp,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// What can be done to a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RosterChange {
    /// Put it out for good.
    Revoke,
    /// Make it an admin.
    Promote,
    /// End its term as an admin.
    Demote,
}

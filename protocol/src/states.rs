//! How a link was found and how an account stands, as reports say it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an address became known.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// Announced on the local network.
    Mdns,
    /// A machine on the same tailnet.
    Tailscale,
    /// Listed in `federation.peers`.
    Static,
    /// On the member's signed card.
    Card,
    /// In the invite that this host joined with.
    Invite,
    /// The member answered there before.
    Remembered,
    /// The member dialled this host.
    Inbound,
    /// A hole punched through NAT.
    Punch,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Whether the two copies of an account agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AccountState {
    /// Both hosts hold the same heads.
    InSync,
    /// One holds entries that the other has not confirmed.
    Syncing,
    /// They hold different entries at one position, or both lack one. Nothing is traded until
    /// both owners resolve it.
    Frozen,
    /// One of the two is no longer a member, so nothing more is traded.
    Closed,
}

//! Chat channels, and the chats that may use them.

use hansa_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A chat that has been told a code.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PairingRequest {
    /// What to approve or deny.
    pub code: String,
    /// The chat, as `SERVICE:CHAT_ID`.
    pub chat: String,
    /// The name that its sender goes by, which anyone can choose.
    pub asked_by: String,
    /// When the code stops working.
    pub expires_at: Timestamp,
}

/// A chat that the owner has let in.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PairedChat {
    /// The chat, as `SERVICE:CHAT_ID`.
    pub chat: String,
    /// The name of whoever asked.
    pub asked_by: String,
    /// When the owner approved.
    pub paired_at: Timestamp,
}

/// The chats that wait, and those that are paired.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pairings {
    /// Oldest first.
    pub waiting: Vec<PairingRequest>,
    /// Oldest first.
    pub paired: Vec<PairedChat>,
}

/// Whether a channel works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    /// It is starting, or has just lost its connection.
    #[default]
    Connecting,
    /// The service has accepted it.
    Connected,
    /// It cannot connect.
    Broken,
}

/// A channel that the config enables.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ChannelReport {
    /// Its key under `channels`.
    pub name: String,
    /// Whether it works.
    pub state: ChannelState,
    /// What the service calls the bot.
    pub bot: Option<String>,
    /// Why it is not connected.
    pub problem: Option<String>,
    /// Why its last message could not be sent.
    pub send_problem: Option<String>,
    /// The ids of the chats that the config admits.
    pub allowed: Vec<String>,
}

//! The other people of a household.

use hansa_protocol::{Credits, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Money;

/// What the owner gives a user. A name that ends in `*` stands for all that start so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UserTerms {
    /// Whether they may do all that the owner may.
    pub co_owner: bool,
    /// The models that they may use, as `GROUP/NAME`.
    pub models: Vec<String>,
    /// The members whose models are among those.
    pub peers: Vec<String>,
    /// The tools that their agents may have. An MCP server's need a name that starts with `mcp`.
    pub tools: Vec<String>,
    /// The most that they may pay peers in a UTC day.
    pub credits_micro: Credits,
    /// The most that they may spend on this host's paid models in a UTC day.
    pub money_micro: Money,
}

/// A change of [`UserTerms`]. What it leaves out stays, or for a new user has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TermsChange {
    /// Default: no.
    pub co_owner: Option<bool>,
    /// Default: all.
    pub models: Option<Vec<String>>,
    /// Default: all if `federation.routing` is `auto`, and otherwise none.
    pub peers: Option<Vec<String>>,
    /// Default: all but those of MCP servers.
    pub tools: Option<Vec<String>>,
    /// Default: 10 FC.
    pub credits_micro: Option<Credits>,
    /// Default: nothing.
    pub money_micro: Option<Money>,
}

/// A user to add.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    /// The name that they log in with.
    pub name: String,
    /// What they get.
    #[serde(default)]
    pub terms: TermsChange,
}

/// A user.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UserReport {
    /// The name that they log in with.
    pub name: String,
    /// What they get.
    pub terms: UserTerms,
    /// What they have paid peers today, with what their open orders may add.
    pub spent_micro: Credits,
    /// The same in money.
    pub money_spent_micro: Money,
    /// Whether they have chosen a password.
    pub has_password: bool,
    /// Whether they log in with a code as well.
    pub has_totp: bool,
    /// How many recovery codes they have not used.
    pub recovery_codes: usize,
    /// Until when their link works, if they have not used it.
    pub link_expires_at: Option<Timestamp>,
    /// When they were added.
    pub created_at: Timestamp,
    /// Where all that they have stored is.
    pub folder: String,
    /// Why that cannot be opened.
    pub problem: Option<String>,
}

/// What an authenticator app needs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TotpSetup {
    /// In base 32, to type.
    pub secret: String,
    /// For a QR code.
    pub uri: String,
}

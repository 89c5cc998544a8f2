//! The one error that a host's callers see.

use std::{fmt::Display, path::Path};

use hansa_protocol::{Hash, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a caller may do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong.
    Invalid,
    /// It names something that is not there.
    NotFound,
    /// The host's state or settings do not allow it.
    Refused,
    /// Nothing can serve it now.
    Unavailable,
    /// Neither this host nor any peer has a model.
    NoModel,
    /// The task would leave this host, and `federation.routing` is `ask`.
    NeedsConsent,
    /// A file or the database failed.
    Internal,
}

/// What would get past an [`Error`]. Each front end words it in its own terms: a flag, a button, or
/// a part of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NextStep {
    /// Look at what there is.
    See(Listing),
    /// Look at the ledger's entries for this order.
    SeeEntries(TaskId),
    /// Name this peer, which is the owner's consent to use it.
    NamePeer(String),
    /// Name each peer that may have the work.
    NamePeers,
    /// Name one of these agents.
    NameAgent(Vec<String>),
    /// Set up a model, or have a member share one.
    GetModel,
    /// Store a secret under this name.
    SetSecret(String),
    /// End the pause.
    Resume,
    /// Found a federation, or join one.
    Join,
    /// Get the roster and the books back from a member.
    Rejoin,
    /// Stop the host that is running on the home.
    StopHost,
    /// Use another home.
    UseOtherHome,
    /// Say that what is there may be set aside.
    Replace,
    /// Show the federation's recovery key.
    UseRecoveryKey,
    /// Have the gateway listen on this machine only.
    BindLoopback,
}

/// A list that a host keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is named for what it lists")]
pub enum Listing {
    Agents,
    Approvals,
    Invites,
    Keys,
    Pairings,
    Partitions,
    Peers,
    Runs,
    Schedules,
    Secrets,
    Sessions,
    Shares,
    Skills,
    Tasks,
    Users,
}

/// A failure. Its message names the cause.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    consent: Option<Hash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_step: Option<Box<NextStep>>,
}

/// The result of a host's operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), consent: None, next_step: None }
    }

    /// What a caller may do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For [`ErrorKind::NeedsConsent`]: what to send with the task if its owner agrees.
    pub fn consent(&self) -> Option<Hash> {
        self.consent
    }
}

/// For Hansa's own crates.
#[doc(hidden)]
impl Error {
    pub fn next_step(&self) -> Option<&NextStep> {
        self.next_step.as_deref()
    }

    pub fn with_next_step(self, step: NextStep) -> Self {
        Self { next_step: Some(step.into()), ..self }
    }

    pub fn with_message(self, message: impl Display) -> Self {
        Self { message: message.to_string(), ..self }
    }

    /// With its next step put into words, at the end of its message.
    pub fn completed(self, words: String) -> Self {
        Self { message: self.message + &words, next_step: None, ..self }
    }

    /// Something that is missing from a list.
    pub fn not_listed(message: impl Display, list: Listing) -> Self {
        Self::not_found(message).with_next_step(NextStep::See(list))
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn needs_consent(message: impl Display, terms: Hash) -> Self {
        Self { consent: Some(terms), ..Self::new(ErrorKind::NeedsConsent, message) }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn at(path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("{}: {cause}", path.display()))
    }
}

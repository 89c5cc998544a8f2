//! Why work was not done.

use bincode::{Decode, Encode};

/// A refusal or a failure. Neither costs anything.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// What a program may do about it.
    pub kind: RefusalKind,
    /// The cause, for a person. From a peer it is untrusted text.
    pub reason: String,
}

/// The kinds of [`Refusal`] that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum RefusalKind {
    /// Nothing ran, so another host may be asked.
    Declined,
    /// Nothing ran, because the request does not fit the model's context.
    ContextFull,
    /// The work started and broke.
    Failed,
    /// The provider stopped while the work ran, and will not run it again.
    Interrupted,
}

impl Refusal {
    /// A refusal of any kind.
    pub fn new(kind: RefusalKind, reason: impl ToString) -> Self {
        Self { kind, reason: reason.to_string() }
    }

    /// See [`RefusalKind::Declined`].
    pub fn declined(reason: impl ToString) -> Self {
        Self::new(RefusalKind::Declined, reason)
    }

    /// See [`RefusalKind::Failed`].
    pub fn failed(reason: impl ToString) -> Self {
        Self::new(RefusalKind::Failed, reason)
    }
}

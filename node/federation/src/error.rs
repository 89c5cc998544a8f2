//! What can go wrong in a federation, in words that say what to do.

use hansa_api::{Error, ErrorKind, NextStep};
use hansa_protocol::{Refusal, Role, RosterError};
use hansa_store::StoreError;
use libp2p::Multiaddr;

/// A command about the federation failed.
#[derive(Debug, thiserror::Error)]
pub enum FederationError {
    /// The database failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The peer book cannot be opened or rebuilt.
    #[error("the peer book cannot be opened: {0}")]
    PeerBook(String),
    /// A peer port cannot be opened.
    #[error("cannot listen on {address}: {cause}; choose another port in federation.listen")]
    Listen {
        /// The address.
        address: Multiaddr,
        /// Why not.
        cause: String,
    },
    /// The transports cannot be set up.
    #[error("the peer network cannot start: {0}")]
    Transport(String),
    /// No address of the inviter answered with its key.
    #[error(
        "the inviter cannot be reached; check that it is running and that its peer port is \
         open. Tried:\n{0}"
    )]
    Unreachable(String),
    /// No member gave this key its roster back.
    #[error("no member there knows this host's key. Tried:\n{0}")]
    NotKnown(String),
    /// The exchange would not carry out an owner's command.
    #[error("{0}: {1}")]
    Declined(String, Refusal),
    /// Two hosts with one key would sign different entries at one position.
    #[error(
        "this host's key is running elsewhere too, so this host has gone offline and signs \
         nothing; stop one of the two, and if that is the other, restart this one"
    )]
    KeyElsewhere,
    /// The inviter said no.
    #[error("the invite was refused: {0}")]
    InviteRefused(String),
    /// An invite needs somewhere to be redeemed.
    #[error("this host has no address to put in an invite; check federation.enabled and listen")]
    NoAddress,
    /// This host's role does not allow it.
    #[error("{0}")]
    NotAllowed(&'static str),
    /// It takes an admin.
    #[error("only an admin can do that: ask one, or ask the founder to promote this host")]
    NotAdmin,
    /// It takes the founder's key, or the recovery key.
    #[error("only the founder can do that, on its own host or with the recovery key on any member")]
    NotFounder,
    /// This host is no longer a member.
    #[error(
        "this host {}, and can take part again only with a new home",
        if *.0 == Role::Left { "has left the federation" } else { "was revoked by an admin" }
    )]
    Removed(Role),
    /// The roster refused a record.
    #[error(transparent)]
    Roster(#[from] RosterError),
}

impl From<FederationError> for Error {
    fn from(error: FederationError) -> Self {
        use FederationError::{NotFounder, NotKnown, PeerBook, Removed, Store, Unreachable};
        match error {
            Store(_) | PeerBook(_) => Self::internal(error),
            Unreachable(_) | NotKnown(_) => Self::new(ErrorKind::Unavailable, error),
            Removed(_) => Self::refused(error).with_next_step(NextStep::UseOtherHome),
            NotFounder => Self::refused(error).with_next_step(NextStep::UseRecoveryKey),
            _ => Self::refused(error),
        }
    }
}

//! The charter of a federation, and the signed records that make its roster.

use bincode::{Decode, Encode};

use crate::{Credits, Hash, Name, NodeId, Signable, Signed, Timestamp};

/// A federation's founding document. Its digest is the federation's id, so it never changes.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Charter {
    /// The federation's name.
    pub name: Name,
    /// The first member, which signs it.
    pub founder: NodeId,
    /// The founder's name.
    pub founder_name: Name,
    /// A second key with the founder's powers, kept off the founder's host.
    pub recovery: NodeId,
    /// What each member starts with.
    pub allowance: Credits,
    /// When it was founded.
    pub at: Timestamp,
}

impl Charter {
    /// The allowance of a charter that names none.
    pub const DEFAULT_ALLOWANCE: Credits = Credits::whole(1000);

    /// Whether `key` has the founder's powers.
    pub fn is_root(&self, key: NodeId) -> bool {
        key == self.founder || key == self.recovery
    }
}

impl Signable for Charter {
    const TAG: &'static str = "hansa/charter/1";

    fn signer(&self) -> NodeId {
        self.founder
    }
}

/// One term of office as an admin.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Appointment {
    /// The federation.
    pub federation: Hash,
    /// The founder or the recovery key, which signs it.
    pub by: NodeId,
    /// The new admin.
    pub admin: NodeId,
    /// Tells one term from another.
    pub at: Timestamp,
}

impl Signable for Appointment {
    const TAG: &'static str = "hansa/appointment/1";

    fn signer(&self) -> NodeId {
        self.by
    }
}

/// One change to the roster. It carries its own authority, so it can arrive in any order.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Record {
    /// The federation.
    pub federation: Hash,
    /// Who signs it.
    pub author: NodeId,
    /// The term under which an admin acts. The founder and a leaver need none.
    pub term: Option<Signed<Appointment>>,
    /// The author's clock. No rule of authority depends on it.
    pub at: Timestamp,
    /// The change.
    pub act: Act,
}

impl Signable for Record {
    const TAG: &'static str = "hansa/record/1";

    fn signer(&self) -> NodeId {
        self.author
    }
}

/// What a record does.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Act {
    /// An admin lets a host in.
    Admit {
        /// The host.
        member: NodeId,
        /// The name that it chose.
        name: Name,
    },
    /// An admin puts a key out for good.
    Revoke {
        /// The key.
        member: NodeId,
    },
    /// The author goes, for good.
    Leave,
    /// The founder starts a term.
    Appoint(Signed<Appointment>),
    /// The founder ends a term. Listing what stands leaves nothing to backdate.
    Dismiss {
        /// The digest of the appointment.
        term: Hash,
        /// The digests of the records made under it that still count.
        standing: Vec<Hash>,
    },
}

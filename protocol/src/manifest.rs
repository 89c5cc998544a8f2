//! A host's signed word on what an export of its ledger holds.

use bincode::{Decode, Encode};

use crate::{Hash, NodeId, Signable, Timestamp};

/// Chains show a change within a log; this shows that none was cut short or left out.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Manifest {
    /// The federation.
    pub federation: Hash,
    /// Whose ledger it is, which signs it.
    pub host: NodeId,
    /// The digest of the roster that gives the names.
    pub roster: Hash,
    /// How many entries follow.
    pub entries: u64,
    /// When it was made.
    pub at: Timestamp,
}

impl Signable for Manifest {
    const TAG: &'static str = "hansa/manifest/1";

    fn signer(&self) -> NodeId {
        self.host
    }
}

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
    /// The one account that it holds, if it does not hold all.
    pub peer: Option<NodeId>,
    /// How many entries follow.
    pub entries: u64,
    /// The hash of the digests of its logs' last headers.
    pub heads: Hash,
    /// The peers whose accounts are frozen by a fork.
    pub forked: Vec<NodeId>,
    /// When it was made.
    pub at: Timestamp,
}

impl Signable for Manifest {
    const TAG: &'static str = "hansa/manifest/1";

    fn signer(&self) -> NodeId {
        self.host
    }
}

//! A client's signed promise to pay for one piece of work.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::{Credits, Hash, NodeId, Price, Signable, Target, TaskId, Timestamp};

/// Nobody is billed without one of these under their own signature, or above its cap.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Order {
    /// The federation whose credits pay for it.
    pub federation: Hash,
    /// Who pays, and signs.
    pub client: NodeId,
    /// Who works.
    pub provider: NodeId,
    /// Paid at most once.
    pub task: TaskId,
    /// The model or agent.
    pub target: Target,
    /// The digest of the request.
    pub request_hash: Hash,
    /// The request's length, which bounds the input tokens.
    pub request_bytes: u64,
    /// The most tokens that one answer may have.
    pub max_tokens: u32,
    /// The price agreed to.
    pub price: Price,
    /// The most that it may cost.
    pub cap: Credits,
    /// The client's clock when it signed.
    pub placed_at: Timestamp,
    /// After this, by the provider's clock, it is refused.
    pub expires_at: Timestamp,
}

impl Order {
    /// How far two clocks may differ. An order that cannot wait expires this long after it is placed.
    pub const MAX_SKEW: Duration = Duration::from_secs(10 * 60);

    /// Whether its client would have it wait through a provider's pause, which it says by giving the
    /// order longer than usual.
    pub fn can_wait(&self) -> bool {
        self.expires_at > self.placed_at.plus(Self::MAX_SKEW)
    }
}

impl Signable for Order {
    const TAG: &'static str = "hansa/order/1";

    fn signer(&self) -> NodeId {
        self.client
    }
}

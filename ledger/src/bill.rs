//! A receipt, and what the two logs have made of it.

use hansa_protocol::{Credits, Hash, Receipt, TaskId, Timestamp};

/// A receipt's state only rises, so the two logs may arrive in either order. It is stored as its
/// number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BillState {
    /// The client has said nothing, or paid too little.
    Unanswered = 1,
    /// The client has refused to pay.
    Disputed = 2,
    /// The provider has given it up, by a waiver or a checkpoint.
    Waived = 3,
    /// Paid in full.
    Paid = 4,
}

/// The first receipt for a task.
#[derive(Clone, Debug)]
pub struct Bill {
    /// The digest of its header, by which other entries name it.
    pub hash: Hash,
    /// What it claims.
    pub receipt: Receipt,
    /// What has become of it.
    pub state: BillState,
}

/// A receipt that is neither paid nor waived.
#[derive(Clone, Copy, Debug)]
pub struct OpenBill {
    /// Its task.
    pub task: TaskId,
    /// What it asks for.
    pub amount: Credits,
    /// When it was signed, by the provider's clock.
    pub at: Timestamp,
    /// Whether the client has refused it.
    pub disputed: bool,
}

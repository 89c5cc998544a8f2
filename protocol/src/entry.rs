//! The entries of a log: a signed header, and a body that the header names by its digest.

use bincode::{Decode, Encode};

use crate::{
    Credits, Finish, Hash, NodeId, Order, Signable, SignatureError, Signed, TaskId, Timestamp,
    Usage, Verified, codec,
};

/// An entry's place in its log. It shows amounts and timing, and nothing of the task.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Header {
    /// The federation whose credits it counts.
    pub federation: Hash,
    /// The log's one writer, which signs it.
    pub author: NodeId,
    /// The other side of the account.
    pub counterparty: NodeId,
    /// Rises with each checkpoint, from 0. An account is open only while both logs are at the same.
    pub epoch: u32,
    /// The position, from 1. Only a checkpoint may skip positions.
    pub seq: u64,
    /// The digest of the header before; zeros for the first.
    pub previous: Hash,
    /// All that the author has paid the counterparty, this entry included.
    pub total_paid: Credits,
    /// The author's clock.
    pub at: Timestamp,
    /// The digest of the body's bytes.
    pub body_hash: Hash,
}

impl Signable for Header {
    const TAG: &'static str = "hansa/entry/1";

    fn signer(&self) -> NodeId {
        self.author
    }
}

/// A provider's claim that it did the work of an order.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Receipt {
    /// The order, under the client's signature.
    pub order: Signed<Order>,
    /// The model that ran.
    pub model: String,
    /// The tokens billed.
    pub usage: Usage,
    /// Why the model stopped.
    pub finish: Finish,
    /// The charge.
    pub amount: Credits,
    /// The SHA-256 of the result's text.
    pub result_hash: Hash,
}

/// What an entry says.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Body {
    /// The provider bills a task.
    Receipt(Receipt),
    /// The client pays a receipt.
    Payment {
        /// The task.
        task: TaskId,
        /// The digest of the receipt's header.
        receipt: Hash,
        /// The amount paid.
        amount: Credits,
    },
    /// The client refuses to pay a receipt.
    Dispute {
        /// The task.
        task: TaskId,
        /// The digest of the receipt's header.
        receipt: Hash,
        /// Why.
        reason: String,
    },
    /// The provider gives up its claim to a receipt.
    Waiver {
        /// The task.
        task: TaskId,
        /// The digest of the receipt's header.
        receipt: Hash,
    },
    /// The author pays for nothing in return.
    Gift {
        /// Names it, as a task's id names other entries.
        id: TaskId,
        /// The amount.
        amount: Credits,
    },
    /// Starts a log afresh after a fork, at the highest total that its author is known to have
    /// signed. It waives the author's earlier receipts.
    Checkpoint {
        /// Names it.
        id: TaskId,
    },
}

impl Body {
    /// What the entry adds to its author's total.
    pub fn paid(&self) -> Credits {
        match self {
            Self::Payment { amount, .. } | Self::Gift { amount, .. } => *amount,
            _ => Credits::ZERO,
        }
    }

    /// What it bills or pays.
    pub fn amount(&self) -> Credits {
        if let Self::Receipt(receipt) = self { receipt.amount } else { self.paid() }
    }

    /// The task that it is about.
    pub fn task(&self) -> Result<TaskId, codec::DecodeError> {
        match self {
            Self::Receipt(receipt) => Ok(receipt.order.peek()?.task),
            Self::Payment { task, .. } | Self::Dispute { task, .. } => Ok(*task),
            Self::Waiver { task, .. } => Ok(*task),
            Self::Gift { id, .. } | Self::Checkpoint { id } => Ok(*id),
        }
    }

    /// The word for its kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Receipt(_) => "receipt",
            Self::Payment { .. } => "payment",
            Self::Dispute { .. } => "dispute",
            Self::Waiver { .. } => "waiver",
            Self::Gift { .. } => "gift",
            Self::Checkpoint { .. } => "checkpoint",
        }
    }
}

/// An entry as it is sent and stored.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SignedEntry {
    /// The signed header.
    pub header: Signed<Header>,
    /// The encoded [`Body`].
    pub body: Vec<u8>,
}

/// An entry that its author did not write.
#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    /// The header is forged or garbled.
    #[error(transparent)]
    Header(#[from] SignatureError),
    /// The body is not the one that was signed for.
    #[error("the body does not match its signed hash")]
    Altered,
    /// The body was signed for, but does not decode.
    #[error(transparent)]
    Body(#[from] codec::DecodeError),
    /// Longer than [`SignedEntry::MAX_BYTES`].
    #[error("the entry is longer than {} bytes", SignedEntry::MAX_BYTES)]
    TooLarge,
}

impl SignedEntry {
    /// The most bytes that a header and its body may take. Logs are never pruned.
    pub const MAX_BYTES: usize = 4096;

    /// Checks the signature and the body's digest.
    pub fn verify(self) -> Result<Entry, EntryError> {
        if self.header.size() + self.body.len() > Self::MAX_BYTES {
            return Err(EntryError::TooLarge);
        }
        let header = self.header.verify()?;
        if header.body_hash != Hash::of(&self.body) {
            return Err(EntryError::Altered);
        }
        let body: Body = codec::decode(&self.body)?;
        Ok(Entry { task: body.task()?, header, body, body_bytes: self.body })
    }
}

/// An entry that its author wrote. Whether it fits its log is the ledger's question.
#[derive(Clone, Debug)]
pub struct Entry {
    header: Verified<Header>,
    body: Body,
    body_bytes: Vec<u8>,
    task: TaskId,
}

impl Entry {
    /// Makes an entry; `sign` is given the body's digest and returns the header.
    pub fn new(
        body: Body,
        sign: impl FnOnce(Hash) -> Verified<Header>,
    ) -> Result<Self, codec::DecodeError> {
        let body_bytes = codec::encode(&body);
        Ok(Self { task: body.task()?, header: sign(Hash::of(&body_bytes)), body, body_bytes })
    }

    /// Its place in the log.
    pub fn header(&self) -> &Verified<Header> {
        &self.header
    }

    /// What it says.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// The task that it is about.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// The form to send or store.
    pub fn signed(&self) -> SignedEntry {
        SignedEntry { header: self.header.signed().clone(), body: self.body_bytes.clone() }
    }
}

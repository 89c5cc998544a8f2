//! One order, as this host has followed it.

use std::time::Duration;

use hansa_protocol::{
    Credits, Finish, NodeId, Order, Receipt, Refusal, Signed, TaskId, Timestamp, Usage,
    codec::{Decode, Encode},
};

use hansa_store::StoreError;

use crate::{BillState, Storage};

/// This host's part in a deal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// It ordered.
    Client,
    /// It serves.
    Provider,
}

/// Names a deal. Clients choose task ids, so an id is unique only with its peer and side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DealKey {
    /// The other host.
    pub peer: NodeId,
    /// This host's part.
    pub side: Side,
    /// The order's task id.
    pub task: TaskId,
}

/// An order and how far it has come.
#[derive(Clone, Debug)]
pub struct Deal {
    /// Its name.
    pub key: DealKey,
    /// The local task that it is part of. A provider has no other id than the order's.
    pub parent: TaskId,
    /// When this host first had it.
    pub at: Timestamp,
    /// The order.
    pub order: Order,
    /// The same, as the client signed it.
    pub signed: Signed<Order>,
    /// How far it has come.
    pub stage: Stage,
}

impl Deal {
    /// How long a provider keeps an unpaid result, and a receipt stands.
    pub const LAPSES_AFTER: Duration = Duration::from_secs(30 * 24 * 60 * 60);
}

/// The stages of a deal. They are stored by position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Stage {
    /// Placed, or in the provider's queue.
    Open,
    /// The client has asked to stop, and will pay for what was written.
    Cancelled,
    /// The provider holds the result, and signs for it when the client collects it.
    Finished(Work),
    /// The receipt is in the provider's log.
    Billed(Work),
    /// Settled.
    Paid(Work),
    /// The client refused the receipt, for this reason.
    Disputed(Work, String),
    /// Refused or failed, at no charge.
    Ended(Refusal),
    /// The provider gave up its receipt.
    Waived(Work),
    /// The provider has started the job.
    Running,
}

impl Stage {
    /// The stage that the logs give a task, once its receipt has an answer.
    pub fn in_logs(
        provider: NodeId,
        client: NodeId,
        task: TaskId,
        store: &dyn Storage,
    ) -> Result<Option<Self>, StoreError> {
        let Some(bill) = store.bill(provider, client, task)? else { return Ok(None) };
        let work = Work::from(&bill.receipt);
        Ok(match bill.state {
            BillState::Unanswered => None,
            BillState::Disputed => Some(Self::Disputed(
                work,
                store.dispute(client, provider, task)?.unwrap_or_default(),
            )),
            BillState::Waived => Some(Self::Waived(work)),
            BillState::Paid => Some(Self::Paid(work)),
        })
    }

    /// Whether more is expected.
    pub fn is_live(&self) -> bool {
        !matches!(self, Self::Paid(_) | Self::Disputed(..) | Self::Ended(_) | Self::Waived(_))
    }

    /// The work, once it is done.
    pub fn work(&self) -> Option<&Work> {
        match self {
            Self::Finished(work) | Self::Billed(work) | Self::Paid(work) => Some(work),
            Self::Disputed(work, _) | Self::Waived(work) => Some(work),
            Self::Open | Self::Running | Self::Cancelled | Self::Ended(_) => None,
        }
    }
}

/// What was done, and its charge.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Work {
    /// The model that ran.
    pub model: String,
    /// Its tokens.
    pub usage: Usage,
    /// Why it stopped.
    pub finish: Finish,
    /// The charge.
    pub amount: Credits,
}

impl From<&Receipt> for Work {
    fn from(receipt: &Receipt) -> Self {
        let Receipt { model, usage, finish, amount, .. } = receipt;
        Self { model: model.clone(), usage: *usage, finish: *finish, amount: *amount }
    }
}

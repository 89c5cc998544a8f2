//! The reports on credits and the ledger.

use std::collections::BTreeMap;

use hansa_protocol::{AccountState, Credits, Hash, NodeId, Price, TaskId, Timestamp, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A host's balance and accounts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    /// The allowance, plus all received, less all paid.
    pub balance_micro: i64,
    /// What each member starts with, and the founder's raises.
    pub allowance_micro: Credits,
    /// What the founder's host adds to that each month.
    #[serde(default)]
    pub monthly_raise_micro: Credits,
    /// The most that open orders may still cost.
    pub held_micro: Credits,
    /// One account for each peer that this host has traded with.
    pub accounts: Vec<AccountReport>,
    /// The owner's limits, and today's use of them.
    pub limits: Vec<LimitReport>,
    /// Today's work that ended with no receipt, by the name of the peer that ordered it. Nobody
    /// owes it, but it counts against that peer's `earn.maxDailyPerPeer`.
    #[serde(default)]
    pub unbilled_micro: BTreeMap<String, Credits>,
    /// When the daily limits reset.
    pub resets_at: Timestamp,
    /// The members whose balance is flagged, or all if all were asked for.
    pub members: Vec<MemberBalance>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// The allowance after a raise.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RaiseReport {
    /// Each member's allowance now.
    pub allowance_micro: Credits,
    /// What is added each month.
    pub monthly_raise_micro: Credits,
    /// The members on release 0.1, which never hear of a raise.
    pub unaware: Vec<String>,
}

/// One `earn` or `spend` setting.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LimitReport {
    /// Its key under `federation.economy`.
    pub key: String,
    /// Its value.
    pub limit_micro: Credits,
    /// For a daily limit, what was billed or paid today. For the limit per peer, the most to one,
    /// with its unbilled work.
    pub used_micro: Option<Credits>,
    /// For a daily limit, what open orders may add to that.
    pub held_micro: Option<Credits>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// A member's balance, by the newest signed totals that this host has heard of.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberBalance {
    /// Its name.
    pub name: String,
    /// Its node id.
    pub node_id: NodeId,
    /// The allowance, plus all received, less all paid.
    pub balance_micro: i64,
    /// Whether it has signed for more than it had.
    pub overdrawn: bool,
    /// How much of the balance came from other members' overdrafts, and so may be made up.
    pub inflated_micro: Credits,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// The account with one peer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AccountReport {
    /// The peer's name.
    pub peer: String,
    /// Its node id.
    pub node_id: NodeId,
    /// All paid to it.
    pub paid_micro: Credits,
    /// All received from it.
    pub received_micro: Credits,
    /// Whether the two copies agree.
    pub state: AccountState,
    /// What this host has billed it, and it has not paid.
    pub due_micro: Credits,
    /// What it has billed this host, and this host has not paid.
    pub owed_micro: Credits,
    /// The part of those two that is disputed.
    pub disputed_micro: Credits,
    /// Whether this host has resolved a frozen account, and the peer has yet to.
    pub awaits_peer: bool,
    /// The evidence of each fork that this host has seen in it.
    pub forks: Vec<ForkReport>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// Proof that a log's author signed a header that is not in this host's copy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ForkReport {
    /// The name of the log's author.
    pub author: String,
    /// Whether a checkpoint has come since.
    pub resolved: bool,
    /// This host's header at that position, or else its newest.
    pub held: Option<HeaderReport>,
    /// The header that does not fit.
    pub shown: HeaderReport,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// A signed header.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeaderReport {
    /// Its position.
    pub seq: u64,
    /// When it was signed, by its author's clock.
    pub at: Timestamp,
    /// The total that it states.
    pub total_paid_micro: Credits,
    /// Its digest.
    pub hash: Hash,
    /// Its bytes and signature, in base64.
    pub signed: String,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// Which entries to list. Times are by each author's clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EntryFilter {
    /// Only the account with this member.
    pub peer: Option<String>,
    /// Only those signed at this time or later.
    pub since: Option<Timestamp>,
    /// Only those signed before this time.
    pub before: Option<Timestamp>,
    /// The most to list; 50 if it is not given.
    pub limit: Option<u32>,
}

/// One entry of the ledger.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EntryReport {
    /// The task that it is about; a gift or a checkpoint has an id of its own.
    pub task_id: TaskId,
    /// `receipt`, `payment`, `dispute`, `waiver`, `gift` or `checkpoint`.
    pub kind: String,
    /// The name of the host that signed it.
    pub author: String,
    /// The name of the other side.
    pub counterparty: String,
    /// Its position in the author's log.
    pub seq: u64,
    /// When it was signed, by the author's clock.
    pub at: Timestamp,
    /// What it bills or pays.
    pub amount_micro: Credits,
    /// All that the author had paid the counterparty by then.
    pub total_paid_micro: Credits,
    /// The digest of its header.
    pub hash: Hash,
    /// The digest of the header before it.
    pub previous: Hash,
    /// What a receipt claims.
    pub receipt: Option<ReceiptReport>,
    /// Why a dispute was made.
    pub reason: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// What a receipt claims.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptReport {
    /// What was ordered.
    pub offer: String,
    /// The model that ran.
    pub model: String,
    /// Its tokens.
    pub usage: Usage,
    /// The price in the order.
    pub price: Price,
    /// The cap in the order.
    pub cap_micro: Credits,
    /// The SHA-256 of the answer's text.
    pub result_hash: Hash,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// How credits have moved. Times are by the clock of whoever signed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// The balance at the start of the period, after each hour in which it moved, and now.
    pub balances: Vec<BalanceAt>,
    /// Payments and gifts, by peer.
    pub by_peer: Vec<FlowReport>,
    /// What receipts billed, by model, whether or not they were paid.
    pub by_model: Vec<FlowReport>,
}

/// The balance at one time.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BalanceAt {
    /// The time.
    pub at: Timestamp,
    /// The balance.
    pub balance_micro: i64,
}

/// Credits in and out.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlowReport {
    /// The peer or the model.
    pub name: String,
    /// In.
    pub earned_micro: Credits,
    /// Out.
    pub spent_micro: Credits,
}

/// One order of a task, and all that was signed about it, checked afresh.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// The order's id.
    pub task_id: TaskId,
    /// The task that it was placed for, if this host has the order.
    pub part_of: Option<TaskId>,
    /// What the client signed; a gift or a checkpoint has no order.
    pub order: Option<OrderReport>,
    /// The entries, oldest first.
    pub entries: Vec<EntryReport>,
    /// The order's signature, and then each entry's.
    pub signatures: Vec<SignatureReport>,
}

/// A client's promise to pay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OrderReport {
    /// The name of the host that pays.
    pub client: String,
    /// The name of the host that works.
    pub provider: String,
    /// When it was signed.
    pub placed_at: Timestamp,
    /// The SHA-256 of the request.
    pub request_hash: Hash,
    /// The most tokens in an answer.
    pub max_tokens: u32,
    /// What the receipt's counts come to at the order's price, up to its cap.
    pub due_micro: Credits,
}

/// One signature.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignatureReport {
    /// `order`, or the kind of an entry.
    pub of: String,
    /// The name of the host whose it must be.
    pub signer: String,
    /// Ed25519, in base64.
    pub signature: String,
    /// Why it does not hold, if it does not.
    pub fault: Option<String>,
}

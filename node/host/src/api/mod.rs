//! What callers send to a host and get back. These are also the JSON of `/api` and of `--json`.

mod agents;
mod automation;
mod batches;
mod books;
mod keys;
mod memory;

pub use agents::{
    AgentReport, File, ModelReport, SessionName, SessionReport, SkillList, SkillReport,
    TrustReport, UsageGroup, UsageReport,
};
pub use automation::{
    CronTimes, Job, Outline, OutlineStep, RunReport, RunStatus, Schedule, ScheduleReport,
    StepReport, Workflow,
};
pub use batches::{Batch, BatchReport, BatchRow, RowReport};
pub use books::{
    AccountReport, Balance, BalanceAt, EntryFilter, EntryReport, FlowReport, ForkReport,
    HeaderReport, History, LimitReport, MemberBalance, OrderReport, Proof, ReceiptReport,
    SignatureReport,
};
pub use hansa_agent::{Approval, AuditEntry, Cause, Trust};
use hansa_discovery::Source;
use hansa_protocol::{Credits, Hash, NodeId, Price, Role, TaskId, TaskReport, Timestamp};
pub use keys::{KeyReport, NewKey, Scope};
pub use memory::{
    MemoryAdded, MemoryChange, MemoryEntry, MemoryHits, MemorySearch, MemoryStatus, NewMemory,
    PartitionReport, SearchBy,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::ApiKey;

/// A task.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ask {
    /// The question or instruction.
    pub text: String,
    /// The agent, here or on a peer; `ID@PEER` also names the peer.
    pub agent: Option<String>,
    /// The model, as `group/name`, `group/name@PEER` or a tier.
    pub model: Option<String>,
    /// The skill to follow, here or on a peer.
    pub skill: Option<String>,
    /// Files for the agent to look at.
    #[serde(default)]
    pub files: Vec<File>,
    /// The member that must do the work.
    pub peer: Option<String>,
    /// The session to continue. Without one, the task starts its own.
    pub session: Option<String>,
    /// The most that it may cost, with all its subagents.
    pub max_cost_micro: Option<Credits>,
    /// When `federation.routing` is `ask`: the [`consent`](crate::Error::consent) of the error that
    /// the same task got. It covers that peer, offer and price alone.
    pub consent: Option<Hash>,
    /// The longest answer of each call, in place of `defaults.maxTokens`.
    pub max_tokens: Option<u32>,
    /// Any of `temperature`, `top_p`, `top_k`, `seed`, `frequency_penalty`, `presence_penalty` and
    /// `reasoning_effort`, for the agent's own calls.
    #[serde(default)]
    pub sampling: Map<String, Value>,
    /// The gateway sets this.
    #[doc(hidden)]
    #[serde(skip)]
    pub key: Option<ApiKey>,
    /// What the gateway has left out of its client's request.
    #[doc(hidden)]
    #[serde(skip)]
    pub adapted: hansa_models::Adaptations,
    /// An id that the caller has stored, so that it can find the task after a restart.
    #[serde(skip)]
    pub(crate) id: Option<hansa_protocol::TaskId>,
}

impl Ask {
    /// A task for the default agent, wherever it can be served.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Something that has happened on a host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Change {
    /// A task of this host has started or ended. It holds only the start of its prompt and answer.
    Task(Box<TaskReport>),
    /// This host has done a peer's task.
    Served {
        /// Its id.
        task_id: TaskId,
        /// The peer.
        client: String,
    },
    /// A tool call has started or stopped waiting for the owner.
    Approvals {
        /// All that wait now.
        waiting: Vec<Approval>,
    },
    /// A member has come, gone, or changed its role or its offers.
    Peers,
    /// The config has been read again.
    Reloaded,
    /// A browser has logged in to the console, or out.
    Logins,
    /// The reader was too slow, and some changes were dropped.
    Missed,
}

/// A model, an agent, a memory partition or a folder that this host offers to its federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Share {
    /// `model:GROUP/NAME`, `agent:ID`, `memory:PARTITION` or `folder:/PATH`.
    pub offer: String,
    /// What it costs.
    #[serde(default = "default_price")]
    pub price: Price,
    /// The members who may use it; empty means all.
    #[serde(default)]
    pub with: Vec<String>,
    /// In a reply: why it is not on offer now.
    #[serde(default)]
    pub problem: Option<String>,
}

fn default_price() -> Price {
    Price::DEFAULT
}

impl Share {
    /// `offer` at the default price, for all members.
    pub fn new(offer: impl Into<String>) -> Self {
        Self { offer: offer.into(), price: Price::DEFAULT, with: Vec::new(), problem: None }
    }
}

/// Who a host is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Its node id.
    pub node_id: NodeId,
    /// The release that it runs.
    pub version: String,
    /// The models in its config.
    pub models: Vec<String>,
    /// The model for a program that names none, which may be a peer's.
    pub default_model: Option<String>,
    /// The federation that it belongs to.
    pub federation: Option<Membership>,
    /// What keeps it from working now, such as a full disk.
    pub problems: Vec<String>,
}

/// A host's place in its federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Membership {
    /// The federation's name.
    pub name: String,
    /// Its id.
    pub id: Hash,
    /// The host's role.
    pub role: Role,
    /// How many other members there are.
    pub peers: usize,
    /// How many of them are online.
    pub online: usize,
    /// Where they can reach this host.
    pub addresses: Vec<String>,
}

/// An invite that has not been used.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Invitation {
    /// Names it, to cancel it.
    pub id: String,
    /// The text to pass on. It is shown once, and not stored.
    pub code: Option<String>,
    /// When it stops working.
    pub expires_at: Timestamp,
    /// The one node id that may use it.
    pub only_for: Option<NodeId>,
}

/// Another host of the federation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PeerReport {
    /// Its name, with `~` and the end of its node id if another member has the same.
    pub name: String,
    /// Its node id.
    pub node_id: NodeId,
    /// Its role.
    pub role: Role,
    /// Whether this host has a link with it now.
    pub online: bool,
    /// When it last spoke.
    pub last_seen: Option<Timestamp>,
    /// What this host may order from it, as `model:NAME`, `agent:ID`, `memory:NAME` and `skill:NAME`.
    pub offers: Vec<String>,
    /// The price of each model and agent.
    pub prices: std::collections::BTreeMap<String, Price>,
    /// The release that it runs.
    pub version: Option<String>,
    /// The link, while it is online.
    pub link: Option<LinkReport>,
    /// While it is offline: what was tried, newest first.
    pub tried: Vec<Tried>,
}

/// A live link with a peer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LinkReport {
    /// The address at the other end.
    pub address: String,
    /// Whether another member relays it.
    pub relayed: bool,
    /// How the address was found.
    pub found_by: Source,
    /// The latest round trip.
    pub round_trip_ms: f64,
    /// How many more tasks the peer can start at once.
    pub free_slots: u32,
}

/// A failed try at reaching a peer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tried {
    /// Where.
    pub address: String,
    /// How the address was found.
    pub found_by: Source,
    /// Why it failed.
    pub error: String,
    /// When.
    pub at: Timestamp,
}

/// All of `hansa.json5`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfigFile {
    /// Its text. `(hidden N)` stands for a secret of the file as it is stored.
    pub text: String,
    /// Changes with the stored file. Without it, a new text replaces whatever is there.
    pub version: Option<Hash>,
}

/// One finding of `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub subject: String,
    /// How it stands.
    pub health: Health,
    /// What was found.
    pub finding: String,
    /// What to do about it.
    pub next_step: Option<String>,
}

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing to do.
    Ok,
    /// Hansa works, but not all of it.
    Warning,
    /// Something that is set up does not work.
    Fault,
}

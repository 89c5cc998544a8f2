//! What goes into the exchange and what comes out.

use std::{sync::Arc, time::Duration};

use hansa_ledger::{Limits, ShareLimits, Work};
use hansa_protocol::{
    Availability, Blob, Credits, Finish, NodeId, Offer, Price, Refusal, SharedMemory, Target,
    TaskId, Usage,
    wire::{Books, FromProvider, Message},
};

/// The owner's settings for trade.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// What this host shares.
    pub offers: Vec<Offer>,
    /// The memory that it shares.
    pub memories: Vec<SharedMemory>,
    /// How many of its peers' tasks it runs at once.
    pub slots: u32,
    /// The limits on earning and spending.
    pub limits: Limits,
    /// The shares that have limits of their own.
    pub share_limits: Vec<ShareLimits>,
    /// What it shares and does not offer now.
    pub availability: Availability,
}

impl Terms {
    /// Those of a host that offers nothing.
    pub fn new(limits: Limits) -> Self {
        Self {
            offers: Vec::new(),
            memories: Vec::new(),
            slots: 0,
            limits,
            share_limits: Vec::new(),
            availability: Availability::default(),
        }
    }

    pub(super) fn limits_of(&self, target: &Target) -> Option<&ShareLimits> {
        self.share_limits.iter().find(|limits| limits.targets.contains(target))
    }

    /// The name of the share under which `target` is counted, if that has limits of its own.
    pub(super) fn counted_under(&self, target: &Target) -> Option<&str> {
        self.limits_of(target).map(|limits| limits.share.as_str())
    }
}

/// Work that this host wants from a peer.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The order's id.
    pub task: TaskId,
    /// The local task that it is part of.
    pub parent: TaskId,
    /// The peer.
    pub provider: NodeId,
    /// The offer on its card.
    pub offer: Offer,
    /// The request, as JSON.
    pub request: Blob,
    /// The most tokens wanted.
    pub max_tokens: u32,
    /// The most to pay, if that is less than the request could cost.
    pub max_cost: Option<Credits>,
    /// Whether a provider that is paused should keep it for later.
    pub can_wait: bool,
}

/// Work that a peer wants from this host.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The peer.
    pub client: NodeId,
    /// The order's id.
    pub task: TaskId,
    /// The model or agent.
    pub target: Target,
    /// The request, as JSON. It is untrusted.
    pub request: Blob,
    /// The most tokens that the order pays for.
    pub max_tokens: u32,
    /// The order's price.
    pub price: Price,
    /// The most that it pays, at which an agent must stop.
    pub cap: Credits,
}

/// A job's end, as its model reported it.
#[derive(Clone, Debug)]
pub struct Served {
    /// The model that ran.
    pub model: String,
    /// Its tokens.
    pub usage: Usage,
    /// Why it stopped.
    pub finish: Finish,
}

/// A job's end, when it has no answer to bill.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What its client is told.
    pub refusal: Refusal,
    /// The tokens that it is known to have taken, such as an agent's earlier steps.
    pub usage: Usage,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, usage: Usage::default() }
    }
}

/// An order's end: the work that was paid for, or why nothing was paid.
pub type Outcome = Result<Work, Refusal>;

/// What an owner can do to an account.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Pay this much for nothing in return.
    Give(Credits),
    /// Give up every receipt that the peer has left unpaid or disputed.
    Waive,
    /// The same, where one of the two is no longer a member, so that nothing can be compared.
    WriteOff,
    /// Pay a receipt that this host disputed.
    Pay(TaskId),
    /// Sign this host's checkpoint in a frozen account.
    Resolve,
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// A link replaces whatever link the peer had.
    LinkUp(NodeId),
    LinkDown(NodeId),
    Message(NodeId, Message),
    /// Bytes of a task have crossed the link, so the peer is not silent.
    Progress(NodeId),
    /// The peer could not read this order, and keeps no record of it.
    Missed(NodeId, TaskId),
    /// The peer is no longer a member.
    Removed(NodeId),
    Terms(Arc<Terms>),
    /// Each member's allowance, with the founder's raises.
    Allowance(Credits),
    Tick,
    /// Lets what is too old lapse. Any pace above once a day will do.
    Sweep,

    Place(Box<Placement>),
    /// Repeats the updates so far of an order placed before a restart.
    Watch(NodeId, TaskId),
    /// The task that placed the order has taken this many bytes of its result.
    Read(NodeId, TaskId, u64),
    Cancel(NodeId, TaskId),
    /// The id names the command, and the entry if that has no task.
    Command(TaskId, NodeId, Command),

    Output(NodeId, TaskId, String),
    Notice(NodeId, TaskId, String),
    Done(NodeId, TaskId, Result<Served, Failure>),
}

impl Input {
    /// Whether no task waits for it, so that it may wait to share a later input's commit. A task
    /// acts on a receipt only at the `Finished` that follows it.
    pub(crate) fn can_wait(&self) -> bool {
        match self {
            Self::Message(_, Message::Books(Books::Entries(entries))) => entries.len() == 1,
            Self::Message(_, Message::Books(Books::Stored(_))) => true,
            _ => false,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Effect {
    Send(NodeId, Message),
    /// Close the link, and tell the peer why.
    Close(NodeId, String),
    /// For whoever placed the order.
    Update(TaskId, OrderEvent),
    /// The amount of a command, or why nothing was signed.
    CommandDone(TaskId, Result<Credits, Refusal>),
    Run(Job),
    /// Stop a job. It still reports [`Input::Done`].
    Stop(NodeId, TaskId),
}

impl Effect {
    /// Whether it may be performed before its commit. Text promises nothing, and a model's job,
    /// unlike an agent's, does no harm if a crash lets it run again.
    pub(crate) fn is_early(&self) -> bool {
        matches!(
            self,
            Self::Send(_, Message::Provider(_, FromProvider::Output(_)))
                | Self::Update(_, OrderEvent::Text(_))
                | Self::Run(Job { target: Target::Model(_), .. })
        )
    }
}

/// What happens to an order that this host has placed.
#[derive(Clone, Debug, PartialEq)]
pub enum OrderEvent {
    /// The order is on the provider's disk.
    Accepted,
    /// More of the result.
    Text(String),
    /// The provider explains a wait.
    Notice(String),
    /// The provider has said nothing for this long.
    Silent(Duration),
    /// This host would not sign the order, and nothing was sent. Nothing follows.
    Withheld(Refusal),
    /// The order is closed, and any payment is on disk. Nothing follows.
    Closed(Outcome),
}

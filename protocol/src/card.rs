//! A host's signed statement of what it offers and where it listens.

use std::fmt;

use bincode::{
    Decode, Encode,
    de::Decoder,
    enc::Encoder,
    error::{DecodeError, EncodeError},
};
use multiaddr::Multiaddr;

use crate::{Hash, NodeId, Price, SharedMemory, Signable};

/// What a host offers. A higher `version` replaces a lower one.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Card {
    /// The federation that it is for.
    pub federation: Hash,
    /// The host, which signs it.
    pub host: NodeId,
    /// Rises with each change.
    pub version: u64,
    /// Drawn at random each time the host starts.
    pub run: u64,
    /// The run of a card under this key that this run did not sign, and has replaced. A host that
    /// finds its own run here knows that its key is running elsewhere.
    pub replaces: Option<u64>,
    /// The release of Hansa that the host runs.
    pub software: String,
    /// How many tasks it runs at once.
    pub slots: u32,
    /// Its shared models and agents.
    pub offers: Vec<Offer>,
    /// Its shared memory.
    pub memories: Vec<SharedMemory>,
    /// Where to dial it.
    pub addresses: Vec<Address>,
}

impl Card {
    /// The most bytes that a card may take.
    pub const MAX_BYTES: usize = 64 << 10;
}

impl Signable for Card {
    const TAG: &'static str = "hansa/card/1";

    fn signer(&self) -> NodeId {
        self.host
    }
}

/// One thing that peers may order.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Offer {
    /// What it is.
    pub target: Target,
    /// What it costs.
    pub price: Price,
    /// The most tokens that one answer may have.
    pub max_tokens: u32,
    /// The most tokens that a request and its answer may have together.
    pub context_window: u32,
    /// The members who may order it; empty means all.
    pub with: Vec<NodeId>,
    /// Whether its model can call tools.
    pub tools: bool,
    /// Whether its model turns text into vectors, in place of answering.
    pub embeds: bool,
    /// What an agent's owner says that it is good at.
    pub labels: Vec<String>,
    /// An agent's skills.
    pub skills: Vec<SkillCard>,
}

/// As much of a skill as it takes to tell whether a task needs it.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct SkillCard {
    /// Its name.
    pub name: String,
    /// What it does, and when to use it.
    pub description: String,
    /// Words that point to it.
    pub keywords: Vec<String>,
    /// Phrases that always call for it.
    pub triggers: Vec<String>,
}

impl Offer {
    /// An offer to all members, with no tools, labels or skills.
    pub fn new(target: Target, price: Price, max_tokens: u32, context_window: u32) -> Self {
        let (with, tools, embeds, labels, skills) = Default::default();
        Self { target, price, max_tokens, context_window, with, tools, embeds, labels, skills }
    }

    /// Whether `member` may order it.
    pub fn is_open_to(&self, member: NodeId) -> bool {
        self.with.is_empty() || self.with.contains(&member)
    }
}

/// What an order asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Target {
    /// One call to the model `group/name`.
    Model(String),
    /// One task for the agent with this id.
    Agent(String),
}

impl Target {
    /// The model's name or the agent's id.
    pub fn name(&self) -> &str {
        let (Self::Model(name) | Self::Agent(name)) = self;
        name
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model(name) => write!(f, "model:{name}"),
            Self::Agent(id) => write!(f, "agent:{id}"),
        }
    }
}

/// A multiaddr, encoded in its own binary form.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(pub Multiaddr);

impl Encode for Address {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.0.to_vec().encode(encoder)
    }
}

impl<Context> Decode<Context> for Address {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let address = Multiaddr::try_from(Vec::<u8>::decode(decoder)?);
        address.map(Self).map_err(|_| DecodeError::Other("not a multiaddr"))
    }
}
bincode::impl_borrow_decode!(Address);

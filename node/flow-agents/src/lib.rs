//! Runs conversation flows on models: as agents, for clients that send a spec, and in a terminal.
//!
//! The rules are in `hansa-flow`. Here are the calls to models and capabilities, and the storing. A
//! host whose agents have no `flow` reads and holds nothing for it.

mod agents;
mod capabilities;
mod conversation;
mod sent;
mod task_model;
mod threads;

use std::sync::Arc;

pub use agents::{FlowAgents, FlowSessionReport};
pub use capabilities::Capabilities;
pub use conversation::{Conversation, StampedEvent, TurnOutput};
use hansa_config::Extension;
use hansa_host::Host;
pub use sent::{NewSession, SentReply, SentSessions};
pub use threads::session_for;

/// What this crate keeps in a home.
pub const EXTENSION: Extension = Extension {
    schemas: &[threads::SCHEMA],
    sections: &[capabilities::SECTION],
    check_config: agents::problems,
    ..Extension::EMPTY
};

/// The flows of one host. Clones are handles to the same ones.
#[derive(Clone)]
pub struct Flows {
    /// Those that are agents. Attach it to the host.
    pub agents: Arc<FlowAgents>,
    /// Those that clients have sent.
    pub sent: Arc<SentSessions>,
}

impl Flows {
    /// For a host whose home has [`EXTENSION`].
    pub fn new(host: &Host) -> Self {
        Self { agents: FlowAgents::new(host).into(), sent: SentSessions::new(host).into() }
    }
}

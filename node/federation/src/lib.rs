//! A host's part in its federation: membership, the libp2p swarm, and the task exchange.
//!
//! It knows no model and no agent. Work that peers order goes to the [`Worker`] that the host
//! supplies.

mod addenda;
mod admin;
mod calls;
mod delegation;
mod directory;
mod error;
mod exchange;
mod exchange_driver;
mod federation;
mod jobs;
mod ledger_store;
mod net;
mod node;
mod outbox;
mod peer_book;
mod tables;
mod wake;

pub use admin::found;
pub use delegation::Delegation;
pub use directory::{Attempt, Peer, Presence, Route, SourceState};
pub use error::FederationError;
pub use exchange::{
    AccountLine, Command, Failure, Job, OrderEvent, Outcome, Placement, Served, Statement, Terms,
};
pub use federation::{Federation, Setup};
pub use jobs::Worker;
pub use net::{NetworkSettings, check_ports, join, rejoin};
pub use tables::{Issued, SCHEMA, void_invites};

/// The wall clock. The rules never call this: they are handed its value.
pub fn now() -> hansa_protocol::Timestamp {
    std::time::SystemTime::now().into()
}

//! Agents and their sessions. An agent thinks on whatever [`Model`](hansa_models::Model) it is
//! handed, and knows nothing of peers.

mod agent;
mod sessions;

pub use agent::{Agent, Turn};
pub use sessions::{SCHEMA, SessionKey, Sessions};

//! Agents: their turns, tools, skills, sessions and memory. An agent thinks on whatever
//! [`Model`](hansa_models::Model) it is handed, and knows nothing of peers.

mod agent;
mod attachment;
mod context;
pub mod memory;
mod oversight;
mod results;
mod schema;
mod secrets;
mod sessions;
pub mod skills;
mod text;
mod tool;
mod toolbox;
mod tools;
mod turn;
mod words;

pub use agent::{Agent, Limits, Persona};
pub use attachment::{Attachment, OutputFolder};
pub use oversight::{Approval, AuditEntry, Cause, Oversight, SCHEMA as AUDIT_SCHEMA};
pub use secrets::Redactor;
pub use sessions::{
    SCHEMA as SESSIONS_SCHEMA, Said, Session, SessionKey, SessionSummary, Sessions,
};
pub use tool::{Manner, Tool, Trust};
pub use toolbox::{Kit, Reach, Toolbox};
pub use tools::{McpServer, McpSettings, Search, Web, check_sandbox, holds_home};
pub use turn::{Answer, Turn};

fn now() -> hansa_protocol::Timestamp {
    std::time::SystemTime::now().into()
}

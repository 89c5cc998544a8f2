//! Agents: their turns, tools, skills, sessions and memory. An agent thinks on whatever
//! [`Model`](hansa_models::Model) it is handed, and knows nothing of peers.

mod addresses;
mod agent;
mod approvals;
pub mod attachment;
mod checkpoints;
mod clock;
mod config_checks;
mod context;
mod disk;
mod guard;
pub mod history;
mod identity;
mod locks;
pub mod memory;
mod outside_tools;
mod oversight;
mod permissions;
mod results;
mod schema;
mod secrets;
mod sessions;
pub mod skills;
mod text;
mod tool;
mod tool_calls;
mod tool_rules;
mod toolbox;
mod tools;
mod turn;
mod words;
mod workspace;

pub use agent::{Agent, Limits, Persona};
pub use approvals::{Approvals, Decision, Question};
pub use checkpoints::Checkpoint;
pub use config_checks::unknown_tool;
pub use guard::{Exposure, Safety, Screen, ScreenAction};
use hansa_api::Cause;
use hansa_protocol::Trust;
pub use identity::Identity;
pub use locks::Locks;
pub use outside_tools::{OutsideCall, OutsideTools};
pub use oversight::{Alarm, AuditFilter, Oversight, SCHEMA as AUDIT_SCHEMA};
pub use permissions::Permissions;
pub use secrets::Redactor;
pub use sessions::{
    FactKeeper, SCHEMA as SESSIONS_SCHEMA, Said, Session, SessionKey, SessionStore, SessionSummary,
};
pub use text::one_line;
pub use tool::{Concurrency, Risk, Tool};
pub use tool_rules::{ToolRules, ToolSettings};
pub use toolbox::Toolbox;
pub use tools::{
    AccessToken, McpLogin, McpServer, McpSettings, ProcessGroup, Search, ToolEnvironment, Web,
    Workplace, check_sandbox, decode_body, holds_home, html_text, start_of_body,
};
pub use turn::{Answer, Turn};
pub use words::terms;
pub use workspace::Workspace;

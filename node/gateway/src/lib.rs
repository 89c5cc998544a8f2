//! The HTTP face of a host: the console, its own `/api`, and those of OpenAI, Anthropic, MCP and A2A.

mod advice;
mod agent_to_agent;
pub mod api;
mod app;
mod console;
mod contact;
mod extract;
mod face;
mod failure;
mod guard;
mod guesses;
mod listen;
mod logs;
pub mod mcp;
mod metrics;
mod narration;
mod ollama_port;
mod refusals;
mod request_metrics;
mod route_list;
mod routes;
mod server;
mod shared;
mod ticket;
mod tls;
mod v1;

pub use contact::Contact;
pub use logs::{LogLine, Logs};
pub use server::Gateway;

//! The tools that every host has.

mod addresses;
mod bash;
pub(crate) mod disk;
mod files;
mod html;
pub(crate) mod mcp;
mod places;
mod sandbox;
mod search;
mod skill;
mod web;

use std::sync::Arc;

pub use mcp::{McpServer, McpSettings};
pub(crate) use places::Places;
pub use places::holds_home;
pub use sandbox::check_sandbox;
pub use search::Search;
pub(crate) use skill::{load_skill, use_skill};
pub use web::Web;

use crate::{Kit, Tool, Trust, tool::Output};

/// The most that a tool holds in memory of a page, a command's output or a search.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub(crate) fn built_in(places: &Arc<Places>, kit: &Kit, trust: Trust) -> Vec<Tool> {
    let mut tools = files::tools(places, kit.secrets.clone());
    tools.extend([bash::tool(places.clone()), web::tool(kit.web.clone(), trust)]);
    tools.extend(kit.web.search.clone().map(search::tool));
    tools
}

/// Keeps work on files, or on long text, off the threads that serve the network.
async fn blocking(work: impl FnOnce() -> Output + Send + 'static) -> Output {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

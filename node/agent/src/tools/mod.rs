//! The tools that every host has.

mod capture;
mod command;
mod environment;
mod files;
mod folders;
mod html;
mod live_output;
pub(crate) mod mcp;
mod output_folder;
mod sandbox;
mod search;
mod skill;
mod web;
mod workplace;

use std::sync::Arc;

pub use command::ProcessGroup;
pub(crate) use command::with_bare_environment;
pub use environment::ToolEnvironment;
pub(crate) use folders::VisibleFolders;
pub use folders::holds_home;
pub use html::text as html_text;
pub use mcp::{AccessToken, McpLogin, McpServer, McpSettings};
pub use sandbox::check_sandbox;
pub use search::Search;
pub(crate) use skill::{load_skill, use_skill};
pub use web::{Web, decode_body, start_of_body};
pub use workplace::Workplace;

use crate::{Agent, Permissions, Tool};

/// The most that a tool holds in memory of a page, a command's output or a search.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// What a built-in tool is made from, for one turn.
pub(crate) struct ToolContext<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) folders: &'a Arc<VisibleFolders>,
    pub(crate) environment: &'a ToolEnvironment,
    pub(crate) permissions: &'a Permissions,
}

/// Declares each module and lists its tool. A module has a `NAME`, and a function `tool` that
/// returns `None` if the config lacks what the tool needs.
macro_rules! built_in_tools {
    ($($module:ident,)*) => {
        $(mod $module;)*

        /// The names that the owner's rules may use.
        pub(crate) const NAMES: &[&str] = &[$($module::NAME,)* skill::NAME];

        pub(crate) fn built_in(context: &ToolContext<'_>) -> Vec<Tool> {
            [$($module::tool(context)),*].into_iter().flatten().collect()
        }
    };
}

// In the order that models are sent them.
built_in_tools! {
    read_file,
    write_file,
    edit_file,
    list_files,
    search_files,
    bash,
    fetch_page,
    search_web,
}

/// Keeps work on files, or on long text, off the threads that serve the network.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

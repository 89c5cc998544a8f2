//! `search_web`, which exists once the config names a search service.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ToolContext;
use crate::{Concurrency, Tool, Trust};

pub(super) const NAME: &str = "search_web";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// What to look for
    query: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let search = context.environment.web.search.clone()?;
    let run = move |Arguments { query }, _| search.clone().find(query);
    let tool = Tool::new(NAME, "Search the web.", run).with(Trust::Full, Concurrency::Reads);
    // A query goes only to the service that the owner has chosen.
    Some(tool.harmless().reading(|_, _| Some("the results of a search".into())).giving_links())
}

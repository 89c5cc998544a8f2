//! `fetch_page`: a web page as text.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ToolContext;
use crate::{Concurrency, Tool, Trust};

pub(super) const NAME: &str = "fetch_page";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// An http or https address
    url: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let web = context.environment.web.clone();
    let trust = context.trust;
    let needs = if web.peer_sites.is_empty() { Trust::Full } else { Trust::Safe };
    let tool = Tool::new(NAME, "Read a web page as text.", move |Arguments { url }, _| {
        let web = web.clone();
        async move { web.fetch(&url, trust).await }
    });
    Some(tool.with(needs, Concurrency::Reads))
}

//! `fetch_page`: a web page as text.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ToolContext;
use crate::{Manner, Tool, Trust};

pub(super) const NAME: &str = "fetch_page";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// An http or https address
    url: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let web = context.kit.web.clone();
    let trust = context.trust;
    let needs = if web.peer_sites.is_empty() { Trust::Full } else { Trust::Safe };
    let tool = Tool::typed(NAME, "Read a web page as text.", move |Arguments { url }, _| {
        let web = web.clone();
        async move { web.fetch(&url, trust).await }
    });
    Some(tool.with(needs, Manner::Reads))
}

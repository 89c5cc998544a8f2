//! Finds mistakes in an agent's settings and in the rules under `safety`.

use std::path::Path;

use hansa_api::Problem;

use crate::{Agent, Safety, holds_home, text::is_named, tools};

/// Says so if a `rule` names no tool. `host_tools` are the names of those that the host adds.
pub fn unknown_tool(rule: &str, host_tools: &[&str]) -> Option<String> {
    let names = [tools::NAMES, host_tools].concat();
    let is_known = is_named(rule, "mcp*") || names.iter().any(|tool| is_named(tool, rule));
    let listed = names.join(" ");
    (!is_known)
        .then(|| format!("no tool is called {rule:?}; there are {listed}, and mcp__SERVER__TOOL"))
}

impl Agent {
    /// What in its settings cannot be what the owner meant. `host_tools` are the names of the tools
    /// that its host adds.
    pub fn faults(&self, home: &Path, host_tools: &[&str]) -> Vec<String> {
        let unknown = self.tools.names().filter_map(|rule| unknown_tool(rule, host_tools));
        let wide = holds_home(&self.workspace, home)
            .then(|| "its workspace holds the host's home, so its file tools are refused".into());
        unknown.chain(wide).collect()
    }
}

impl Safety {
    /// The entries that can match nothing. `host_tools` are the names of the tools that the host adds.
    pub fn warnings(&self, host_tools: &[&str]) -> Vec<Problem> {
        let tools = self.allow.tools.iter().chain(self.profiles.values().flatten());
        let unknown = tools.filter_map(|rule| unknown_tool(rule, host_tools));
        let is_name = |site: &&String| {
            let name = site.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/');
            !name.contains(['/', ' ']) && (!name.contains(':') || name.ends_with(']'))
        };
        let sites = self.allow.sites.iter().chain(self.unattended.sites.iter().flatten());
        let wrong = sites.filter(|site| !is_name(site));
        let wrong =
            wrong.map(|site| format!("{site:.100?} is no site; give a name, with no port or path"));
        unknown.chain(wrong).map(|why| Problem::new("safety", why)).collect()
    }
}

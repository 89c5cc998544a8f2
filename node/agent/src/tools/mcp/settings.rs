//! One entry of `mcp.servers`.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

/// How to reach a server: by a `command`, or at a `url`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct McpSettings {
    pub(super) command: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// The folder that the command starts in.
    pub cwd: Option<PathBuf>,
    pub(super) url: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    #[serde(rename = "type")]
    transport: Option<String>,
    disabled: bool,
    enabled: Option<bool>,
}

impl McpSettings {
    /// Whether the owner has turned it off, by either of the keys that other programs use.
    pub fn is_disabled(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let Self { command, args, env, cwd, url, headers, .. } = self;
        match (command, url) {
            (Some(_), None) if headers.is_empty() => {}
            (None, Some(_)) if args.is_empty() && env.is_empty() && cwd.is_none() => {}
            _ => {
                return Err("it takes either command, args, env and cwd, or url and headers".into());
            }
        }
        let Some(transport) = &self.transport else { return Ok(()) };
        match transport.trim().replace(['-', '_'], "").to_lowercase().as_str() {
            "stdio" | "local" if command.is_some() => Ok(()),
            "http" | "streamablehttp" | "remote" if url.is_some() => Ok(()),
            "sse" => Err("the old transport sse is not supported; set its type to http, and its \
                          url to the server's streamable HTTP address, which often ends in /mcp"
                .into()),
            _ => Err(format!(
                "its type is {transport:.40?}; write stdio with a command, or http with a url"
            )),
        }
    }
}

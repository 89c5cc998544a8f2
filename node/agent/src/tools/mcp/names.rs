//! Gives each MCP tool a name of its own that every model's API takes.

use std::collections::HashMap;

use hansa_protocol::Hash;

use crate::Tool;

/// The length that every API takes.
const MAX_CHARS: usize = 64;
const HASH_CHARS: usize = 12;

/// Names may be equal after this, even those of two servers' tools.
pub(super) fn fit(full_name: &str) -> String {
    let plain = full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    format!("{plain:.MAX_CHARS$}")
}

/// Ends each name that several tools share with a hash. `listed` holds each server's name and
/// tools. The hash does not depend on their order, so a session's history stays true.
pub(super) fn tell_apart(listed: &mut [(&str, Vec<Tool>)]) {
    let mut uses = HashMap::<_, usize>::new();
    for tool in listed.iter().flat_map(|(_, tools)| tools) {
        *uses.entry(tool.name.clone()).or_default() += 1;
    }
    for (server, tools) in listed {
        for tool in tools.iter_mut().filter(|tool| uses.get(&tool.name) > Some(&1)) {
            let hash = Hash::of(format!("{:?}", (&server, &tool.aliases))).to_string();
            let kept = MAX_CHARS - HASH_CHARS - 1;
            let own = format!("{:.kept$}_{hash:.HASH_CHARS$}", tool.name);
            tool.aliases.push(std::mem::replace(&mut tool.name, own));
        }
    }
}

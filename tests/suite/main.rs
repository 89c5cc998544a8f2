//! Real processes on real sockets. One binary, because linking each would take longer than it runs.
#![cfg(test)]

mod agents;
mod assistant;
mod automation;
#[cfg(target_os = "linux")]
mod backends;
mod backups;
mod channels;
mod chat;
#[cfg(target_os = "linux")]
mod coding_tools;
#[cfg(target_os = "linux")]
mod commands;
mod config;
mod config_docs;
mod console;
mod conversations;
mod crashes;
mod credits;
#[cfg(target_os = "linux")]
mod day;
mod delegation;
mod detached;
mod dialects;
mod discovery;
#[cfg(feature = "embedded")]
mod downloads;
mod editors;
#[cfg(feature = "embedded")]
mod embedded;
mod exports;
mod flows;
mod gateway;
mod grants;
mod guests;
mod history;
mod hostile;
mod imports;
mod install;
mod invites;
mod large_requests;
mod lasting;
mod later_releases;
#[cfg(not(any(
    feature = "assistant",
    feature = "backends",
    feature = "chats",
    feature = "documents",
    feature = "flows",
    feature = "speech"
)))]
mod left_out;
mod lending;
mod lifecycle;
mod lists;
mod logs;
mod mcp;
#[cfg(feature = "embedded")]
mod meaning;
mod membership;
mod memory;
mod mesh;
mod mixed_versions;
#[cfg(feature = "embedded")]
mod model_files;
mod models;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod networks;
mod oversight;
mod probes;
mod promises;
mod providers;
#[cfg(all(feature = "embedded", target_os = "linux"))]
mod real_servers;
mod recovery;
mod release_files;
mod releases;
mod rogue;
mod routing;
mod searches;
mod sessions;
mod shared_memory;
mod skill_routing;
mod skills;
mod speech;
mod spot_checks;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod tool_images;
mod tool_schemas;
mod unbilled;
mod untrusted;
mod users;
mod waiting;
mod web;
#[cfg(target_os = "linux")]
mod wrong_clock;

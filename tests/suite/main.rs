//! Real processes on real sockets. One binary, because linking each would take longer than it runs.
#![cfg(test)]

mod backups;
mod chat;
mod config;
mod crashes;
mod credits;
mod delegation;
mod detached;
mod discovery;
#[cfg(feature = "embedded")]
mod embedded;
mod exports;
mod hostile;
mod invites;
mod lifecycle;
mod membership;
mod models;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod networks;
mod recovery;
mod rogue;
mod routing;
#[path = "../support/mod.rs"]
mod support;
mod terminal;

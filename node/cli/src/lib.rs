//! The `hansa` command: a client of the gateway, plus what needs no running host.

mod acp;
mod advice;
mod agents;
mod approvals;
mod ask;
mod backup;
mod batch;
mod briefing;
mod channels;
mod chat;
mod client;
mod commands;
mod completion;
mod config;
#[cfg(feature = "assistant")]
mod connections;
mod context;
mod conversations;
mod council;
mod credits;
mod daemon;
mod demo;
mod destination;
mod exit;
mod export;
mod extensions;
#[cfg(feature = "flows")]
mod flows;
mod help;
mod keys;
mod launch;
mod ledger;
#[cfg(feature = "assistant")]
mod link;
mod logs;
mod markdown;
mod mcp;
mod members;
mod memory;
mod models;
#[cfg(feature = "assistant")]
mod monitors;
mod notes;
mod oversight;
mod pages;
mod peers;
mod runs;
mod schedules;
mod screen;
mod secrets;
mod service;
mod sessions;
mod setup;
mod share;
mod skills;
mod slash;
#[cfg(feature = "speech")]
mod speech;
mod spotcheck;
mod status;
mod tasks;
mod term;
mod usage;
mod users;
mod waiting;
mod web;
mod webhooks;
mod when;
mod workflows;

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context as _, Result};
use commands::{Cli, Command};
use context::Context;
use exit::{ExitWith, Reported};
pub use extensions::EXTENSIONS;
use hansa_config::Home;

/// Runs the command line, and returns 0 on success, 1 on failure and 2 on a usage error.
/// `launch` returns what its program does.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == hansa_documents::ARGUMENT) {
        return hansa_documents::serve();
    }
    own_program().into_iter().for_each(hansa_documents::isolate_in);
    let Err(error) = run(help::parse()) else { return ExitCode::SUCCESS };
    // Whoever was reading, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if let Some(ExitWith(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    } else if !error.is::<Reported>() {
        term::error(&advice::describe(&error));
    }
    ExitCode::FAILURE
}

/// On Linux, the link still leads to this program once an upgrade has replaced its file.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

fn run(Cli { home, json, command }: Cli) -> Result<()> {
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".hansa")));
    let home = Home::new(home.context("there is no home folder; pass --home DIR")?, EXTENSIONS)?;
    let mut runtime = match command {
        Command::Start(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let done = runtime.block_on(commands::run(&Context { home, json }, command));
    // A thread that is blocked on standard input must not keep the process alive.
    runtime.shutdown_background();
    done
}

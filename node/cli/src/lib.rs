//! The `hansa` command: a client of the gateway, plus what needs no running host.

mod args;
mod ask;
mod backup;
mod chat;
mod client;
mod config;
mod credits;
mod daemon;
mod demo;
mod export;
mod inspect;
mod ledger;
mod members;
mod peers;
mod setup;
mod term;
mod when;

use std::{io, process::ExitCode};

use anyhow::{Context as _, Result};
use args::{Cli, Command, Federation};
use clap::Parser;
use client::Client;
use hansa_host::{Home, RosterChange};
use serde::Serialize;

/// What every command is given.
struct Context {
    home: Home,
    json: bool,
}

/// A failure that the command has already described.
#[derive(Debug)]
struct Reported;

impl std::fmt::Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the command failed")
    }
}

impl std::error::Error for Reported {}

impl Context {
    /// Prints a result: as JSON if that was asked for, and otherwise as `human` words it.
    fn report<T: Serialize>(&self, value: &T, human: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { term::print_json(value) } else { term::print(&human(value)) }
    }

    fn client(&self) -> Result<Client> {
        Client::connect(&self.home)
    }
}

/// Runs the command line, and returns 0 on success, 1 on failure and 2 on a usage error.
pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // Whoever was reading, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<Reported>() {
        term::error(&format!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn run(Cli { home, json, command }: Cli) -> Result<()> {
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".hansa")));
    let home = Home::new(home.context("there is no home folder; pass --home DIR")?)?;
    let mut runtime = match command {
        Command::Start(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let done = runtime.block_on(dispatch(&Context { home, json }, command));
    // A thread that is blocked on standard input must not keep the process alive.
    runtime.shutdown_background();
    done
}

async fn dispatch(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::Demo { question, model } => demo::run(cx, &question.join(" "), &model).await,
        Command::Init { name } => daemon::init(cx, name.as_deref()),
        Command::Start(start) => daemon::start(cx, start).await,
        Command::Stop => daemon::stop(cx).await,
        Command::Status => inspect::status(cx).await,
        Command::Doctor => inspect::doctor(cx).await,
        Command::Token => inspect::token(cx),
        Command::Chat(to) => chat::run(cx, to).await,
        Command::Ask { text, to, detach } => ask::run(cx, &text, to, detach).await,
        Command::Tasks(tasks) => inspect::tasks(cx, tasks).await,
        Command::Federation(Federation::Create { name, allowance }) => {
            members::create(cx, name, allowance).await
        }
        Command::Invite(invite) => members::invite(cx, invite).await,
        Command::Join { code } => members::join(cx, &code).await,
        Command::Rejoin { address } => members::rejoin(cx, address).await,
        Command::Leave => members::leave(cx).await,
        Command::Revoke(member) => members::change(cx, RosterChange::Revoke, member).await,
        Command::Promote(member) => members::change(cx, RosterChange::Promote, member).await,
        Command::Demote(member) => members::change(cx, RosterChange::Demote, member).await,
        Command::Share(share) => peers::share(cx, share).await,
        Command::Unshare { kind, name } => peers::unshare(cx, &kind.offer(&name)).await,
        Command::Peers { all } => peers::list(cx, all).await,
        Command::Credits { all, change: None } => credits::show(cx, all).await,
        Command::Credits { change: Some(change), .. } => credits::change(cx, change).await,
        Command::Ledger(command) => ledger::run(cx, command).await,
        Command::Backup { file } => backup::backup(cx, &file),
        Command::Restore { file, force } => backup::restore(cx, &file, force).await,
        Command::Config(config) => config::run(cx, config).await,
    }
}

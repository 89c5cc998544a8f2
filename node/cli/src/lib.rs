//! The `hansa` command: a client of the gateway, plus what needs no running host.

mod agents;
mod args;
mod ask;
mod backup;
mod batch;
mod channels;
mod chat;
mod client;
mod config;
mod credits;
mod daemon;
mod demo;
mod export;
mod inspect;
mod keys;
mod launch;
mod ledger;
mod markdown;
mod mcp;
mod members;
mod memory;
mod notes;
mod oversight;
mod peers;
mod runs;
mod schedules;
mod screen;
mod secrets;
mod service;
mod sessions;
mod setup;
mod skills;
mod slash;
mod term;
mod web;
mod when;
mod workflows;

use std::{io, process::ExitCode};

use anyhow::{Context as _, Result};
use args::{Agent, Agents, Cli, Command, Federation, Gateway, Message, automation::Automation};
use clap::{CommandFactory, Parser};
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

/// The exit code of a program that the command ran, and which has spoken for itself.
#[derive(Debug)]
struct ExitWith(u8);

impl std::fmt::Display for ExitWith {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the program exited with {}", self.0)
    }
}

impl std::error::Error for ExitWith {}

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
/// `launch` returns what its program does.
pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // Whoever was reading, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if let Some(ExitWith(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    } else if !error.is::<Reported>() {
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
        Command::Stop | Command::Gateway(Gateway::Stop) => daemon::stop(cx).await,
        Command::Status
        | Command::Gateway(Gateway::Status)
        | Command::Federation(Federation::Status) => inspect::status(cx).await,
        Command::Doctor => inspect::doctor(cx).await,
        Command::Token => inspect::token(cx),
        Command::Key(command) => keys::run(cx, command).await,
        Command::Launch(launch) => launch::run(cx, launch).await,
        Command::Web { no_open } => web::run(cx, no_open).await,
        Command::Mcp => mcp::run(cx).await,
        Command::Chat(to) => chat::run(cx, to).await,
        Command::Ask(ask) => ask::run(cx, ask).await,
        Command::Message(Message::Send { message, to }) => {
            ask::run(cx, args::Ask { text: vec![message], to, files: Vec::new(), detach: false })
                .await
        }
        Command::Agents(command) => dispatch_agents(cx, command).await,
        Command::Automation(Automation::Schedule(command)) => schedules::run(cx, command).await,
        Command::Automation(Automation::Workflow(command)) => workflows::run(cx, command).await,
        Command::Automation(Automation::Batch(batch)) => batch::run(cx, batch).await,
        Command::Memory(command) => memory::run(cx, command).await,
        Command::Channels(command) => channels::run(cx, command).await,
        Command::Reload => agents::reload(cx).await,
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
        Command::Unshare { kind, name } => peers::unshare(cx, kind, &name).await,
        Command::Trust(trust) | Command::Federation(Federation::Trust(trust)) => {
            oversight::trust(cx, trust).await
        }
        Command::Federation(Federation::Peers) => peers::list(cx, false).await,
        Command::Peers { all } => peers::list(cx, all).await,
        Command::Credits { all, change: None } => credits::show(cx, all).await,
        Command::Credits { change: Some(change), .. } => credits::change(cx, change).await,
        Command::Ledger(command) => ledger::run(cx, command).await,
        Command::Backup { file } => backup::backup(cx, &file),
        Command::Restore { file, force } => backup::restore(cx, &file, force).await,
        Command::Config(config) => config::run(cx, config).await,
        Command::Service(command) => service::run(cx, command),
        Command::Completion { shell } => complete(shell),
    }
}

/// Through a buffer, because the library panics on a closed pipe.
fn complete(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hansa", &mut script);
    Ok(io::Write::write_all(&mut io::stdout(), &script)?)
}

async fn dispatch_agents(cx: &Context, command: Agents) -> Result<()> {
    match command {
        Agents::Agent(Agent::List) => agents::list(cx).await,
        Agents::Agent(Agent::Reload) => agents::reload(cx).await,
        Agents::Models => agents::models(cx).await,
        Agents::Usage { by, days } => agents::usage(cx, &by, days).await,
        Agents::Sessions(command) => sessions::run(cx, command).await,
        Agents::Skills(command) => skills::run(cx, command),
        Agents::Approvals => oversight::approvals(cx).await,
        Agents::Approve { id } => oversight::decide(cx, &id, true).await,
        Agents::Deny { id } => oversight::decide(cx, &id, false).await,
        Agents::Audit { peer, limit } => oversight::audit(cx, peer, limit).await,
        Agents::Pause => oversight::pause(cx).await,
        Agents::Resume => oversight::resume(cx).await,
        Agents::Secret(command) => secrets::run(cx, command).await,
    }
}

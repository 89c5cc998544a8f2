//! The list of commands. Each one's arguments and code are in its own module.

use std::{io, path::PathBuf};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use hansa_api::RosterChange;

#[cfg(feature = "flows")]
use crate::flows;
#[cfg(feature = "speech")]
use crate::speech;
use crate::{
    acp, agents, approvals, ask, backup, batch, briefing, channels, chat, config, context::Context,
    council, credits, daemon, demo, destination::Destination, keys, launch, ledger, logs, mcp,
    members, memory, models, oversight, peers, schedules, secrets, service, sessions, share,
    skills, spotcheck, status, tasks, usage, users, web, webhooks, workflows,
};
#[cfg(feature = "assistant")]
use crate::{connections, link, monitors};

/// A peer-to-peer node for AI agents: pool models with friends, and keep books that agree.
#[derive(Parser)]
#[command(name = "hansa", version, after_help = "New here? Run `hansa demo`, then `hansa chat`.")]
pub(crate) struct Cli {
    /// The host's folder [default: ~/.hansa]
    #[arg(long, global = true, env = "HANSA_HOME", value_name = "DIR", hide_env_values = true)]
    pub(crate) home: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Watch two temporary hosts form a federation, answer a question and settle it
    Demo(demo::Demo),
    /// Make the host's key and config, and print its node id
    Init(daemon::Init),
    /// Run the host
    Start(daemon::Start),
    /// Stop the host
    Stop,
    /// Show whether the host is running, and who it is
    Status,
    /// Look for problems, and say what to do about each
    Doctor,
    /// Print the running host's log
    Logs(logs::Logs),
    /// Print the owner's token for the gateway
    Token,
    /// Make, list or revoke API keys for other programs
    #[command(subcommand)]
    Key(keys::Command),
    /// Add, list, change or remove the other people who use this host
    #[command(subcommand)]
    User(users::Command),
    /// Run Claude Code, Codex, opencode or aider on a model of the federation
    Launch(launch::Launch),
    /// Open the console in a browser, with a link that works once
    Web(web::Web),
    /// Serve MCP on standard input and output
    Mcp,
    /// Serve an agent to an editor, by the Agent Client Protocol on standard input and output
    Acp(Destination),
    /// Talk with an agent
    Chat(Destination),
    /// Give an agent one task
    Ask(ask::AskArgs),
    /// Write down what is said in a recording
    #[cfg(feature = "speech")]
    Transcribe(speech::Transcribe),
    /// Speak a text into a sound file
    #[cfg(feature = "speech")]
    Speak(speech::Speak),
    /// Check, try or test a conversation flow
    #[command(subcommand)]
    #[cfg(feature = "flows")]
    Flow(flows::Command),
    /// List, show, wait for or cancel tasks
    #[command(subcommand)]
    Tasks(tasks::Tasks),
    /// List the agents, or read the config and the skills again
    #[command(subcommand)]
    Agent(agents::Agent),
    /// List the models that a task can name, here and on peers; or add, pull or remove one
    Models(models::Models),
    /// Show the tokens and the money used, what was earned, and what is left
    Usage(usage::Usage),
    /// List, show, export or clear conversations
    #[command(subcommand)]
    Sessions(sessions::Sessions),
    /// List, show or install skills
    #[command(subcommand)]
    Skills(skills::Skills),
    /// List the tool calls that wait for you
    Approvals(approvals::List),
    /// Let a waiting tool call run
    Approve(approvals::Approve),
    /// Refuse a waiting tool call
    Deny(approvals::Deny),
    /// List the newest tool calls, and who caused each
    Audit(oversight::Audit),
    /// Cancel every task, and take no more until `resume`
    Pause,
    /// Take tasks again
    Resume,
    /// Keep keys sealed, for the config to read as ${secret:NAME}
    #[command(subcommand)]
    Secret(secrets::Secret),
    /// Run a task, a workflow or a backup by the clock
    #[command(subcommand)]
    Schedule(schedules::Command),
    /// Get the day's events, unread mail and news each morning
    Briefing(briefing::Briefing),
    /// Watch pages and feeds, and start a task when one changes
    #[command(subcommand)]
    #[cfg(feature = "assistant")]
    Monitor(monitors::Command),
    /// List, test or log in to mail, calendars and other services
    #[command(subcommand)]
    #[cfg(feature = "assistant")]
    Connection(connections::Connection),
    /// Make a secret URL for a webhook
    #[command(subcommand)]
    Webhook(webhooks::Webhook),
    /// Share a file by a link that expires
    #[cfg(feature = "assistant")]
    Link(link::Link),
    /// Check, run and follow files of steps
    #[command(subcommand)]
    Workflow(workflows::Command),
    /// Have different models argue over a question, and choose an answer
    Council(council::Council),
    /// Put a file of prompts to every host that offers the model
    Batch(batch::Batch),
    /// Add, search, share and follow what agents remember
    #[command(subcommand)]
    Memory(memory::Memory),
    #[command(flatten)]
    Channels(channels::Command),
    /// Found a federation
    #[command(subcommand)]
    Federation(Federation),
    /// Print an invite that lets one host join
    Invite(members::Invite),
    /// Join a federation
    Join(members::Join),
    /// Get the roster and the books back, for a home that has only its key
    Rejoin(members::Rejoin),
    /// Leave the federation for good
    Leave,
    /// Put a member out for good
    Revoke(members::Member),
    /// Make a member an admin, who can invite and revoke
    Promote(members::Member),
    /// Make an admin a plain member
    Demote(members::Member),
    /// Set what a peer's tasks may touch, or list that for each peer
    Trust(oversight::TrustArgs),
    /// Offer a model, an agent, memory or a folder to the federation, or list what is offered
    Share(share::ShareArgs),
    /// Stop offering a model, an agent, memory or a folder
    Unshare(share::Unshare),
    /// List the other members, and what they offer
    Peers(peers::Peers),
    /// Show whether peers run the models that they bill for; or check, prove or clear that
    Spotcheck(spotcheck::Spotcheck),
    /// Show the balance, today's limits and each account; or change an account
    Credits(credits::CreditsArgs),
    /// List, show, export or verify the signed entries
    #[command(subcommand)]
    Ledger(ledger::Ledger),
    /// Write the whole home to one file, sealed with a passphrase (or $HANSA_PASSPHRASE)
    Backup(backup::Backup),
    /// Fill the home from a backup
    Restore(backup::Restore),
    /// Show, change or check hansa.json5
    #[command(subcommand)]
    Config(config::Config),
    /// Have the system start the host, and keep it running
    #[command(subcommand)]
    Service(service::Command),
    /// Print a script that completes commands in a shell
    Completion {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    // AgentFlyer's names for the commands above.
    #[command(subcommand, hide = true)]
    Gateway(Gateway),
    #[command(subcommand, hide = true)]
    Message(ask::Message),
    #[command(hide = true)]
    Reload,
}

#[derive(Subcommand)]
pub(crate) enum Gateway {
    Stop,
    Status,
}

#[derive(Subcommand)]
pub(crate) enum Federation {
    /// Found a federation, with this host as its first member
    Create(members::Create),
    #[command(hide = true)]
    Status,
    #[command(hide = true)]
    Peers,
    #[command(hide = true)]
    Trust(oversight::TrustArgs),
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(cx, args).await,
        Command::Init(args) => daemon::init(cx, args),
        Command::Start(args) => daemon::start(cx, args).await,
        Command::Stop | Command::Gateway(Gateway::Stop) => daemon::stop(cx).await,
        Command::Status
        | Command::Gateway(Gateway::Status)
        | Command::Federation(Federation::Status) => status::status(cx).await,
        Command::Doctor => status::doctor(cx).await,
        Command::Logs(args) => logs::run(cx, args).await,
        Command::Token => status::token(cx),
        Command::Key(command) => keys::run(cx, command).await,
        Command::User(command) => users::run(cx, command).await,
        Command::Launch(args) => launch::run(cx, args).await,
        Command::Web(args) => web::run(cx, args).await,
        Command::Acp(to) => acp::run(cx, to).await,
        Command::Mcp => mcp::run(cx).await,
        Command::Chat(to) => chat::run(cx, to).await,
        Command::Ask(args) => ask::run(cx, args).await,
        Command::Message(message) => ask::run(cx, message.into()).await,
        #[cfg(feature = "speech")]
        Command::Transcribe(args) => speech::transcribe(cx, args).await,
        #[cfg(feature = "speech")]
        Command::Speak(args) => speech::speak(cx, args).await,
        #[cfg(feature = "flows")]
        Command::Flow(command) => flows::run(cx, command).await,
        Command::Tasks(command) => tasks::run(cx, command).await,
        Command::Agent(agents::Agent::List) => agents::list(cx).await,
        Command::Agent(agents::Agent::Reload) | Command::Reload => agents::reload(cx).await,
        Command::Models(args) => models::run(cx, args).await,
        Command::Usage(args) => usage::run(cx, args).await,
        Command::Sessions(command) => sessions::run(cx, command).await,
        Command::Skills(command) => skills::run(cx, command),
        Command::Approvals(args) => approvals::list(cx, args).await,
        Command::Approve(call) => approvals::approve(cx, call).await,
        Command::Deny(call) => approvals::deny(cx, call).await,
        Command::Audit(args) => oversight::audit(cx, args).await,
        Command::Pause => oversight::pause(cx).await,
        Command::Resume => oversight::resume(cx).await,
        Command::Secret(command) => secrets::run(cx, command).await,
        Command::Schedule(command) => schedules::run(cx, command).await,
        Command::Council(args) => council::run(cx, args).await,
        Command::Briefing(args) => briefing::run(cx, args).await,
        #[cfg(feature = "assistant")]
        Command::Monitor(command) => monitors::run(cx, command).await,
        #[cfg(feature = "assistant")]
        Command::Connection(command) => connections::run(cx, command).await,
        Command::Webhook(command) => webhooks::run(cx, command).await,
        #[cfg(feature = "assistant")]
        Command::Link(args) => link::run(cx, args).await,
        Command::Workflow(command) => workflows::run(cx, command).await,
        Command::Batch(args) => batch::run(cx, args).await,
        Command::Memory(command) => memory::run(cx, command).await,
        Command::Channels(command) => channels::run(cx, command).await,
        Command::Federation(Federation::Create(args)) => members::create(cx, args).await,
        Command::Invite(args) => members::invite(cx, args).await,
        Command::Join(args) => members::join(cx, args).await,
        Command::Rejoin(args) => members::rejoin(cx, args).await,
        Command::Leave => members::leave(cx).await,
        Command::Revoke(member) => members::change(cx, RosterChange::Revoke, member).await,
        Command::Promote(member) => members::change(cx, RosterChange::Promote, member).await,
        Command::Demote(member) => members::change(cx, RosterChange::Demote, member).await,
        Command::Trust(args) | Command::Federation(Federation::Trust(args)) => {
            oversight::trust(cx, args).await
        }
        Command::Share(args) => share::share(cx, args).await,
        Command::Unshare(args) => share::unshare(cx, args).await,
        Command::Peers(args) => peers::list(cx, args.all).await,
        Command::Federation(Federation::Peers) => peers::list(cx, false).await,
        Command::Spotcheck(args) => spotcheck::run(cx, args).await,
        Command::Credits(args) => credits::run(cx, args).await,
        Command::Ledger(command) => ledger::run(cx, command).await,
        Command::Backup(args) => backup::backup(cx, args).await,
        Command::Restore(args) => backup::restore(cx, args).await,
        Command::Config(command) => config::run(cx, command).await,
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

//! The command line.

mod agents;
pub(crate) mod automation;
mod books;
pub(crate) mod memory;

use std::{path::PathBuf, time::Duration};

pub(crate) use agents::{Agent, Agents, Secret, Sessions, Skills, WhichSession};
pub(crate) use books::{Change, Format, Ledger};
use clap::{Args, Parser, Subcommand, ValueEnum};
use hansa_host::{Credits, NodeId, Price};

use crate::when;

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
    Demo {
        /// Your own question
        question: Vec<String>,
        /// The model: a Hugging Face repository, or a folder
        #[arg(long, default_value = crate::setup::EMBEDDED_MODEL)]
        model: String,
    },
    /// Make the host's key and config, and print its node id
    Init {
        /// What other members call this host [default: the machine's name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Run the host
    Start(Start),
    /// Stop the host
    Stop,
    /// Show whether the host is running, and who it is
    Status,
    /// Look for problems, and say what to do about each
    Doctor,
    /// Print the owner's token for the gateway
    Token,
    /// Make, list or revoke API keys for other programs
    #[command(subcommand)]
    Key(crate::keys::Command),
    /// Run Claude Code, Codex, opencode or aider on a model of the federation
    Launch(crate::launch::Launch),
    /// Open the console in a browser, with a link that works once
    Web {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Serve MCP on standard input and output
    Mcp,
    /// Talk with an agent
    Chat(Destination),
    /// Give an agent one task
    Ask(Ask),
    /// List, show, wait for or cancel tasks
    #[command(subcommand)]
    Tasks(Tasks),
    #[command(flatten)]
    Agents(Agents),
    #[command(flatten)]
    Automation(automation::Automation),
    /// Add, search, share and follow what agents remember
    #[command(subcommand)]
    Memory(memory::Memory),
    #[command(flatten)]
    Channels(crate::channels::Command),
    /// Found a federation
    #[command(subcommand)]
    Federation(Federation),
    /// Print an invite that lets one host join
    Invite(Invite),
    /// Join a federation
    Join {
        /// The invite; `-` reads it from standard input
        #[arg(required = true)]
        code: Vec<String>,
    },
    /// Get the roster and the books back, for a home that has only its key
    Rejoin {
        /// Any member's host, host:port or multiaddr [default: federation.peers]
        address: Option<String>,
    },
    /// Leave the federation for good
    Leave,
    /// Put a member out for good
    Revoke(Member),
    /// Make a member an admin, who can invite and revoke
    Promote(Member),
    /// Make an admin a plain member
    Demote(Member),
    /// Set what a peer's tasks may touch, or list that for each peer
    Trust(Trust),
    /// Offer a model, an agent, memory or a folder to the federation, or list what is offered
    Share(Share),
    /// Stop offering a model, an agent, memory or a folder
    Unshare {
        kind: Shared,
        /// GROUP/NAME for a model, the id for an agent, a partition's name, or the path of a folder
        name: String,
    },
    /// List the other members, and what they offer
    Peers {
        /// Include those who left or were revoked
        #[arg(long)]
        all: bool,
    },
    /// Show the balance, today's limits and each account; or change an account
    #[command(args_conflicts_with_subcommands = true)]
    Credits {
        /// Show every member's balance too
        #[arg(long)]
        all: bool,
        #[command(subcommand)]
        change: Option<Change>,
    },
    /// List, show, export or verify the signed entries
    #[command(subcommand)]
    Ledger(Ledger),
    /// Write the whole home to one file, sealed with a passphrase (or $HANSA_PASSPHRASE)
    Backup { file: PathBuf },
    /// Fill the home from a backup
    Restore {
        file: PathBuf,
        /// Set aside the host that is in the home now
        #[arg(long)]
        force: bool,
    },
    /// Show, change or check hansa.json5
    #[command(subcommand)]
    Config(Config),
    /// Have the system start the host, and keep it running
    #[command(subcommand)]
    Service(crate::service::Command),
    /// Print a script that completes commands in a shell
    Completion {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    // AgentFlyer's names for the commands above.
    #[command(subcommand, hide = true)]
    Gateway(Gateway),
    #[command(subcommand, hide = true)]
    Message(Message),
    #[command(hide = true)]
    Reload,
}

#[derive(Subcommand)]
pub(crate) enum Gateway {
    Stop,
    Status,
}

#[derive(Subcommand)]
pub(crate) enum Message {
    Send {
        #[arg(long, short)]
        message: String,
        #[command(flatten)]
        to: Destination,
    },
}

#[derive(Args)]
pub(crate) struct Ask {
    /// The task; `-` reads it from standard input
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    #[command(flatten)]
    pub(crate) to: Destination,
    /// A text, an image or any other file for the agent; may be repeated
    #[arg(long = "file", value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// Print the task's id and return; `tasks wait` collects the answer later
    #[arg(long)]
    pub(crate) detach: bool,
}

#[derive(Args)]
pub(crate) struct Trust {
    #[arg(requires = "level")]
    pub(crate) peer: Option<String>,
    #[arg(ignore_case = true)]
    pub(crate) level: Option<Level>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Level {
    /// No tool
    None,
    /// Read its own workspace, the agent's skills and the shared folders
    #[value(aliases = ["readonly", "read_only"])]
    ReadOnly,
    /// Also write its workspace, fetch web.peerSites, and run commands in the sandbox
    Safe,
    /// All that the agent may use, which equals a shell as you
    Full,
    /// Whatever federation.economy.peerToolPolicy says
    Default,
}

#[derive(Args, Default)]
pub(crate) struct Start {
    /// The gateway's port, in place of gateway.port
    #[arg(long)]
    pub(crate) port: Option<u16>,
    /// Where the gateway listens, in place of gateway.bind
    #[arg(long, ignore_case = true)]
    pub(crate) bind: Option<Bind>,
    /// Run in the background, and log to hansa.log in the home
    #[arg(long)]
    pub(crate) detach: bool,
    /// Stop when standard input closes, so that the host cannot outlive its parent
    #[arg(long, hide = true, conflicts_with = "detach")]
    pub(crate) tethered: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Bind {
    /// This machine only
    Loopback,
    /// Every network that this machine is on, without encryption
    Local,
    /// This machine and its tailnet
    Tailscale,
}

impl From<Bind> for hansa_host::Bind {
    fn from(bind: Bind) -> Self {
        match bind {
            Bind::Loopback => Self::Loopback,
            Bind::Local => Self::Local,
            Bind::Tailscale => Self::Tailscale,
        }
    }
}

#[derive(Args, Clone)]
pub(crate) struct Destination {
    /// The agent, here or on a peer
    #[arg(long)]
    pub(crate) agent: Option<String>,
    /// The model, as GROUP/NAME or a tier, here or on a peer
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// The skill to follow, here or on a peer
    #[arg(long)]
    pub(crate) skill: Option<String>,
    /// The member that must do the work: its name, its node id, or a unique prefix
    #[arg(long)]
    pub(crate) peer: Option<String>,
    /// The conversation to continue
    #[arg(long)]
    pub(crate) session: Option<String>,
    /// The most that a task may cost, in FC
    #[arg(long, value_name = "FC")]
    pub(crate) max_credits: Option<Credits>,
}

#[derive(Subcommand)]
pub(crate) enum Tasks {
    /// The newest tasks, both this host's and those that it served
    List {
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// One task, with its answer
    Show {
        /// The task's id, or a unique prefix
        id: String,
    },
    /// Wait for a task to end, and print what `ask` would have
    Wait {
        /// The task's id, or a unique prefix
        id: String,
    },
    /// Stop a running task
    Cancel {
        /// The task's id, or a unique prefix
        id: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Federation {
    /// Found a federation, with this host as its first member
    Create {
        name: String,
        /// What each member starts with, in FC. It can never change [default: 1000]
        #[arg(long, value_name = "FC")]
        allowance: Option<Credits>,
    },
    #[command(hide = true)]
    Status,
    #[command(hide = true)]
    Peers,
    #[command(hide = true)]
    Trust(Trust),
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Invite {
    /// How long it works, such as 30m, 1h or 7d
    #[arg(long, default_value = "1h", value_parser = when::duration)]
    pub(crate) expires: Duration,
    /// The one node id that may use it
    #[arg(long = "for", value_name = "NODE_ID")]
    pub(crate) only_for: Option<NodeId>,
    #[command(subcommand)]
    pub(crate) open: Option<OpenInvites>,
}

#[derive(Subcommand)]
pub(crate) enum OpenInvites {
    /// The invites that could still be used
    List,
    /// Void an invite
    Cancel {
        /// Its id, or the invite itself
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct Member {
    /// The member's name, its node id, or a unique prefix
    pub(crate) peer: String,
    /// Act with the founder's powers, from any member
    #[arg(long, value_name = "FILE")]
    pub(crate) recovery_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Share {
    #[arg(requires = "name")]
    pub(crate) kind: Option<Shared>,
    /// GROUP/NAME for a model, the id for an agent, a partition's name, or the path of a folder
    pub(crate) name: Option<String>,
    /// FC per million input and output tokens [default: 1,4]
    #[arg(long, value_name = "IN,OUT", requires = "kind")]
    pub(crate) price: Option<Price>,
    /// Charge nothing
    #[arg(long, conflicts_with = "price", requires = "kind")]
    pub(crate) free: bool,
    /// Offer it only to this member; may be repeated
    #[arg(long, value_name = "PEER", requires = "kind")]
    pub(crate) with: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Shared {
    Model,
    Agent,
    Memory,
    Folder,
}

#[derive(Subcommand)]
pub(crate) enum Config {
    /// Print the settings in force, with secrets hidden
    Show {
        /// Only this dotted key
        key: Option<String>,
    },
    /// Set one key, and keep the file's comments
    Set {
        /// A dotted key, such as gateway.port or agents.0.model
        key: String,
        /// A JSON5 value, or plain text
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Open the file in $VISUAL or $EDITOR, then check it
    Edit,
    /// Report errors and warnings; exits 1 on an error
    Check,
}

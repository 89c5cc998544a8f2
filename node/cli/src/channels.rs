//! `channels` and `pair`.

use anyhow::Result;
use clap::Subcommand;
use hansa_api::{ChannelReport, PairedChat, PairingRequest, Pairings};
use serde_json::{Value, json};

use crate::{context::Context, term};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show how each chat channel stands, or send through one
    Channels {
        #[command(subcommand)]
        action: Option<Action>,
    },
    /// Let a chat in by its code, or shut one out
    #[command(subcommand)]
    Pair(Pair),
}

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Send text to a chat
    Send {
        /// The chat, such as telegram:42, or `logs`
        to: String,
        /// The text, or - to read standard input
        #[arg(required = true)]
        text: Vec<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Pair {
    /// List the chats that wait with a code, and those that are paired
    List,
    /// Let in the chat that was told this code
    Approve { code: String },
    /// Turn it away
    Deny { code: String },
    /// Shut out a paired chat, such as telegram:42
    Remove { chat: String },
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    let client = cx.client()?;
    match command {
        Command::Channels { action: None } => {
            cx.report(&client.get(&["channels"]).await?, |all: &Vec<_>| channels(all))
        }
        Command::Channels { action: Some(Action::Send { to, text }) } => {
            let message = json!({ "to": to, "text": term::text_or_stdin(&text)? });
            let sent: Value = client.post(&["channels", "send"], &message).await?;
            cx.report(&sent, |_| format!("sent to {to}"))
        }
        Command::Pair(Pair::List) => cx.report(&client.get(&["pairings"]).await?, pairings),
        Command::Pair(Pair::Approve { code }) => {
            let request: PairingRequest = client.post(&["pairings", &code, "approve"], &()).await?;
            cx.report(&request, |request| format!("paired {}", request.chat))?;
            term::hint("everyone in that chat can now use your agent, and approve its tool calls");
            Ok(())
        }
        Command::Pair(Pair::Deny { code }) => {
            let request: PairingRequest = client.post(&["pairings", &code, "deny"], &()).await?;
            cx.report(&request, |request| format!("denied {}", request.chat))
        }
        Command::Pair(Pair::Remove { chat }) => {
            let removed: PairedChat = client.delete(&["pairings", &chat]).await?;
            cx.report(&removed, |removed| format!("removed {}", removed.chat))
        }
    }
}

fn channels(all: &[ChannelReport]) -> String {
    if all.is_empty() {
        return "no channel is enabled; see `hansa config show channels`".into();
    }
    let rows = all.iter().cloned().map(|channel| {
        [
            channel.name,
            term::word(channel.state),
            channel.bot.unwrap_or_default(),
            if channel.allowed.is_empty() {
                "paired chats only".into()
            } else {
                channel.allowed.join(", ")
            },
            channel.problem.or(channel.send_problem).unwrap_or_default(),
        ]
    });
    term::table(["CHANNEL", "STATE", "BOT", "ALLOWED", "PROBLEM"], rows)
}

fn pairings(Pairings { waiting, paired, .. }: &Pairings) -> String {
    if waiting.is_empty() && paired.is_empty() {
        return "no chat is paired or waiting; write to the bot to get a code".into();
    }
    let waiting = waiting.iter().cloned().map(|request| {
        let state = format!("waits until {}", term::time(request.expires_at));
        [request.chat, request.asked_by, request.code, state]
    });
    let paired = paired.iter().cloned().map(|chat| {
        [chat.chat, chat.asked_by, String::new(), format!("paired {}", term::time(chat.paired_at))]
    });
    term::table(["CHAT", "ASKED BY", "CODE", "STATE"], waiting.chain(paired))
}

//! `sessions list|show|export|clear`.

use anyhow::Result;
use clap::{Args, Subcommand};
use hansa_api::SessionReport;
use hansa_models::Message;
use hansa_protocol::Principal;
use reqwest::Method;
use serde_json::Value;

use crate::{
    client::{self, Client},
    context::Context,
    term,
};

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// The sessions that grew last
    List {
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Every message of a session
    Show {
        #[command(flatten)]
        which: WhichSession,
        /// Print one message per line, as JSON
        #[arg(long)]
        jsonl: bool,
    },
    /// The same as `show --jsonl`
    Export(WhichSession),
    /// Delete a session
    Clear(WhichSession),
}

#[derive(Args, serde::Serialize)]
pub(crate) struct WhichSession {
    /// The session's name, or a unique prefix
    name: String,
    /// Its agent, if several have a session of that name
    #[arg(long)]
    agent: Option<String>,
    /// The member whose session it is
    #[arg(long)]
    peer: Option<String>,
}

pub(crate) async fn run(cx: &Context, command: Sessions) -> Result<()> {
    let client = cx.client()?;
    match command {
        Sessions::List { limit } => {
            let sessions: Vec<_> = client.query(&["sessions"], &[("limit", limit)]).await?;
            cx.report(&sessions, |sessions| list(sessions))
        }
        Sessions::Show { which, jsonl: false } => {
            let messages: Vec<Message> = client.query(&["session"], &which).await?;
            cx.report(&messages, |messages| {
                messages.iter().map(show).collect::<Vec<_>>().join("\n\n")
            })
        }
        Sessions::Show { which, .. } | Sessions::Export(which) => export(&client, &which).await,
        Sessions::Clear(which) => {
            let cleared =
                client::reply::<Value>(client.request(Method::DELETE, &["session"])?.query(&which));
            cx.report(&cleared.await?, |_| "cleared".into())
        }
    }
}

async fn export(client: &Client, which: &WhichSession) -> Result<()> {
    let messages: Vec<Value> = client.query(&["session"], which).await?;
    messages.iter().try_for_each(|message| term::print(&term::safe_json(&message.to_string())))
}

fn list(sessions: &[SessionReport]) -> String {
    if sessions.is_empty() {
        return "no sessions yet".into();
    }
    let rows =
        sessions.iter().map(|SessionReport { name, agent, peer, grant, turns, updated_at }| {
            let principal =
                grant.as_ref().map(|grant| &grant.principal).filter(|it| **it != Principal::Owner);
            [
                name.clone(),
                agent.clone(),
                peer.clone().or(principal.map(Principal::to_string)).unwrap_or("you".into()),
                turns.to_string(),
                term::time(*updated_at),
            ]
        });
    term::table(["SESSION", "AGENT", "WHOSE", "TURNS", "LAST"], rows)
}

/// The text is indented, so that none of it can pass for another message.
fn show(message: &Message) -> String {
    let calls = message.calls().into_iter().map(|call| format!("{} {}", call.name, call.arguments));
    let text = message.text();
    let lines = text
        .lines()
        .map(str::to_owned)
        .chain(calls.map(|call| format!("→ {}", term::one_line(&call))));
    format!("{}:\n  {}", message.role, lines.collect::<Vec<_>>().join("\n  "))
}

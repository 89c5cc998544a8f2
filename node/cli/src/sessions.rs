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
    pages::{self, PageOrAll, WhichPage},
    term,
};

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// The sessions that grew last
    List(WhichPage),
    /// The messages of a session
    Show {
        #[command(flatten)]
        which: WhichSession,
        /// Print one message per line, as JSON
        #[arg(long)]
        jsonl: bool,
        #[command(flatten)]
        page: PageOrAll,
    },
    /// The same as `show --jsonl`
    Export {
        #[command(flatten)]
        which: WhichSession,
        #[command(flatten)]
        page: PageOrAll,
    },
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
        Sessions::List(page) => {
            pages::report(cx, &client.page(&["sessions"], &(), &page).await?, list)
        }
        Sessions::Show { which, jsonl: false, page } => {
            pages::report(cx, &client.page(&["session"], &which, &page).await?, |messages| {
                messages.iter().map(show).collect::<Vec<_>>().join("\n\n")
            })
        }
        Sessions::Show { which, page, .. } | Sessions::Export { which, page } => {
            export(&client, &which, &page).await
        }
        Sessions::Clear(which) => {
            let cleared =
                client::reply::<Value>(client.request(Method::DELETE, &["session"])?.query(&which));
            cx.report(&cleared.await?, |_| "cleared".into())
        }
    }
}

async fn export(client: &Client, which: &WhichSession, page: &PageOrAll) -> Result<()> {
    let messages = client.page::<Value>(&["session"], which, page).await?;
    for message in messages.rows {
        term::print(&term::safe_json(&message.to_string()))?;
    }
    pages::hint_next(messages.next);
    Ok(())
}

fn list(sessions: &[SessionReport]) -> String {
    if sessions.is_empty() {
        return "no sessions yet".into();
    }
    let rows = sessions.iter().map(
        |SessionReport { name, agent, peer, grant, turns, updated_at, .. }| {
            let principal =
                grant.as_ref().map(|grant| &grant.principal).filter(|it| **it != Principal::Owner);
            [
                name.clone(),
                agent.clone(),
                peer.clone().or(principal.map(Principal::to_string)).unwrap_or("you".into()),
                turns.to_string(),
                term::time(*updated_at),
            ]
        },
    );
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

//! `key create|list|revoke`.

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use hansa_api::{self as api, KeyReport, NewKey};
use hansa_protocol::{Credits, Trust};

use crate::{context::Context, term};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a key, and print it once
    Create {
        /// What usage, tasks and the audit call it
        name: String,
        /// What it opens
        #[arg(long, ignore_case = true, default_value = "models")]
        scope: Scope,
        /// What its tasks may touch: none, read-only, safe or full [default: full]
        #[arg(long, value_name = "LEVEL")]
        trust: Option<Trust>,
        /// The most requests in a minute [default: 600]
        #[arg(long, value_name = "N")]
        rate: Option<u32>,
        /// The most that it may pay peers in a UTC day [default: only the host's limits]
        #[arg(long, value_name = "FC")]
        budget: Option<Credits>,
    },
    /// The keys, and what each has spent today
    List,
    /// Void a key, and cancel its tasks
    Revoke { name: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scope {
    /// The models, under /v1
    Models,
    /// The agents too, with their tools, and /mcp and /a2a
    Agents,
    /// /metrics, and each GET under /api
    Read,
    /// Only /metrics
    Metrics,
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    let client = cx.client()?;
    match command {
        Command::Create { name, scope, trust, rate, budget } => {
            let scope = match scope {
                Scope::Models => api::Scope::Models,
                Scope::Agents => api::Scope::Agents,
                Scope::Read => api::Scope::Read,
                Scope::Metrics => api::Scope::Metrics,
            };
            let new = NewKey { name, scope, trust, rate, budget_micro: budget };
            let made: KeyReport = client.post(&["keys"], &new).await?;
            cx.report(&made, |made| made.key.clone().unwrap_or_default())?;
            term::hint("it is not shown again; only its hash is stored");
            Ok(())
        }
        Command::List => cx.report(&client.get::<Vec<_>>(&["keys"]).await?, |keys| list(keys)),
        Command::Revoke { name } => {
            let revoked: KeyReport = client.delete(&["keys", &name]).await?;
            cx.report(&revoked, |key| format!("revoked {}", key.name))
        }
    }
}

fn list(keys: &[KeyReport]) -> String {
    if keys.is_empty() {
        return "no keys; `hansa key create NAME` makes one".into();
    }
    let rows = keys.iter().map(|key| {
        [
            key.name.clone(),
            key.trust.map_or(term::word(key.scope), |trust| {
                format!("{} ({})", term::word(key.scope), trust.word())
            }),
            format!("{} a minute", key.rate),
            key.budget_micro.map_or("-".into(), |budget| budget.to_string()),
            key.spent_micro.to_string(),
            key.held_micro.to_string(),
            term::time(key.created_at),
        ]
    });
    term::table(["KEY", "SCOPE", "RATE", "DAILY BUDGET", "SPENT TODAY", "HELD", "MADE"], rows)
}

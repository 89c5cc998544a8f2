//! `audit`, `pause`, `resume` and `trust`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use hansa_api::{AuditEntry, Cause, Status, TrustReport};
use hansa_gateway::api::Trusting;
use hansa_protocol::{Principal, Trust};
use serde_json::json;

use crate::{
    context::Context,
    pages::{self, WhichPage},
    term,
};

#[derive(Args)]
#[command(mut_arg("limit", |limit| limit.default_value("50")))]
pub(crate) struct Audit {
    /// Only those that this member caused
    #[arg(long)]
    peer: Option<String>,
    /// Those of this user, in place of yours
    #[arg(long, conflicts_with = "peer")]
    user: Option<String>,
    #[command(flatten)]
    page: WhichPage,
}

#[derive(Args)]
pub(crate) struct TrustArgs {
    #[arg(requires = "level")]
    peer: Option<String>,
    #[arg(ignore_case = true)]
    level: Option<Level>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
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

pub(crate) fn caused_by(cause: &Cause) -> String {
    match (&cause.peer, &cause.key, cause.grant.as_ref().map(|grant| &grant.principal)) {
        (Some(peer), ..) => format!("peer {peer}"),
        (_, Some(key), _) => format!("key {key}"),
        (.., None | Some(Principal::Owner)) => "you".into(),
        (.., Some(other)) => other.to_string(),
    }
}

pub(crate) async fn audit(cx: &Context, audit: Audit) -> Result<()> {
    let calls = cx
        .client()?
        .page(&["audit"], &[("peer", audit.peer), ("user", audit.user)], &audit.page)
        .await?;
    let rows =
        calls.rows.iter().map(|AuditEntry { at, cause, tool, arguments, outcome, .. }| {
            let task = format!("{:.8}", cause.task_id.to_string());
            let agent = cause.agent.clone();
            [
                term::time(*at),
                task,
                caused_by(cause),
                agent,
                tool.clone(),
                outcome.clone(),
                format!("{arguments:.80}"),
            ]
        });
    pages::report(cx, &calls, |calls| match calls {
        [] => "no tool has been called".into(),
        _ => term::table(["WHEN", "TASK", "FOR", "AGENT", "TOOL", "OUTCOME", "ARGUMENTS"], rows),
    })
}

pub(crate) async fn pause(cx: &Context) -> Result<()> {
    cx.client()?.post::<Status>(&["pause"], &()).await?;
    cx.report(&json!({ "paused": true }), |_| {
        "paused: every task is cancelled, and none starts until `hansa resume`".into()
    })
}

pub(crate) async fn resume(cx: &Context) -> Result<()> {
    cx.client()?.post::<Status>(&["resume"], &()).await?;
    cx.report(&json!({ "paused": false }), |_| "resumed".into())
}

pub(crate) async fn trust(cx: &Context, args: TrustArgs) -> Result<()> {
    let client = cx.client()?;
    let describe = |report: &TrustReport| {
        format!("{}{}", report.level.word(), if report.is_default { " (the default)" } else { "" })
    };
    let Some((peer, level)) = args.peer.zip(args.level) else {
        let all: Vec<TrustReport> = client.get(&["trust"]).await?;
        let rows = all.iter().map(|report| [report.peer.clone(), describe(report)]);
        return cx.report(&all, |_| term::table(["PEER", "TRUST"], rows));
    };
    let level = match level {
        Level::None => Some(Trust::None),
        Level::ReadOnly => Some(Trust::ReadOnly),
        Level::Safe => Some(Trust::Safe),
        Level::Full => Some(Trust::Full),
        Level::Default => None,
    };
    let set: TrustReport = client.post(&["trust"], &Trusting { peer, level }).await?;
    cx.report(&set, |set| format!("{}: {}", set.peer, describe(set)))?;
    if set.level == Trust::Full {
        term::warn(&format!(
            "full trust equals a shell as you: {}'s tasks can do all that your agent can",
            set.peer
        ));
    }
    Ok(())
}

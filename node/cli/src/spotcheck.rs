//! `spotcheck`: whether peers run the models that they bill for.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use clap::{ArgGroup, Args};
use hansa_api::{Recheck, SpotCheck};
use hansa_gateway::api::{EvidenceFile, WhichModel, WhichOffer, WhichPeer};
use serde_json::json;

use crate::{context::Context, term};

#[derive(Args)]
#[command(group(ArgGroup::new("action")), group(ArgGroup::new("by_model").args(["probe", "clear", "evidence", "own"])))]
pub(crate) struct Spotcheck {
    /// Only this member's offers
    peer: Option<String>,
    /// First run the checks that are due
    #[arg(long, group = "action")]
    now: bool,
    /// First order and check a few made-up prompts, which any member may see. That is a weaker test
    #[arg(long, group = "action", requires = "peer")]
    probe: bool,
    /// Forget what was found, so that a failed offer is used again
    #[arg(long, group = "action", requires = "peer")]
    clear: bool,
    /// Write the tasks that missed to a new, signed file. It holds their prompts
    #[arg(long, group = "action", requires = "peer", value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// Check a file of evidence again, on this host's copy of the model
    #[arg(long, group = "action", conflicts_with = "peer", value_name = "FILE")]
    verify: Option<PathBuf>,
    /// Check this host's own shared models, as a client would
    #[arg(long = "self", group = "action", conflicts_with = "peer")]
    own: bool,
    /// With --probe, --clear, --evidence or --self: only this model
    #[arg(long, requires = "by_model")]
    model: Option<String>,
}

pub(crate) async fn run(cx: &Context, args: Spotcheck) -> Result<()> {
    let client = cx.client()?;
    let route = |action| ["spot-checks", action];
    let offer =
        WhichOffer { peer: args.peer.clone().unwrap_or_default(), model: args.model.clone() };
    if let Some(path) = &args.evidence {
        let file: EvidenceFile = client.post(&route("evidence"), &offer).await?;
        save(path, &file.text).with_context(|| format!("{} cannot be written", path.display()))?;
        let saved = format!(
            "wrote {}; it holds prompts and answers, so send it only to someone who may read them",
            path.display()
        );
        return cx.report(&json!({ "path": path }), |_| saved);
    } else if let Some(path) = &args.verify {
        let name = path.display().to_string();
        let text = term::read_text(
            File::open(path).with_context(|| format!("{name} cannot be read"))?,
            &name,
        )?;
        let report: Recheck = client.post(&route("verify"), &EvidenceFile { text }).await?;
        return cx.report(&report, recheck);
    } else if args.own {
        let reports: Vec<Recheck> =
            client.post(&route("self"), &WhichModel { model: args.model }).await?;
        return cx.report(&reports, |all| Vec::from_iter(all.iter().map(recheck)).join("\n\n"));
    }
    let reports: Vec<SpotCheck> = if args.now {
        client.post(&route("run"), &WhichPeer { peer: args.peer }).await?
    } else if args.probe || args.clear {
        client.post(&route(if args.probe { "probe" } else { "clear" }), &offer).await?
    } else {
        client.query(&["spot-checks"], &WhichPeer { peer: args.peer }).await?
    };
    cx.report(&reports, |reports| describe(reports))
}

/// It is never seen half written, is for its owner only, and replaces nothing.
fn save(path: &Path, text: &str) -> Result<()> {
    let mut draft =
        tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    Ok(draft.persist_noclobber(path).map(drop).map_err(|refused| refused.error)?)
}

pub(crate) fn describe(reports: &[SpotCheck]) -> String {
    if reports.is_empty() {
        return "there is no offer to check".into();
    }
    let rows = reports.iter().map(|it| {
        let stated = [&it.engine, &it.quantization, &it.digest].into_iter().flatten().cloned();
        let limit = (it.traces.as_deref() == Some("text")).then(|| "(tool calls untraced)".into());
        [
            it.peer.clone(),
            it.model.clone(),
            it.verdict.to_string(),
            it.checked.to_string(),
            it.misses.to_string(),
            untraced(it).unwrap_or_default(),
            Vec::from_iter(stated.chain(limit)).join(" "),
        ]
    });
    let header = ["PEER", "MODEL", "VERDICT", "CHECKED", "MISSES", "NO TRACE", "SAYS IT RUNS"];
    let mut text = term::table(header, rows) + "\n";
    for it in reports {
        let due = if it.due > 0 { format!("; {} due", it.due) } else { String::new() };
        text += &format!(
            "\n{}",
            term::one_line(&format!("{}@{}: {}{due}", it.model, it.peer, it.reason))
        );
    }
    text
}

/// Such as `passing (12 checked, 8% no trace)`.
pub(crate) fn brief(report: &SpotCheck) -> String {
    match untraced(report) {
        Some(share) => format!("{} ({} checked, {share} no trace)", report.verdict, report.checked),
        None => report.verdict.to_string(),
    }
}

fn untraced(report: &SpotCheck) -> Option<String> {
    (report.tasks > 0)
        .then(|| format!("{}%", report.untraced.saturating_mul(100).div_ceil(report.tasks)))
}

fn recheck(report: &Recheck) -> String {
    let Recheck { peer, model, checked, misses, .. } = report;
    let mut lines = vec![format!("{model}@{peer}: {misses} of {checked} tasks missed")];
    if *checked > 0 {
        let copy = if report.same_copy {
            "the copy that it states"
        } else {
            "a copy that may not be the one it states, so a miss proves less"
        };
        lines.push(format!("checked by {}, with {copy}", report.checked_by.join(" and ")));
    }
    if report.checked_by.iter().any(|copy| copy.ends_with(&format!("@{peer}"))) {
        lines.push("that is the same host, so this cannot show a wrong file or template".into());
    }
    lines.extend(report.reasons.iter().cloned());
    lines.extend(report.said_by.iter().map(|accuser| {
        format!("{peer} has signed for each task; {accuser} picked them, so they do not show how common misses are")
    }));
    Vec::from_iter(lines.iter().map(|line| term::one_line(line))).join("\n  ")
}

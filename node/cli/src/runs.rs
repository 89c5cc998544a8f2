//! Following and showing the runs of workflows, schedules and webhooks.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context as _, Result, bail};
use hansa_api::{Approval, RunReport, RunStatus, StepReport};
use hansa_protocol::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    approvals,
    client::Client,
    context::Context,
    exit::Reported,
    pages::{self, WhichPage},
    term,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn started(
    cx: &Context,
    client: &Client,
    run: RunReport,
    detach: bool,
) -> Result<()> {
    if !detach {
        return follow(cx, client, run, true).await;
    }
    cx.report(&run, |run| run.run_id.to_string())?;
    term::hint(&format!("`hansa workflow wait {:.8}` gives the result", run.run_id.to_string()));
    Ok(())
}

/// Tells of each step as it ends, and prints the result. Ctrl-C cancels a run that `is_own`.
pub(crate) async fn follow(
    cx: &Context,
    client: &Client,
    mut run: RunReport,
    is_own: bool,
) -> Result<()> {
    let id = run.run_id.to_string();
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut shown = HashSet::new();
    let mut asked = HashSet::new();
    let lost = || format!("lost sight of the run (`hansa workflow wait {id:.8}` finds it again)");
    let [look, wait, cancel]: [&[&str]; 3] =
        [&["runs", &id], &["runs", &id, "wait"], &["runs", &id, "cancel"]];
    loop {
        for step in run.steps.iter().filter(|step| step.ended_at.is_some() && !cx.json) {
            if shown.insert(label(step)) {
                let [label, status, host, time, cost, _] = cells(step);
                let parts = [format!("{label}: {status}"), host, time, cost];
                let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
                term::hint(&term::one_line(&parts.join(" · ")));
            }
        }
        if run.ended_at.is_some() {
            return finish(cx, &run);
        }
        ask_for_approvals(client, &run, &mut asked, &mut interrupts).await.with_context(lost)?;
        let next = async {
            match tokio::time::timeout(POLL_INTERVAL, client.get(wait)).await {
                Ok(ended) => ended,
                Err(_) => client.get(look).await,
            }
        };
        run = tokio::select! {
            next = next => next.with_context(lost)?,
            _ = interrupts.recv() => match is_own {
                true => client.post(cancel, &()).await?,
                false => bail!("the run goes on; `hansa workflow cancel {id:.8}` stops it"),
            },
        };
    }
}

async fn ask_for_approvals(
    client: &Client,
    run: &RunReport,
    asked: &mut HashSet<String>,
    interrupts: &mut Signal,
) -> Result<()> {
    for Approval { id, cause, tool, arguments, .. } in client.get::<Vec<_>>(&["approvals"]).await? {
        let is_ours = cause.task_id == run.run_id
            || run.steps.iter().any(|step| step.task_id == Some(cause.task_id));
        if is_ours && asked.insert(id.clone()) {
            let call = term::one_line(&format!("{tool}: {arguments}"));
            approvals::prompt(client, &id, &call, interrupts.recv()).await?;
        }
    }
    Ok(())
}

fn finish(cx: &Context, run: &RunReport) -> Result<()> {
    cx.report(run, |run| run.text.clone())?;
    run.undelivered.iter().for_each(|why| term::warn(&format!("it was not sent to {why}")));
    run.error.iter().for_each(|why| term::error(why));
    if !cx.json {
        let status = term::word(run.status);
        let id = run.run_id.to_string();
        term::hint(&format!("{status} · cost {} · run {id:.8}", run.cost_micro));
    }
    Ok((run.status == RunStatus::Done).then_some(()).ok_or(Reported)?)
}

fn took(start: Timestamp, end: Option<Timestamp>) -> String {
    end.map(|end| format!("{:.1} s", end.since(start).as_secs_f64())).unwrap_or_default()
}

fn label(StepReport { step, item, .. }: &StepReport) -> String {
    item.map_or_else(|| step.clone(), |item| format!("{step} {item}"))
}

fn cells(step: &StepReport) -> [String; 6] {
    let tries = (step.attempts > 1).then(|| format!(" (attempt {})", step.attempts));
    [
        label(step),
        term::word(step.status)
            + if step.truncated { ", cut short" } else { "" }
            + &tries.unwrap_or_default(),
        step.ran_on.clone().unwrap_or_default(),
        took(step.started_at, step.ended_at),
        step.task_id.map(|_| step.cost_micro.to_string()).unwrap_or_default(),
        step.task_id.map(|task| format!("{:.8}", task.to_string())).unwrap_or_default(),
    ]
}

pub(crate) fn describe(run: &RunReport) -> String {
    let head = term::fields([
        ("run", run.run_id.to_string()),
        ("name", run.name.clone()),
        ("trigger", run.trigger.clone().unwrap_or_default()),
        ("status", term::word(run.status)),
        ("started", term::time(run.started_at)),
        ("took", took(run.started_at, run.ended_at)),
        ("cost", run.cost_micro.to_string()),
        ("error", run.error.clone().unwrap_or_default()),
        ("not sent", run.undelivered.clone().unwrap_or_default()),
    ]);
    let header = ["STEP", "STATUS", "HOST", "TIME", "COST", "TASK"];
    let steps = (!run.steps.is_empty()).then(|| term::table(header, run.steps.iter().map(cells)));
    let text = Some(run.text.clone()).filter(|text| !text.is_empty());
    [Some(head), steps, text].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

pub(crate) async fn list(cx: &Context, trigger: Option<String>, page: &WhichPage) -> Result<()> {
    let runs = cx.client()?.page::<RunReport>(&["runs"], &[("trigger", trigger)], page).await?;
    let rows = runs.rows.iter().map(|run| {
        [
            format!("{:.8}", run.run_id.to_string()),
            term::time(run.started_at),
            run.trigger.clone().unwrap_or_else(|| run.name.clone()),
            term::word(run.status),
            took(run.started_at, run.ended_at),
            run.cost_micro.to_string(),
            format!("{:.60}", run.error.as_ref().unwrap_or(&run.text)),
        ]
    });
    pages::report(cx, &runs, |runs| match runs {
        [] => "nothing has run".into(),
        _ => term::table(["RUN", "STARTED", "NAME", "STATUS", "TIME", "COST", "RESULT"], rows),
    })
}

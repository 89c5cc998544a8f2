//! `status`, `doctor`, `token` and `tasks`.

use anyhow::Result;
use hansa_gateway::api::GatewayStatus;
use hansa_host::{
    TaskReport,
    api::{Check, Health},
};
use serde_json::json;

use crate::{Context, Reported, args::Tasks, ask, term};

pub(crate) async fn status(cx: &Context) -> Result<()> {
    cx.report(&cx.client()?.get(&["status"]).await?, describe)
}

pub(crate) fn describe(
    GatewayStatus { host, gateway_url, other_urls, pid }: &GatewayStatus,
) -> String {
    let federation = host.federation.as_ref().map_or("none".into(), |federation| {
        let (name, role) = (&federation.name, term::word(federation.role));
        format!("{name} ({role}), {} of {} peers online", federation.online, federation.peers)
    });
    let addresses = host.federation.iter().flat_map(|federation| federation.addresses.clone());
    term::fields([
        ("name", host.name.clone()),
        ("node id", host.node_id.to_string()),
        ("gateway", format!("{gateway_url} (process {pid})")),
        ("also at", other_urls.join(", ")),
        ("models", if host.models.is_empty() { "none".into() } else { host.models.join(", ") }),
        ("federation", federation),
        ("addresses", addresses.collect::<Vec<_>>().join(", ")),
        ("problem", host.problems.join("; ")),
    ])
}

pub(crate) fn token(cx: &Context) -> Result<()> {
    let client = cx.client()?;
    cx.report(&json!({ "token": client.token() }), |_| client.token().into())
}

pub(crate) async fn doctor(cx: &Context) -> Result<()> {
    let checks: Vec<Check> = match cx.client() {
        Ok(client) => client.get(&["doctor"]).await?,
        Err(_) => cx.home.doctor().await,
    };
    cx.report(&checks, |checks| {
        let lines = checks.iter().map(|Check { subject, health, finding, next_step, .. }| {
            let line = term::one_line(&format!("{:8}{subject}: {finding}", term::word(health)));
            next_step.as_ref().map_or(line.clone(), |next| format!("{line}\n{:8}next: {next}", ""))
        });
        lines.collect::<Vec<_>>().join("\n")
    })?;
    Ok(checks.iter().all(|check| check.health != Health::Fault).then_some(()).ok_or(Reported)?)
}

pub(crate) async fn tasks(cx: &Context, command: Tasks) -> Result<()> {
    let client = cx.client()?;
    match command {
        Tasks::List { limit } => {
            let tasks: Vec<_> = client.query(&["tasks"], &[("limit", limit)]).await?;
            cx.report(&tasks, |tasks| list(tasks))
        }
        Tasks::Show { id } => cx.report(&client.get(&["tasks", &id]).await?, show),
        Tasks::Wait { id } => {
            let task: TaskReport = client.get(&["tasks", &id, "wait"]).await?;
            ask::finish(cx, &task, task.text.trim_end_matches('\n'))
        }
        Tasks::Cancel { id } => {
            let task: TaskReport = client.post(&["tasks", &id, "cancel"], &()).await?;
            cx.report(&task, |task| {
                format!("{}, at a cost of {}", term::word(task.status), task.cost_micro)
            })?;
            if task.ran_on.is_none() {
                term::hint(
                    "if its provider is away, what that had written is paid for when it is back",
                );
            }
            Ok(())
        }
    }
}

fn list(tasks: &[TaskReport]) -> String {
    if tasks.is_empty() {
        return "no tasks yet".into();
    }
    let rows = tasks.iter().map(|task| {
        let served = task.client.as_ref().map(|client| format!("(served for {client})"));
        [
            format!("{:.8}", task.task_id.to_string()),
            term::time(task.created_at),
            term::word(task.status),
            task.ran_on.clone().unwrap_or_default(),
            task.cost_micro.to_string(),
            served.unwrap_or_else(|| format!("{:.48}", task.prompt)),
        ]
    });
    term::table(["TASK", "STARTED", "STATUS", "RAN ON", "COST", "PROMPT"], rows)
}

fn show(task: &TaskReport) -> String {
    let facts = term::fields([
        ("task", task.task_id.to_string()),
        ("status", term::word(task.status)),
        ("error", task.error.clone().unwrap_or_default()),
        ("started", term::time(task.created_at)),
        ("agent", task.agent.clone()),
        ("session", task.session.clone()),
        ("served for", task.client.clone().unwrap_or_default()),
        ("key", task.key.clone().unwrap_or_default()),
        ("ran on", task.ran_on.clone().unwrap_or_default()),
        ("model", task.model.clone().unwrap_or_default()),
        ("usage", term::tokens(task.usage)),
        (
            "cached",
            if task.cached_tokens > 0 {
                format!("{} tokens in", task.cached_tokens)
            } else {
                String::new()
            },
        ),
        ("adapted", task.adapted.join("; ")),
        ("cost", task.cost_micro.to_string()),
        ("files", task.files.join(", ")),
        ("prompt", task.prompt.clone()),
    ]);
    format!("{facts}\n\n{}", task.text).trim_end().to_owned()
}

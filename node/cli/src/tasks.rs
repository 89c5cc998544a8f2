//! `tasks list|show|wait|cancel|delete`.

use anyhow::Result;
use clap::Subcommand;
use hansa_api::Deleted;
use hansa_protocol::{TaskReport, Timestamp};
use reqwest::Method;

use crate::{
    ask, client,
    context::Context,
    pages::{self, WhichPage},
    term, when,
};

#[derive(Subcommand)]
pub(crate) enum Tasks {
    /// The newest tasks, both this host's and those that it served
    List(WhichPage),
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
    /// Remove prompts and answers for good. The ledger stays
    #[command(override_usage = "hansa tasks delete <ID | --before DATE>")]
    Delete {
        /// The task's id, or a unique prefix
        #[arg(required_unless_present = "before", conflicts_with = "before")]
        id: Option<String>,
        /// Every task that started before this day or time
        #[arg(long, value_name = "DATE", value_parser = when::start)]
        before: Option<Timestamp>,
    },
}

pub(crate) async fn run(cx: &Context, command: Tasks) -> Result<()> {
    let client = cx.client()?;
    match command {
        Tasks::List(page) => pages::report(cx, &client.page(&["tasks"], &(), &page).await?, list),
        Tasks::Show { id } => cx.report(&client.get(&["tasks", &id]).await?, show),
        Tasks::Wait { id } => {
            let task: TaskReport = client.get(&["tasks", &id, "wait"]).await?;
            ask::finish(cx, &task, task.text.trim_end_matches('\n'))
        }
        Tasks::Delete { id, before } => {
            let deleted: Deleted = match id {
                Some(id) => client.delete(&["tasks", &id]).await?,
                None => {
                    let request = client.request(Method::DELETE, &["tasks"])?;
                    client::reply(request.query(&[("before", before)])).await?
                }
            };
            let noun = if deleted.tasks == 1 { "task" } else { "tasks" };
            cx.report(&deleted, |deleted| format!("deleted {} {noun}", deleted.tasks))?;
            if deleted.in_use > 0 {
                term::warn(&format!("{} more are in use, and were left", deleted.in_use));
            }
            Ok(())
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

fn status(task: &TaskReport) -> String {
    let status = term::word(task.status);
    task.waiting.as_ref().map_or(status.clone(), |wait| format!("{status}, waiting for {wait}"))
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
            status(task),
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
        ("status", status(task)),
        ("error", task.error.clone().unwrap_or_default()),
        ("started", term::time(task.created_at)),
        ("agent", task.agent.clone()),
        ("session", task.session.clone()),
        (
            "asked by",
            task.grant
                .as_ref()
                .filter(|_| task.client.is_none())
                .map(|grant| grant.principal.to_string())
                .unwrap_or_default(),
        ),
        ("trust", task.grant.as_ref().map(|grant| grant.trust.word().into()).unwrap_or_default()),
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

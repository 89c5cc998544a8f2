//! `ask`, and the following of a task that `chat` and `demo` share.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::{Args, Subcommand};
use futures::StreamExt;
use hansa_api::{self as api, Ask};
use hansa_protocol::RefusalKind;
use hansa_protocol::{Event, TaskReport, TaskStatus};
use reqwest::Method;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    advice, approvals,
    client::Client,
    context::Context,
    daemon,
    destination::Destination,
    exit::Reported,
    screen::{Screen, Text},
    term, waiting,
};

#[derive(Args)]
pub(crate) struct AskArgs {
    /// The task; `-` reads it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    to: Destination,
    /// A text, an image or any other file for the agent; may be repeated
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the task's id and return; `tasks wait` collects the answer later
    #[arg(long)]
    detach: bool,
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

impl From<Message> for AskArgs {
    fn from(message: Message) -> Self {
        let Message::Send { message, to } = message;
        Self { text: vec![message], to, files: Vec::new(), detach: false }
    }
}

pub(crate) fn attach(path: &Path) -> Result<api::File> {
    let mut content = Vec::new();
    let most = api::File::MAX_BYTES;
    let read =
        File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut content));
    let size = read.with_context(|| path.display().to_string())?;
    ensure!(size <= most, "{} is larger than the limit of {} MiB", path.display(), most >> 20);
    Ok(api::File::new(path.file_name().unwrap_or_default().to_string_lossy(), &content))
}

pub(crate) async fn run(cx: &Context, args: AskArgs) -> Result<()> {
    let AskArgs { text, to, files, detach } = args;
    let mut ask = to.ask(term::text_or_stdin(&text)?);
    let asked = async {
        ask.files = files.iter().map(|path| attach(path)).collect::<Result<_>>()?;
        cx.home.require_cli()?;
        let client = daemon::host_for(cx).await?;
        if !detach {
            return follow(&client, &mut ask, Text::plain_unless(cx.json)).await;
        }
        with_consent(&mut ask, async |ask| client.post(&["tasks", "detach"], ask).await).await
    };
    let report = match asked.await {
        Err(error) if cx.json => {
            term::print_json(&json!({ "status": "failed", "error": advice::describe(&error) }))?;
            return Err(error);
        }
        report => report?,
    };
    if !detach || report.error.is_some() {
        return finish(cx, &report, "");
    }
    cx.report(&report, |report| report.task_id.to_string())?;
    term::hint(&format!("`hansa tasks wait {:.8}` gives the answer", report.task_id.to_string()));
    Ok(())
}

/// Prints the end of a task, with whatever of its `text` has not been shown, and fails if it did.
pub(crate) fn finish(cx: &Context, report: &TaskReport, text: &str) -> Result<()> {
    cx.report(report, |_| text.into())?;
    conclude(report, !cx.json);
    Ok((report.status == TaskStatus::Done).then_some(()).ok_or(Reported)?)
}

/// Sends a task, and again if it needs consent to leave this host and the user gives it.
async fn with_consent<T>(ask: &mut Ask, send: impl AsyncFn(&Ask) -> Result<T>) -> Result<T> {
    loop {
        let error = match send(ask).await {
            Err(error) if term::is_interactive() => error,
            sent => return sent,
        };
        let terms = error.downcast_ref::<hansa_api::Error>().and_then(hansa_api::Error::consent);
        let Some(terms) = terms else { return Err(error) };
        term::hint(&error.to_string());
        ensure!(term::confirm("Send it?")?, "the task was not sent");
        ask.consent = Some(terms);
    }
}

/// Says where a task ran and what it cost, or why it failed.
pub(crate) fn conclude(report: &TaskReport, with_summary: bool) {
    for path in report.files.iter().filter(|_| with_summary) {
        term::hint(&term::one_line(&format!("saved {path}")));
    }
    if let Some(error) = &report.error {
        term::error(error);
        if report.error_kind == Some(RefusalKind::OverLimit) {
            term::hint("--max-credits sets the most that a task may cost");
        }
        return;
    }
    let mut parts = Vec::new();
    parts.extend((report.status == TaskStatus::Cancelled).then(|| "cancelled".to_owned()));
    if let Some((host, model)) = report.ran_on.as_ref().zip(report.model.as_ref()) {
        parts.push(term::one_line(&format!("ran on {host} ({model})")));
        parts.extend([term::tokens(report.usage), format!("cost {}", report.cost_micro)]);
    }
    parts.push(format!("task {:.8}", report.task_id.to_string()));
    if with_summary {
        term::hint(&parts.join(" · "));
    }
}

/// Runs a task to its report. Ctrl-C cancels it, and a second one stops waiting for that.
pub(crate) async fn follow(client: &Client, ask: &mut Ask, text: Text) -> Result<TaskReport> {
    let events = with_consent(ask, async |ask| waiting::for_host(client.ask(ask)).await).await?;
    let mut events = pin!(events);
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut screen = Screen::new(text);
    let mut task = None;
    let mut cancelled = false;
    let mut said = None;
    loop {
        let event = tokio::select! {
            event = events.next() => event.transpose()?,
            wait = waiting::next_wait(client, task.as_deref(), said.as_ref()) => {
                screen.aside(&format!("waiting for {wait}"))?;
                said = Some(wait);
                continue;
            }
            _ = interrupts.recv() => {
                let Some(task) = task.as_deref().filter(|_| !cancelled) else { bail!("cancelled") };
                cancelled = true;
                // Its reply waits for the task's end, which needs this loop to go on reading.
                tokio::spawn(client.request(Method::POST, &["tasks", task, "cancel"])?.send());
                continue;
            }
        };
        match event {
            Some(Event::Started { task_id }) => task = Some(task_id.to_string()),
            Some(Event::Finished(report)) => return screen.clear().map(|()| *report),
            Some(Event::Approval { id, tool, arguments }) => {
                screen.clear()?;
                approvals::prompt(
                    client,
                    &id,
                    &term::one_line(&format!("{tool} {arguments}")),
                    interrupts.recv(),
                )
                .await?;
            }
            Some(event) => screen.show(event)?,
            None => {
                screen.clear()?;
                let task = task.unwrap_or_default();
                bail!(
                    "the host stopped; once it is back, `hansa tasks wait {task}` gives the outcome"
                );
            }
        }
    }
}

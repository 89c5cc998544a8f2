//! `ask`, and the showing of a task's events that `chat` and `demo` share.

use std::pin::pin;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use hansa_host::{Event, TaskReport, TaskStatus, api::Ask};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Context, Reported, args::Destination, client::Client, daemon, term};

impl Destination {
    pub(crate) fn ask(&self, text: String) -> Ask {
        let Self { agent, model, peer, session, max_credits } = self.clone();
        let mut ask = Ask::new(text);
        (ask.agent, ask.model, ask.peer) = (agent, model, peer);
        (ask.session, ask.max_cost_micro) = (session, max_credits);
        ask
    }
}

pub(crate) async fn run(
    cx: &Context,
    text: &[String],
    to: Destination,
    detach: bool,
) -> Result<()> {
    let mut ask = to.ask(term::text_or_stdin(text)?);
    let asked = async {
        let client = daemon::host_for(cx).await?;
        if !detach {
            return follow(&client, &mut ask, !cx.json).await;
        }
        with_consent(&mut ask, async |ask| client.post(&["tasks", "detach"], ask).await).await
    };
    let report = match asked.await {
        Err(error) if cx.json => {
            term::print_json(&json!({ "status": "failed", "error": format!("{error:#}") }))?;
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
        let terms = error.downcast_ref::<hansa_host::Error>().and_then(hansa_host::Error::consent);
        let Some(terms) = terms else { return Err(error) };
        term::hint(&error.to_string());
        ensure!(term::confirm("Send it?")?, "the task was not sent");
        ask.consent = Some(terms);
    }
}

/// Says where a task ran and what it cost, or why it failed.
pub(crate) fn conclude(report: &TaskReport, with_summary: bool) {
    if let Some(error) = &report.error {
        return term::error(error);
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
pub(crate) async fn follow(client: &Client, ask: &mut Ask, show_text: bool) -> Result<TaskReport> {
    let events = with_consent(ask, async |ask| client.ask(ask).await).await?;
    let (mut events, mut interrupts) = (pin!(events), signal(SignalKind::interrupt())?);
    let (mut screen, mut task, mut cancelled) = (Screen::new(show_text), None, false);
    loop {
        let event = tokio::select! {
            event = events.next() => event.transpose()?,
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

/// The answer on standard output, and all else on standard error.
pub(crate) struct Screen {
    show_text: bool,
    mid_line: bool,
    bar: Option<ProgressBar>,
}

impl Screen {
    pub(crate) fn new(show_text: bool) -> Self {
        Self { show_text, mid_line: false, bar: None }
    }

    pub(crate) fn show(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Text { text } if self.show_text && !text.is_empty() => {
                self.bar.take().inspect(ProgressBar::finish_and_clear);
                self.mid_line = !text.ends_with('\n');
                term::stream(&text)?;
            }
            Event::Notice { text } => self.clear().map(|()| term::hint(&term::one_line(&text)))?,
            Event::Restart => self.clear().map(|()| term::hint("the answer starts again"))?,
            Event::Download { file, done, total } => {
                let style = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
                let style = ProgressStyle::with_template(style)?;
                let bar = self.bar.get_or_insert_with(|| ProgressBar::new(total).with_style(style));
                bar.set_message(file);
                bar.set_length(total);
                bar.set_position(done);
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the line or the progress bar, so that something else can be printed.
    pub(crate) fn clear(&mut self) -> Result<()> {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
        if std::mem::take(&mut self.mid_line) { term::stream("\n") } else { Ok(()) }
    }
}

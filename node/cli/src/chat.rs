//! `chat`: one task per line, in one session.

use anyhow::Result;
use hansa_host::ErrorKind;
use rustyline::{Config, DefaultEditor, error::ReadlineError};

use crate::{Context, Reported, args::Destination, ask, daemon, setup, term};

const DEFAULT_SESSION: &str = "main";

pub(crate) async fn run(cx: &Context, mut to: Destination) -> Result<()> {
    let client = daemon::host_for(cx).await?;
    if setup::is_needed(&client).await? {
        setup::offer(cx).await?;
    }
    let session = to.session.get_or_insert_with(|| DEFAULT_SESSION.into());
    let interactive = term::is_interactive();
    if interactive {
        term::hint(&format!(
            "session {session} · Ctrl-C cancels an answer · Ctrl-D or /exit leaves"
        ));
    }
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(1000)?.build())?;
    let history = cx.home.path().join("history");
    // There is none on the first run.
    drop(editor.load_history(&history));

    let (mut consent, mut failed) = (None, false);
    loop {
        let line = match editor.readline(if interactive { "> " } else { "" }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        match line.trim() {
            "" => continue,
            "/exit" | "/quit" => break,
            _ => {}
        }
        if interactive && editor.add_history_entry(&line)? {
            editor.append_history(&history)?;
        }
        let mut task = to.ask(line);
        task.consent = consent;
        // Connecting anew for each turn lets a chat outlive a restart of its host.
        match async { ask::follow(&cx.client()?, &mut task, !cx.json).await }.await {
            Ok(report) => {
                cx.report(&report, |_| String::new())?;
                ask::conclude(&report, !cx.json);
                failed |= report.error.is_some();
            }
            Err(error) if is_hopeless(&error) => return Err(error),
            Err(error) => {
                term::error(&format!("{error:#}"));
                failed = true;
            }
        }
        consent = task.consent;
    }
    // A person has seen each error; a script needs the exit code.
    Ok((interactive || !failed).then_some(()).ok_or(Reported)?)
}

/// Whether every later turn would fail in the same way.
fn is_hopeless(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<hansa_host::Error>().map(hansa_host::Error::kind);
    kind == Some(ErrorKind::NotFound) || error.is::<std::io::Error>()
}

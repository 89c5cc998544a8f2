//! `chat`: one task per line, in one session.

use std::io::{self, IsTerminal};

use anyhow::Result;
use hansa_api::{Ask, ErrorKind};
use hansa_protocol::Hash;
use rustyline::{CompletionType, Config, Editor, error::ReadlineError, history::FileHistory};

use crate::{
    ask,
    completion::Completion,
    context::Context,
    conversations, daemon,
    destination::Destination,
    exit::Reported,
    screen::Text,
    setup,
    slash::{self, Chat},
    term,
};

const DEFAULT_SESSION: &str = "main";

pub(crate) async fn run(cx: &Context, mut to: Destination) -> Result<()> {
    cx.home.require_cli()?;
    let client = daemon::host_for(cx).await?;
    if setup::is_needed(&client).await? {
        setup::offer(cx).await?;
    }
    to.session.get_or_insert_with(|| DEFAULT_SESSION.into());
    let mut chat = Chat {
        to,
        usage: Default::default(),
        cost: Default::default(),
        has_commands: false,
        files: Vec::new(),
    };
    let interactive = term::is_interactive();
    if interactive {
        term::hint(&format!(
            "{} · /help · Ctrl-C cancels an answer · Ctrl-D leaves",
            chat.describe()
        ));
    }
    let text = match io::stdout().is_terminal() {
        _ if cx.json => Text::Hidden,
        true => Text::Markdown,
        false => Text::Plain,
    };
    let config = Config::builder().max_history_size(1000)?.completion_type(CompletionType::List);
    let mut editor = Editor::<_, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(Completion::new(cx)));
    let history = cx.home.path().join("history");
    // There is none on the first run.
    drop(editor.load_history(&history));

    let mut consent = None;
    let mut failed = false;
    loop {
        let line = match editor.readline(if interactive { "> " } else { "" }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        if line.trim().is_empty() {
            continue;
        } else if interactive && editor.add_history_entry(&line)? {
            editor.append_history(&history)?;
        }
        // Connecting anew for each turn lets a chat outlive a restart of its host.
        let done = match slash::parse(&line) {
            Some((word, _)) if word == "exit" || word == "quit" => break,
            Some((word, "")) if word == "retry" => retry(cx, &mut chat, text, &mut consent).await,
            Some((word, argument)) => chat.run_command(cx, &word, argument).await,
            None => {
                let task = chat.to.ask(line);
                take_turn(cx, &mut chat, task, text, &mut consent).await
            }
        };
        match done {
            Ok(()) => {}
            Err(error) if is_hopeless(&error, &chat) => return Err(error),
            Err(error) => {
                if !error.is::<Reported>() {
                    term::error(&format!("{error:#}"));
                }
                failed = true;
            }
        }
    }
    // A person has seen each error; a script needs the exit code.
    Ok((interactive || !failed).then_some(()).ok_or(Reported)?)
}

async fn retry(
    cx: &Context,
    chat: &mut Chat,
    text: Text,
    consent: &mut Option<Hash>,
) -> Result<()> {
    chat.has_commands = true;
    let task = conversations::retry(cx, &chat.to).await?;
    take_turn(cx, chat, task, text, consent).await
}

async fn take_turn(
    cx: &Context,
    chat: &mut Chat,
    mut task: Ask,
    text: Text,
    consent: &mut Option<Hash>,
) -> Result<()> {
    task.consent = *consent;
    task.files.clone_from(&chat.files);
    let report = ask::follow(&cx.client()?, &mut task, text).await?;
    chat.files.clear();
    *consent = task.consent;
    chat.usage = chat.usage + report.usage;
    chat.cost = chat.cost + report.cost_micro;
    cx.report(&report, |_| String::new())?;
    ask::conclude(&report, !cx.json);
    Ok(report.error.is_none().then_some(()).ok_or(Reported)?)
}

/// Whether every later turn would fail in the same way. After a slash command, a name that
/// is not found may be that command's, and another can put it right.
fn is_hopeless(error: &anyhow::Error, chat: &Chat) -> bool {
    let kind = error.downcast_ref::<hansa_api::Error>().map(hansa_api::Error::kind);
    (kind == Some(ErrorKind::NotFound) && !chat.has_commands) || error.is::<io::Error>()
}

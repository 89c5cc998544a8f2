//! `workflow`.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use hansa_api::{RunReport, Workflow};
use hansa_protocol::Credits;
use serde_json::{Map, Value};

use crate::{context::Context, daemon, pages::WhichPage, runs, term};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a workflow, and print its result
    Run(RunWorkflow),
    /// Report a file's mistakes, with their lines
    Check { file: PathBuf },
    /// List the newest runs, those of schedules and webhooks too
    List(WhichPage),
    /// One run, with each step's host, time and cost
    Show {
        /// The run's id, or a unique prefix
        id: String,
    },
    /// Wait for a run to end, and print what `run` would have
    Wait {
        /// The run's id, or a unique prefix
        id: String,
    },
    /// Stop a run and its tasks
    Cancel {
        /// The run's id, or a unique prefix
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct RunWorkflow {
    file: PathBuf,
    /// An input; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_input)]
    input: Vec<(String, String)>,
    /// An input that is the text of a file, or of standard input for `-`; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_input)]
    input_file: Vec<(String, String)>,
    /// The most that the run may cost, in FC
    #[arg(long, value_name = "FC")]
    max_credits: Option<Credits>,
    /// `logs`, or a chat such as telegram:CHAT_ID [default: channels.defaults.output]
    #[arg(long, value_name = "TO")]
    output: Option<String>,
    /// Print the run's id and return
    #[arg(long)]
    detach: bool,
}

pub(crate) fn parse_input(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim().into(), value.into()));
    pair.ok_or("write a name, then =, then its value")
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::Run(run) => start(cx, run).await,
        Command::Check { file } => {
            let outline = hansa_automation::workflow::outline(&load(&file)?)
                .with_context(|| file.display().to_string())?;
            let ids: Vec<_> = outline.steps.iter().map(|step| step.id.as_str()).collect();
            cx.report(&outline, |_| format!("it is valid: {}", ids.join(", ")))
        }
        Command::List(page) => runs::list(cx, None, &page).await,
        Command::Show { id } => cx.report(&cx.client()?.get(&["runs", &id]).await?, runs::describe),
        Command::Wait { id } => {
            let client = cx.client()?;
            runs::follow(cx, &client, client.get(&["runs", &id]).await?, false).await
        }
        Command::Cancel { id } => {
            let run: RunReport = cx.client()?.post(&["runs", &id, "cancel"], &()).await?;
            cx.report(&run, |run| format!("{} is {}", run.name, term::word(run.status)))
        }
    }
}

fn read(file: &Path) -> Result<String> {
    let text = File::open(file).map_err(Into::into).and_then(|file| term::read_text(file, "it"));
    text.with_context(|| file.display().to_string())
}

fn load(file: &Path) -> Result<Workflow> {
    let name = file.file_stem().map(|name| name.to_string_lossy().into());
    Ok(Workflow { source: read(file)?, name, ..Workflow::default() })
}

pub(crate) fn inputs(pairs: Vec<(String, String)>) -> Result<Map<String, Value>> {
    let mut inputs = Map::new();
    for (name, value) in pairs {
        ensure!(inputs.insert(name.clone(), value.into()).is_none(), "{name} is given twice");
    }
    Ok(inputs)
}

async fn start(cx: &Context, mut run: RunWorkflow) -> Result<()> {
    let mut workflow = load(&run.file)?;
    hansa_automation::workflow::outline(&workflow)
        .with_context(|| run.file.display().to_string())?;
    for (name, file) in run.input_file {
        let text = if file == "-" { term::text_or_stdin(&[file])? } else { read(file.as_ref())? };
        run.input.push((name, text.trim_end().into()));
    }
    workflow.inputs = inputs(run.input)?;
    workflow.max_cost_micro = run.max_credits;
    workflow.output = run.output;
    let client = daemon::host_for(cx).await?;
    runs::started(cx, &client, client.post(&["runs"], &workflow).await?, run.detach).await
}

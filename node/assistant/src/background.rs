//! Commands that outlast the turn that started them. Each tells its outcome when it ends.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, ensure};
use hansa_agent::{Risk, Tool, Workplace, one_line};
use hansa_host::integrations::{Integration, TurnInfo};
use hansa_models::Json;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::{
    actions::usual_output,
    context::{Context, tool},
};

const START: &str = "background_start";
const STOP: &str = "background_stop";
pub(crate) const TOOLS: &[&str] = &[START, STOP];

const AT_ONCE: usize = 4;
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
/// Of the end of its output. A file has the rest.
const TOLD_BYTES: usize = 800;

pub(crate) struct Background {
    cx: Context,
    /// What stops each, by its id.
    running: Mutex<BTreeMap<String, CancellationToken>>,
}

impl Background {
    pub(crate) fn new(cx: &Context) -> Arc<Self> {
        Arc::new(Self { cx: cx.clone(), running: Mutex::default() })
    }
}

#[derive(Clone)]
struct BackgroundTools {
    all: Arc<Background>,
    workplace: Workplace,
    output: String,
}

impl Integration for Background {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        let Some(output) = usual_output(&self.cx, &turn.principal) else { return Vec::new() };
        let is_busy = !self.running.lock().is_empty();
        let turn = BackgroundTools { all: self, workplace: turn.workplace.clone(), output };
        let start =
            tool(&turn, START, "Start a long command. The user is told when it ends.", start)
                .risking(|arguments| Risk::Command(arguments.text("/command").into()))
                .also_named("bash")
                .always_waiting();
        let stop =
            is_busy.then(|| tool(&turn, STOP, "Stop such a command.", stop).also_named("bash"));
        [start].into_iter().chain(stop).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// A bash command
    command: String,
}

#[derive(Deserialize, JsonSchema)]
struct Stop {
    id: String,
}

async fn start(turn: BackgroundTools, Start { command }: Start) -> Result<String> {
    let lifecycle = turn.all.cx.host.lifecycle();
    let stop = lifecycle.until_paused()?;
    let id = format!("{:08x}", rand::random::<u32>());
    let mut running = turn.all.running.lock();
    ensure!(running.len() < AT_ONCE, "{AT_ONCE} commands are running, which is the limit");
    running.insert(id.clone(), stop.clone());
    lifecycle.spawn(run(turn.clone(), id.clone(), command, stop));
    Ok(format!("it runs as {id}; its outcome will go to {}", turn.output))
}

async fn run(turn: BackgroundTools, id: String, command: String, stop: CancellationToken) {
    let host = &turn.all.cx.host;
    let shown = one_line(&command, 100);
    let deadline = async {
        stop.run_until_cancelled(tokio::time::sleep(LONGEST)).await;
        stop.cancel();
    };
    let running = async {
        let outcome = turn.workplace.run(command, &stop).await;
        let was_stopped = stop.is_cancelled();
        stop.cancel();
        match outcome {
            Ok(output) => ("has ended", output),
            Err(output) => (if was_stopped { "was stopped" } else { "has failed" }, output),
        }
    };
    let ((), (how, output)) = tokio::join!(deadline, running);
    turn.all.running.lock().remove(&id);
    let output = host.config().redact(output);
    let (_, end) =
        output.split_at(output.ceil_char_boundary(output.len().saturating_sub(TOLD_BYTES)));
    let file = turn.workplace.save("command.log", output.clone().into()).await;
    let file = file.map_or_else(|why| format!("not saved: {why}"), |path| format!("in {path}"));
    let text = format!("The command `{shown}` {how}. Its output is {file}.\n{end}");
    if let Err(error) = host.chats().deliver(&turn.output, &text).await {
        tracing::warn!(%error, id, "the outcome of a command cannot be sent");
    }
}

async fn stop(turn: BackgroundTools, Stop { id }: Stop) -> Result<String> {
    let running = turn.all.running.lock();
    let ids = || Vec::from_iter(running.keys().cloned()).join(", ");
    running
        .get(id.trim())
        .with_context(|| format!("no command has that id; these run: {}", ids()))?
        .cancel();
    Ok("stopped".into())
}

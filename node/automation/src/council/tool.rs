//! The tool by which an agent calls a council.

use std::sync::Arc;

use hansa_agent::{Concurrency, Exposure, Tool};
use hansa_api::{Council, Result, RunReport, RunStatus};
use hansa_host::integrations::{Integration, Purse, TurnInfo};
use hansa_models::Caller;
use hansa_protocol::{Credits, Principal, TaskId, Trust};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{run_log, runs::Runs, sitting::eligible_models};

pub(crate) const NAME: &str = "council";
const ABOUT: &str = "Have several models argue over a hard decision. It is slow and costs credits: use it only when asked to.";

#[derive(Deserialize, JsonSchema)]
struct Question {
    /// With all the facts: the council sees nothing else
    question: String,
}

impl Integration for Runs {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        // The seats are tasks of their own, which a key's budget would not count. And a person
        // should know that a council sits.
        let may_ask = matches!(turn.principal, Principal::Owner | Principal::Chat { .. });
        let host = self.host();
        if !may_ask || eligible_models(host.peers().catalog().models(), host).len() < 2 {
            return Vec::new();
        }
        let purse = turn.purse.clone();
        let exposure = turn.exposure.clone();
        let run = move |Question { question }, caller| {
            consult(self.clone(), question, purse.clone(), exposure.clone(), caller)
        };
        vec![Tool::new(NAME, ABOUT, run).with(Trust::Full, Concurrency::Delegates)]
    }
}

async fn consult(
    runs: Arc<Runs>,
    question: String,
    purse: Arc<dyn Purse>,
    exposure: Arc<Exposure>,
    caller: Caller,
) -> Result<String, String> {
    let limit = purse.set_aside_half();
    let council = Council {
        question,
        max_cost_micro: Some(limit),
        output: Some("logs".into()),
        ..Council::default()
    };
    let started = runs.start_council(council, exposure.source()).await;
    let run = started.inspect_err(|_| purse.give_back(limit)).map_err(|error| error.to_string())?;
    let (ended, most_spent) =
        wait_for_end(&runs, run.run_id, &caller).await.map_err(|error| error.to_string())?;
    purse.give_back(limit.less(most_spent));
    match ended {
        RunReport { status: RunStatus::Done, text, .. } => Ok(text),
        RunReport { error, .. } => Err(error.unwrap_or_else(|| "it was cancelled".into())),
    }
}

/// Also returns the most that it can have cost, with the orders that may yet be billed.
async fn wait_for_end(runs: &Runs, run: TaskId, caller: &Caller) -> Result<(RunReport, Credits)> {
    let id = run.to_string();
    caller.notice(format!("a council sits; `hansa workflow show {id:.8}` follows it")).await;
    if caller.cancel.run_until_cancelled(runs.wait(&id)).await.is_none() {
        // It is refused only if the run has just ended.
        drop(runs.cancel(&id).await);
    }
    let ended = runs.wait(&id).await?;
    let steps = runs.host().database().read(move |db| run_log::steps(db, run)).await?;
    Ok((ended, steps.iter().map(|step| step.share).sum()))
}

//! Takes a workflow through its steps. After a restart it starts from the top: templates give the
//! same text again, and a step that has ended gives its stored outcome.

use std::collections::{HashMap, VecDeque};

use futures::{StreamExt, stream::FuturesUnordered};
use hansa_api::{Error, Problem, Result, RunStatus};
use hansa_federation::now;
use hansa_protocol::Credits;
use minijinja::{Value, context, value::Serde};
use serde_json::Map;

use super::{
    run_log::StepState,
    step::{Bounds, Runner},
    workflow::{CheckedWorkflow, Step, StepAction},
};

/// How many tasks one run has at once.
const WIDTH: usize = 8;
const MAX_ITEMS: usize = 1000;

/// A step, or one item of it, that is ready.
struct ReadyStep<'a> {
    position: usize,
    step: &'a Step,
    state: StepState,
    variables: Value,
    /// How it ends, if that is known without any work.
    verdict: Option<Result<RunStatus, Problem>>,
}

/// How far one step has come.
#[derive(Default)]
struct Progress {
    has_begun: bool,
    open: usize,
    ended: Vec<StepState>,
    /// What templates see of it, once it has ended well.
    outcome: Option<Value>,
}

impl Runner<'_> {
    /// A step that fails holds up only the steps that need it.
    pub(super) async fn run_steps(
        &self,
        source: &str,
        inputs: Map<String, serde_json::Value>,
        limit: Option<Credits>,
    ) -> Result<String> {
        let workflow = CheckedWorkflow::parse(source)?;
        let inputs = Value::from(Serde(workflow.bind(inputs)?));
        let limit = limit.or(workflow.limit);
        let stored = self.stored().await?;
        let mut left = limit.unwrap_or_default().less(stored.iter().map(|state| state.share).sum());
        let key = |state: &StepState| (state.report.step.clone(), state.report.item);
        let mut stored: HashMap<_, _> = stored.into_iter().map(|s| (key(&s), s)).collect();
        let mut steps: Vec<_> = workflow.steps.iter().map(|_| Progress::default()).collect();
        let mut ready = VecDeque::new();
        let mut working = FuturesUnordered::new();
        let mut busy = 0;
        loop {
            for mut part in begin(&workflow, &mut steps, &inputs) {
                // What had begun before a restart has its share already, and must be seen out.
                match stored.remove(&key(&part.state)) {
                    Some(state) => part.state = state,
                    None if self.cancel.is_cancelled() => continue,
                    None if part.is_task() => {
                        ready.push_back(part);
                        continue;
                    }
                    None => {}
                }
                busy += usize::from(part.is_task());
                working.push(self.perform(part, limit.is_some()));
            }
            // The tasks that start together share what is left of the limit.
            let may_start = !self.cancel.is_cancelled()
                && (left > Credits::ZERO || limit.is_none() || busy == 0);
            let starting = if may_start { WIDTH.saturating_sub(busy).min(ready.len()) } else { 0 };
            let share = Credits(left.0.checked_div(starting as u64).unwrap_or(0));
            for mut part in ready.drain(..starting) {
                part.state.share = share;
                part.state.report.started_at = now();
                left = left.less(share);
                busy += 1;
                working.push(self.perform(part, limit.is_some()));
            }
            let Some(done) = working.next().await else { break };
            let (position, was_task, unused, state) = done?;
            left = left + unused;
            busy -= usize::from(was_task);
            steps.get_mut(position).into_iter().for_each(|step| step.note(state.clone()));
        }
        result(&workflow, &steps, &inputs)
    }

    /// Also returns what it did not use of its share.
    async fn perform(
        &self,
        part: ReadyStep<'_>,
        is_limited: bool,
    ) -> Result<(usize, bool, Credits, StepState)> {
        let is_task = part.is_task();
        let share = part.state.share;
        let ReadyStep { position, step, state, variables, verdict } = part;
        let text = || step.text.render(&variables);
        let state = match (verdict, &step.action) {
            _ if state.report.ended_at.is_some() => state,
            (Some(Ok(status)), _) => self.end(state, status, None).await?,
            (Some(Err(fault)), _) => self.fail(state, &fault).await?,
            (None, action) => match (text(), action) {
                (Err(fault), _) => self.fail(state, &fault).await?,
                (Ok(text), StepAction::Approve) => self.approve(state, text, step.timeout).await?,
                (Ok(text), StepAction::Ask(ask)) => {
                    let Step { retries, timeout, .. } = *step;
                    let bounds = Bounds { retries, timeout, is_limited, ..Bounds::default() };
                    let mut ask = *ask.clone();
                    ask.text = text;
                    self.ask(state, ask, bounds).await?
                }
            },
        };
        Ok((position, is_task, share.less(state.share), state))
    }

    async fn fail(&self, state: StepState, fault: &Problem) -> Result<StepState> {
        self.end(state, RunStatus::Failed, Some(fault.to_string())).await
    }
}

impl ReadyStep<'_> {
    fn is_task(&self) -> bool {
        self.verdict.is_none() && matches!(self.step.action, StepAction::Ask(_))
    }
}

impl Progress {
    fn note(&mut self, state: StepState) {
        self.ended.push(state);
        self.open -= 1;
        if self.open > 0 || self.failure().is_some() {
            return;
        }
        self.ended.sort_by_key(|state| state.report.item);
        let is_skipped = self.ended.iter().any(|state| state.report.status == RunStatus::Skipped);
        let answers = self.ended.drain(..).filter(|state| state.report.attempts > 0);
        let texts: Vec<_> = answers.map(|state| state.report.text).collect();
        let status = if is_skipped { "skipped" } else { "done" };
        self.outcome = Some(context! { text => texts.join("\n\n"), texts => texts, status });
    }

    fn failure(&self) -> Option<&StepState> {
        let is_fine = |status| matches!(status, RunStatus::Done | RunStatus::Skipped);
        self.ended.iter().find(|state| !is_fine(state.report.status))
    }
}

/// What the steps at `positions` gave, if they have all ended well.
fn outcomes(
    workflow: &CheckedWorkflow,
    steps: &[Progress],
    positions: impl Iterator<Item = usize>,
) -> Option<Value> {
    let outcome =
        |at| Some((workflow.steps.get::<usize>(at)?.id.clone(), steps.get(at)?.outcome.clone()?));
    positions.map(outcome).collect::<Option<Vec<_>>>().map(Value::from_pairs)
}

/// The parts of every step that has just become ready.
fn begin<'a>(
    workflow: &'a CheckedWorkflow,
    steps: &mut [Progress],
    inputs: &Value,
) -> Vec<ReadyStep<'a>> {
    let mut all = Vec::new();
    for (position, step) in workflow.steps.iter().enumerate() {
        let is_new = steps.get(position).is_some_and(|progress| !progress.has_begun);
        let earlier =
            is_new.then(|| outcomes(workflow, steps, step.needs.iter().copied())).flatten();
        let Some(earlier) = earlier else { continue };
        let Some(progress) = steps.get_mut(position) else { continue };
        let with = |item| context! { inputs => inputs.clone(), steps => earlier.clone(), item };
        let part = |number, item, verdict| {
            let state = StepState::new(&step.id, number, now());
            ReadyStep { position, step, state, variables: with(item), verdict }
        };
        let whole = |verdict| vec![part(None, Value::UNDEFINED, verdict)];
        let parts = match items(step, &with(Value::UNDEFINED)) {
            Ok(Items::One) => whole(None),
            Ok(Items::Skipped) => whole(Some(Ok(RunStatus::Skipped))),
            Ok(Items::List(items)) if items.is_empty() => whole(Some(Ok(RunStatus::Done))),
            Ok(Items::List(items)) => {
                (1..).zip(items).map(|(number, item)| part(Some(number), item, None)).collect()
            }
            Err(fault) => whole(Some(Err(fault))),
        };
        progress.has_begun = true;
        progress.open = parts.len();
        all.extend(parts);
    }
    all
}

enum Items {
    Skipped,
    One,
    List(Vec<Value>),
}

fn items(step: &Step, variables: &Value) -> Result<Items, Problem> {
    if let Some(condition) = &step.condition
        && !condition.is_true(variables)?
    {
        return Ok(Items::Skipped);
    }
    let Some(each) = &step.each else { return Ok(Items::One) };
    let items = each.items(variables, MAX_ITEMS + 1)?;
    if items.len() > MAX_ITEMS {
        return Err(Problem::on_line(each.line, format!("`each` takes {MAX_ITEMS} items at most")));
    }
    Ok(Items::List(items))
}

/// Without a `result`, it is the last answer in the file.
fn result(workflow: &CheckedWorkflow, steps: &[Progress], inputs: &Value) -> Result<String> {
    if let Some(StepState { report, .. }) = steps.iter().find_map(Progress::failure) {
        let item = report.item.map(|item| format!(", item {item}")).unwrap_or_default();
        let why = report.error.as_deref().unwrap_or_default();
        return Err(Error::refused(format!("the step {}{item}: {why}", report.step)));
    }
    let all = outcomes(workflow, steps, 0..steps.len());
    let all = all.ok_or_else(|| Error::refused("it was cancelled"))?;
    let Some(template) = &workflow.result else {
        let texts = steps.iter().filter_map(|step| step.outcome.as_ref()?.get_attr("text").ok());
        return Ok(texts
            .map(|text| text.to_string())
            .rfind(|text| !text.is_empty())
            .unwrap_or_default());
    };
    template.render(&context! { inputs => inputs.clone(), steps => all }).map_err(Error::invalid)
}

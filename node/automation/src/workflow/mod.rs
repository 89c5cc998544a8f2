//! A workflow that has been read and checked.

mod check;
mod file;
pub mod folder;

use std::{collections::BTreeSet, mem::discriminant, time::Duration};

pub(super) use file::read_file;
use hansa_api::{Ask, Error, Outline, OutlineStep, Problem, Result, Workflow};
use hansa_protocol::Credits;
use serde_json::{Map, Value};

use super::template::Template;

const MAX_PROBLEMS: usize = 50;
const MAX_INPUT_BYTES: usize = 8 << 20;

pub(super) struct CheckedWorkflow {
    pub(super) name: Option<String>,
    /// With their defaults.
    inputs: Map<String, Value>,
    pub(super) limit: Option<Credits>,
    pub(super) steps: Vec<Step>,
    pub(super) result: Option<Template>,
}

pub(super) struct Step {
    pub(super) id: String,
    pub(super) line: usize,
    /// The places of all the steps that must end first, however far back.
    pub(super) needs: BTreeSet<usize>,
    pub(super) condition: Option<Template>,
    pub(super) each: Option<Template>,
    /// The prompt, or the question to the owner.
    pub(super) text: Template,
    pub(super) action: StepAction,
    pub(super) retries: u32,
    pub(super) timeout: Option<Duration>,
}

pub(super) enum StepAction {
    /// A task that lacks only its text.
    Ask(Box<Ask>),
    Approve,
}

pub(super) fn refusal(problems: &[Problem]) -> Error {
    let lines = problems.iter().take(MAX_PROBLEMS).map(|problem| format!("\n  {problem}"));
    Error::invalid(format!("the workflow cannot run:{}", lines.collect::<String>()))
}

impl CheckedWorkflow {
    pub(super) fn parse(source: &str) -> Result<Self> {
        let written = file::parse(source).map_err(|problem| vec![problem]);
        written.and_then(check::check).map_err(|problems| refusal(&problems))
    }

    /// The value of every input. Text for one whose default is not text is read as JSON.
    pub(super) fn bind(&self, given: Map<String, Value>) -> Result<Map<String, Value>> {
        let mut inputs = self.inputs.clone();
        let mut bytes = 0;
        for (name, value) in given {
            let Some(input) = inputs.get_mut(&name) else {
                let nearest = check::suggest(&name, self.inputs.keys().map(String::as_str));
                return Err(Error::invalid(format!("there is no input {name:.80}{nearest}")));
            };
            bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
            if bytes > MAX_INPUT_BYTES {
                return Err(Error::invalid("the inputs may hold 8 MiB together"));
            }
            *input = match value {
                Value::String(text) if !input.is_string() && !input.is_null() => {
                    let text = if input.is_boolean() { text.to_lowercase() } else { text };
                    let read = serde_json::from_str(&text).ok();
                    read.filter(|value| discriminant(value) == discriminant(input)).ok_or_else(
                        || {
                            let like = input.to_string();
                            Error::invalid(format!("the input {name} is JSON, such as {like:.80}"))
                        },
                    )?
                }
                value => value,
            };
        }
        match inputs.iter().find(|(_, value)| value.is_null()) {
            Some((name, _)) => Err(Error::invalid(format!("the input {name} needs a value"))),
            None => Ok(inputs),
        }
    }
}

/// Checks the file. It needs no host.
pub fn outline(workflow: &Workflow) -> Result<Outline> {
    let CheckedWorkflow { inputs, steps, .. } = CheckedWorkflow::parse(&workflow.source)?;
    let outline = |step: &Step| {
        let earlier = || step.needs.iter().filter_map(|at| Some((at, steps.get(*at)?)));
        let direct = earlier().filter(|(at, _)| !earlier().any(|(_, it)| it.needs.contains(at)));
        let kind = match (&step.action, &step.each) {
            (StepAction::Approve, _) => "approval",
            (StepAction::Ask(_), Some(_)) => "each",
            (StepAction::Ask(_), None) => "task",
        };
        OutlineStep {
            id: step.id.clone(),
            kind,
            needs: direct.map(|(_, it)| it.id.clone()).collect(),
        }
    };
    Ok(Outline { inputs, steps: steps.iter().map(outline).collect() })
}

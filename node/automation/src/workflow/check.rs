//! Turns a workflow as it is written into one that can run, or lists all that is wrong with it.

use std::{collections::BTreeSet, time::Duration};

use hansa_api::{Ask, Problem};
use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::{
    CheckedWorkflow, Step, StepAction,
    file::{Text, Written, WrittenStep, line_of},
};
use crate::template::Template;

const MAX_STEPS: usize = 100;
const MAX_RETRIES: u32 = 10;
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// What `steps.ID` holds.
const FIELDS: [&str; 3] = ["text", "texts", "status"];

struct Checker {
    inputs: Map<String, Value>,
    /// The steps so far. A step may depend only on these, so there can be no ring.
    steps: Vec<Step>,
    problems: Vec<Problem>,
}

pub(super) fn check(written: Written) -> Result<CheckedWorkflow, Vec<Problem>> {
    let inputs = written.inputs.unwrap_or_default();
    let mut checker = Checker { inputs, steps: Vec::new(), problems: Vec::new() };
    if !(1..=MAX_STEPS).contains(&written.steps.value.len()) {
        let rule = format!("a workflow has 1 to {MAX_STEPS} steps");
        return Err(vec![Problem::on_line(line_of(&written.steps), rule)]);
    }
    let limit = written.max_credits.and_then(|text| checker.value(&text, str::parse));
    for step in written.steps.value {
        let step = checker.step(step);
        checker.steps.push(step);
    }
    let result = written.result.map(|text| Template::text(&text.value, line_of(&text)));
    result.iter().for_each(|template| drop(checker.template(template, false)));
    let Checker { inputs, steps, mut problems } = checker;
    problems.sort_by_key(|problem| problem.line);
    problems.dedup();
    let name = written.name.map(|name| name.value);
    if problems.is_empty() {
        Ok(CheckedWorkflow { name, inputs, limit, steps, result })
    } else {
        Err(problems)
    }
}

impl Checker {
    fn fault(&mut self, line: usize, message: impl ToString) {
        self.problems.push(Problem::on_line(line, message));
    }

    fn value<T, E: ToString>(&mut self, text: &Text, read: fn(&str) -> Result<T, E>) -> Option<T> {
        read(&text.value).map_err(|why| self.fault(line_of(text), why)).ok()
    }

    fn step(&mut self, written: WrittenStep) -> Step {
        let WrittenStep { id, prompt, approve, agent, model, skill, peer, .. } = written;
        let line = line_of(&id);
        let id = id.value;
        if !is_id(&id) {
            let rule = "a step's id is letters, digits and underscores, and starts with a letter";
            self.fault(line, format!("{id:.80?}: {rule}"));
        } else if self.find(&id).is_ok() {
            self.fault(line, format!("two steps have the id {id}"));
        }
        let retries = written.retries.and_then(|text| self.value(&text, retries)).unwrap_or(0);
        let is_aimed = [&agent, &model, &skill, &peer].iter().any(|key| key.is_some());
        if prompt.is_some() == approve.is_some() {
            self.fault(line, format!("the step {id:.80} needs either `prompt` or `approve`"));
        } else if approve.is_some() && (is_aimed || retries > 0) {
            self.fault(line, "an approval takes no agent, model, skill, peer or retries");
        }
        let action = match approve {
            Some(_) => StepAction::Approve,
            None => {
                let mut ask = Ask::default();
                ask.agent = agent;
                ask.model = model;
                ask.skill = skill;
                ask.peer = peer;
                StepAction::Ask(ask.into())
            }
        };
        let text = prompt.or(approve).map(|text| (line_of(&text), text.value));
        if let Some((line, _)) = text.as_ref().filter(|(_, text)| text.trim().is_empty()) {
            self.fault(*line, format!("the step {id:.80} has no text"));
        }
        let text = text.map_or(Template::text("", line), |(at, text)| Template::text(&text, at));
        let expression = |text: Text| Template::expression(&text.value, line_of(&text));
        let condition = written.condition.map(expression);
        let each = written.each.map(expression);

        let mut needs = self.needs(written.needs);
        needs.extend(self.template(&text, each.is_some()));
        for template in condition.iter().chain(&each) {
            needs.extend(self.template(template, false));
        }
        let further = needs.iter().filter_map(|at| self.steps.get(*at));
        let further: Vec<_> = further.flat_map(|step| step.needs.iter().copied()).collect();
        needs.extend(further);
        let timeout = written.timeout.and_then(|text| self.value(&text, timeout));
        Step { id, line, needs, condition, each, text, action, retries, timeout }
    }

    /// Unless it says otherwise, a step follows the one above it.
    fn needs(&mut self, written: Option<Vec<Text>>) -> BTreeSet<usize> {
        let Some(ids) = written else {
            return self.steps.len().checked_sub(1).into_iter().collect();
        };
        let find =
            |id: Text| self.find(&id.value).map_err(|why| self.fault(line_of(&id), why)).ok();
        ids.into_iter().filter_map(find).collect()
    }

    fn find(&self, id: &str) -> Result<usize, String> {
        let ids = self.steps.iter().map(|step| step.id.as_str());
        let unknown = || format!("no step above has the id {id:.80}{}", suggest(id, ids.clone()));
        ids.clone().position(|known| known == id).ok_or_else(unknown)
    }

    /// Returns the steps that it reads.
    fn template(&mut self, template: &Template, has_item: bool) -> BTreeSet<usize> {
        let names = template.names().map_err(|fault| self.problems.push(fault)).unwrap_or_default();
        let mut read = BTreeSet::new();
        for name in &names {
            // Such as `steps[name]`, which could be any.
            if name == &["steps"] {
                read.extend(0..self.steps.len());
            }
            match self.name(&name.iter().map(String::as_str).collect::<Vec<_>>(), has_item) {
                Ok(step) => read.extend(step),
                Err(why) => self.problems.push(template.fault_at(&name.join("."), why)),
            }
        }
        // Text that is also a number and JSON gets past most filters.
        let step = json!({ "text": "1", "texts": ["1"], "status": "done" });
        let steps: Map<_, _> = self.steps.iter().map(|s| (s.id.clone(), step.clone())).collect();
        let mut inputs = self.inputs.clone();
        inputs.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "1".into());
        let stand_ins = json!({ "inputs": inputs, "steps": steps, "item": "1" });
        self.problems.extend(template.check_filters(&Serde(stand_ins).into()).err());
        read
    }

    fn name(&self, name: &[&str], has_item: bool) -> Result<Option<usize>, String> {
        match name {
            ["inputs", input, ..] if !self.inputs.contains_key(*input) => {
                let known = self.inputs.keys().map(String::as_str);
                Err(format!("there is no input {input:.80}{}", suggest(input, known)))
            }
            ["steps", _, field, ..] if !FIELDS.contains(field) => {
                Err(format!("a step has text, texts and status, but no {field:.80}"))
            }
            ["steps", id, ..] => self.find(id).map(Some),
            ["item", ..] if !has_item => Err("`item` is for the text of a step with `each`".into()),
            [] | ["inputs" | "steps" | "item", ..] => Ok(None),
            [other, ..] => {
                Err(format!("{other:.80} is unknown; write inputs.NAME or steps.ID.text"))
            }
        }
    }
}

/// A template would read a hyphen as a minus.
fn is_id(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.len() <= 64
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn suggest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed = format!("{typed:.64}");
    let nearest = known.min_by_key(|name| strsim::levenshtein(&format!("{name:.64}"), &typed));
    nearest.map(|name| format!("; did you mean {name:.80}?")).unwrap_or_default()
}

fn retries(text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| *count <= MAX_RETRIES);
    count.ok_or_else(|| format!("retries is a whole number up to {MAX_RETRIES}"))
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let length = span.and_then(|span| span.to_duration(days).ok()?.try_into().ok());
    let length = length.filter(|length| (Duration::from_millis(1)..=MAX_TIMEOUT).contains(length));
    length.ok_or("a timeout is up to 30 days, with its unit, such as 90s, 10m or 2d")
}

//! `hansa.json5`: checked against a schema, merged over the defaults, and edited in place.

mod agents;
mod automation;
mod bind;
pub mod channels;
mod edit;
mod gateway;
pub(crate) mod mask;
mod memory;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::{
    collections::HashSet,
    path::{Component, Path},
};

pub use agents::*;
pub use automation::{Heartbeat, Webhook};
pub use gateway::{Auth, Bind, GatewaySettings};
use hansa_api::Problem;
pub use memory::{Embedder, MemorySettings};
use read::{Env, Reading, read};
use serde_json::Value;
pub use values::{Federation, Group, ModelEntry, Routing, Values};

const DEFAULTS: &str = include_str!("defaults.json5");
const FIRST: &str = include_str!("first.json5");

/// A config that can be run.
pub struct Config {
    pub values: Values,
    /// Keys that name a variable that is not set. Only their model or their tools are lost.
    unset: Vec<Problem>,
    /// Keys of a pasted entry that have no effect.
    pub ignored: Vec<Problem>,
    /// What must not reach a model, a peer or a log.
    pub secrets: Vec<String>,
}

impl Config {
    /// Fails if a key within `section` names a variable or a secret that is not there.
    pub fn require_set(&self, section: &str) -> Result<(), String> {
        let within = format!("{section}.");
        let unset = self.unset.iter().find(|problem| problem.key.starts_with(&within));
        unset.map_or(Ok(()), |problem| Err(problem.message.clone()))
    }
}

/// The config that `init` writes.
pub(crate) fn first(token: &str) -> String {
    FIRST.replace("TOKEN", token)
}

pub(crate) fn parse(text: &str, env: Env<'_>) -> Result<Config, Vec<Problem>> {
    let Reading { value, mut errors, unset, ignored, secrets, .. } = read(text, Some(env));
    let can_wait = |problem: &Problem| {
        ["models.", "mcp.", "web.search.", "channels.", "webhooks."]
            .iter()
            .any(|section| problem.key.starts_with(section))
    };
    let (unset, fatal): (Vec<_>, _) = unset.into_iter().partition(can_wait);
    errors.extend(fatal);
    let merged = over_defaults(value, Some(env));
    match serde_json::from_value(merged) {
        Ok(values) => {
            errors.extend(check_names(&values));
            if errors.is_empty() {
                Ok(Config { values, unset, ignored, secrets })
            } else {
                Err(errors)
            }
        }
        Err(_) if !errors.is_empty() => Err(errors),
        Err(error) => Err(vec![Problem::new("", error)]),
    }
}

/// The settings in force, or the one under `key`, with secrets hidden.
pub(crate) fn show(text: &str, key: &str) -> Result<Value, Vec<Problem>> {
    let Reading { value, errors, .. } = read(text, None);
    if !errors.is_empty() {
        return Err(errors);
    }
    let (mut value, mut kind) = (over_defaults(value, None), &schema::CONFIG);
    let servers = value.pointer_mut("/mcp/servers").and_then(Value::as_object_mut);
    for args in
        servers.into_iter().flat_map(|all| all.values_mut()).filter_map(|it| it.get_mut("args"))
    {
        *args = serde_json::from_str(&mask::mask(&args.to_string(), &[])).unwrap_or_default();
    }
    for part in edit::parts(key) {
        let unknown = || vec![Problem::new(key, format!("{part}: {}", kind.unknown(&part)))];
        let (name, inner) = kind.child(&part).ok_or_else(unknown)?;
        let item = name.parse().ok().and_then(|position: usize| value.get(position));
        (value, kind) = (item.or(value.get(name)).cloned().unwrap_or_default(), inner);
    }
    Ok(value)
}

/// The text with one key set. Errors that the file already had do not stop it, so that they can
/// be mended one at a time.
pub(crate) fn set(text: &str, key: &str, typed: &str) -> Result<String, Vec<Problem>> {
    let edited = edit::set(text, key, typed).map_err(|problem| vec![problem])?;
    let errors = |text: &str| {
        let Reading { value, mut errors, .. } = read(text, Some(&|_| None));
        let values = serde_json::from_value(over_defaults(value, Some(&|_| None)));
        errors.extend(values.iter().flat_map(check_names));
        errors.into_iter().map(|error| Problem { line: None, ..error }).collect::<Vec<_>>()
    };
    let before = errors(text);
    let new: Vec<_> = errors(&edited).into_iter().filter(|e| !before.contains(e)).collect();
    if new.is_empty() { Ok(edited) } else { Err(new) }
}

fn over_defaults(value: Value, env: Option<Env<'_>>) -> Value {
    fn merge(base: &mut Value, over: Value) {
        match (base, over) {
            (Value::Object(base), Value::Object(over)) => {
                for (key, value) in over {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
            }
            (base, over) => *base = over,
        }
    }
    let mut value = value;
    if let Some(fields) = value.as_object_mut() {
        // A host always has an agent.
        fields.retain(|key, value| key != "agents" || value.get(0).is_some());
    }
    let mut merged = read(DEFAULTS, env).value;
    merge(&mut merged, value);
    merged
}

/// Names travel on cards and are typed in commands, where `/` and `@` have meanings.
fn check_names(values: &Values) -> Vec<Problem> {
    let is_bad = |name: &str, refused: &[char]| {
        name.is_empty()
            || name.len() > 128
            || name.contains(refused)
            || name.contains(char::is_control)
    };
    let mut problems = Vec::new();
    for (group, Group { models, .. }) in &values.models {
        if is_bad(group, &['/', '@']) || models.keys().any(|name| is_bad(name, &['@'])) {
            let rule = "names are 1 to 128 bytes without \"@\", and a group's has no \"/\"";
            problems.push(Problem::new(format!("models.{group}"), rule));
        }
    }
    let mut ids = HashSet::new();
    for (position, agent) in values.agents.iter().enumerate() {
        let key = format!("agents.{position}.id");
        if is_bad(&agent.id, &['@']) {
            problems
                .push(Problem::new(key, "each agent needs an id of 1 to 128 bytes without \"@\""));
        } else if !ids.insert(&agent.id) {
            problems.push(Problem::new(key, format!("two agents have the id {:?}", agent.id)));
        }
        let mut parts = Path::new(&agent.persona.output_dir).components();
        if !parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            let rule = "it is a folder within the workspace, such as \"output\"";
            problems.push(Problem::new(format!("agents.{position}.persona.outputDir"), rule));
        }
    }
    for (tier, _) in values.defaults.tiers.iter().filter(|(tier, _)| is_bad(tier, &['/', '@'])) {
        let rule = "a tier's name is 1 to 128 bytes without \"/\" or \"@\"";
        problems.push(Problem::new(format!("defaults.tiers.{tier}"), rule));
    }
    problems.extend(values.gateway.problems());
    problems
}

//! A user's settings: the keys that they may set, and those that they take from the owner's config.
//!
//! No open key names a program, a folder or a server, so nothing in them acts as the owner.

use hansa_api::Problem;
use hansa_config_schema::Kind;
use serde_json::Value;

use super::{Config, read::read};

/// The settings that a new user has.
pub(crate) const FIRST: &str = include_str!("first_of_user.json5");

/// Each with all that is within it.
const OPEN: &[&str] = &[
    "version",
    "defaults.model",
    "defaults.maxTokens",
    "defaults.fallback",
    "defaults.tiers",
    "agents.*.id",
    "agents.*.name",
    "agents.*.model",
    "agents.*.skills",
    "agents.*.mesh",
    "agents.*.tools",
    "agents.*.persona",
    "memory.enabled",
    "memory.recallTokens",
    "memory.toPeerModels",
    "memory.decay",
    "safety.allow",
    "safety.profiles",
    "safety.screen",
    "history",
    "channels.defaults",
];

/// Whether a key of a chat service names a server.
pub(super) fn names_server(key: &str) -> bool {
    key.ends_with("Url")
}

/// What in `text` only the owner may set. `services` are the chat services that a user may have.
pub(crate) fn problems(text: &str, schema: &Kind, services: &[&str]) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Some(typed) = read(text, schema, None).value {
        check(&typed, &[], services, &mut problems);
    }
    // Elsewhere, changing or deleting the secret could leave settings that cannot be run.
    let references = read(text, schema, Some(&|_| None)).unset.into_iter();
    let misplaced = references.filter(|it| !is_secret(&it.key, schema));
    let why = "only a chat service's token can hold ${…}";
    problems.extend(misplaced.map(|it| Problem { message: why.into(), ..it }));
    problems
}

fn is_secret(key: &str, schema: &Kind) -> bool {
    matches!(
        key.split('.').try_fold(schema, |kind, part| Some(kind.child(part)?.1)),
        Some(Kind::Secret)
    )
}

fn check(value: &Value, path: &[&str], services: &[&str], problems: &mut Vec<Problem>) {
    let leads_to =
        |open: &&str| open.split('.').zip(path).all(|(part, key)| part == "*" || part == *key);
    let may_be_open = match path {
        ["channels", service, keys @ ..] if services.contains(service) => {
            !keys.first().is_some_and(|key| names_server(key))
        }
        _ => OPEN.iter().any(leads_to),
    };
    if !may_be_open {
        return problems.push(Problem::new(path.join("."), "only the owner can set it"));
    }
    for (key, child) in value.as_object().into_iter().flatten() {
        check(child, &[path, &[key]].concat(), services, problems);
    }
    for (position, item) in value.as_array().into_iter().flatten().enumerate() {
        check(item, &[path, &[&position.to_string()]].concat(), services, problems);
    }
}

impl Config {
    /// Gives a user's settings the owner's limits, rules and servers.
    pub fn inherit(&mut self, owners: &Self) {
        let (own, given) = (&mut self.values, &owners.values);
        own.defaults.limits = given.defaults.limits;
        own.safety.guard = true;
        own.safety.unattended.clone_from(&given.safety.unattended);
        own.heartbeat.enabled = false;
        own.memory.inherit(&given.memory);
        own.channels.inherit_servers(&given.channels);
        self.secrets.extend_from_slice(&owners.secrets);
    }
}

//! Signed deliveries from other services, each of which starts one run.

use std::path::Path;

use hansa_agent::Redactor;
use hansa_api::{Ask, Error, Problem, Result, RunReport};
use hansa_config::{Config, Home, Webhook, home::resolve};
use hansa_federation::now;
use hansa_host::{Host, chats::check_destination, lifecycle::blocking};
use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use crate::{
    names::check_name,
    plan::{Plan, RunWork, Trigger},
    runs::Runs,
    signature,
    template::Template,
    workflow::{Flow, read_file},
};

/// What a webhook's templates may name.
const VARIABLES: [&str; 2] = ["body", "payload"];

/// The webhooks of one host.
#[derive(Clone)]
pub struct Webhooks {
    host: Host,
    runs: Runs,
}

impl Webhooks {
    pub(crate) fn new(host: Host, runs: Runs) -> Self {
        Self { host, runs }
    }

    /// Checks a delivery's signature and starts its run, or finds the run that it has started
    /// before. `header` gives the value of a header, by its name in lower case.
    pub async fn receive(
        &self,
        name: &str,
        header: impl Fn(&str) -> Option<String> + Sync,
        body: &[u8],
    ) -> Result<RunReport> {
        // One answer for all, so that a stranger learns no names.
        let unknown =
            || Error::not_found("there is no such webhook, or the signature is wrong or stale");
        let config = self.host.config();
        let hook = config.values.webhooks.get(name).ok_or_else(unknown)?;
        let delivery = signature::verify(&hook.secret, &header, body, now()).ok_or_else(unknown)?;
        let output =
            hook.output.as_ref().unwrap_or(&config.values.channels.defaults.output).clone();
        let trust = hook.trust;
        let home = self.host.home().clone();
        let webhook = name.to_owned();
        let body = body.to_vec();
        let work = blocking(move || {
            let hook = config.values.webhooks.get(&webhook);
            let hook = hook.filter(|hook| check(&webhook, hook, &config, home.path()).is_ok());
            work_of(hook.ok_or_else(unknown)?, &body, &home).inspect_err(|error| {
                tracing::warn!(webhook, error = error.to_string(), "a delivery cannot be run");
            })
        });
        let plan = Plan { work: work.await?, output, trust };
        let trigger = Trigger {
            name: format!("webhook:{name}"),
            occasion: Some(delivery.to_string()),
            alone: false,
        };
        self.runs.start_run(name, Some(trigger), plan).await
    }
}

fn work_of(hook: &Webhook, body: &[u8], home: &Home) -> Result<RunWork> {
    let body = str::from_utf8(body).map_err(|_| Error::invalid("the body is not UTF-8 text"))?;
    let payload = serde_json::from_str::<Value>(body.trim_start_matches('\u{feff}'));
    let unread = payload.as_ref().err().map(|why| format!("; the body is not JSON ({why})"));
    let variables = match payload {
        Ok(payload) => json!({ "body": body, "payload": payload }),
        Err(_) => json!({ "body": body }),
    };
    let variables = minijinja::Value::from(Serde(variables));
    let render = |key: &str, source: &str| {
        let text = Template::text(source, 1).render(&variables);
        let unread = unread.as_deref().unwrap_or_default();
        text.map_err(|fault| {
            Error::invalid(format!("the webhook's {key}: {}{unread}", fault.message))
        })
    };
    let Some(file) = &hook.workflow else {
        let mut ask = Ask::new(render("prompt", hook.prompt.as_deref().unwrap_or_default())?);
        ask.agent = hook.agent.clone();
        ask.model = hook.model.clone();
        ask.skill = hook.skill.clone();
        ask.peer = hook.peer.clone();
        ask.max_cost_micro = hook.max_credits;
        return Ok(RunWork::Task(ask.into()));
    };
    let input = |(name, source): (&String, &String)| {
        Ok((name.clone(), Value::from(render(&format!("input {name}"), source)?)))
    };
    let inputs: Map<_, _> = hook.inputs.iter().map(input).collect::<Result<_>>()?;
    let source = read_file(&home.resolve(file))?;
    Flow::parse(&source)?.bind(inputs.clone())?;
    Ok(RunWork::Workflow { source, inputs, limit: hook.max_credits })
}

/// A webhook that cannot work costs a warning, and not the host's start.
pub(crate) fn check_config(config: &Config, home: &Path) -> Vec<Problem> {
    let problem = |(name, hook): (&String, &Webhook)| {
        let why = check(name, hook, config, home).err()?;
        Some(Problem::new(format!("webhooks.{name}"), format!("it cannot be used: {why}")))
    };
    config.values.webhooks.iter().filter_map(problem).collect()
}

fn check(name: &str, hook: &Webhook, config: &Config, home: &Path) -> Result<(), String> {
    config.require_set(&format!("webhooks.{name}"))?;
    check_name(name)?;
    if hook.secret.len() < Redactor::SHORTEST {
        return Err(format!("it needs a secret of at least {} bytes", Redactor::SHORTEST));
    }
    if let Some(output) = &hook.output {
        check_destination(output, config).map_err(|error| error.to_string())?;
    }
    for source in hook.prompt.iter().chain(hook.inputs.values()) {
        let template = Template::text(source, 1);
        let names = template.names().map_err(|fault| fault.message)?;
        let stand_ins = Serde(json!({ "body": "{}", "payload": {} })).into();
        template.check_filters(&stand_ins).map_err(|fault| fault.message)?;
        if let Some([unknown, ..]) = names.iter().map(Vec::as_slice).find(|name| {
            name.first().is_some_and(|variable| !VARIABLES.contains(&variable.as_str()))
        }) {
            return Err(format!("a template names {unknown}; there are body and payload"));
        }
    }
    let is_aimed = [&hook.agent, &hook.model, &hook.skill, &hook.peer].iter().any(|k| k.is_some());
    match (&hook.prompt, &hook.workflow) {
        (Some(_), None) if hook.inputs.is_empty() => Ok(()),
        (None, Some(file)) if !is_aimed => {
            // The file is read again for each delivery, so it may be mended without a reload.
            let file = resolve(home, file);
            file.is_file().then_some(()).ok_or(format!("there is no file {}", file.display()))
        }
        _ => Err("it takes either a prompt, with any of agent, model, skill and peer, or a \
                  workflow, with its inputs"
            .into()),
    }
}

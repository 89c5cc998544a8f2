//! The run that something from outside starts: a webhook's delivery, a mail, or a changed page.

use hansa_api::{Ask, Error, Result, RunReport, RunStatus};
use hansa_config::{Action, Config, Home};
use hansa_host::{chats::check_destination, lifecycle::blocking};
use minijinja::value::Serde;
use serde_json::{Map, Value};

use crate::{
    plan::{Plan, RunWork, Trigger},
    runs::Runs,
    template::Template,
    workflow::{CheckedWorkflow, read_file},
};

/// One thing that has happened.
#[derive(Clone)]
pub struct Occurrence {
    /// Such as `webhook`.
    pub kind: &'static str,
    /// Its entry's name in the config.
    pub name: String,
    /// What tells it from the others of that entry. It starts one run, however often it is seen.
    pub occasion: String,
    /// Where its text is from, such as `a mail from ana@example.org`.
    pub source: String,
    /// What templates may name.
    pub variables: Value,
    /// A variable's name, and the text to append to a prompt that does not use that variable.
    pub text: Option<(&'static str, String)>,
    /// An output that gets the answer too, and nothing else.
    pub reply_to: Option<String>,
}

impl Occurrence {
    fn trigger(&self) -> Trigger {
        let name = format!("{}:{}", self.kind, self.name);
        Trigger { name, occasion: Some(self.occasion.clone()), alone: false }
    }
}

impl Runs {
    /// Starts the run for an occurrence, or finds the one that it has started before.
    pub async fn react(&self, action: &Action, occurrence: Occurrence) -> Result<RunReport> {
        let home = self.host().home().clone();
        let own_action = action.clone();
        let own_occurrence = occurrence.clone();
        let work = blocking(move || work_of(&own_action, &own_occurrence, &home)).await?;
        let plan = Plan {
            untrusted: Some(occurrence.source.clone()),
            reply_to: occurrence.reply_to.clone(),
            ..Plan::new(work, self.output_of(action), action.trust)
        };
        self.start_run(&occurrence.name, Some(occurrence.trigger()), plan).await
    }

    /// Like [`Self::react`], but an invalid action is recorded and delivered as a failed run. An
    /// error means that the host takes no work now, and that the caller should retry.
    pub async fn react_or_tell(&self, action: &Action, occurrence: Occurrence) -> Result<()> {
        let name = occurrence.name.clone();
        let trigger = occurrence.trigger();
        match self.react(action, occurrence).await {
            Err(error) if error.kind() == hansa_api::ErrorKind::Invalid => {
                let why = error.to_string();
                self.note_run(&name, trigger, RunStatus::Failed, why, self.output_of(action)).await
            }
            started => started.map(drop),
        }
    }

    fn output_of(&self, action: &Action) -> String {
        let usual = || self.host().config().values.channels.defaults.output.clone();
        action.output.clone().unwrap_or_else(usual)
    }
}

fn work_of(action: &Action, occurrence: &Occurrence, home: &Home) -> Result<RunWork> {
    let variables = minijinja::Value::from(Serde(&occurrence.variables));
    let render = |key: &str, source: &str| {
        let text = Template::text(source, 1).render(&variables);
        text.map_err(|fault| {
            Error::invalid(format!("the {}'s {key}: {}", occurrence.kind, fault.message))
        })
    };
    let Some(file) = &action.workflow else {
        let prompt = action.prompt.as_deref().unwrap_or_default();
        let mut ask = Ask::new(render("prompt", prompt)?);
        let names = Template::text(prompt, 1).names().unwrap_or_default();
        if let Some((variable, text)) = &occurrence.text
            && names.iter().filter_map(|name| name.first()).all(|name| name != variable)
        {
            ask.text += &format!("\n\n{text}");
        }
        ask.agent.clone_from(&action.agent);
        ask.model.clone_from(&action.model);
        ask.skill.clone_from(&action.skill);
        ask.peer.clone_from(&action.peer);
        ask.max_cost_micro = action.max_credits;
        return Ok(RunWork::Task(ask.into()));
    };
    let input = |(name, source): (&String, &String)| {
        Ok((name.clone(), Value::from(render(&format!("input {name}"), source)?)))
    };
    let inputs: Map<_, _> = action.inputs.iter().map(input).collect::<Result<_>>()?;
    let source = read_file(&home.resolve_workflow(file)?)?;
    CheckedWorkflow::parse(&source)?.bind(inputs.clone())?;
    Ok(RunWork::Workflow { source, inputs, limit: action.max_credits })
}

/// Finds what would keep `action` from running. `stand_ins` has a value for each variable. It blocks.
pub fn check_action(
    action: &Action,
    stand_ins: &Value,
    config: &Config,
    home: &Home,
) -> Result<(), String> {
    if let Some(output) = &action.output {
        check_destination(output, config, home).map_err(|error| error.to_string())?;
    }
    for source in action.prompt.iter().chain(action.inputs.values()) {
        let template = Template::text(source, 1);
        let names = template.names().map_err(|fault| fault.message)?;
        template.check_filters(&Serde(stand_ins).into()).map_err(|fault| fault.message)?;
        let mut variables = names.iter().filter_map(|name| name.first());
        if let Some(unknown) = variables.find(|name| stand_ins.get(name).is_none()) {
            let known = stand_ins.as_object().into_iter().flat_map(Map::keys).cloned();
            return Err(format!(
                "a template names {unknown}; there are {}",
                Vec::from_iter(known).join(", ")
            ));
        }
    }
    let is_aimed =
        [&action.agent, &action.model, &action.skill, &action.peer].iter().any(|it| it.is_some());
    match (&action.prompt, &action.workflow) {
        (Some(_), None) if action.inputs.is_empty() => Ok(()),
        (None, Some(file)) if !is_aimed => {
            // The file is read again for each run, so it may be mended without a reload.
            let file = home.resolve_workflow(file).map_err(|error| error.to_string())?;
            file.is_file().then_some(()).ok_or(format!("there is no file {}", file.display()))
        }
        _ => Err("it takes either a prompt, with any of agent, model, skill and peer, or a \
                  workflow, with its inputs"
            .into()),
    }
}

//! Agents that are flows. Each turn reads the spec anew, and its state from the session.

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::{Answer, Checkpoint};
use hansa_api::{Error, Problem, Result};
use hansa_config::{AgentEntry, Config, Home};
use hansa_flow::{Dispatcher, Event, FlowOutline, Spec, State, Variables};
use hansa_host::{
    Host,
    integrations::{DrivenTurn, Driver, Integration},
    lifecycle::blocking,
};
use hansa_models::{Caller, Message};
use hansa_protocol::{Finish, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Capabilities, Conversation, TurnOutput,
    conversation::{MAX_MESSAGES, TurnStore},
};

/// A report has the events of so many turns.
const TURNS_REPORTED: u32 = 10;

/// Takes the turns of each agent that has a `flow`.
pub struct FlowAgents {
    host: Host,
}

/// Where a conversation with a flow stands.
#[derive(Serialize, JsonSchema)]
pub struct FlowSessionReport {
    /// Every flow of the spec, the entry first.
    flows: Vec<FlowOutline>,
    /// The flows on the call stack, the current one last. It is empty before the start and after the end.
    stack: Vec<String>,
    /// Hidden ones too.
    variables: Variables,
    /// Those of the last turns, oldest first.
    events: Vec<Variables>,
}

/// What a session holds after each turn.
#[derive(Deserialize)]
struct StoredTurn {
    state: State,
    events: Vec<Variables>,
}

/// An agent's spec, and the language that its entry asks for.
struct LoadedSpec {
    spec: Arc<Spec>,
    language: Option<String>,
}

fn load(entry: &AgentEntry, path: &str, home: &Home) -> Result<LoadedSpec, String> {
    let (spec, _) = Spec::load(&home.resolve(path)).map_err(|mistakes| mistakes.to_string())?;
    let language = entry.persona.language.as_deref().map(|it| spec.language(it)).transpose()?;
    Ok(LoadedSpec { spec: spec.into(), language })
}

pub(crate) fn problems(config: &Config, home: &Home) -> Vec<Problem> {
    let capabilities = Capabilities::of(config);
    let mut problems = Vec::from_iter(capabilities.problems().filter(|_| !home.is_users()));
    for (position, entry) in config.values.agents.iter().enumerate() {
        let Some(path) = &entry.flow else { continue };
        let mut warn =
            |why: String| problems.push(Problem::new(format!("agents.{position}.flow"), why));
        if entry.skills.is_some() || entry.persona.instructions.is_some() {
            warn("a flow has its own instructions, so skills and persona.instructions have no effect".into());
        }
        match load(entry, path, home) {
            Err(why) => warn(format!("it cannot be used: {why}")),
            Ok(LoadedSpec { spec, .. }) => {
                for name in spec.capability_names().filter(|name| !capabilities.has(name)) {
                    warn(format!("flows.capabilities.{name} is not set, so each call of it fails"));
                }
            }
        }
    }
    problems
}

impl FlowAgents {
    pub(crate) fn new(host: &Host) -> Self {
        Self { host: host.clone() }
    }

    async fn load(&self, agent: &str) -> Result<LoadedSpec> {
        let config = self.host.config();
        let home = self.host.home().clone();
        let agent = agent.to_owned();
        blocking(move || {
            let entry = config.values.agents.iter().find(|entry| entry.id == agent);
            let found = entry.and_then(|entry| Some((entry, entry.flow.as_ref()?)));
            let (entry, path) = found
                .ok_or_else(|| Error::not_found(format!("no agent {agent:.80?} is a flow")))?;
            load(entry, path, &home)
                .map_err(|why| Error::refused(format!("the flow of {agent}: {why}")))
        })
        .await
    }

    /// For one of the host's own sessions.
    pub async fn report(&self, agent: String, session: String) -> Result<FlowSessionReport> {
        let flows = self.load(&agent).await?.spec.outline();
        let states = self.host.tasks().sessions().states(agent, session, TURNS_REPORTED).await?;
        let turns = Vec::from_iter(
            states.iter().rev().filter_map(|it| serde_json::from_str::<StoredTurn>(it).ok()),
        );
        let state = turns.last().map(|it| it.state.clone()).unwrap_or_default();
        let events = turns.into_iter().flat_map(|it| it.events).collect();
        Ok(FlowSessionReport {
            flows,
            stack: state.flows(),
            variables: state.variables().clone(),
            events,
        })
    }

    /// One that has ended, or whose flow has left the spec, starts again.
    async fn conversation(&self, turn: &DrivenTurn<'_>) -> Result<Conversation> {
        let LoadedSpec { spec, language } = self.load(&turn.cause.agent).await?;
        // If the agent had a back end before, the state is that program's session id, or empty.
        let stored = turn.session.state().await?.filter(|it| it.starts_with('{'));
        let stored = stored.map(|it| serde_json::from_str::<StoredTurn>(&it));
        let state = stored.transpose().map_err(Error::internal)?.map(|it| it.state);
        let dispatcher = match state.filter(|state| state.fits(&spec)) {
            Some(state) => Dispatcher::resume(spec, state),
            None => Dispatcher::start(spec, language, Variables::new()),
        };
        let mut history = turn.session.last_messages(MAX_MESSAGES).await?;
        let prompts =
            history.iter().enumerate().rev().filter(|(_, message)| message.role == "user");
        let since_start = prompts.take(dispatcher.state().user_turns() as usize).last();
        history.drain(..since_start.map_or(history.len(), |(place, _)| place));
        let capabilities = Capabilities::of(&self.host.config());
        let mut conversation =
            Conversation::new(turn.session.key().name.clone(), dispatcher, capabilities);
        conversation.history = history;
        conversation.max_tokens = turn.max_tokens;
        Ok(conversation)
    }
}

#[async_trait]
impl Integration for FlowAgents {
    fn driver(self: Arc<Self>, agent: &str) -> Option<Arc<dyn Driver>> {
        let is_flow =
            self.host.config().values.agents.iter().any(|it| it.id == agent && it.flow.is_some());
        is_flow.then_some(self)
    }
}

#[async_trait]
impl Driver for FlowAgents {
    async fn take_turn(&self, turn: DrivenTurn<'_>, caller: &Caller) -> Result<Answer, Refusal> {
        let mut conversation = self.conversation(&turn).await.map_err(Refusal::declined)?;
        let mut store = SessionStore {
            checkpoint: Checkpoint::new(turn.session, turn.cause.clone()),
            heard: &turn.text,
        };
        let output =
            conversation.take_stored_turn(Some(&turn.text), turn.model, &mut store, caller).await?;
        for event in output.events.iter().map(|it| &it.event) {
            match event {
                Event::CapabilityReturned { capability_name: name, error: Some(why), .. } => {
                    caller.notice(format!("the capability {name} failed: {why}")).await;
                }
                Event::Error { message, .. } => return Err(Refusal::failed(message)),
                Event::SessionEnded { .. } => {
                    caller.notice("the flow has ended; another message starts it again").await
                }
                _ => {}
            }
        }
        Ok(Answer::new(output.text, output.finish.unwrap_or(Finish::Complete)))
    }
}

struct SessionStore<'a> {
    checkpoint: Checkpoint<'a>,
    heard: &'a str,
}

#[async_trait]
impl TurnStore for SessionStore<'_> {
    async fn save(&mut self, state: &State, so_far: &TurnOutput) -> Result<(), Refusal> {
        let answer =
            (!so_far.text.is_empty()).then(|| Message::new("assistant", so_far.text.clone()));
        let messages = [Message::new("user", self.heard)].into_iter().chain(answer).collect();
        let stored: Value = json!({ "state": state, "events": so_far.events });
        self.checkpoint.save(messages, stored.to_string()).await.map_err(Refusal::failed)
    }
}

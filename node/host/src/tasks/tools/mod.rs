//! The tools that need the host, as against those in `hansa-agent`, which need only a folder.

mod memory;
mod mesh;

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::{Tool, Toolbox};
use hansa_models::Caller;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::runner::{AgentContext, TaskRunner};

/// Every source, in the order that models are sent their tools.
const SOURCES: [&dyn ToolSource; 2] = [&mesh::MeshTools, &memory::MemoryTools];

/// Gives agents tools. The toolbox applies the agent's rules and the task's trust to them.
#[async_trait]
trait ToolSource: Sync {
    /// The names of all its tools, which the owner's rules may use.
    fn names(&self) -> &'static [&'static str];

    /// Its tools for one turn.
    async fn tools(&self, turn: &TurnContext) -> Vec<Tool>;

    /// What it adds to the system prompt of a turn that was asked `text` and has `toolbox`.
    async fn notes(&self, turn: &TurnContext, toolbox: &Toolbox<'_>, text: &str) -> String;
}

/// The turn that a tool is called in.
#[derive(Clone)]
struct TurnContext {
    runner: Arc<TaskRunner>,
    agent: Arc<AgentContext>,
}

impl TurnContext {
    fn new(runner: &Arc<TaskRunner>, agent: &AgentContext) -> Self {
        Self { runner: runner.clone(), agent: agent.clone().into() }
    }

    /// A tool that runs `work` within this turn.
    fn tool<A, F>(&self, name: &str, description: &str, work: fn(Self, A, Caller) -> F) -> Tool
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let turn = self.clone();
        Tool::new(name, description, move |arguments, caller| work(turn.clone(), arguments, caller))
    }
}

pub(crate) fn tool_names() -> Vec<&'static str> {
    SOURCES.iter().flat_map(|source| source.names()).copied().collect()
}

pub(super) async fn offered(runner: &Arc<TaskRunner>, agent: &AgentContext) -> Vec<Tool> {
    let turn = TurnContext::new(runner, agent);
    let mut tools = Vec::new();
    for source in SOURCES {
        tools.extend(source.tools(&turn).await);
    }
    tools
}

pub(super) async fn notes(
    runner: &Arc<TaskRunner>,
    agent: &AgentContext,
    toolbox: &Toolbox<'_>,
    text: &str,
) -> String {
    let turn = TurnContext::new(runner, agent);
    let mut notes = String::new();
    for source in SOURCES {
        notes += &source.notes(&turn, toolbox, text).await;
    }
    notes
}

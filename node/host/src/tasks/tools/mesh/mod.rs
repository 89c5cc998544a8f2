//! The tools by which agents find each other, hand work over, and pass news on.

mod broadcast;
mod delegate;
mod discover;

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::{Concurrency, Tool, Toolbox};
use hansa_config::MeshRole;
use hansa_protocol::Trust;

use super::{ToolSource, TurnContext};
use crate::runtime::HostedAgent;

type Output = Result<String, String>;

const DISCOVER: &str = "mesh_discover";
const DELEGATE: &str = "mesh_delegate";
const BROADCAST: &str = "mesh_broadcast";

pub(super) struct MeshTools;

#[async_trait]
impl ToolSource for MeshTools {
    fn names(&self) -> &'static [&'static str] {
        &[DISCOVER, DELEGATE, BROADCAST]
    }

    async fn tools(&self, turn: &TurnContext) -> Vec<Tool> {
        let role = turn.agent.own.mesh.role;
        let mut tools = Vec::new();
        if role != MeshRole::Observer {
            let about = "List the agents, here and on peers, that can take a task.";
            tools.push(
                turn.tool(DISCOVER, about, discover::run)
                    .with(Trust::Full, Concurrency::Reads)
                    .harmless(),
            );
        }
        if role == MeshRole::Coordinator {
            let about = format!(
                "Hand a task to an agent, in a fresh session. Your id is {}.",
                turn.agent.id()
            );
            let tool = turn.tool(DELEGATE, &about, delegate::run);
            tools.push(delegate::with_risk(tool.with(Trust::Full, Concurrency::Delegates), turn));
        }
        if role != MeshRole::Observer && turn.runner.config.agents.len() > 1 {
            tools.push(turn.tool(BROADCAST, "Tell the other agents of this host.", broadcast::run));
        }
        tools
    }

    async fn notes(&self, turn: &TurnContext, toolbox: &Toolbox<'_>, text: &str) -> String {
        let TurnContext { runner, agent } = turn;
        let mut notes = String::new();
        let may_delegate = agent.models.source.capacity().tools && toolbox.has(DELEGATE);
        if may_delegate && runner.task.guest.is_none() {
            let scores = runner.services.router.score_skills(text, &runner.config).await;
            notes.extend(scores.map(|scores| scores.hints()));
        }
        notes + &broadcast::latest(turn).await
    }
}

/// The agents of this host that the turn's agent can see.
fn colleagues(turn: &TurnContext) -> impl Iterator<Item = &Arc<HostedAgent>> {
    let agents = turn.runner.config.agents.iter();
    agents.filter(|other| other.mesh.is_public() || Arc::ptr_eq(other, &turn.agent.own))
}

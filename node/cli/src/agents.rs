//! `agent list|reload`.

use anyhow::Result;
use clap::Subcommand;
use hansa_api::AgentReport;
use hansa_gateway::api::Reloaded;

use crate::{context::Context, term};

const SKILLS_SHOWN: usize = 6;

#[derive(Subcommand)]
pub(crate) enum Agent {
    /// The agents of this host
    List,
    /// Read the config, the secrets and the skills again
    Reload,
}

pub(crate) async fn list(cx: &Context) -> Result<()> {
    let agents: Vec<AgentReport> = cx.client()?.get(&["agents"]).await?;
    let rows = agents.iter().map(|agent| {
        let mut skills: Vec<_> = agent.skills.iter().take(SKILLS_SHOWN).cloned().collect();
        let more = agent.skills.len() - skills.len();
        skills.extend((more > 0).then(|| format!("and {more} more")));
        let model = agent.model.clone().unwrap_or("a peer's".into());
        let labels = agent.capabilities.join(", ");
        [agent.id.clone(), agent.name.clone(), model, agent.role.clone(), labels, skills.join(", ")]
    });
    cx.report(&agents, |_| {
        term::table(["ID", "NAME", "MODEL", "ROLE", "CAPABILITIES", "SKILLS"], rows)
    })
}

pub(crate) async fn reload(cx: &Context) -> Result<()> {
    let reloaded: Reloaded = cx.client()?.post(&["reload"], &()).await?;
    reloaded.warnings.iter().for_each(|warning| term::warn(&warning.to_string()));
    cx.report(&reloaded, |reloaded| match reloaded.needs_restart {
        true => {
            "reloaded; gateway.port and gateway.bind take effect when the host next starts".into()
        }
        false => "reloaded".into(),
    })
}

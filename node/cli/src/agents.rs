//! `agent list|reload`, `models` and `usage`.

use anyhow::Result;
use clap::{Args, Subcommand};
use hansa_api::{AgentReport, ModelReport, UsageReport};
use hansa_gateway::api::Reloaded;

use crate::{
    context::Context,
    pages::{self, PageOrAll},
    term,
};

const SKILLS_SHOWN: usize = 6;

#[derive(Subcommand)]
pub(crate) enum Agent {
    /// The agents of this host
    List,
    /// Read the config, the secrets and the skills again
    Reload,
}

#[derive(Args)]
pub(crate) struct Usage {
    /// Sum over all but these [default: all five]
    #[arg(long, value_delimiter = ',', value_parser = ["day", "agent", "model", "peer", "key"])]
    pub(crate) by: Vec<String>,
    /// How many UTC days, today included
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) days: u32,
    #[command(flatten)]
    pub(crate) page: PageOrAll,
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

pub(crate) async fn models(cx: &Context) -> Result<()> {
    let models: Vec<ModelReport> = cx.client()?.get(&["models"]).await?;
    let rows = models.iter().map(|model| {
        let [context, answer] = [model.context_window, model.max_tokens]
            .map(|tokens| tokens.map(|tokens| tokens.to_string()).unwrap_or_default());
        let price = model.price.map_or("local".into(), |price| price.to_string());
        let tools = if model.embedding {
            "(embeds)"
        } else if model.tools {
            "yes"
        } else {
            "no"
        }
        .into();
        [
            model.name.clone(),
            model.host.clone(),
            context,
            answer,
            tools,
            model.tiers.join(", "),
            price,
        ]
    });
    cx.report(&models, |models| match models.as_slice() {
        [] => "no models; `hansa chat` sets one up".into(),
        _ => term::table(["MODEL", "HOST", "CONTEXT", "ANSWER", "TOOLS", "TIERS", "PRICE"], rows),
    })?;
    models.iter().flat_map(|model| &model.problem).for_each(|problem| term::warn(problem));
    Ok(())
}

pub(crate) async fn usage(cx: &Context, by: &[String], days: u32, page: &PageOrAll) -> Result<()> {
    let query = [("by", (!by.is_empty()).then(|| by.join(","))), ("days", Some(days.to_string()))];
    let sums = cx.client()?.page::<UsageReport>(&["usage"], &query, page).await?;
    let rows = sums.rows.iter().map(|sum| {
        let [day, agent, model, key] = [&sum.day, &sum.agent, &sum.model, &sum.key]
            .map(|part| part.clone().unwrap_or("-".into()));
        let served = sum.client.as_ref().map(|peer| format!("for {peer}"));
        let peer =
            sum.ran_on.as_ref().map(|peer| format!("on {peer}")).or(served).unwrap_or("-".into());
        [
            day,
            agent,
            model,
            peer,
            key,
            sum.calls.to_string(),
            term::tokens(sum.usage),
            sum.cost_micro.to_string(),
        ]
    });
    pages::report(cx, &sums, |sums| match sums {
        [] => "no model was called in that time".into(),
        _ => term::table(
            ["DAY (UTC)", "AGENT", "MODEL", "PEER", "KEY", "CALLS", "USAGE", "PAID"],
            rows,
        ),
    })
}

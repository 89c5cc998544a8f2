//! The agents and models that a task can name.

use hansa_protocol::Target;
use serde_json::json;

use crate::{
    Host,
    api::{AgentReport, ModelReport},
    config::Accepted,
};

impl Host {
    /// This host's agents. The first takes the tasks that name none.
    pub async fn agents(&self) -> Vec<AgentReport> {
        let (local, library) = (self.local(), self.library().await);
        let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let reports = local.agents.iter().map(|own| {
            let kinds = [Accepted::Task, Accepted::Query, Accepted::Notification].into_iter();
            let shelf = library.shelf(own.agent.skills.as_deref());
            AgentReport {
                id: own.agent.id.clone(),
                name: own.agent.name.clone(),
                model: own.model.clone(),
                workspace: own.agent.workspace.display().to_string(),
                skills: shelf.iter().map(|skill| skill.card.name.clone()).collect(),
                role: word(json!(own.mesh.role)),
                capabilities: own.mesh.capabilities.clone(),
                accepts: kinds
                    .filter(|kind| own.mesh.accepts(*kind))
                    .map(|kind| word(json!(kind)))
                    .collect(),
                visibility: if own.mesh.is_public() { "public" } else { "private" }.into(),
            }
        });
        reports.collect()
    }

    /// This host's models, and then those that online peers offer it.
    pub fn models(&self) -> Vec<ModelReport> {
        let (local, mut reports) = (self.local(), Vec::new());
        let tiers = |names: &[&str]| {
            let tiers = local
                .values
                .defaults
                .tiers
                .iter()
                .filter(|(_, model)| names.contains(&model.as_str()));
            tiers.map(|(tier, _)| tier.clone()).collect()
        };
        for (name, model) in &local.models.by_name {
            let capacity = model.as_ref().ok().map(|model| model.capacity());
            reports.push(ModelReport {
                name: name.clone(),
                host: self.name(),
                price: None,
                context_window: capacity.map(|capacity| capacity.context_window),
                max_tokens: capacity.map(|capacity| capacity.max_tokens),
                tools: capacity.is_some_and(|capacity| capacity.tools),
                embedding: local.models.embeds(name),
                tiers: tiers(&[name]),
                problem: model.as_ref().err().cloned(),
            });
        }
        for peer in self.online_peers(&local) {
            let offers = peer.card.iter().flat_map(|card| &card.offers);
            for offer in offers.filter(|offer| offer.is_open_to(self.0.key.id())) {
                let Target::Model(name) = &offer.target else { continue };
                reports.push(ModelReport {
                    name: name.clone(),
                    host: peer.name.clone(),
                    price: Some(offer.price),
                    context_window: Some(offer.context_window),
                    max_tokens: Some(offer.max_tokens),
                    tools: offer.tools,
                    embedding: offer.embeds,
                    tiers: tiers(&[name, &format!("{name}@{}", peer.name)]),
                    problem: None,
                });
            }
        }
        reports
    }
}

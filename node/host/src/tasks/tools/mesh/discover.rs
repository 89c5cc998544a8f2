//! `mesh_discover`: the agents, here and on peers, that can take a task.

use hansa_agent::skills::{Message, Profile};
use hansa_config::MeshRole;
use hansa_models::Caller;
use hansa_protocol::{Price, SkillCard};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Output, TurnContext, colleagues};
use crate::routing::Want;

const MAX_LISTED: usize = 30;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// A label, a skill or a few words; default: all
    capability: Option<String>,
}

/// An agent, as `mesh_discover` weighs it.
struct Listing<'a> {
    to: String,
    role: Option<MeshRole>,
    labels: Vec<String>,
    skills: Vec<&'a SkillCard>,
    price: Option<Price>,
}

impl Listing<'_> {
    /// Its entry, if it has what is `wanted`.
    fn describe(mut self, wanted: &str) -> Option<Value> {
        let message = Message::new(wanted);
        let is = |name: &str| name.to_lowercase() == wanted;
        let labels = SkillCard { keywords: self.labels.clone(), ..SkillCard::default() };
        let fits = |card: &SkillCard| is(&card.name) || Profile::of(card).score(&message) > 0;
        let is_found = match wanted {
            "" => self.role != Some(MeshRole::Specialist),
            _ => {
                self.skills.retain(|skill| fits(skill));
                is(&self.to) || fits(&labels) || !self.skills.is_empty()
            }
        };
        let skills = self.skills.iter().take(MAX_LISTED);
        let skills: Vec<_> =
            skills.map(|skill| format!("{}: {:.100}", skill.name, skill.description)).collect();
        let price = self.price.map(|price| price.to_string());
        is_found.then(|| json!({ "to": self.to, "role": self.role, "capabilities": self.labels, "skills": skills, "price": price }))
    }
}

pub(super) async fn run(turn: TurnContext, arguments: Arguments, _: Caller) -> Output {
    let runner = &turn.runner;
    let library = runner.services.runtime.library().await;
    let able = colleagues(&turn).filter(|own| own.mesh.takes_work());
    let able: Vec<_> = able.map(|own| (own, library.select(own.agent.skills.as_deref()))).collect();
    let here = able.iter().map(|(own, skills)| Listing {
        to: own.agent.id.clone(),
        role: Some(own.mesh.role),
        labels: own.mesh.capabilities.clone(),
        skills: skills
            .iter()
            .filter(|skill| skill.folder().is_some())
            .map(|skill| &skill.card)
            .collect(),
        price: None,
    });
    let peers = &runner.services.peers;
    let online =
        if runner.task.guest.is_none() { peers.online(&runner.config) } else { Vec::new() };
    let elsewhere = online.iter().flat_map(|peer| {
        let offers = peer.card.iter().flat_map(|card| &card.offers);
        let agents = offers.filter(|it| Want::AnyAgent.is_met_by(it) && it.is_open_to(peers.me()));
        agents.map(|offer| Listing {
            to: format!("{}@{}", offer.target.name(), peer.name),
            role: None,
            labels: crate::peers::labels::capabilities(offer),
            skills: offer.skills.iter().collect(),
            price: Some(offer.price),
        })
    });
    let wanted = arguments.capability.unwrap_or_default().trim().to_lowercase();
    let found = here.chain(elsewhere).filter_map(|listing| listing.describe(&wanted));
    Ok(Value::from_iter(found.take(MAX_LISTED)).to_string())
}

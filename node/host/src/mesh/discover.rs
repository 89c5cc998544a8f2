//! `mesh_discover`: the agents, here and on peers, that can take a task.

use std::sync::Arc;

use hansa_agent::skills::{Message, Profile};
use hansa_protocol::{Price, SkillCard};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Output;
use crate::{
    config::MeshRole,
    rank::Want,
    run::{Run, Seat},
};

const MAX_LISTED: usize = 30;

#[derive(Deserialize)]
pub(super) struct Discover {
    #[serde(default)]
    capability: Option<String>,
}

/// An agent, as `mesh_discover` weighs it.
struct Listing<'a> {
    to: String,
    role: Option<MeshRole>,
    labels: &'a [String],
    skills: Vec<&'a SkillCard>,
    price: Option<Price>,
}

impl Listing<'_> {
    /// Its entry, if it has what is `wanted`.
    fn describe(mut self, wanted: &str) -> Option<Value> {
        let (message, is) = (Message::new(wanted), |name: &str| name.to_lowercase() == wanted);
        let labels = SkillCard { keywords: self.labels.into(), ..SkillCard::default() };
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

impl Run {
    pub(super) async fn discover(
        self: Arc<Self>,
        seat: Arc<Seat>,
        Discover { capability }: Discover,
    ) -> Output {
        let (library, mut listings) = (self.host.library().await, Vec::new());
        let able = self.colleagues(&seat).filter(|own| own.mesh.takes_work());
        let shelves: Vec<_> =
            able.map(|own| (own, library.shelf(own.agent.skills.as_deref()))).collect();
        for (own, shelf) in &shelves {
            let skills = shelf
                .iter()
                .filter(|skill| skill.folder().is_some())
                .map(|skill| &skill.card)
                .collect();
            let (to, role, labels) =
                (own.agent.id.clone(), Some(own.mesh.role), &own.mesh.capabilities);
            listings.push(Listing { to, role, labels, skills, price: None });
        }
        let peers = if self.tree.guest.is_none() {
            self.host.online_peers(&self.local)
        } else {
            Vec::new()
        };
        for peer in &peers {
            let offers = peer.card.iter().flat_map(|card| &card.offers);
            for offer in
                offers.filter(|o| Want::AnyAgent.is_met_by(o) && o.is_open_to(self.host.0.key.id()))
            {
                let (to, skills) = (
                    format!("{}@{}", offer.target.name(), peer.name),
                    offer.skills.iter().collect(),
                );
                listings.push(Listing {
                    to,
                    role: None,
                    labels: &offer.labels,
                    skills,
                    price: Some(offer.price),
                });
            }
        }
        let wanted = capability.unwrap_or_default().trim().to_lowercase();
        let found = listings.into_iter().filter_map(|listing| listing.describe(&wanted));
        Ok(Value::from_iter(found.take(MAX_LISTED)).to_string())
    }
}

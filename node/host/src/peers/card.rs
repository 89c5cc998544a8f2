//! What a card says of the things that are shared.

use hansa_agent::skills::Library;
use hansa_api::{Error, Result};
use hansa_models::Abilities;
use hansa_protocol::{Card, Offer, SkillCard, Target, codec};

use super::shared::{ShareRow, Shared};
use crate::runtime::LoadedConfig;

/// The part of a card for offers and memory.
const OFFER_BYTES: usize = Card::MAX_BYTES / 4;
/// The part for skills. Addresses have the rest.
const SKILL_BYTES: usize = Card::MAX_BYTES / 2;

/// An offer has no field for these abilities, so a model's offer lists them as its labels.
pub(super) const THINKING: &str = "thinking";
pub(super) const IMAGES: &str = "images";

fn model_labels(abilities: Abilities) -> Vec<String> {
    let all = [(THINKING, abilities.thinking), (IMAGES, abilities.images)].into_iter();
    all.filter(|(_, has)| *has == Some(true)).map(|(label, _)| label.into()).collect()
}

/// The offer that a share makes, if it is of a model or an agent, or why the config rules it out.
/// A share stays when its model leaves the config, and is on offer again when the model is back.
pub(super) fn offer(row: &ShareRow, config: &LoadedConfig) -> Result<Option<Offer>, String> {
    let (target, model, labels) = match &row.shared {
        Shared::Memory(_) if !config.values.memory.enabled => {
            return Err("memory.enabled is false".into());
        }
        Shared::Memory(_) | Shared::Folder(_) => return Ok(None),
        Shared::Offer(target @ Target::Model(name)) => {
            let model = config.models.get(name)?;
            let labels = model_labels(model.abilities());
            (target, model, labels)
        }
        Shared::Offer(target @ Target::Agent(id)) => {
            let serving = config.serving_agent(id)?;
            let labels = serving.own.mesh.capabilities.iter().take(32);
            (target, serving.model, labels.map(|label| format!("{label:.64}")).collect())
        }
    };
    let capacity = model.capacity();
    let plain = Offer::new(target.clone(), row.price, capacity.max_tokens, capacity.context_window);
    let embeds = matches!(target, Target::Model(name) if config.models.embeds(name));
    Ok(Some(Offer { with: row.with.clone(), tools: capacity.tools, embeds, labels, ..plain }))
}

pub(super) fn offers(rows: &[ShareRow], config: &LoadedConfig) -> Vec<Offer> {
    rows.iter().flat_map(|row| offer(row, config)).flatten().collect()
}

/// Fails unless all of `rows` fit on one card.
pub(super) fn require_room(rows: &[ShareRow], config: &LoadedConfig) -> Result<()> {
    let memories = rows.iter().filter(|row| matches!(row.shared, Shared::Memory(_)));
    let memory_bytes: usize = memories
        .map(|row| codec::encode(&(row.shared.to_string(), &row.with, u64::MAX)).len())
        .sum();
    match codec::encode(&offers(rows, config)).len() + memory_bytes {
        ..=OFFER_BYTES => Ok(()),
        _ => Err(Error::refused("this host's card is full; unshare something first")),
    }
}

/// Puts the agents' skills on their offers, but not the bundled ones, which every host has. If they
/// do not fit, they are cut shorter, and then the last are left out.
pub(super) fn add_skills(offers: &mut [Offer], config: &LoadedConfig, library: &Library) {
    let agent = |offer: &Offer| {
        config.agent(offer.target.name()).filter(|_| matches!(offer.target, Target::Agent(_)))
    };
    let room = SKILL_BYTES / offers.iter().filter_map(agent).count().max(1);
    for offer in offers {
        let Some(own) = agent(offer) else { continue };
        let skills = library.select(own.agent.skills.as_deref());
        let cards = skills.iter().filter(|skill| skill.folder().is_some()).map(|skill| &skill.card);
        let cut = |chars: usize| {
            cards.clone().map(move |card| SkillCard {
                name: card.name.clone(),
                description: format!("{:.chars$}", card.description),
                keywords: card.keywords.iter().take(chars / 16).cloned().collect(),
                triggers: card.triggers.iter().take(chars / 16).cloned().collect(),
            })
        };
        let size = |card: &SkillCard| codec::encode(card).len();
        let fits = |chars: &usize| cut(*chars).map(|card| size(&card)).sum::<usize>() <= room;
        let mut left = room;
        let has_room =
            |card: &SkillCard| left.checked_sub(size(card)).map(|rest| left = rest).is_some();
        offer.skills =
            cut([1024, 256, 64].into_iter().find(fits).unwrap_or(0)).take_while(has_room).collect();
    }
}

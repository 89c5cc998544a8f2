//! Whether a message that names nothing clearly needs a skill that only a peer has.

use std::{collections::HashMap, sync::Arc, time::Instant};

use hansa_agent::skills::{Message, Profile};
use hansa_protocol::{Card, NodeId};
use parking_lot::Mutex;

use crate::{
    Host,
    api::Ask,
    local::Local,
    rank::{Candidate, Want, rank},
};

type Skills = Arc<[(String, Profile)]>;

/// The words of each peer's skills, worked out once for each version of its card.
#[derive(Default)]
pub(crate) struct Profiles(Mutex<HashMap<NodeId, (u64, Skills)>>);

impl Profiles {
    fn of(&self, card: &Card, me: NodeId) -> Skills {
        let mut known = self.0.lock();
        if let Some((_, skills)) =
            known.get(&card.host).filter(|(version, _)| *version == card.version)
        {
            return skills.clone();
        }
        let open =
            card.offers.iter().filter(|offer| offer.is_open_to(me)).flat_map(|offer| &offer.skills);
        let skills: Skills = open.map(|skill| (skill.name.clone(), Profile::of(skill))).collect();
        known.insert(card.host, (card.version, skills.clone()));
        skills
    }
}

/// A peer's skill that a message calls for.
pub(crate) struct Match {
    pub(crate) skill: String,
    pub(crate) candidates: Vec<Candidate>,
}

impl Host {
    /// The skill must score higher than every other, here or elsewhere.
    pub(crate) async fn match_skill(&self, ask: &Ask, local: &Local) -> Option<Match> {
        if [&ask.agent, &ask.model, &ask.peer, &ask.skill].iter().any(|named| named.is_some()) {
            return None;
        }
        let (peers, me) = (self.online_peers(local), self.0.key.id());
        let cards = peers.iter().flat_map(|peer| &peer.card);
        let offered: Vec<_> = cards.map(|card| self.0.profiles.of(card, me)).collect();
        let message =
            offered.iter().any(|skills| !skills.is_empty()).then(|| Message::new(&ask.text))?;
        let own = self.library().await.shelf(local.agents.first()?.agent.skills.as_deref());
        let offered = offered
            .iter()
            .flat_map(|skills| skills.iter())
            .filter(|(name, _)| own.find(name).is_none());
        let scores: Vec<_> =
            offered.map(|(name, profile)| (profile.score(&message), name)).collect();
        let (best, skill) = *scores.iter().max()?;
        let others = scores.iter().filter(|(_, name)| *name != skill).map(|(score, _)| *score);
        let mut rivals = others.chain(own.iter().map(|skill| skill.profile.score(&message)));
        if !message.is_clear(best) || rivals.any(|score| score >= best) {
            return None;
        }
        let (want, record) = (Want::Skill(skill.clone()), |peer| self.0.records.of(peer));
        let candidates = rank(&peers, (me, &want, None), record, Instant::now());
        (!candidates.is_empty()).then(|| Match { skill: skill.clone(), candidates })
    }
}

//! Whether a message that names nothing clearly needs a skill that only a peer has.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use hansa_agent::skills::{Message, Profile};
use hansa_federation::Peer;
use hansa_protocol::{Card, NodeId};
use parking_lot::Mutex;

use crate::{
    Host,
    api::Ask,
    local::Local,
    rank::{Candidate, Want, rank},
};

const MAX_HINTS: usize = 3;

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

/// How the skills that this host lacks answer to a message.
struct Scores {
    peers: Vec<Peer>,
    /// Best first, and each skill once.
    skills: Vec<(u32, String)>,
    /// Whether the first stands out from all others, this host's included.
    is_clear: bool,
}

impl Host {
    pub(crate) async fn match_skill(&self, ask: &Ask, local: &Local) -> Option<Match> {
        if [&ask.agent, &ask.model, &ask.peer, &ask.skill].iter().any(|named| named.is_some()) {
            return None;
        }
        let scores = self.score(&ask.text, local).await?;
        let (_, skill) = scores.skills.first().filter(|_| scores.is_clear)?;
        let candidates = self.offers_of(skill, &scores.peers);
        (!candidates.is_empty()).then(|| Match { skill: skill.clone(), candidates })
    }

    /// For the prompt of an agent that can delegate: where words leave doubt, its model decides.
    pub(crate) async fn hint_at_skills(&self, text: &str, local: &Local) -> String {
        let Some(Scores { peers, skills, .. }) = self.score(text, local).await else {
            return String::new();
        };
        let hint = |(_, skill): &(u32, String)| {
            let best = self.offers_of(skill, &peers).into_iter().next()?;
            let hint = format!("{}@{} has the skill {skill}", best.offer.target.name(), best.name);
            Some(format!("If it fits the task: {hint:.200?}; mesh_discover tells more.\n"))
        };
        skills.iter().take(MAX_HINTS).filter_map(hint).collect()
    }

    async fn score(&self, text: &str, local: &Local) -> Option<Scores> {
        let (peers, me) = (self.online_peers(local), self.0.key.id());
        let cards = peers.iter().flat_map(|peer| &peer.card);
        let offered: Vec<_> = cards.map(|card| self.0.profiles.of(card, me)).collect();
        let message =
            offered.iter().any(|skills| !skills.is_empty()).then(|| Message::new(text))?;
        let own = self.library().await.shelf(None);
        let scored = offered
            .iter()
            .flat_map(|skills| skills.iter())
            .map(|(name, profile)| (profile.score(&message), name));
        let lacking = scored.filter(|(score, name)| *score > 0 && own.find(name).is_none());
        let mut skills: Vec<_> = lacking.map(|(score, name)| (score, name.clone())).collect();
        skills.sort_by_key(|(score, _)| Reverse(*score));
        let mut seen = HashSet::new();
        skills.retain(|(_, name)| seen.insert(name.clone()));
        let (best, _) = *skills.first()?;
        let others = skills.iter().skip(1).map(|(score, _)| *score);
        let mut rivals = others.chain(own.iter().map(|skill| skill.profile.score(&message)));
        let is_clear = message.is_clear(best) && rivals.all(|score| score < best);
        Some(Scores { peers, skills, is_clear })
    }

    fn offers_of(&self, skill: &str, peers: &[Peer]) -> Vec<Candidate> {
        let (want, record) = (Want::Skill(skill.into()), |peer| self.0.records.of(peer));
        rank(peers, (self.0.key.id(), &want, None), record, Instant::now())
    }
}

//! Whether a message that names nothing clearly needs a skill that only a peer has.

use std::{cmp::Reverse, collections::HashSet};

use hansa_agent::skills::{AgentSkills, Message, Profile};

use super::{Candidate, PeerView, Want};

const MAX_HINTS: usize = 3;

/// A peer's skill that a message calls for.
pub(crate) struct SkillMatch {
    pub(crate) skill: String,
    pub(crate) candidates: Vec<Candidate>,
}

/// How well the skills that this host lacks fit a message.
pub(crate) struct Scores {
    view: PeerView,
    /// Best first, and each skill once.
    skills: Vec<String>,
    /// Whether the first stands out from all others, this host's included.
    is_clear: bool,
}

impl Scores {
    /// `offered` is the name and the words of each skill that the peers of `view` have.
    pub(crate) fn new<'a>(
        text: &str,
        offered: impl Iterator<Item = &'a (String, Profile)>,
        own: &AgentSkills,
        view: PeerView,
    ) -> Self {
        let message = Message::new(text);
        let scored = offered.map(|(name, profile)| (profile.score(&message), name));
        let mut lacking: Vec<_> =
            scored.filter(|(score, name)| *score > 0 && own.find(name).is_none()).collect();
        lacking.sort_by_key(|(score, _)| Reverse(*score));
        let mut seen = HashSet::new();
        lacking.retain(|(_, name)| seen.insert(*name));
        let mut scores = lacking.iter().map(|(score, _)| *score);
        let is_clear = scores.next().is_some_and(|best| {
            let mut rivals = scores.chain(own.iter().map(|skill| skill.profile.score(&message)));
            message.is_clear(best) && rivals.all(|score| score < best)
        });
        Self { view, skills: lacking.into_iter().map(|(_, name)| name.clone()).collect(), is_clear }
    }

    pub(crate) fn clear_match(&self) -> Option<SkillMatch> {
        let skill = self.skills.first().filter(|_| self.is_clear)?;
        let candidates = self.offers_of(skill);
        (!candidates.is_empty()).then(|| SkillMatch { skill: skill.clone(), candidates })
    }

    /// For the prompt of an agent that can delegate: where words leave doubt, its model decides.
    pub(crate) fn hints(&self) -> String {
        let hint = |skill: &String| {
            let best = self.offers_of(skill).into_iter().next()?;
            let hint = format!("{}@{} has the skill {skill}", best.offer.target.name(), best.name);
            Some(format!("If it fits the task: {hint:.200?}; mesh_discover tells more.\n"))
        };
        self.skills.iter().take(MAX_HINTS).filter_map(hint).collect()
    }

    fn offers_of(&self, skill: &str) -> Vec<Candidate> {
        let want = Want::Skill(skill.into());
        let mut ranked = self.view.rank(&want, None);
        if ranked.iter().any(|it| !want.would_spend_unasked(&it.offer)) {
            ranked.retain(|it| !want.would_spend_unasked(&it.offer));
        }
        ranked
    }
}

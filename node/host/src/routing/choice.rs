//! Whether this host can do what a task names, and if not, what to look for among the peers.

use std::sync::Arc;

use hansa_agent::skills::Library;
use hansa_api::{Ask, Error, Listing, Result};
use hansa_protocol::{NodeId, Trust};

use super::{ModelSource, Search, Want, split_model, split_peer};
use crate::runtime::{HostedAgent, LoadedConfig};

/// The name that stands for an agent's own model, in a session that has kept another.
const OWN_MODEL: &str = "default";

pub(crate) enum Choice {
    Here(ModelSource),
    Peers(Search),
}

/// What a task names, with `@PEER` taken off its agent and its model.
pub(crate) struct Named<'a> {
    agent: Option<&'a str>,
    model: Option<&'a str>,
    skill: Option<&'a str>,
    peer: Option<NodeId>,
    /// `main@gpu` is that host's agent, though this host has one of the same id.
    is_peers_agent: bool,
}

impl Named<'_> {
    /// A task that names its model or its peer gets that one or an error.
    pub(crate) fn allows_fallback(&self) -> bool {
        self.model.is_none() && self.peer.is_none()
    }
}

/// Reads names against one config.
pub(crate) struct Chooser<'a> {
    pub(crate) config: &'a LoadedConfig,
    pub(crate) me: NodeId,
    /// Gives the member that a name means.
    pub(crate) find_member: &'a (dyn Fn(&str) -> Result<NodeId> + Sync),
}

impl<'a> Chooser<'a> {
    pub(crate) fn named(&self, ask: &'a Ask) -> Result<Named<'a>> {
        let (agent, at_agent) = split_peer(ask.agent.as_deref());
        let (model, at_model) = split_model(
            named_model(ask, self.config).map(|name| self.config.resolve_tier(name)),
            self.config,
        );
        let peers = [ask.peer.as_deref(), at_agent, at_model].into_iter().flatten();
        let mut peers = peers.map(self.find_member).collect::<Result<Vec<_>>>()?;
        peers.dedup();
        if peers.len() > 1 {
            return Err(Error::invalid("the task names two different peers"));
        }
        let peer = peers.pop();
        let is_peers_agent = at_agent.is_some() && peer != Some(self.me);
        Ok(Named { agent, model, skill: ask.skill.as_deref(), peer, is_peers_agent })
    }

    /// The agent of this host that could take the task. `library` matters only if it names a skill.
    pub(crate) fn own_agent(
        &self,
        named: &Named<'_>,
        library: &Library,
    ) -> Result<Option<&'a Arc<HostedAgent>>> {
        if named.is_peers_agent {
            return Ok(None);
        }
        let mut agents =
            self.config.agents.iter().filter(|own| named.agent.is_none_or(|id| id == own.agent.id));
        let Some(skill) = named.skill else { return Ok(agents.next()) };
        let able =
            agents.find(|own| library.select(own.agent.skills.as_deref()).find(skill).is_some());
        let meant =
            named.agent.filter(|id| named.peer.is_none() && self.config.agent(id).is_some());
        match (able, meant) {
            (None, Some(id)) => Err(Error::not_listed(
                format!("the agent {id} has no skill {skill}"),
                Listing::Agents,
            )),
            _ => Ok(able),
        }
    }

    /// For a task with the level `trust`, which `own` could take.
    pub(crate) fn for_task(
        &self,
        named: &Named<'_>,
        own: Option<&HostedAgent>,
        trust: Trust,
    ) -> Result<Choice> {
        let usual = own.and_then(|own| own.model.as_deref()).filter(|_| named.model.is_none());
        let (usual, pinned) =
            split_model(usual.map(|name| self.config.resolve_tier(name)), self.config);
        let pinned = pinned.filter(|_| named.peer.is_none()).map(self.find_member).transpose()?;
        let model = named.model.or(usual);
        let peer = named.peer.or(pinned);
        if let Some(here) = model.filter(|_| own.is_some()).and_then(|name| self.here(name, peer)) {
            return here;
        } else if peer == Some(self.me) {
            let id = named.agent.or(own.map(|own| own.agent.id.as_str()));
            id.map(|id| self.config.serving_agent(id)).transpose().map_err(Error::not_found)?;
        }
        let mut wants = wants(named, own.is_some(), model, pinned.is_some())?;
        // A peer's agent would run with the level that this host has there, and a grant only narrows.
        wants.retain(|want| trust == Trust::Full || want.is_for_model());
        if wants.is_empty() {
            return Err(Error::refused(format!(
                "the task needs a peer's agent, which takes the trust level full, and it has {}",
                trust.word()
            )));
        }
        Ok(Choice::Peers(Search { wants, only: peer, last_used: None, can_wait: false }))
    }

    /// For a model or a tier, with or without `@PEER`.
    pub(crate) fn for_model(&self, name: &str) -> Result<Choice> {
        let (model, peer) = split_model(Some(self.config.resolve_tier(name)), self.config);
        let peer = peer.map(self.find_member).transpose()?;
        let elsewhere =
            || Ok(Choice::Peers(Search::new(model.map_or(Want::AnyModel, Want::model), peer)));
        model.and_then(|name| self.here(name, peer)).unwrap_or_else(elsewhere)
    }

    /// `None` if the model is for a peer to give.
    fn here(&self, typed: &str, peer: Option<NodeId>) -> Option<Result<Choice>> {
        if peer.is_some_and(|peer| peer != self.me) {
            return None;
        }
        let name = match self.config.models.find(typed) {
            Ok(found) => found.or(peer.map(|_| typed))?,
            Err(unclear) => return Some(Err(Error::invalid(unclear))),
        };
        let model = self.config.models.get(name).map_err(Error::refused);
        Some(model.map(|model| Choice::Here(ModelSource::Here(name.into(), model))))
    }
}

/// The model or the tier that a task names.
pub(crate) fn named_model<'a>(ask: &'a Ask, config: &LoadedConfig) -> Option<&'a str> {
    ask.model.as_deref().filter(|name| config.resolve_tier(name) != OWN_MODEL)
}

/// The models to try after the one that `own` has: the rest of its tier, and then `defaults.fallback`.
pub(crate) fn fallback(config: &LoadedConfig, own: &HostedAgent) -> Vec<String> {
    let mut chain = Vec::new();
    for name in own.model.iter().chain(&config.values.defaults.fallback) {
        let rest = config.rest_of_tier(name).iter().map(String::as_str);
        for model in [name.as_str()].into_iter().chain(rest).map(|it| config.own_name(it)) {
            if !chain.contains(&model) {
                chain.push(model);
            }
        }
    }
    chain.into_iter().skip(usize::from(own.model.is_some())).map(Into::into).collect()
}

/// What would do, best first. `is_pinned` says that the agent's own model names a peer.
fn wants(
    named: &Named<'_>,
    agent_is_local: bool,
    model: Option<&str>,
    is_pinned: bool,
) -> Result<Vec<Want>> {
    let agent = named.agent.map(Want::agent);
    let skill = named.skill.map(|name| Want::Skill(name.into()));
    let exact = model.map(Want::model);
    let any_model = Some(Want::AnyModel);
    let any_agent = Some(Want::AnyAgent);
    let wants = match (agent_is_local, named.model, named.peer) {
        (false, Some(_), _) => {
            let lacking = named.agent.or(named.skill).unwrap_or_default();
            return Err(Error::invalid(format!(
                "{lacking} is not on this host, and a peer's agent uses its own model"
            )));
        }
        (false, None, _) => vec![agent.or(skill)],
        (true, Some(_), _) => vec![exact],
        (true, None, None) if exact.is_some() || is_pinned => vec![exact.or(any_model)],
        (true, None, None) => vec![any_model, agent.or(skill).or(any_agent)],
        (true, None, Some(_)) if agent.is_some() || skill.is_some() => {
            vec![agent.or(skill), exact, any_model]
        }
        (true, None, Some(_)) => vec![exact, any_model, any_agent],
    };
    Ok(wants.into_iter().flatten().collect())
}

//! Finds the peers that can do what a task wants, or says why none can.

use std::collections::BTreeSet;

use hansa_api::{Error, ErrorKind, Listing, NextStep};
use hansa_federation::Peer;
use hansa_protocol::{NodeId, Offer, Target};

use super::{Candidate, PeerView, Want};
use crate::runtime::LoadedConfig;

/// What a task needs from a peer.
pub(crate) struct Search {
    /// What would do, best first.
    pub(crate) wants: Vec<Want>,
    /// A peer that the owner named.
    pub(crate) only: Option<NodeId>,
    /// The peer that the conversation is with.
    pub(crate) with: Option<NodeId>,
}

impl Search {
    pub(crate) fn new(want: Want, only: Option<NodeId>) -> Self {
        Self { wants: vec![want], only, with: None }
    }

    /// The ranked offers for the first want that has any.
    pub(crate) fn candidates(&self, view: &PeerView) -> Option<Vec<Candidate>> {
        self.wants.iter().find_map(|want| {
            let mut ranked = view.rank(want, self.with);
            ranked.retain(|candidate| self.allows(candidate.peer));
            Some(ranked).filter(|ranked| !ranked.is_empty())
        })
    }

    /// Whether `peer` is offline, and might serve if it were not.
    pub(crate) fn misses(&self, peer: &Peer) -> bool {
        let may_have_it =
            self.only.is_some() || peer.card.is_none() || !self.offers_of(peer).is_empty();
        peer.role.is_member()
            && self.allows(peer.id)
            && peer.presence.route.is_none()
            && may_have_it
    }

    fn allows(&self, peer: NodeId) -> bool {
        self.only.is_none_or(|only| only == peer)
    }

    fn offers_of<'a>(&self, peer: &'a Peer) -> Vec<&'a Offer> {
        let offers = peer.card.iter().flat_map(|card| &card.offers);
        offers.filter(|offer| self.wants.iter().any(|want| want.is_met_by(offer))).collect()
    }

    /// Says what was wanted, who has it, and why each was ruled out.
    pub(crate) fn explain(&self, config: &LoadedConfig, view: &PeerView) -> Error {
        let is_concerned = |peer: &&Peer| {
            self.allows(peer.id) && (self.only.is_some() || !self.offers_of(peer).is_empty())
        };
        let concerned: Vec<_> = view.peers.iter().filter(is_concerned).collect();
        let wanted = match self.wants.last() {
            Some(Want::Exactly(Target::Model(name))) => format!("the model {name}"),
            Some(Want::Exactly(Target::Agent(id))) => format!("the agent {id}"),
            Some(Want::Skill(name)) if concerned.is_empty() => {
                let missing = format!("neither this host nor a peer has the skill {name}");
                return Error::not_listed(missing, Listing::Skills);
            }
            Some(Want::Skill(name)) => format!("the skill {name}"),
            _ if concerned.is_empty() => {
                let missing = "this host has no model, and no peer shares one";
                return Error::new(ErrorKind::NoModel, missing).with_next_step(NextStep::GetModel);
            }
            _ => "a model or an agent".into(),
        };
        if concerned.is_empty() {
            let known = all_targets(config, &view.peers);
            return Error::not_found(format!(
                "neither this host nor a peer has {wanted}; there are {known}"
            ));
        }
        let reason =
            |peer: &&Peer| format!("\n  {} {}", peer.name, self.why_not(peer, config, view.me));
        let reasons: String = concerned.iter().map(reason).collect();
        let message = format!("the task needs {wanted} from a peer:{reasons}");
        // Only then can trying again help.
        match concerned.iter().any(|peer| peer.role.is_member() && peer.presence.route.is_none()) {
            true => Error::unavailable(message).with_next_step(NextStep::See(Listing::Peers)),
            false => Error::not_found(message),
        }
    }

    fn why_not(&self, peer: &Peer, config: &LoadedConfig, me: NodeId) -> String {
        let settings = &config.values.federation;
        let offers = self.offers_of(peer);
        let names: Vec<_> = offers.iter().map(|offer| offer.target.to_string()).collect();
        let names = names.join(", ");
        if !peer.role.is_member() {
            "is no longer a member".into()
        } else if offers.is_empty() {
            "does not share it".into()
        } else if settings.is_isolated() {
            format!("has {names}, but this host's federation.economy.mode is isolated")
        } else if settings.network().is_none() {
            format!("has {names}, but this host's federation.enabled is false")
        } else if !offers.iter().any(|offer| offer.is_open_to(me)) {
            format!("has {names}, but not for this host")
        } else {
            let cause = peer.presence.last_link_ended.as_ref().map(|why| format!(" ({why})"));
            format!("has {names}, but is offline{}", cause.unwrap_or_default())
        }
    }
}

fn all_targets(config: &LoadedConfig, peers: &[Peer]) -> String {
    let models = config.models.by_name.keys().map(|name| format!("model:{name}"));
    let agents = config.agents.iter().map(|own| format!("agent:{}", own.agent.id));
    let offers = peers.iter().flat_map(|peer| &peer.card).flat_map(|card| &card.offers);
    let all = models.chain(agents).chain(offers.map(|offer| offer.target.to_string()));
    Vec::from_iter(BTreeSet::from_iter(all)).join(", ")
}

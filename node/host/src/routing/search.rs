//! Finds the peers that can do what a task wants, or says why none can.

use std::collections::BTreeSet;

use hansa_api::{Error, ErrorKind, Listing, NextStep, Paused};
use hansa_federation::Peer;
use hansa_protocol::{Absence, NodeId, Offer, Verdict};

use super::{Candidate, LastUsed, PeerView, Readiness, Want, want::shared_by};
use crate::runtime::LoadedConfig;

/// What a task needs from a peer.
#[derive(Clone)]
pub(crate) struct Search {
    /// What would do, best first.
    pub(crate) wants: Vec<Want>,
    /// A peer that the owner named.
    pub(crate) only: Option<NodeId>,
    pub(crate) last_used: Option<LastUsed>,
    /// Whether the task would wait through a peer's pause.
    pub(crate) can_wait: bool,
}

impl Search {
    pub(crate) fn new(want: Want, only: Option<NodeId>) -> Self {
        Self { wants: vec![want], only, last_used: None, can_wait: false }
    }

    /// With what its names mean among these peers. It fails if that is not clear.
    pub(crate) fn resolved(&self, peers: &[Peer], me: NodeId) -> Result<Self, Error> {
        let allowed = || peers.iter().filter(|peer| self.allows(peer.id));
        let wants = self.wants.iter().map(|want| want.resolved(allowed(), me));
        Ok(Self { wants: wants.collect::<Result<_, _>>().map_err(Error::invalid)?, ..self.clone() })
    }

    /// The ranked offers for the first want that has any. A peer that must be woken or waited for comes
    /// after all that are ready, and a paid offer that was not asked for comes after everything.
    pub(crate) fn candidates(&self, view: &PeerView) -> Option<Vec<Candidate>> {
        let readiness = [Readiness::Online, Readiness::Asleep]
            .into_iter()
            .chain(self.can_wait.then_some(Readiness::Paused));
        let best = |spends_unasked: bool, readiness: Readiness| {
            self.wants.iter().find_map(|want| {
                let mut ranked = view.rank_those(readiness, want, self.last_used.as_ref());
                ranked.retain(|it| {
                    self.allows(it.peer) && want.would_spend_unasked(&it.offer) == spends_unasked
                });
                Some(ranked).filter(|ranked| !ranked.is_empty())
            })
        };
        [false, true]
            .into_iter()
            .find_map(|spends| readiness.clone().find_map(|it| best(spends, it)))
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

    fn is_met_by(&self, offer: &Offer) -> bool {
        self.wants.iter().any(|want| want.is_met_by(offer))
    }

    fn offers_of<'a>(&self, peer: &'a Peer) -> Vec<&'a Offer> {
        shared_by(peer).filter(|offer| self.is_met_by(offer)).collect()
    }

    /// Why a peer has taken what is wanted off its card.
    fn absence<'a>(&self, peer: &'a Peer, me: NodeId) -> Option<&'a Absence> {
        let has_it = |offer: &Offer| self.is_met_by(offer) && offer.is_open_to(me);
        peer.availability.absences().find(|absence| absence.offers.iter().any(has_it))
    }

    /// Says what was wanted, who has it, and why each was ruled out.
    pub(crate) fn explain(&self, config: &LoadedConfig, view: &PeerView) -> Error {
        let is_concerned = |peer: &&Peer| {
            self.allows(peer.id) && (self.only.is_some() || !self.offers_of(peer).is_empty())
        };
        let concerned: Vec<_> = view.peers.iter().filter(is_concerned).collect();
        let wanted = match self.wants.last() {
            Some(Want::Model(wanted)) => format!("the model {}", wanted.typed),
            Some(Want::Agent(id)) => format!("the agent {id}"),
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
            let known = all_targets(config, view);
            return Error::not_found(format!(
                "neither this host nor a peer has {wanted}; there are {known}"
            ));
        }
        let reason =
            |peer: &&Peer| format!("\n  {} {}", peer.name, self.why_not(peer, config, view));
        let reasons: String = concerned.iter().map(reason).collect();
        let message = format!("the task needs {wanted} from a peer:{reasons}");
        // Only then can trying again help.
        match concerned.iter().any(|peer| peer.role.is_member() && peer.presence.route.is_none()) {
            true => Error::unavailable(message).with_next_step(NextStep::See(Listing::Peers)),
            false => Error::not_found(message),
        }
    }

    fn why_not(&self, peer: &Peer, config: &LoadedConfig, view: &PeerView) -> String {
        let me = view.me;
        let settings = &config.values.federation;
        let offers = self.offers_of(peer);
        let names: Vec<_> = offers.iter().map(|offer| offer.target.to_string()).collect();
        let names = format!("{:.300}", names.join(", "));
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
        } else if offers.iter().all(|it| view.distrust(peer.id, it) == Some(Verdict::Failed)) {
            format!("has {names}, but that has failed this host's spot checks")
        } else if let Some(absence) =
            self.absence(peer, me).filter(|_| peer.presence.route.is_some())
        {
            let verb = if peer.availability.pause.as_ref() == Some(absence) {
                "is"
            } else {
                "cannot serve it:"
            };
            format!("has {names}, but {verb} {}", Paused::from(absence))
        } else {
            let cause = peer.presence.last_link_ended.as_ref().map(|why| format!(" ({why})"));
            format!("has {names}, but is offline{}", cause.unwrap_or_default())
        }
    }
}

fn all_targets(config: &LoadedConfig, view: &PeerView) -> String {
    let models = config.models.by_name.keys().map(|name| format!("model:{name}"));
    let agents = config.agents.iter().map(|own| format!("agent:{}", own.agent.id));
    let offers = view.peers.iter().flat_map(|peer| &peer.card).flat_map(|card| &card.offers);
    let offers = offers.filter(|offer| offer.is_open_to(view.me));
    let all = models.chain(agents).chain(offers.map(|offer| offer.target.to_string()));
    Vec::from_iter(BTreeSet::from_iter(all)).join(", ")
}

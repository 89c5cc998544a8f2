//! Decides where a task runs: here when it can, and otherwise on a peer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_agent::Agent;
use hansa_federation::Peer;
use hansa_models::Model;
use hansa_protocol::{NodeId, Target};

use crate::{
    Error, ErrorKind, Host, Result,
    api::Ask,
    consent,
    local::Local,
    rank::{Candidate, Want, rank},
    task_log,
};

/// How long a task waits for a member that is offline and has what it needs. It covers a host
/// that has only just started or woken.
const REACH_PATIENCE: Duration = Duration::from_secs(3);
/// So soon after its start, a host waits for its links, or the first to come up would win.
const FIRST_DIALS: Duration = Duration::from_secs(1);

pub(crate) enum Plan {
    /// This host's agent, on this host's model.
    Local { agent: Agent, name: String, model: Arc<dyn Model> },
    /// This host's agent, thinking on a peer's model.
    PeerModel { agent: Agent, candidates: Vec<Candidate> },
    /// A peer's agent.
    PeerAgent { id: String, candidates: Vec<Candidate> },
}

/// What a task names, with `@PEER` taken off its agent or model.
struct Named<'a> {
    agent: Option<&'a str>,
    model: Option<&'a str>,
    peer: Option<NodeId>,
}

impl Host {
    pub(crate) async fn plan(&self, ask: &Ask) -> Result<Plan> {
        let (local, named, me) = (self.local(), self.named(ask)?, self.0.key.id());
        let own = named.agent.map_or(local.agents.first(), |id| local.agent(id));
        // `main@gpu` is that host's agent, though this host has one of the same id.
        let is_peers = ask.agent.as_ref().is_some_and(|agent| agent.contains('@'));
        let own = own.filter(|_| !is_peers || named.peer == Some(me));
        let model = named.model.or(own.and_then(|own| own.model.as_deref()));
        if let (Some(own), Some(name)) = (own, model)
            && named.peer.map_or(local.models.contains_key(name), |peer| peer == me)
        {
            let model = local.model(name).map_err(Error::refused)?;
            return Ok(Plan::Local { agent: own.agent.clone(), name: name.into(), model });
        }

        if named.peer == Some(me) {
            let id = named.agent.or(own.map(|own| own.agent.id.as_str())).unwrap_or_default();
            local.serving_agent(id).map_err(Error::not_found)?;
        }

        let wants = wants(&named, own.is_some(), model)?;
        let agent = own.map(|own| own.agent.clone());
        let with = match &ask.session {
            Some(session) => task_log::last_provider(&self.0.db, session.clone()).await?,
            None => None,
        };
        let mut candidates = self.find_candidates(&local, &wants, named.peer, with).await?;
        if named.peer.is_none() {
            candidates =
                consent::allowed(candidates, local.values.federation.routing, ask.consent)?;
        }
        let Some(first) = candidates.first() else {
            return Err(self.explain(&local, &wants, named.peer));
        };
        Ok(match (first.offer.target.clone(), agent) {
            (Target::Model(_), Some(agent)) => Plan::PeerModel { agent, candidates },
            (target, _) => Plan::PeerAgent { id: target.name().into(), candidates },
        })
    }

    fn named<'a>(&self, ask: &'a Ask) -> Result<Named<'a>> {
        let split = |text: Option<&'a String>| match text.map(|text| (text, text.split_once('@'))) {
            Some((_, Some((name, peer)))) => (Some(name), Some(peer)),
            Some((name, None)) => (Some(name.as_str()), None),
            None => (None, None),
        };
        let ((agent, at_agent), (model, at_model)) =
            (split(ask.agent.as_ref()), split(ask.model.as_ref()));
        let peers = [ask.peer.as_deref(), at_agent, at_model].into_iter().flatten();
        let mut peers = peers.map(|peer| self.find_member(peer)).collect::<Result<Vec<_>>>()?;
        peers.dedup();
        if peers.len() > 1 {
            return Err(Error::invalid("the task names two different peers"));
        }
        Ok(Named { agent, model, peer: peers.pop() })
    }

    /// The ranked offers for the first of `wants` that has any.
    async fn find_candidates(
        &self,
        local: &Local,
        wants: &[Want],
        only: Option<NodeId>,
        with: Option<NodeId>,
    ) -> Result<Vec<Candidate>> {
        let (Some(federation), me) = (self.0.federation.get(), self.0.key.id()) else {
            return Ok(Vec::new());
        };
        federation.require_membership()?;
        let settings = &local.values.federation;
        if settings.is_isolated() || settings.network().is_none() {
            return Ok(Vec::new());
        }
        let among = |peers: &[Peer]| -> Vec<Peer> {
            let allowed =
                |peer: &&Peer| peer.role.is_member() && only.is_none_or(|id| id == peer.id);
            peers.iter().filter(allowed).cloned().collect()
        };
        let search = |peers: &[Peer]| {
            let (peers, record) = (among(peers), |peer| self.0.records.of(peer));
            let mut found =
                wants.iter().map(|w| rank(&peers, (me, w, with), record, Instant::now()));
            found.find(|candidates| !candidates.is_empty())
        };
        let may_help = |peer: &Peer| {
            let has_it = peer.card.is_none() || !wanted_offers(peer, wants).is_empty();
            peer.presence.route.is_none() && (has_it || only.is_some())
        };
        if let Some(left) = FIRST_DIALS.checked_sub(self.0.started.elapsed()) {
            self.wait_for(left, |peers| !among(peers).iter().any(may_help)).await;
        }
        let peers = federation.peers();
        if let Some(candidates) = search(&peers) {
            return Ok(candidates);
        }
        for peer in among(&peers).iter().filter(|peer| may_help(peer)) {
            federation.reach(peer.id).await;
        }
        let settled =
            |peers: &[Peer]| search(peers).is_some() || !among(peers).iter().any(may_help);
        self.wait_for(REACH_PATIENCE, settled).await;
        Ok(search(&federation.peers()).unwrap_or_default())
    }

    /// Says what was wanted, who has it, and why each was ruled out.
    fn explain(&self, local: &Local, wants: &[Want], only: Option<NodeId>) -> Error {
        let peers =
            self.0.federation.get().map(|federation| federation.peers()).unwrap_or_default();
        let settings = &local.values.federation;
        let mut reasons = Vec::new();
        for peer in peers.iter().filter(|peer| only.is_none_or(|id| id == peer.id)) {
            let offers = wanted_offers(peer, wants);
            let names = offers.iter().map(|o| o.target.to_string()).collect::<Vec<_>>().join(", ");
            let why = if !peer.role.is_member() {
                "is no longer a member".into()
            } else if offers.is_empty() {
                "does not share it".into()
            } else if settings.is_isolated() {
                format!("has {names}, but this host's federation.economy.mode is isolated")
            } else if settings.network().is_none() {
                format!("has {names}, but this host's federation.enabled is false")
            } else if !offers.iter().any(|offer| offer.is_open_to(self.0.key.id())) {
                format!("has {names}, but not for this host")
            } else {
                format!("has {names}, but is offline; `hansa peers` shows what was tried")
            };
            if only.is_some() || !offers.is_empty() {
                reasons.push(format!("\n  {} {why}", peer.name));
            }
        }
        let wanted = match wants.last() {
            Some(Want::Exactly(Target::Model(name))) => format!("the model {name}"),
            Some(Want::Exactly(Target::Agent(id))) => format!("the agent {id}"),
            _ if reasons.is_empty() => return Error::new(ErrorKind::NoModel, NO_MODEL),
            _ => "a model or an agent".into(),
        };
        if reasons.is_empty() {
            let offered =
                peers.iter().flat_map(|peer| peer.card.iter().flat_map(|card| &card.offers));
            let mut known: Vec<_> =
                local.models.keys().map(|name| format!("model:{name}")).collect();
            known.extend(local.agents.iter().map(|own| format!("agent:{}", own.agent.id)));
            known.extend(offered.map(|offer| offer.target.to_string()));
            let known =
                std::collections::BTreeSet::from_iter(known).into_iter().collect::<Vec<_>>();
            let known = known.join(", ");
            return Error::not_found(format!(
                "neither this host nor a peer has {wanted}; there are {known}"
            ));
        }
        let reasons = reasons.concat();
        Error::new(ErrorKind::Unavailable, format!("the task needs {wanted} from a peer:{reasons}"))
    }
}

const NO_MODEL: &str = "this host has no model, and no peer shares one; run `hansa chat` to set \
                        one up, or ask a member to run `hansa share model`";

/// What would do, best first.
fn wants(named: &Named<'_>, agent_is_local: bool, model: Option<&str>) -> Result<Vec<Want>> {
    let agent = named.agent.map(|id| Want::Exactly(Target::Agent(id.into())));
    let exact = model.map(|name| Want::Exactly(Target::Model(name.into())));
    let wants = match (agent_is_local, named.model, named.peer) {
        (false, Some(_), _) => {
            return Err(Error::invalid(format!(
                "{} is not an agent of this host, and a peer's agent uses its own model",
                named.agent.unwrap_or_default()
            )));
        }
        (false, None, _) => vec![agent],
        (true, Some(_), _) => vec![exact],
        (true, None, None) if exact.is_some() => vec![exact],
        (true, None, None) => vec![Some(Want::AnyModel), agent.or(Some(Want::AnyAgent))],
        (true, None, Some(_)) if agent.is_some() => vec![agent, exact, Some(Want::AnyModel)],
        (true, None, Some(_)) => vec![exact, Some(Want::AnyModel), Some(Want::AnyAgent)],
    };
    Ok(wants.into_iter().flatten().collect())
}

fn wanted_offers<'a>(peer: &'a Peer, wants: &[Want]) -> Vec<&'a hansa_protocol::Offer> {
    let offers = peer.card.iter().flat_map(|card| &card.offers);
    offers.filter(|offer| wants.iter().any(|want| want.is_met_by(&offer.target))).collect()
}

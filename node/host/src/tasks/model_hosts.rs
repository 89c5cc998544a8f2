//! Every host that has a model, for a caller that spreads many calls over them.

use hansa_api::{Error, NextStep, Result};
use hansa_config::Routing;
use hansa_models::Caller;
use hansa_protocol::{NodeId, Offer};

use super::{Router, waking::wake};
use crate::routing::{Readiness, Search, Want, split_model};

/// A host that offers a model.
#[derive(Clone)]
pub struct ModelHost {
    /// This host, or a peer.
    pub host: NodeId,
    /// The name under which a call reaches the model on that host and no other.
    pub model: String,
    /// How many calls it takes at once.
    pub slots: u32,
    /// `None` on this host, where work is free.
    pub offer: Option<Offer>,
}

impl Router {
    /// This host first, and then the peers as they rank. `only` is the members that the owner named.
    pub fn hosts_of(&self, model: &str, only: &[NodeId]) -> Result<Vec<ModelHost>> {
        let config = self.runtime.config();
        let settings = &config.values.federation;
        let me = self.peers.me();
        let (name, only) = self.aim(config.resolve_tier(model), only)?;
        let is_allowed = |host| only.is_empty() || only.contains(&host);
        let mut hosts = Vec::new();
        let own = config.own_name(name);
        if is_allowed(me) && config.models.get(own).is_ok() {
            hosts.push(ModelHost {
                host: me,
                model: own.into(),
                slots: settings.max_concurrent_tasks,
                offer: None,
            });
        }
        // Naming a peer is the owner's consent to leave this host.
        if only.is_empty() && settings.routing != Routing::Auto {
            return Ok(hosts);
        }
        let view = self.view(self.peers.online(&config));
        let allowed = view.peers.iter().filter(|peer| is_allowed(peer.id));
        let want = Want::model(name).resolved(allowed, me).map_err(Error::invalid)?;
        for found in view.rank(&want, None) {
            if !is_allowed(found.peer)
                || want.would_spend_unasked(&found.offer)
                || hosts.iter().any(|it| it.host == found.peer)
            {
                continue;
            }
            let card = view
                .peers
                .iter()
                .find(|peer| peer.id == found.peer)
                .and_then(|it| it.card.as_ref());
            hosts.push(ModelHost {
                host: found.peer,
                model: format!("{}@{}", found.offer.target.name(), found.peer),
                slots: card.map_or(1, |card| card.slots.max(1)),
                offer: Some(found.offer),
            });
        }
        Ok(hosts)
    }

    /// The peer in `NAME@PEER` stands in place of `only`.
    fn aim<'a>(&self, model: &'a str, only: &[NodeId]) -> Result<(&'a str, Vec<NodeId>)> {
        let (name, at) = split_model(Some(model), &self.runtime.config());
        let at = at.map(|peer| self.peers.find(peer)).transpose()?;
        Ok((name.unwrap_or_default(), at.map_or_else(|| only.into(), |peer| vec![peer])))
    }

    /// Waits a moment for a host that offers the model, or says why there is none.
    pub async fn require_host(&self, model: &str, only: &[NodeId]) -> Result<()> {
        if !self.hosts_of(model, only)?.is_empty() {
            return Ok(());
        }
        let config = self.runtime.config();
        let (name, named) = self.aim(config.resolve_tier(model), only)?;
        if config.models.has(name) && named.is_empty() {
            config.models.get(name).map_err(Error::refused)?;
        }
        let found = self
            .candidates(&Search::new(Want::model(name), named.first().copied()), &config)
            .await?;
        if let Some(asleep) = found.iter().find(|it| it.readiness == Readiness::Asleep) {
            wake(self.peers.federation()?, asleep.peer, &Caller::unheard())
                .await
                .map_err(Error::unavailable)?;
        }
        if self.hosts_of(model, only)?.is_empty() {
            let peers: Vec<_> = found.into_iter().map(|found| found.name).collect();
            let why = format!(
                "the rows would go to {}, and federation.routing is not auto",
                peers.join(", ")
            );
            return Err(Error::refused(why).with_next_step(NextStep::NamePeers));
        }
        Ok(())
    }

    /// For calls that name no model: the first agent's, or else the best that a peer offers.
    pub async fn usual_model(&self, only: &[NodeId]) -> Result<String> {
        let config = self.runtime.config();
        if let Some(model) = config.agents.first().and_then(|own| own.model.clone()) {
            return Ok(model);
        }
        let found =
            self.candidates(&Search::new(Want::AnyModel, only.first().copied()), &config).await?;
        Ok(found.iter().take(1).map(|best| best.offer.target.name()).collect())
    }
}

//! What a task needs from a peer.

use hansa_federation::Peer;
use hansa_models::names::{self, Known};
use hansa_protocol::{NodeId, Offer, Target};

use crate::peers::labels::Labels;

use crate::runtime::Loan;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Want {
    Model(WantedModel),
    Agent(String),
    AnyModel,
    AnyAgent,
    /// An agent that has this skill.
    Skill(String),
}

/// A model, under whatever name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WantedModel {
    pub(super) typed: String,
    /// The full names that were meant.
    names: Vec<String>,
    /// Their weights, if all agree on those. Any other offer of them will do too.
    weights: Option<String>,
}

/// All that a peer shares, whether or not it is on offer now.
pub(crate) fn shared_by(peer: &Peer) -> impl Iterator<Item = &Offer> {
    let away = peer.availability.absences().flat_map(|absence| &absence.offers);
    peer.card.iter().flat_map(|card| &card.offers).chain(away)
}

impl Want {
    /// Only that very name, until it is [`resolved`](Self::resolved).
    pub(crate) fn model(name: &str) -> Self {
        Self::Model(WantedModel { typed: name.into(), names: vec![name.into()], weights: None })
    }

    pub(crate) fn agent(id: &str) -> Self {
        Self::Agent(id.into())
    }

    /// With what its name means among all that `peers` share with `me`. It fails if that is not clear.
    pub(crate) fn resolved<'a>(
        &self,
        peers: impl Iterator<Item = &'a Peer>,
        me: NodeId,
    ) -> Result<Self, String> {
        let Self::Model(WantedModel { typed, .. }) = self else { return Ok(self.clone()) };
        let models = peers
            .flat_map(shared_by)
            .filter(|it| matches!(it.target, Target::Model(_)) && it.is_open_to(me));
        let known = models
            .map(|offer| Known { name: offer.target.name(), weights: Labels::of(offer).weights });
        let meant = names::meant(typed, known)?;
        // One member's word must not make the name mean some other model that another has.
        let weights = meant.first().and_then(|it| it.weights);
        let weights = weights.filter(|_| meant.iter().all(|it| it.weights == weights));
        Ok(Self::Model(WantedModel {
            typed: typed.clone(),
            names: meant.iter().map(|it| it.name).chain([typed.as_str()]).map(Into::into).collect(),
            weights: weights.map(Into::into),
        }))
    }

    /// Why a user, who has only their `loan`, cannot have it.
    pub(crate) fn lack(&self, loan: &Loan) -> String {
        match self {
            Self::Agent(id) => format!("you have no agent {id:.200}"),
            Self::Skill(name) => format!("you have no skill {name:.200}"),
            Self::Model(model) => loan.lack(&model.typed),
            Self::AnyModel | Self::AnyAgent => loan.lack("that answers"),
        }
    }

    pub(super) fn is_for_model(&self) -> bool {
        matches!(self, Self::AnyModel | Self::Model(_))
    }

    pub(crate) fn is_met_by(&self, offer: &Offer) -> bool {
        match (self, &offer.target) {
            (Self::Model(wanted), Target::Model(name)) => {
                let has_weights = |weights: &str| wanted.weights.as_deref() == Some(weights);
                wanted.names.contains(name) || Labels::of(offer).weights.is_some_and(has_weights)
            }
            (Self::AnyModel, Target::Model(_)) => !offer.embeds,
            (Self::Agent(wanted), Target::Agent(id)) => wanted == id,
            (Self::AnyAgent, Target::Agent(_)) => true,
            (Self::Skill(name), Target::Agent(_)) => {
                offer.skills.iter().any(|skill| skill.name == *name)
            }
            _ => false,
        }
    }

    /// Whether an offer that meets it would spend its owner's money, though the task has not named it.
    pub(crate) fn would_spend_unasked(&self, offer: &Offer) -> bool {
        !self.names(offer) && Labels::of(offer).is_paid
    }

    /// Whether an offer that meets it is the one that the task has named.
    pub(super) fn names(&self, offer: &Offer) -> bool {
        match self {
            Self::Model(wanted) => wanted.names.iter().any(|name| name == offer.target.name()),
            Self::Agent(_) => true,
            Self::AnyModel | Self::AnyAgent | Self::Skill(_) => false,
        }
    }
}

//! Which model takes which seat.

use hansa_api::ModelReport;
use hansa_config::Routing;
use hansa_host::Host;
use hansa_protocol::Verdict;
use serde::{Deserialize, Serialize};

use super::Group;

/// Each model is named as a task names it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Seating {
    /// The groups take turns.
    pub(crate) members: Vec<(Group, String)>,
    /// The first, and then those that stand in for it.
    pub(crate) arbiters: Vec<String>,
}

/// A model on one host.
#[derive(Clone)]
struct Candidate {
    name: String,
    host: String,
    /// The same for the same model under another name.
    weights: String,
}

impl Seating {
    /// The arbiter is the host's default model.
    pub(crate) fn automatic(host: &Host, group_size: usize) -> Option<Self> {
        let catalog = host.peers().catalog();
        let mut models = eligible_models(catalog.models_with_verdicts(), host);
        let usual = catalog.default_model().unwrap_or_default();
        models.sort_by_key(|ModelReport { name, host, tiers, .. }| {
            usual != *name && usual != format!("{name}@{host}") && !tiers.contains(&usual)
        });
        let candidates = models.into_iter().map(Candidate::of).collect();
        Self::in_turn(&most_varied_first(candidates, 2 * group_size + 1), group_size)
    }

    /// The first model is the arbiter's, and the members take the others, round and round.
    pub(crate) fn in_turn(models: &[String], group_size: usize) -> Option<Self> {
        let members = Group::BOTH.into_iter().cycle().zip(models.iter().cycle().skip(1).cloned());
        let members = members.take(2 * group_size).collect();
        (!models.is_empty()).then(|| Self { members, arbiters: models.into() })
    }
}

/// The models that may take a seat. Paid ones are left out unless there is no other.
pub(crate) fn eligible_models(mut models: Vec<ModelReport>, host: &Host) -> Vec<ModelReport> {
    // A seat names its peer, and naming one counts as the owner's consent to use it.
    if host.config().values.federation.routing != Routing::Auto {
        models.retain(|model| model.price.is_none());
    }
    models.retain(|model| {
        let has_failed = model.spot_check.as_ref().is_some_and(|it| it.verdict == Verdict::Failed);
        model.answers() && model.problem.is_none() && !has_failed
    });
    if models.iter().any(|model| !model.paid) {
        models.retain(|model| !model.paid);
    }
    models
}

impl Candidate {
    fn of(ModelReport { name, host, price, weights, .. }: ModelReport) -> Self {
        let weights = weights.unwrap_or_else(|| name.clone());
        let name = if price.is_some() { format!("{name}@{host}") } else { name };
        Self { name, host, weights }
    }
}

/// Up to `count` of them. Each is the one whose weights, and then whose host, have the fewest seats so far.
fn most_varied_first(mut rest: Vec<Candidate>, count: usize) -> Vec<String> {
    let mut seated: Vec<Candidate> = Vec::new();
    while seated.len() < count {
        let likeness = |next: &Candidate| {
            let same_weights = seated.iter().filter(|it| it.weights == next.weights).count();
            (same_weights, seated.iter().filter(|it| it.host == next.host).count())
        };
        let best = rest.iter().enumerate().min_by_key(|(_, next)| likeness(next));
        let Some((place, _)) = best else { break };
        seated.push(rest.remove(place));
    }
    seated.into_iter().map(|it| it.name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_go_to_other_weights_first_and_then_to_other_hosts() {
        let candidates = ["a@x", "b@x", "c@x", "a@y", "b@y", "b@z"].map(|name| {
            let (weights, host) = name.split_once('@').unwrap();
            Candidate { name: name.into(), host: host.into(), weights: weights.into() }
        });
        assert_eq!(most_varied_first(candidates.into(), 5), ["a@x", "b@y", "c@x", "b@z", "a@y"]);
    }
}

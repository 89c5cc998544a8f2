//! Whether a task may leave this host when its owner has named no peer.

use hansa_api::{Error, NextStep, Result};
use hansa_config::Routing;
use hansa_protocol::{Hash, Target, codec};

use super::Candidate;

/// Names what the owner was shown, so that consent covers no other peer, offer or price.
fn terms(candidate: &Candidate) -> Hash {
    let Candidate { peer, offer, .. } = candidate;
    Hash::of(codec::encode(&(peer, &offer.target, offer.price)))
}

/// The candidates that the task may go to, or else the question to put to the owner.
pub(crate) fn allowed(
    mut candidates: Vec<Candidate>,
    routing: Routing,
    consent: Option<Hash>,
) -> Result<Vec<Candidate>> {
    let Some(best) = candidates.first().cloned() else { return Ok(candidates) };
    let setting = match routing {
        Routing::Auto => return Ok(candidates),
        Routing::Ask => "ask",
        Routing::Explicit => "explicit",
    };
    candidates.retain(|candidate| routing == Routing::Ask && consent == Some(terms(candidate)));
    if !candidates.is_empty() {
        return Ok(candidates);
    }
    let Candidate { name, offer, .. } = &best;
    let what = match offer.target {
        Target::Model(_) => "the task, with any earlier turns of its session,",
        Target::Agent(_) => "the task",
    };
    let message = format!(
        "{what} would go to {name} ({}, {}), and federation.routing is {setting}",
        offer.target, offer.price
    );
    let error = match routing {
        Routing::Ask => Error::needs_consent(message, terms(&best)),
        _ => Error::refused(message),
    };
    Err(error.with_next_step(NextStep::NamePeer(name.clone())))
}

//! Where a task runs: here when it can, and otherwise on a peer.
//!
//! These are pure functions of one config and one look at the peers. The waiting, and all that is
//! remembered between tasks, is in `tasks::router`.

mod affinity;
pub(crate) mod choice;
pub(crate) mod consent;
mod plan;
mod rank;
mod search;
pub(crate) mod skills;
pub(crate) mod starts;
mod want;

pub(crate) use affinity::Affinity;
pub(crate) use plan::{ModelPlan, ModelSource, TaskPlan};
pub(crate) use rank::{Candidate, LastUsed, PeerView, Readiness, Record, best_agent};
pub(crate) use search::Search;
pub(crate) use want::{Want, shared_by};

use crate::runtime::LoadedConfig;

/// Splits `NAME`, `NAME@PEER` or `@PEER`.
pub(crate) fn split_peer(text: Option<&str>) -> (Option<&str>, Option<&str>) {
    match text.and_then(|text| text.split_once('@')) {
        Some((name, peer)) => (Some(name).filter(|name| !name.is_empty()), Some(peer)),
        None => (text, None),
    }
}

/// The same for a model's name. On a user's host, `NAME@PEER` is one of its own models.
pub(crate) fn split_model<'a>(
    text: Option<&'a str>,
    config: &LoadedConfig,
) -> (Option<&'a str>, Option<&'a str>) {
    if config.models.loan.is_some() { (text, None) } else { split_peer(text) }
}

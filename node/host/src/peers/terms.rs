//! From the shares to the terms: what stands on the card, and what is left off it and why.

use hansa_agent::skills::Library;
use hansa_api::Paused;
use hansa_federation::Terms;
use hansa_protocol::{Absence, Target, Timestamp};

use super::{card, shared::ShareRow};
use crate::{budgets::Budgets, runtime::LoadedConfig};

/// With their offers, they must fit in one addendum.
const MAX_REASONS: usize = 16;

/// All that decides whether an offer stands.
pub(super) struct Circumstances<'a> {
    pub(super) config: &'a LoadedConfig,
    pub(super) budgets: &'a Budgets,
    /// Whether `hansa pause` has stopped all work.
    pub(super) is_halted: bool,
    pub(super) pause: Option<Paused>,
    pub(super) now: Timestamp,
}

impl Circumstances<'_> {
    /// The terms of trade in models and agents. Only agents need the `library`.
    pub(super) fn terms(&self, rows: &[ShareRow], library: &Library) -> Terms {
        let Self { config, pause, .. } = self;
        let mut terms = Terms::new(config.values.federation.limits());
        if config.values.federation.is_isolated() {
            return terms;
        }
        terms.share_limits = rows.iter().filter_map(|row| row.limits(rows, config)).collect();
        let availability = &mut terms.availability;
        availability.pause = pause.as_ref().map(|pause| Absence::new(&pause.reason, pause.until));
        let (mut offers, _) = card::offers(rows, config);
        card::add_skills(&mut offers, config, library);
        for offer in offers {
            match (self.withdrawal(&offer.target), &mut availability.pause) {
                (None, None) => terms.offers.push(offer),
                (None, Some(pause)) => pause.offers.push(offer),
                (Some(new), _) => {
                    let withdrawn = &mut availability.withdrawn;
                    match withdrawn
                        .iter_mut()
                        .find(|it| (&it.reason, it.until) == (&new.reason, new.until))
                    {
                        Some(known) => known.offers.push(offer),
                        None => withdrawn.push(Absence { offers: vec![offer], ..new }),
                    }
                }
            }
        }
        availability.withdrawn.truncate(MAX_REASONS);
        terms
    }

    /// Why a target cannot be served, in words for a peer.
    pub(super) fn withdrawal(&self, target: &Target) -> Option<Absence> {
        let Self { config, budgets, .. } = self;
        if self.is_halted {
            return Some(Absence::new("its owner has paused the host", None));
        } else if card::config_fault(target, config).is_some() {
            return Some(Absence::new(
                "it is missing from its host's config, or is set up wrongly",
                None,
            ));
        }
        let model = config.name_behind(target)?;
        // An owner who pauses may stop the server too, and what waits for the pause must go on waiting.
        let fault = config.models.condition(model).fault.filter(|_| self.pause.is_none());
        let fault = fault.map(|why| Absence::new(format!("{:.200}", config.redact(why)), None));
        fault.or_else(|| budgets.closed_to_peers(config, model, self.now))
    }
}

//! How hard a model reasons.

use crate::{ChatRequest, settings::ANTHROPIC_THINKING};

/// Every value of `reasoning_effort`, least first.
pub(crate) const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

impl ChatRequest {
    /// Returns whether the request said how to think.
    pub(crate) fn leave_out_effort(&mut self, why: &str) -> bool {
        let asked = [ANTHROPIC_THINKING, "reasoning_effort"];
        let was_set = asked.iter().any(|name| self.settings.contains_key(*name));
        if was_set && self.effort() != Some("none") {
            self.adapted.left_out(["thinking"], why);
        }
        self.settings.retain(|name, _| !asked.contains(&name.as_str()));
        was_set
    }

    /// Moves the effort to the nearest of `efforts`. Returns whether it moved.
    pub(crate) fn fit_effort(&mut self, efforts: &[&str]) -> bool {
        let Some(asked) = self.effort().filter(|asked| !efforts.contains(asked)) else {
            return false;
        };
        let rank = |effort: &str| EFFORTS.iter().position(|known| *known == effort);
        // A client that wants a little reasoning does not want none.
        let thinking = efforts.iter().filter(|effort| **effort != "none");
        let nearest = rank(asked).and_then(|asked| {
            thinking.min_by_key(|effort| rank(effort).map(|rank| rank.abs_diff(asked)))
        });
        let Some(nearest) = nearest else {
            return self.leave_out_effort("the model has no such effort");
        };
        let note = format!("the effort {asked} became {nearest}, the model's nearest");
        if asked == "none" {
            self.settings.shift_remove(ANTHROPIC_THINKING);
        }
        self.adapted.add(note);
        self.settings.insert("reasoning_effort".into(), (*nearest).into());
        true
    }
}

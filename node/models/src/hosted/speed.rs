//! How fast a model has lately written.

use std::time::Duration;

/// A shorter answer says more of the network than of the model.
const LEAST_TOKENS: u64 = 16;
/// No reader tells any faster model from this.
const FASTEST: u64 = 2000;

/// In tokens a second.
#[derive(Default)]
pub(super) struct Speed {
    mean: Option<u32>,
    /// It follows the mean only in steps, since each change makes a new card.
    pub(super) stated: Option<u32>,
}

impl Speed {
    /// Counts one answer, and returns whether the stated speed has changed.
    pub(super) fn record(&mut self, tokens: u64, took: Duration) -> bool {
        if tokens < LEAST_TOKENS {
            return false;
        }
        let speed = u128::from(tokens) * 1_000_000 / took.as_micros().max(1);
        let speed = u32::try_from(speed.clamp(1, FASTEST.into())).unwrap_or(u32::MAX);
        let mean = *self.mean.insert(self.mean.map_or(speed, |mean| (mean * 3 + speed) / 4));
        let has_moved = self.stated.is_none_or(|stated| stated.abs_diff(mean) * 4 > stated);
        if has_moved {
            self.stated = Some(mean);
        }
        has_moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stated_speed_ignores_short_answers_and_small_changes() {
        let mut speed = Speed::default();
        let moves =
            [5, 100, 120, 20, 20].map(|tokens| speed.record(tokens, Duration::from_secs(1)));
        assert_eq!(moves, [false, true, false, false, true]);
        assert_eq!(speed.stated, Some(67));
    }
}

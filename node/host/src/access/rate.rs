//! A limit on requests within a time, which may all come at once.

use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// Each request adds a debt of time, and one that would bring the debt past the window is refused.
pub struct Rate {
    each: Duration,
    window: Duration,
    paid_off: Option<Instant>,
}

impl Rate {
    /// At least one.
    pub fn per_minute(requests: u32) -> Self {
        Self::within(requests, MINUTE)
    }

    /// The same for any window.
    pub fn within(requests: u32, window: Duration) -> Self {
        Self { each: window / requests.max(1), window, paid_off: None }
    }

    /// Takes back a request that was counted.
    pub fn refund(&mut self) {
        self.paid_off = self.paid_off.and_then(|at| at.checked_sub(self.each));
    }

    /// Whether it stands as if no request had come.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.paid_off.is_none_or(|at| at <= now)
    }

    /// Counts a request, or says how long it must wait.
    pub fn admit(&mut self, now: Instant) -> Result<(), Duration> {
        let paid_off = self.paid_off.map_or(now, |at| at.max(now)) + self.each;
        if paid_off > now + self.window {
            return Err(paid_off - (now + self.window));
        }
        self.paid_off = Some(paid_off);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_for_each_share_of_the_minute() {
        let mut rate = Rate::per_minute(3);
        let start = Instant::now();
        let mut at = |seconds| {
            rate.admit(start + Duration::from_secs(seconds)).map_err(|wait| wait.as_secs())
        };
        assert_eq!(
            [0, 0, 0, 5, 20, 20].map(&mut at),
            [Ok(()), Ok(()), Ok(()), Err(15), Ok(()), Err(20)]
        );
        assert_eq!([999, 999, 999, 999].map(at), [Ok(()), Ok(()), Ok(()), Err(20)]);
    }
}

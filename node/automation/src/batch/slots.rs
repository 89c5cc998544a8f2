//! The hosts that can take a batch's rows, and which of them gets the next.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hansa_host::tasks::ModelHost;
use hansa_protocol::NodeId;

/// So many failures in a row are the host's fault, and not the rows'.
const FAILURES_TO_REST: u32 = 3;

/// What a batch has seen of a host.
#[derive(Clone, Copy, Default)]
struct Pace {
    busy: u32,
    /// A running mean of the time for a row, which includes any wait behind others' tasks.
    seconds: Option<f64>,
    failures: u32,
    rests_until: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Paces(HashMap<NodeId, Pace>);

impl Paces {
    pub(super) fn start(&mut self, host: NodeId) {
        self.0.entry(host).or_default().busy += 1;
    }

    /// `took` is `None` if the host gave no answer.
    pub(super) fn end(&mut self, host: NodeId, took: Option<Duration>, now: Instant) {
        let pace = self.0.entry(host).or_default();
        pace.busy = pace.busy.saturating_sub(1);
        pace.failures = if took.is_some() { 0 } else { pace.failures.saturating_add(1) };
        let beyond = pace.failures.checked_sub(FAILURES_TO_REST);
        pace.rests_until = beyond.map(|beyond| now + Duration::from_secs(1 << beyond.min(4)));
        if let Some(took) = took.map(|took| took.as_secs_f64()) {
            pace.seconds = Some(pace.seconds.map_or(took, |mean| 0.8 * mean + 0.2 * took));
        }
    }

    /// A host gets a row whenever it has a free slot, so each takes its share by its speed. Only
    /// near the end is a slow one passed over, if the others would finish first.
    pub(super) fn choose<'a>(
        &self,
        hosts: &[&'a ModelHost],
        rows_left: u64,
        now: Instant,
    ) -> Option<&'a ModelHost> {
        let pace = |offered: &ModelHost| self.0.get(&offered.host).copied().unwrap_or_default();
        let is_awake =
            |offered: &ModelHost| pace(offered).rests_until.is_none_or(|until| until <= now);
        let would_lag = |seconds: f64| {
            let timed = hosts.iter().filter(|offered| is_awake(offered));
            let timed = timed
                .filter_map(|offered| Some((f64::from(offered.slots), pace(offered).seconds?)));
            let (rate, slowest) = timed
                .filter(|(_, other)| *other < seconds)
                .fold((0.0, 0.0), |(rate, most), (slots, time)| {
                    (rate + slots / time, time.max(most))
                });
            rows_left as f64 / rate + 2.0 * slowest < seconds
        };
        let is_free = |offered: &&ModelHost| {
            let Pace { busy, seconds, .. } = pace(offered);
            busy < offered.slots && is_awake(offered) && !seconds.is_some_and(would_lag)
        };
        // Until their speed is known, the emptiest goes first.
        let key = |offered: &ModelHost| {
            let Pace { busy, seconds, .. } = pace(offered);
            (seconds.unwrap_or(0.0), f64::from(busy) / f64::from(offered.slots))
        };
        let free = hosts.iter().copied().filter(is_free);
        free.reduce(|best, offered| if key(offered) < key(best) { offered } else { best })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn offered(number: u8, slots: u32) -> ModelHost {
        ModelHost { host: NodeId([number; 32]), model: String::new(), slots, offer: None }
    }

    #[test]
    fn a_slow_host_gets_rows_until_the_others_would_finish_sooner() {
        let slow = offered(1, 1);
        let fast = offered(2, 1);
        let mut paces = Paces::default();
        let now = Instant::now();
        paces.end(slow.host, Some(10 * SECOND), now);
        paces.end(fast.host, Some(SECOND), now);
        let choice = |paces: &Paces, left| paces.choose(&[&slow, &fast], left, now).map(|l| l.host);
        assert_eq!(choice(&paces, 100), Some(fast.host));
        paces.start(fast.host);
        assert_eq!((choice(&paces, 100), choice(&paces, 3)), (Some(slow.host), None));
        paces.start(slow.host);
        assert_eq!(choice(&paces, 100), None);
    }

    #[test]
    fn a_host_that_keeps_failing_rests() {
        let only = offered(1, 4);
        let mut paces = Paces::default();
        let now = Instant::now();
        for _ in 0..FAILURES_TO_REST {
            assert!(paces.choose(&[&only], 9, now).is_some());
            paces.end(only.host, None, now);
        }
        assert!(paces.choose(&[&only], 9, now).is_none());
        assert!(paces.choose(&[&only], 9, now + SECOND).is_some());
    }
}

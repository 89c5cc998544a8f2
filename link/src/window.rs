//! How many bytes of pieces may be on their way.
//!
//! A transport takes megabytes at once, and a home router queues seconds of them, so whatever is
//! sent next would wait as long. This window is sized by delay: it keeps the line full, and only a
//! short queue before it. The rest waits on this host, where it can be overtaken.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

const LEAST_BYTES: u64 = 32 << 10;
const MOST_BYTES: u64 = 4 << 20;
/// The queue to aim for, unless half the round trip is longer.
const QUEUE: Duration = Duration::from_millis(80);
/// A receiver acknowledges each so many bytes, so most small frames need no answer.
pub(crate) const ACKNOWLEDGE_BYTES: u64 = 4 << 10;

pub(crate) struct Window {
    size: u64,
    sent: u64,
    acknowledged: u64,
    /// The round trip with none of this link's own bytes in the queue.
    empty_round_trip: Duration,
    in_flight: VecDeque<Flight>,
}

/// A piece that is on its way.
struct Flight {
    /// All the bytes sent, up to its end.
    end: u64,
    /// Those of them that were unacknowledged when it left.
    load: u64,
    left_at: Instant,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: LEAST_BYTES,
            sent: 0,
            acknowledged: 0,
            empty_round_trip: Duration::MAX,
            in_flight: VecDeque::new(),
        }
    }
}

impl Window {
    pub(crate) fn is_open(&self) -> bool {
        self.sent - self.acknowledged < self.size
    }

    pub(crate) fn send(&mut self, bytes: usize, now: Instant) {
        self.sent += bytes as u64;
        let load = self.sent - self.acknowledged;
        self.in_flight.push_back(Flight { end: self.sent, load, left_at: now });
    }

    /// The peer has read `total` bytes. Returns whether that is news.
    pub(crate) fn acknowledge(&mut self, total: u64, now: Instant) -> bool {
        let landed = self.in_flight.partition_point(|flight| flight.end <= total);
        let Some(Flight { end, load, left_at }) = self.in_flight.drain(..landed).next_back() else {
            return false;
        };
        self.acknowledged = end;
        let round_trip = now.duration_since(left_at);
        // Under so light a load the delay is the path's or other traffic's, so it may rise too.
        if load <= LEAST_BYTES || round_trip < self.empty_round_trip {
            self.empty_round_trip = round_trip;
        }
        let aim = self.empty_round_trip + QUEUE.max(self.empty_round_trip / 2);
        let fitting = u128::from(load) * aim.as_micros() / round_trip.as_micros().max(1);
        let fitting = u64::try_from(fitting).unwrap_or(u64::MAX);
        self.size = fitting.min(load * 2).clamp(LEAST_BYTES, MOST_BYTES);
        true
    }
}

//! What was last seen of a server: its models, or why it does not answer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Listing, Server};

/// A shorter absence may be a restart, or a moment of overload.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq)]
pub(super) struct Sight {
    /// It stays while the server is away.
    pub(super) listing: Option<Arc<Listing>>,
    pub(super) fault: Option<String>,
    away_since: Option<Instant>,
}

impl Server {
    /// Asks for its models, and returns whether anything has changed since the last look.
    pub async fn look(&self) -> bool {
        let earlier = self.seen();
        let listed = self.list(earlier.as_deref()).await;
        let mut sight = self.sight.lock();
        let next = match listed {
            Ok(listing) => Sight { listing: Some(listing.into()), ..Sight::default() },
            Err(fault) if fault.is_away() => {
                let since = sight.away_since.unwrap_or_else(Instant::now);
                let fault = (since.elapsed() >= GRACE).then(|| self.refusal(&fault).reason);
                Sight { listing: earlier, fault, away_since: Some(since) }
            }
            // It answers, and keeps its list to itself.
            Err(_) => Sight { listing: earlier, ..Sight::default() },
        };
        std::mem::replace(&mut *sight, next.clone()) != next
    }

    /// Its models, at the last [`look`](Self::look) that it answered.
    pub fn seen(&self) -> Option<Arc<Listing>> {
        self.sight.lock().listing.clone()
    }
}

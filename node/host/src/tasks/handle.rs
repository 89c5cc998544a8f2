//! What the caller of a task holds.

use hansa_api::{Error, Result};
use hansa_protocol::{Event, TaskReport};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A task in progress. Dropping it cancels the task.
pub struct Task {
    events: mpsc::Receiver<Event>,
    cancel: DropGuard,
}

impl Task {
    pub(super) fn new(events: mpsc::Receiver<Event>, cancel: CancellationToken) -> Self {
        Self { events, cancel: cancel.drop_guard() }
    }

    /// Stops it. Its events go on to the report of what was done.
    pub fn cancel(&self) {
        self.cancel.token().cancel();
    }

    /// Makes it go on when it is dropped. The host keeps its report.
    pub fn unattended(self) -> Self {
        self.cancel.disarm();
        Self::new(self.events, CancellationToken::new())
    }

    /// The next event. The last is [`Event::Finished`], unless the host stops first.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Waits for the report.
    pub async fn finish(mut self) -> Result<TaskReport> {
        while let Some(event) = self.next().await {
            if let Event::Finished(report) = event {
                return Ok(*report);
            }
        }
        Err(stopped())
    }
}

pub(super) fn stopped() -> Error {
    Error::unavailable("the host stopped before the task finished")
}

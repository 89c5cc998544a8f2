//! The frames waiting to go out on one link.

use std::sync::Arc;

use hansa_protocol::{codec, wire::Message};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};

const MAX_FRAMES: usize = 16_384;
const MAX_BYTES: usize = 128 << 20;

/// An encoded message, and its share of the link's memory.
pub(crate) type Frame = (Vec<u8>, OwnedSemaphorePermit);

/// Sending never waits, so one slow peer cannot hold up the rest. If the peer falls too far
/// behind, the link closes; the next one starts by comparing what each side holds.
#[derive(Clone)]
pub(crate) struct Outbox {
    pub(crate) link: u64,
    frames: mpsc::Sender<Frame>,
    room: Arc<Semaphore>,
    closed: watch::Sender<Option<String>>,
}

impl Outbox {
    pub(crate) fn new(link: u64) -> (Self, mpsc::Receiver<Frame>) {
        let (frames, queue) = mpsc::channel(MAX_FRAMES);
        let room = Arc::new(Semaphore::new(MAX_BYTES));
        (Self { link, frames, room, closed: watch::Sender::new(None) }, queue)
    }

    pub(crate) fn send(&self, message: &Message) {
        // Dropping one frame would leave a gap in the stream, so the link closes instead.
        if self.closed.borrow().is_some() {
            return;
        }
        let bytes = codec::encode(message);
        let size = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(size);
        if !room.is_ok_and(|room| self.frames.try_send((bytes, room)).is_ok()) {
            self.close("the link is too slow for what is waiting to be sent".into());
        }
    }

    /// Ends the link. The first reason stands.
    pub(crate) fn close(&self, reason: String) {
        self.closed.send_if_modified(|closed| closed.is_none() && closed.replace(reason).is_none());
    }

    pub(crate) async fn closed(&self) -> String {
        let mut closed = self.closed.subscribe();
        let reason = closed.wait_for(Option::is_some).await;
        reason.ok().and_then(|reason| reason.clone()).unwrap_or_default()
    }
}

//! The sending end of one link, which any task may write to.

use std::{sync::Arc, time::Instant};

use hansa_link::{Packing, Sender};
use hansa_protocol::wire::Frame;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// Sending never waits, so one slow peer cannot hold up the rest. If the peer falls too far
/// behind, the link closes; the next one starts by comparing what each side holds.
#[derive(Clone)]
pub(crate) struct Outbox {
    pub(crate) link: u64,
    shared: Arc<Shared>,
}

struct Shared {
    sender: Mutex<Sender>,
    /// Wakes the writer and the packer.
    changed: Notify,
    closed: watch::Sender<Option<String>>,
}

impl Outbox {
    pub(crate) fn new(link: u64, sender: Sender) -> Self {
        let closed = watch::Sender::new(None);
        let shared = Shared { sender: sender.into(), changed: Notify::new(), closed };
        Self { link, shared: shared.into() }
    }

    pub(crate) fn send(&self, frame: impl Into<Frame>) {
        // Dropping one frame would leave a gap in the stream, so the link closes instead.
        if self.shared.closed.borrow().is_some() {
            return;
        }
        if let Err(error) = self.shared.sender.lock().send(frame.into(), Instant::now()) {
            self.close(error.to_string());
        }
        self.shared.changed.notify_waiters();
    }

    /// See [`Sender::hear`].
    pub(crate) fn hear(&self, frame: &Frame) {
        if self.shared.sender.lock().hear(frame, Instant::now()) {
            self.shared.changed.notify_waiters();
        }
    }

    /// See [`Sender::take_progress`].
    pub(crate) fn take_progress(&self) -> bool {
        self.shared.sender.lock().take_progress(Instant::now())
    }

    /// See [`Sender::expire`].
    pub(crate) fn expire(&self) {
        self.shared.sender.lock().expire(Instant::now());
    }

    pub(crate) fn ready_frame(&self) -> Option<Vec<u8>> {
        self.shared.sender.lock().next_frame(Instant::now())
    }

    pub(crate) async fn next_frame(&self) -> Vec<u8> {
        self.wait_for(Sender::next_frame).await
    }

    pub(crate) async fn next_to_pack(&self) -> Packing {
        self.wait_for(Sender::next_to_pack).await
    }

    pub(crate) fn packed(&self, frame: &Frame) {
        self.shared.sender.lock().packed(frame);
        self.shared.changed.notify_waiters();
    }

    async fn wait_for<T>(&self, take: impl Fn(&mut Sender, Instant) -> Option<T>) -> T {
        loop {
            let changed = self.shared.changed.notified();
            if let Some(taken) = take(&mut self.shared.sender.lock(), Instant::now()) {
                return taken;
            }
            changed.await;
        }
    }

    /// Ends the link. The first reason stands.
    pub(crate) fn close(&self, reason: String) {
        let is_first =
            |closed: &mut Option<_>| closed.is_none() && closed.replace(reason).is_none();
        self.shared.closed.send_if_modified(is_first);
        self.shared.sender.lock().close();
    }

    pub(crate) async fn closed(&self) -> String {
        let mut closed = self.shared.closed.subscribe();
        let reason = closed.wait_for(Option::is_some).await;
        reason.ok().and_then(|reason| reason.clone()).unwrap_or_default()
    }
}

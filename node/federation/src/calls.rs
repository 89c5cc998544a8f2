//! Questions to a peer that are answered at once, are not billed, and die with their link.

use std::collections::HashMap;

use hansa_protocol::{MemoryAnswer, MemoryAsk, NodeId, wire::Message};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::outbox::Outbox;

#[derive(Default)]
pub(crate) struct Calls(Mutex<HashMap<NodeId, PeerCalls>>);

struct PeerCalls {
    outbox: Outbox,
    asked: u64,
    waiting: HashMap<u64, oneshot::Sender<MemoryAnswer>>,
}

impl Calls {
    pub(crate) fn link_up(&self, peer: NodeId, outbox: Outbox) {
        let mut peers = self.0.lock();
        if peers.get(&peer).is_none_or(|calls| calls.outbox.link < outbox.link) {
            peers.insert(peer, PeerCalls { outbox, asked: 0, waiting: HashMap::new() });
        }
    }

    pub(crate) fn link_down(&self, peer: NodeId, link: u64) {
        self.0.lock().retain(|with, calls| (*with, calls.outbox.link) != (peer, link));
    }

    /// `None` if the peer has no link, or loses it before it answers.
    pub(crate) async fn ask(&self, peer: NodeId, ask: MemoryAsk) -> Option<MemoryAnswer> {
        let (sender, answer) = oneshot::channel();
        {
            let mut peers = self.0.lock();
            let calls = peers.get_mut(&peer)?;
            calls.waiting.retain(|_, waiting| !waiting.is_closed());
            calls.asked += 1;
            calls.waiting.insert(calls.asked, sender);
            calls.outbox.send(Message::Ask(calls.asked, ask));
        }
        answer.await.ok()
    }

    pub(crate) fn answered(&self, peer: NodeId, link: u64, number: u64, answer: MemoryAnswer) {
        let mut peers = self.0.lock();
        let calls = peers.get_mut(&peer).filter(|calls| calls.outbox.link == link);
        drop(calls.and_then(|calls| calls.waiting.remove(&number)).map(|asker| asker.send(answer)));
    }
}

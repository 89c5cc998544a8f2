//! Questions to a peer that are answered at once, are not billed, and die with their link.

use std::collections::HashMap;

use hansa_protocol::{MemoryAnswer, MemoryAsk, NodeId, wire::Message};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::outbox::Outbox;

#[derive(Default)]
pub(crate) struct Calls(Mutex<HashMap<NodeId, Line>>);

struct Line {
    outbox: Outbox,
    asked: u64,
    waiting: HashMap<u64, oneshot::Sender<MemoryAnswer>>,
}

impl Calls {
    pub(crate) fn link_up(&self, peer: NodeId, outbox: Outbox) {
        let mut lines = self.0.lock();
        if lines.get(&peer).is_none_or(|line| line.outbox.link < outbox.link) {
            lines.insert(peer, Line { outbox, asked: 0, waiting: HashMap::new() });
        }
    }

    pub(crate) fn link_down(&self, peer: NodeId, link: u64) {
        self.0.lock().retain(|with, line| (*with, line.outbox.link) != (peer, link));
    }

    /// `None` if the peer has no link, or loses it before it answers.
    pub(crate) async fn ask(&self, peer: NodeId, ask: MemoryAsk) -> Option<MemoryAnswer> {
        let (sender, answer) = oneshot::channel();
        {
            let mut lines = self.0.lock();
            let line = lines.get_mut(&peer)?;
            line.waiting.retain(|_, waiting| !waiting.is_closed());
            line.asked += 1;
            line.waiting.insert(line.asked, sender);
            line.outbox.send(&Message::Ask(line.asked, ask));
        }
        answer.await.ok()
    }

    pub(crate) fn answered(&self, peer: NodeId, link: u64, number: u64, answer: MemoryAnswer) {
        let mut lines = self.0.lock();
        let line = lines.get_mut(&peer).filter(|line| line.outbox.link == link);
        drop(line.and_then(|line| line.waiting.remove(&number)).map(|asker| asker.send(answer)));
    }
}

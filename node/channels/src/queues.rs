//! The messages that wait in each chat, which are answered one at a time and in order.

use std::collections::{HashMap, VecDeque};

use hansa_host::chats::Chat;
use hansa_protocol::TaskId;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{bot::Incoming, responder::Responder};

const MAX_WAITING: usize = 8;
const MAX_BUSY_CHATS: usize = 256;

/// A chat has a queue only while its messages are being answered.
#[derive(Default)]
pub(crate) struct ChatQueues(Mutex<HashMap<Chat, Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<QueuedMessage>,
    task: Option<TaskId>,
    /// Replies to the chat's latest `/approve` or `/deny` for the running task.
    redirected: Option<Responder>,
    /// That of the message which is being answered.
    stop: CancellationToken,
}

pub(crate) struct QueuedMessage {
    pub(crate) message: Incoming,
    pub(crate) responder: Responder,
    /// The chat cancels it to stop the message's task.
    pub(crate) stop: CancellationToken,
}

#[derive(PartialEq)]
pub(crate) enum Queued {
    /// The queue is new, and the caller must start answering it.
    First,
    Behind,
}

impl ChatQueues {
    /// The error says which limit was reached, as a sentence for the sender.
    pub(crate) fn push(
        &self,
        chat: &Chat,
        message: Incoming,
        responder: Responder,
    ) -> Result<Queued, String> {
        let mut queues = self.0.lock();
        let full = |what| Err(format!("{what}, which is the limit. Send that again later."));
        let queued = match queues.get(chat) {
            Some(queue) if queue.waiting.len() < MAX_WAITING => Queued::Behind,
            Some(_) => return full(format!("{MAX_WAITING} messages are waiting here")),
            None if queues.len() < MAX_BUSY_CHATS => Queued::First,
            None => return full(format!("{MAX_BUSY_CHATS} chats are being answered")),
        };
        let message = QueuedMessage { message, responder, stop: CancellationToken::new() };
        queues.entry(chat.clone()).or_default().waiting.push_back(message);
        Ok(queued)
    }

    /// The next message to answer. With none left, the queue is removed.
    pub(crate) fn next(&self, chat: &Chat) -> Option<QueuedMessage> {
        let mut queues = self.0.lock();
        let mut waiting = queues.remove(chat)?.waiting;
        let next = waiting.pop_front()?;
        queues.insert(chat.clone(), Queue { waiting, stop: next.stop.clone(), ..Queue::default() });
        Some(next)
    }

    /// Returns whether there was anything to stop.
    pub(crate) fn stop(&self, chat: &Chat) -> bool {
        let stop = |queue: &mut Queue| {
            queue.waiting.clear();
            queue.stop.cancel();
        };
        self.with(chat, stop).is_some()
    }

    pub(crate) fn started(&self, chat: &Chat, task: TaskId) {
        self.with(chat, |queue| queue.task = Some(task));
    }

    pub(crate) fn task(&self, chat: &Chat) -> Option<TaskId> {
        self.with(chat, |queue| queue.task)?
    }

    /// From now on the running task replies to a newer message, as QQ takes few replies to each.
    pub(crate) fn redirect(&self, chat: &Chat, responder: Responder) {
        self.with(chat, |queue| queue.redirected = Some(responder));
    }

    /// The responder that the running task was redirected to, if any.
    pub(crate) fn redirected(&self, chat: &Chat) -> Option<Responder> {
        self.with(chat, |queue| queue.redirected.clone())?
    }

    fn with<T>(&self, chat: &Chat, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.0.lock().get_mut(chat).map(change)
    }
}

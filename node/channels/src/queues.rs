//! The messages that wait in each chat, which are answered one at a time and in order.

use std::collections::{HashMap, VecDeque};

use hansa_host::{TaskId, channels::Chat};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{bot::Incoming, reply::Reply};

const MAX_WAITING: usize = 8;
const MAX_BUSY_CHATS: usize = 256;

/// A chat has a line for just as long as something works through it.
#[derive(Default)]
pub(crate) struct Lines(Mutex<HashMap<Chat, Line>>);

#[derive(Default)]
struct Line {
    waiting: VecDeque<(Incoming, Reply)>,
    task: Option<TaskId>,
    /// The chat's latest word on the running task.
    verdict: Option<Reply>,
    stop: CancellationToken,
}

pub(crate) enum Joined {
    /// The caller must now see that the line is worked through.
    First,
    Behind,
    /// With a sentence for the sender.
    Full(String),
}

impl Lines {
    pub(crate) fn join(&self, chat: &Chat, message: Incoming, reply: Reply) -> Joined {
        let mut lines = self.0.lock();
        let full =
            |what| Joined::Full(format!("{what}, which is the limit. Send that again later."));
        let joined = match lines.get(chat) {
            Some(line) if line.waiting.len() < MAX_WAITING => Joined::Behind,
            Some(_) => return full(format!("{MAX_WAITING} messages are waiting here")),
            None if lines.len() < MAX_BUSY_CHATS => Joined::First,
            None => return full(format!("{MAX_BUSY_CHATS} chats are being answered")),
        };
        lines.entry(chat.clone()).or_default().waiting.push_back((message, reply));
        joined
    }

    /// The next message, with a token that the chat cancels to stop its task. `None` ends the line.
    pub(crate) fn next(&self, chat: &Chat) -> Option<(Incoming, Reply, CancellationToken)> {
        let mut lines = self.0.lock();
        let mut waiting = lines.remove(chat)?.waiting;
        let ((message, reply), stop) = (waiting.pop_front()?, CancellationToken::new());
        lines.insert(chat.clone(), Line { waiting, stop: stop.clone(), ..Line::default() });
        Some((message, reply, stop))
    }

    /// Returns whether there was anything to stop.
    pub(crate) fn stop(&self, chat: &Chat) -> bool {
        self.with(chat, |line| (line.waiting.clear(), line.stop.cancel())).is_some()
    }

    pub(crate) fn started(&self, chat: &Chat, task: TaskId) {
        self.with(chat, |line| line.task = Some(task));
    }

    pub(crate) fn task(&self, chat: &Chat) -> Option<TaskId> {
        self.with(chat, |line| line.task)?
    }

    /// From now on the running task answers this message, as QQ takes few replies to each.
    pub(crate) fn reply_to(&self, chat: &Chat, reply: Reply) {
        self.with(chat, |line| line.verdict = Some(reply));
    }

    /// Where the running task's words go, given that it began with `first`.
    pub(crate) fn reply(&self, chat: &Chat, first: &Reply) -> Reply {
        self.with(chat, |line| line.verdict.clone()).flatten().unwrap_or_else(|| first.clone())
    }

    fn with<T>(&self, chat: &Chat, change: impl FnOnce(&mut Line) -> T) -> Option<T> {
        self.0.lock().get_mut(chat).map(change)
    }
}

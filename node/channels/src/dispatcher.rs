//! Starts the work for messages that were let in, so that no connection waits for it.

use std::sync::Arc;

use hansa_host::{Host, chats::Chat};
use tokio::sync::Semaphore;

use crate::{
    answer,
    bot::Incoming,
    queues::{ChatQueues, Queued},
    responder::Responder,
    spawner::Spawner,
};

/// The most notices that are being sent at once. More are dropped.
const MAX_NOTICES: usize = 128;

/// All channels share one. It outlasts a channel's restart, so that a running task can still be
/// stopped or approved.
pub(crate) struct Dispatcher {
    host: Host,
    queues: Arc<ChatQueues>,
    notices: Arc<Semaphore>,
    spawner: Spawner,
}

impl Dispatcher {
    pub(crate) fn new(host: Host, spawner: Spawner) -> Self {
        Self { host, queues: Arc::default(), notices: Semaphore::new(MAX_NOTICES).into(), spawner }
    }

    pub(crate) fn queues(&self) -> &ChatQueues {
        &self.queues
    }

    /// Answers a message after the earlier ones of its chat. The error is for the sender.
    pub(crate) fn enqueue(
        &self,
        chat: Chat,
        message: Incoming,
        responder: Responder,
    ) -> Result<(), String> {
        if self.queues.push(&chat, message, responder)? == Queued::First {
            self.spawner.spawn(answer::answer_all(self.host.clone(), self.queues.clone(), chat));
        }
        Ok(())
    }

    /// Sends a short text that needs no task, such as the help or a pairing code.
    pub(crate) fn notify(&self, responder: Responder, text: String) {
        if let Ok(permit) = self.notices.clone().try_acquire_owned() {
            self.spawner.spawn(async move {
                // The channel logs a message that cannot be sent.
                drop(responder.say(&text).await);
                drop(permit);
            });
        }
    }
}

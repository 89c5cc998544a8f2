//! An order, as the task that placed it follows it.

use std::time::Duration;

use hansa_protocol::{NodeId, Refusal, TaskId, wire::WINDOW_BYTES};
use tokio::sync::watch;

use crate::{
    exchange::{Input, OrderEvent},
    exchange_driver::{ExchangeHandle, Request},
};

/// All that has happened so far. It is state and not a queue, so a slow reader costs no memory
/// beyond the result and holds up no other order.
#[derive(Default)]
pub(crate) struct Progress {
    accepted: bool,
    text: String,
    notice: Option<String>,
    silence: Duration,
    /// The event that ended the order.
    last: Option<OrderEvent>,
}

impl Progress {
    pub(crate) fn apply(&mut self, update: OrderEvent) {
        match update {
            OrderEvent::Accepted => self.accepted = true,
            OrderEvent::Text(text) => self.text.push_str(&text),
            OrderEvent::Notice(notice) => self.notice = Some(notice),
            OrderEvent::Silent(silence) => self.silence = silence,
            OrderEvent::Withheld(_) | OrderEvent::Closed(_) => self.last = Some(update),
        }
    }
}

/// An order in progress. Dropping it does not cancel the order, which is still collected and paid.
pub struct Delegation {
    provider: NodeId,
    task: TaskId,
    exchange: ExchangeHandle,
    progress: watch::Receiver<Progress>,
    accepted: bool,
    read: usize,
    /// How much of that the exchange has been told of.
    reported: u64,
    notice: Option<String>,
    silence: Duration,
}

impl Delegation {
    pub(crate) async fn follow(
        exchange: ExchangeHandle,
        provider: NodeId,
        task: TaskId,
        input: Input,
    ) -> Self {
        let (sender, progress) = watch::channel(Progress::default());
        exchange.send(Request::Follow(provider, task, sender, input)).await;
        Self {
            provider,
            task,
            exchange,
            progress,
            accepted: false,
            read: 0,
            reported: 0,
            notice: Default::default(),
            silence: Default::default(),
        }
    }

    /// The peer that has the order.
    pub fn provider(&self) -> NodeId {
        self.provider
    }

    /// The order's id.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Waits for news. It is safe to cancel.
    pub async fn next(&mut self) -> OrderEvent {
        let read = self.read as u64;
        if read - self.reported >= WINDOW_BYTES / 4 {
            self.exchange.send(Request::Input(Input::Read(self.provider, self.task, read))).await;
            self.reported = read;
        }
        loop {
            if let Some(news) = self.unread() {
                return news;
            }
            if self.progress.changed().await.is_err() {
                let stopping = || OrderEvent::Closed(Err(Refusal::failed("this host is stopping")));
                return self.unread().unwrap_or_else(stopping);
            }
        }
    }

    /// Asks the provider to stop, now or when it is next met. What it wrote is still paid for.
    pub async fn cancel(&self) {
        self.exchange.send(Request::Input(Input::Cancel(self.provider, self.task))).await;
    }

    fn unread(&mut self) -> Option<OrderEvent> {
        let progress = self.progress.borrow_and_update();
        if progress.accepted && !std::mem::replace(&mut self.accepted, true) {
            Some(OrderEvent::Accepted)
        } else if progress.notice != self.notice {
            self.notice.clone_from(&progress.notice);
            self.notice.clone().map(OrderEvent::Notice)
        } else if let Some(text) = progress.text.get(self.read..).filter(|text| !text.is_empty()) {
            self.read = progress.text.len();
            Some(OrderEvent::Text(text.to_owned()))
        } else if progress.last.is_some() {
            progress.last.clone()
        } else if progress.silence != self.silence {
            self.silence = progress.silence;
            Some(OrderEvent::Silent(self.silence))
        } else {
            None
        }
    }
}

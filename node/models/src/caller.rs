//! Where an answer streams to, and how its call is cancelled.

use hansa_protocol::Event;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// Whoever waits for an answer.
#[derive(Clone)]
pub struct Caller {
    /// Where the answer streams to. A slow reader slows the model.
    pub events: mpsc::Sender<Event>,
    /// Fires when the caller wants no more.
    pub cancel: CancellationToken,
}

impl Caller {
    /// A caller that hears nothing, and never cancels.
    pub fn unheard() -> Self {
        Self { events: mpsc::channel(1).0, cancel: CancellationToken::new() }
    }

    /// Sends an event. Once cancelled, it no longer waits for a slow reader.
    pub async fn tell(&self, event: Event) {
        tokio::select! {
            biased;
            _ = self.events.send(event) => {}
            () = self.cancel.cancelled() => {}
        }
    }

    /// The same caller, for work that can be cancelled by itself.
    pub fn child(&self) -> Self {
        Self { events: self.events.clone(), cancel: self.cancel.child_token() }
    }

    /// Runs `work` with a caller whose events pass through `filter`.
    pub async fn filtered<F: Future>(
        &self,
        mut filter: impl FnMut(Event) -> Option<Event>,
        work: impl FnOnce(Self) -> F,
    ) -> F::Output {
        let (events, mut heard) = mpsc::channel(16);
        let pass_on = async {
            while let Some(event) = heard.recv().await {
                if let Some(event) = filter(event) {
                    self.tell(event).await;
                }
            }
        };
        tokio::join!(work(Self { events, cancel: self.cancel.clone() }), pass_on).0
    }

    /// Runs `work` with a caller whose text is not passed on, nor word of its restarting.
    pub async fn muted<F: Future>(&self, work: impl FnOnce(Self) -> F) -> F::Output {
        let is_text = |event: &Event| {
            matches!(event, Event::Text { .. } | Event::Reasoning { .. } | Event::Restart)
        };
        self.filtered(|event| (!is_text(&event)).then_some(event), work).await
    }

    /// Sends an [`Event::Notice`].
    pub async fn notice(&self, text: impl Into<String>) {
        self.tell(Event::Notice { text: text.into() }).await;
    }
}

//! Tells the owner when a tool call has held the canary.

use std::time::Duration;

use hansa_federation::now;

use super::Ops;

/// Of the alarms within this time, only the last is sent. The log has them all.
const APART: Duration = Duration::from_secs(60);
const SHOWN_FOR: Duration = Duration::from_secs(24 * 60 * 60);

impl Ops<'_> {
    pub(crate) async fn keep_sending_alarms(&self) {
        let mut alarms = self.access.oversight().alarms();
        while alarms.changed().await.is_ok() {
            let Some(alarm) = alarms.borrow_and_update().clone() else { continue };
            let output = self.runtime.config().values.channels.defaults.output.clone();
            if let Err(error) = self.chats.deliver(&output, &alarm.text).await {
                tracing::warn!(%error, "an alarm cannot be sent");
            }
            tokio::time::sleep(APART).await;
        }
    }

    /// The last, if it came within a day.
    pub fn recent_alarm(&self) -> Option<String> {
        let alarm = self.access.oversight().alarms().borrow().clone()?;
        (now().since(alarm.at) < SHOWN_FOR).then_some(alarm.text)
    }
}

//! `history.keepDays`, which must not believe a clock that has jumped ahead.

use std::time::Duration;

use hansa_api::{Deleted, Result};
use hansa_federation::now;
use hansa_protocol::Timestamp;
use hansa_store::{Schema, StoreError};
use rusqlite::{Connection, OptionalExtension};
use tokio::time::{Instant, timeout};

use super::Tasks;

pub(super) const SCHEMA: Schema = Schema {
    name: "retention",
    steps: &["
        -- While history.keepDays is set, one row: the UTC day from which it counts back.
        CREATE TABLE retention (day INTEGER NOT NULL) STRICT;
    "],
};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;
/// Timers stand still while the machine sleeps, so the date is read this often.
const DATE_POLL: Duration = Duration::from_secs(10 * 60);
/// The counted day follows the clock by one day at each start, and then by one in this time.
const CATCH_UP_EVERY: Duration = Duration::from_secs(6 * 60 * 60);

impl Tasks {
    /// Applies `history.keepDays` when the host starts, when the key changes, and each UTC day.
    pub(crate) async fn keep_history_short(&self) {
        let mut reloads = self.services.runtime.reloads();
        let mut progress = Progress { cutoff: None, next_step: Instant::now() };
        loop {
            let days = self.services.runtime.config().values.history.keep_days;
            let applied = match days {
                Some(days) => self.keep_days(days.into(), &mut progress).await,
                None => self.db.write(forget_day).await.map_err(Into::into),
            };
            if let Err(error) = applied {
                tracing::warn!(%error, "history.keepDays cannot be applied yet");
            }
            drop(timeout(days.map_or(Duration::MAX, |_| DATE_POLL), reloads.changed()).await);
        }
    }

    async fn keep_days(&self, days: u64, progress: &mut Progress) -> Result<()> {
        let today = now().day();
        let may_step = Instant::now() >= progress.next_step;
        let (day, stepped) = self.db.write(move |db| count_day(db, today, may_step)).await?;
        if stepped {
            progress.next_step = Instant::now() + CATCH_UP_EVERY;
        }
        let cutoff = Timestamp(day.saturating_sub(days) * DAY_MILLIS);
        if progress.cutoff != Some(cutoff) {
            let Deleted { tasks, in_use } = self.delete_before(cutoff).await?;
            let days_behind = today - day;
            tracing::info!(tasks, before = %cutoff, days_behind, "history.keepDays is applied");
            progress.cutoff = (in_use == 0).then_some(cutoff);
        }
        Ok(())
    }
}

struct Progress {
    /// No task from before this is left.
    cutoff: Option<Timestamp>,
    /// When the counted day may next move on.
    next_step: Instant,
}

/// Moves the counted day towards `today`. Returns it, and whether it went forward.
fn count_day(db: &Connection, today: u64, may_step: bool) -> Result<(u64, bool), StoreError> {
    let stored = db.query_row("SELECT day FROM retention", [], |row| row.get(0)).optional()?;
    let day = stored.map_or(today, |day: u64| today.min(day + u64::from(may_step)));
    if stored != Some(day) {
        db.execute("INSERT OR REPLACE INTO retention (rowid, day) VALUES (1, ?)", [day])?;
    }
    Ok((day, stored.is_some_and(|stored| day > stored)))
}

fn forget_day(db: &Connection) -> Result<(), StoreError> {
    Ok(db.execute("DELETE FROM retention WHERE true", []).map(drop)?)
}

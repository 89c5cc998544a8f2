//! Waits for new mail, and hands each message on once.
//!
//! A message's run is stored, under the message's fingerprint, before the cursor passes it. So a
//! crash between the two finds the same run again.

use std::time::Duration;

use anyhow::Result;
use hansa_federation::now;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    account::Account,
    cursor::Cursor,
    imap::{Fetched, MessageId, SUMMARY, Selected},
    marks, rules,
    session::Session,
};
use crate::context::Context;

/// Routers forget a quiet connection long before the 29 minutes that IMAP allows.
const IDLE_FOR: Duration = Duration::from_secs(4 * 60);
/// For a server that has no IDLE.
const POLL: Duration = Duration::from_secs(60);
/// While the host takes no work. It doubles, since each try may fetch a whole message.
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
const AT_ONCE: u32 = 200;
const DAY_SECONDS: i64 = 24 * 60 * 60;

pub(super) struct Watcher<'a> {
    pub(super) cx: &'a Context,
    pub(super) name: &'a str,
    pub(super) account: &'a Account,
    pub(super) to_sort: &'a watch::Sender<()>,
}

impl Watcher<'_> {
    pub(super) async fn keep_watching(&self) {
        let mut retry = Duration::ZERO;
        loop {
            let began = Instant::now();
            let Err(why) = self.watch().await;
            tracing::warn!(
                mail = self.name,
                why = self.cx.describe(&why),
                "a mailbox cannot be watched just now"
            );
            let has_worked = began.elapsed() > POLL;
            retry = if has_worked { Duration::ZERO } else { retry * 2 }
                .clamp(Duration::from_secs(1), LONGEST_RETRY);
            sleep(retry).await;
        }
    }

    async fn watch(&self) -> Result<std::convert::Infallible> {
        let mut session = Session::open(self.cx, self.name, self.account).await?;
        let mut rest = FIRST_REST;
        loop {
            let folder = session.select(&self.account.watch).await?;
            let mut cursor = self.cursor(&mut session, &folder).await?;
            if let Err(why) = self.catch_up(&mut session, &mut cursor, &folder).await? {
                tracing::info!(mail = self.name, %why, "new mail waits");
                sleep(rest).await;
                rest = IDLE_FOR.min(rest * 2);
                continue;
            }
            rest = FIRST_REST;
            if session.can("IDLE") {
                session.idle(IDLE_FOR).await?;
            } else {
                sleep(POLL).await;
            }
        }
    }

    /// The first look handles nothing. It notes the newest messages, so that they are known if the
    /// server numbers them anew.
    async fn cursor(&self, session: &mut Session, folder: &Selected) -> Result<Cursor> {
        let Account { imap, watch, .. } = self.account;
        let mailbox = format!("{imap:?} {} {watch}", self.account.user()?);
        if let Some(cursor) = Cursor::load(self.cx, self.name, mailbox.clone()).await? {
            return Ok(cursor);
        }
        let newest = session.newest(folder, 0, AT_ONCE).await?;
        // Arrival times are by the server's clock. This host's only keeps `since` within the last day.
        let today = now().exact().as_second();
        let last_arrival =
            newest.iter().filter_map(|it| it.arrived).max().map_or(0, |at| at.as_second());
        let cursor = Cursor {
            account: self.name.into(),
            mailbox,
            validity: folder.validity,
            last_uid: newest.iter().map(|it| it.uid).max().unwrap_or(0),
            since: last_arrival.clamp(today - DAY_SECONDS, today),
        };
        cursor
            .store(self.cx, newest.iter().map(|it| (it.message().fingerprint(), None)).collect())
            .await?;
        tracing::info!(mail = self.name, "a mailbox is watched from now on");
        Ok(cursor)
    }

    /// The inner error says that the host takes no work now.
    async fn catch_up(
        &self,
        session: &mut Session,
        cursor: &mut Cursor,
        folder: &Selected,
    ) -> Result<hansa_api::Result<()>> {
        let is_renumbered = cursor.validity != folder.validity;
        let after = if is_renumbered { 0 } else { cursor.last_uid };
        // `N:*` always holds the last message, even if its uid is below N.
        let mut uids = session.search(&format!("UID {}:*", after.saturating_add(1))).await?;
        uids.retain(|uid| *uid > after);
        for chunk in uids.chunks(AT_ONCE as usize) {
            for fetched in session.by_uids(chunk, SUMMARY).await? {
                if is_renumbered
                    && fetched.arrived.is_none_or(|at| at.as_second() < cursor.horizon())
                {
                    continue;
                }
                let id = MessageId { validity: folder.validity, uid: fetched.uid };
                let handled = match self.handle(session, cursor, &fetched, id).await? {
                    Ok(handled) => handled,
                    Err(busy) => return Ok(Err(busy)),
                };
                // Until all of a renumbered folder has been looked at, the cursor stays as it was.
                cursor.last_uid = if is_renumbered { cursor.last_uid } else { fetched.uid };
                cursor.store(self.cx, Vec::from_iter(handled)).await?;
                self.to_sort.send_replace(());
            }
        }
        if is_renumbered {
            cursor.validity = folder.validity;
            cursor.last_uid = uids.last().copied().unwrap_or(0);
            cursor.store(self.cx, Vec::new()).await?;
        }
        Ok(Ok(()))
    }

    /// Returns what [`Cursor::store`] is to keep of a message that is new.
    async fn handle(
        &self,
        session: &mut Session,
        cursor: &Cursor,
        fetched: &Fetched,
        id: MessageId,
    ) -> Result<hansa_api::Result<Option<(String, Option<String>)>>> {
        let fingerprint = fetched.message().fingerprint();
        if cursor.has_handled(self.cx, &fingerprint, id.to_string()).await? {
            return Ok(Ok(None));
        }
        if let Err(paused) = self.cx.host.lifecycle().until_paused() {
            return Ok(Err(paused));
        }
        let message = session.whole(fetched).await?;
        if marks::is_own(self.cx, &message).await? {
            return Ok(Ok(Some((fingerprint, None))));
        }
        let is_taken = rules::apply(self.cx, self.name, self.account, &message, &fingerprint).await;
        let is_for_sorting = |is_taken: bool| !is_taken && self.account.sort.is_some();
        Ok(is_taken
            .map(|is_taken| Some((fingerprint, is_for_sorting(is_taken).then(|| id.to_string())))))
    }
}

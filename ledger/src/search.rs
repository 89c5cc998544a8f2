//! The queries behind reports. The rules use none of them.

use std::collections::BTreeMap;

use hansa_protocol::{Credits, Hash, NodeId, SignedEntry, TaskId, Timestamp};
use hansa_store::{Json, StoreError};
use rusqlite::Params;

use crate::{
    Deal, Fork, Storage, Tables,
    tables::{DEALS, ENTRIES, deal, entry, fork},
};

/// Which entries to list. Times are by each author's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter {
    /// Only the account with this peer.
    pub peer: Option<NodeId>,
    /// Only those signed at this time or later.
    pub since: Option<Timestamp>,
    /// Only those signed before this time.
    pub before: Option<Timestamp>,
}

const WITH_PEER: &str = "(?1 IS NULL OR ?1 IN (author, counterparty))";

impl Tables<'_> {
    /// A day's work that ended with no receipt, by its client.
    pub fn unbilled(&self, day: u64) -> Result<BTreeMap<NodeId, Credits>, StoreError> {
        let sql = "SELECT peer, unbilled FROM days WHERE day = ? AND unbilled > 0";
        let rows = self.rows(sql, [day], |row| Ok((NodeId(row.get(0)?), Credits(row.get(1)?))))?;
        Ok(rows.into_iter().collect())
    }

    /// The newest entries before the row `end` that pass `filter`, newest first, each with its row.
    pub fn newest_entries(
        &self,
        filter: Filter,
        end: i64,
        limit: u32,
    ) -> Result<Vec<(i64, SignedEntry)>, StoreError> {
        let wanted = format!("{WITH_PEER} AND at >= ?2 AND at < ?3");
        let since_last_span = format!(
            "SELECT header, body, rowid FROM entries NOT INDEXED
             WHERE rowid > (SELECT max(rowid) FROM entries) / 256 * 256 AND rowid < ?4 AND {wanted}
             ORDER BY rowid DESC LIMIT ?5"
        );
        let in_spans = format!(
            "SELECT header, body, entries.rowid FROM entry_spans CROSS JOIN entries NOT INDEXED
             WHERE host = coalesce(?1, x'') AND last < ?4 + 255 AND latest >= ?2 AND earliest < ?3
             AND entries.rowid BETWEEN last - 255 AND min(last, ?4 - 1) AND {wanted}
             ORDER BY last DESC, entries.rowid DESC LIMIT ?5"
        );
        let peer = filter.peer.map(|peer| peer.0);
        let since = filter.since.map_or(0, |at| at.0);
        // A float, which is above every time that SQLite's integers can hold.
        let before = filter.before.map_or(f64::INFINITY, |at| at.0 as f64);
        let mut found = Vec::new();
        for sql in [since_last_span, in_spans] {
            let params = (peer, since, before, end, limit as usize - found.len());
            found.extend(self.rows(&sql, params, |row| Ok((row.get(2)?, entry(row)?)))?);
        }
        Ok(found)
    }

    /// How many entries there are, in all accounts or in the one with `peer`.
    pub fn count_entries(&self, peer: Option<NodeId>) -> Result<u64, StoreError> {
        let sql = format!("SELECT count(*) FROM entries WHERE {WITH_PEER}");
        let count: Vec<u64> = self.rows(&sql, [peer.map(|peer| peer.0)], |row| row.get(0))?;
        Ok(count.into_iter().sum())
    }

    /// A hash that stands for the last entry of each log, in all accounts or in the one with `peer`.
    pub fn heads_digest(&self, peer: Option<NodeId>) -> Result<Hash, StoreError> {
        let mut logs = self.logs()?;
        let mut digests = Vec::new();
        logs.retain(|(author, to)| peer.is_none_or(|peer| [*author, *to].contains(&peer)));
        logs.sort();
        for (author, to) in logs {
            digests.extend(self.head(author, to)?.into_iter().flat_map(|head| head.hash().0));
        }
        Ok(Hash::of(digests))
    }

    /// The peers whose accounts have a fork that is not resolved.
    pub fn forked(&self, peer: Option<NodeId>) -> Result<Vec<NodeId>, StoreError> {
        let sql = format!(
            "SELECT DISTINCT iif(author = ?2, counterparty, author) FROM forks
             WHERE {WITH_PEER} AND NOT resolved"
        );
        self.rows(&sql, (peer.map(|peer| peer.0), self.me.0), |row| row.get(0).map(NodeId))
    }

    /// Entries in the order in which they were stored, each with the cursor that follows it.
    pub fn entries_after(
        &self,
        peer: Option<NodeId>,
        cursor: u64,
        limit: u64,
    ) -> Result<Vec<(SignedEntry, u64)>, StoreError> {
        let sql = format!(
            "SELECT header, body, rowid FROM entries NOT INDEXED
             WHERE {WITH_PEER} AND rowid > ?2 ORDER BY rowid LIMIT ?3"
        );
        let params = (peer.map(|peer| peer.0), cursor, limit);
        self.rows(&sql, params, |row| Ok((entry(row)?, row.get(2)?)))
    }

    /// The evidence of each fork in the account with `peer`, and whether it is resolved.
    pub fn forks_with(&self, peer: NodeId) -> Result<Vec<(Fork, bool)>, StoreError> {
        let sql = format!("SELECT held, shown, resolved FROM forks WHERE {WITH_PEER}");
        self.rows(&sql, [peer.0], |row| Ok((fork(row)?, row.get(2)?)))
    }

    /// The entries about a task and about the later orders that were part of it, oldest first.
    pub fn entries_of(&self, task: TaskId) -> Result<Vec<SignedEntry>, StoreError> {
        let sql = format!(
            "{ENTRIES} WHERE task IN (SELECT ?1 UNION SELECT task FROM deals WHERE parent = ?1)
             ORDER BY rowid"
        );
        self.rows(&sql, [task.0], entry)
    }

    /// The deals that were part of a task, oldest first.
    pub fn deals_of(&self, task: TaskId) -> Result<Vec<Deal>, StoreError> {
        self.rows(&format!("{DEALS} WHERE task = ?1 OR parent = ?1 ORDER BY rowid"), [task.0], deal)
    }

    /// The newest deals before the row `end` that this host served, newest first, each with its row.
    pub fn newest_served(&self, end: i64, limit: u32) -> Result<Vec<(i64, Deal)>, StoreError> {
        let sql = "INDEXED BY deals_served WHERE serving AND serving = 1 AND rowid < ?
                   ORDER BY rowid DESC LIMIT ?";
        self.numbered_deals(sql, (end, limit))
    }

    /// The same for those after the row `start`, oldest first.
    pub fn served_after(&self, start: i64, limit: u32) -> Result<Vec<(i64, Deal)>, StoreError> {
        let sql = "INDEXED BY deals_served WHERE serving AND serving = 1 AND rowid > ?
                   ORDER BY rowid LIMIT ?";
        self.numbered_deals(sql, (start, limit))
    }

    /// The same for those before the row `end` that are still open, newest first.
    pub fn open_served(&self, end: i64) -> Result<Vec<(i64, Deal)>, StoreError> {
        let sql = "INDEXED BY deals_live WHERE live AND serving AND rowid < ? ORDER BY rowid DESC";
        self.numbered_deals(sql, [end])
    }

    /// The deals in `rows`, newest first, each with its row.
    pub fn deals_in(&self, rows: &[i64]) -> Result<Vec<(i64, Deal)>, StoreError> {
        let sql = "WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC";
        self.numbered_deals(sql, [Json(rows)])
    }

    fn numbered_deals(
        &self,
        clauses: &str,
        params: impl Params,
    ) -> Result<Vec<(i64, Deal)>, StoreError> {
        let sql = format!(
            "SELECT task, peer, serving, parent, at, signed_order, stage, rowid FROM deals {clauses}"
        );
        self.rows(&sql, params, |row| Ok((row.get(7)?, deal(row)?)))
    }

    /// Up to two ids between `first` and `last`: enough to tell whether a prefix is unique.
    pub fn tasks_between(&self, first: TaskId, last: TaskId) -> Result<Vec<TaskId>, StoreError> {
        let sql = "SELECT task FROM deals WHERE task BETWEEN ?1 AND ?2
                   UNION SELECT task FROM entries WHERE task BETWEEN ?1 AND ?2 LIMIT 2";
        self.rows(sql, (first.0, last.0), |row| row.get(0).map(TaskId))
    }

    /// The author and counterparty of every log that has an entry.
    pub(crate) fn logs(&self) -> Result<Vec<(NodeId, NodeId)>, StoreError> {
        let sql = "SELECT DISTINCT author, counterparty FROM entries";
        self.rows(sql, [], |row| Ok((NodeId(row.get(0)?), NodeId(row.get(1)?))))
    }

    /// How many payments `client` made to `provider` for a task, up to position `seq`.
    pub(crate) fn payments(
        &self,
        client: NodeId,
        provider: NodeId,
        task: TaskId,
        seq: u64,
    ) -> Result<u64, StoreError> {
        let sql = "SELECT count(*) FROM entries INDEXED BY entries_by_task WHERE task = ?
                   AND author = ? AND counterparty = ? AND kind = 'payment' AND seq <= ?";
        let count: Vec<u64> =
            self.rows(sql, (task.0, client.0, provider.0, seq), |row| row.get(0))?;
        Ok(count.into_iter().sum())
    }
}

//! [`Storage`] in SQLite.

use hansa_protocol::{
    Body, Credits, Entry, Header, NodeId, Sealer, Signed, SignedEntry, TaskId, Timestamp, Verified,
    codec::{self, Decode},
};
use hansa_store::StoreError;
use rusqlite::{Connection, Params, Row, types::Type};

use crate::{Bill, BillState, Day, DayKey, Deal, DealKey, Fork, OpenBill, Side, Storage};

/// The ledger's tables, within one transaction.
pub struct Tables<'a> {
    db: &'a Connection,
    pub(crate) me: NodeId,
    sealer: &'a Sealer,
}

pub(crate) const ENTRIES: &str = "SELECT header, body FROM entries";
pub(crate) const DEALS: &str =
    "SELECT task, peer, serving, parent, at, signed_order, stage FROM deals";
/// Use it with `INDEXED BY entries_by_task`, or SQLite prefers to walk the whole of a log.
pub(crate) const OF_TASK: &str = "task = ?1 AND author = ?2 AND counterparty = ?3";

impl<'a> Tables<'a> {
    /// The tables of the host `me`, whose results `sealer` seals.
    pub fn new(db: &'a Connection, me: NodeId, sealer: &'a Sealer) -> Self {
        Self { db, me, sealer }
    }

    /// For reading other tables within the same transaction.
    pub fn connection(&self) -> &'a Connection {
        self.db
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<(), StoreError> {
        self.db.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }
}

fn undecodable(column: usize, error: codec::DecodeError) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Blob, error.into())
}

fn decoded<T: Decode<()>>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    codec::decode(row.get_ref(column)?.as_blob()?).map_err(|error| undecodable(column, error))
}

pub(crate) fn entry(row: &Row<'_>) -> rusqlite::Result<SignedEntry> {
    Ok(SignedEntry { header: decoded(row, 0)?, body: row.get(1)? })
}

pub(crate) fn deal(row: &Row<'_>) -> rusqlite::Result<Deal> {
    let task = TaskId(row.get(0)?);
    let side = if row.get(2)? { Side::Provider } else { Side::Client };
    let signed: Signed<_> = decoded(row, 5)?;
    Ok(Deal {
        key: DealKey { peer: NodeId(row.get(1)?), side, task },
        parent: row.get::<_, Option<_>>(3)?.map_or(task, TaskId),
        at: Timestamp(row.get(4)?),
        order: signed.peek().map_err(|error| undecodable(5, error))?,
        signed,
        stage: decoded(row, 6)?,
    })
}

pub(crate) fn fork(row: &Row<'_>) -> rusqlite::Result<Fork> {
    let held = row.get_ref(0)?.as_blob_or_null()?.map(|_| decoded(row, 0)).transpose()?;
    Ok(Fork { held, shown: decoded(row, 1)? })
}

fn bill(row: &Row<'_>) -> rusqlite::Result<Bill> {
    use BillState::{Disputed, Paid, Unanswered, Waived};
    let header: Signed<Header> = decoded(row, 0)?;
    let stored: u8 = row.get(2)?;
    let state = [Unanswered, Disputed, Waived, Paid].into_iter().find(|s| *s as u8 == stored);
    match (decoded(row, 1)?, state) {
        (Body::Receipt(receipt), Some(state)) => Ok(Bill { hash: header.hash(), receipt, state }),
        _ => Err(undecodable(1, codec::DecodeError::Garbled)),
    }
}

fn columns(key: DealKey) -> ([u8; 12], [u8; 32], bool) {
    (key.task.0, key.peer.0, key.side == Side::Provider)
}

impl Storage for Tables<'_> {
    fn accounts(&self) -> Result<Vec<(NodeId, u64)>, StoreError> {
        let sql = "SELECT peer, confirmed FROM accounts";
        self.rows(sql, [], |row| Ok((NodeId(row.get(0)?), row.get(1)?)))
    }

    fn put_account(&mut self, peer: NodeId, confirmed: u64) -> Result<(), StoreError> {
        self.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?)", (peer.0, confirmed))
    }

    fn head(&self, author: NodeId, to: NodeId) -> Result<Option<Signed<Header>>, StoreError> {
        let sql =
            format!("{ENTRIES} WHERE author = ? AND counterparty = ? ORDER BY seq DESC LIMIT 1");
        Ok(self.rows(&sql, (author.0, to.0), entry)?.pop().map(|entry| entry.header))
    }

    fn page(
        &self,
        author: NodeId,
        to: NodeId,
        after: u64,
        limit: u64,
    ) -> Result<Vec<SignedEntry>, StoreError> {
        let sql = format!(
            "{ENTRIES} WHERE author = ? AND counterparty = ? AND seq > ? ORDER BY seq LIMIT ?"
        );
        self.rows(&sql, (author.0, to.0, after, limit), entry)
    }

    fn put_entry(&mut self, entry: &Entry) -> Result<(), StoreError> {
        let header = entry.header();
        let body = entry.body();
        self.file(header, body, entry.signed())?;
        self.count_in_flows(header, body)?;
        if header.author == self.me { self.count_in_day(header, body) } else { Ok(()) }
    }

    fn checkpoint(&self, author: NodeId, to: NodeId) -> Result<Option<Header>, StoreError> {
        let sql = "SELECT header FROM entries INDEXED BY entries_checkpoints
                   WHERE kind = 'checkpoint' AND author = ? AND counterparty = ?
                   ORDER BY seq DESC LIMIT 1";
        let newest = self.rows(sql, (author.0, to.0), |row| decoded(row, 0))?.pop();
        newest.map(|header: Signed<_>| header.peek().map_err(StoreError::damaged)).transpose()
    }

    fn fork(&self, author: NodeId, to: NodeId) -> Result<Option<Fork>, StoreError> {
        let sql = "SELECT held, shown FROM forks
                   WHERE author = ? AND counterparty = ? AND NOT resolved";
        Ok(self.rows(sql, (author.0, to.0), fork)?.pop())
    }

    fn put_fork(&mut self, author: NodeId, to: NodeId, fork: &Fork) -> Result<(), StoreError> {
        let held = fork.held.as_ref().map(codec::encode);
        let shown = codec::encode(&fork.shown);
        self.execute("INSERT INTO forks VALUES (?, ?, 0, ?, ?)", (author.0, to.0, held, shown))
    }

    fn heads(&self) -> Result<Vec<Signed<Header>>, StoreError> {
        self.rows("SELECT header FROM heads", [], |row| decoded(row, 0))
    }

    fn put_head(&mut self, header: &Verified<Header>) -> Result<(), StoreError> {
        let row = (header.author.0, header.counterparty.0, codec::encode(header.signed()));
        self.execute("INSERT OR REPLACE INTO heads VALUES (?, ?, ?)", row)
    }

    fn bill(
        &self,
        provider: NodeId,
        client: NodeId,
        task: TaskId,
    ) -> Result<Option<Bill>, StoreError> {
        let sql = format!(
            "SELECT header, body, state FROM entries INDEXED BY entries_by_task
             WHERE {OF_TASK} AND kind = 'receipt' ORDER BY rowid LIMIT 1"
        );
        Ok(self.rows(&sql, (task.0, provider.0, client.0), bill)?.pop())
    }

    fn dispute(
        &self,
        client: NodeId,
        provider: NodeId,
        task: TaskId,
    ) -> Result<Option<String>, StoreError> {
        let sql = format!(
            "SELECT body FROM entries INDEXED BY entries_by_task
             WHERE {OF_TASK} AND kind = 'dispute' LIMIT 1"
        );
        let body = self.rows(&sql, (task.0, client.0, provider.0), |row| decoded(row, 0))?.pop();
        Ok(if let Some(Body::Dispute { reason, .. }) = body { Some(reason) } else { None })
    }

    fn open_bills(&self, provider: NodeId, client: NodeId) -> Result<Vec<OpenBill>, StoreError> {
        let sql = "SELECT task, amount, at, state = 2 FROM entries INDEXED BY entries_open
                   WHERE state IN (1, 2) AND author = ? AND counterparty = ?";
        self.rows(sql, (provider.0, client.0), |row| {
            let (task, amount, at, disputed) = row.try_into()?;
            Ok(OpenBill {
                task: TaskId(task),
                amount: Credits(amount),
                at: Timestamp(at),
                disputed,
            })
        })
    }

    fn day(&self, key: DayKey) -> Result<Day, StoreError> {
        self.totals(key)
    }

    fn add_unbilled(&mut self, key: DayKey, amount: Credits) -> Result<(), StoreError> {
        self.count_unbilled(key, amount)
    }

    fn count_apart(&mut self, key: DayKey, amount: Credits) -> Result<(), StoreError> {
        self.move_earnings(key, amount)
    }

    fn deal(&self, key: DealKey) -> Result<Option<Deal>, StoreError> {
        let sql = format!("{DEALS} WHERE task = ? AND peer = ? AND serving = ?");
        Ok(self.rows(&sql, columns(key), deal)?.pop())
    }

    fn live_deals(&self) -> Result<Vec<Deal>, StoreError> {
        self.rows(&format!("{DEALS} INDEXED BY deals_live WHERE live"), [], deal)
    }

    fn put_deal(&mut self, deal: &Deal) -> Result<(), StoreError> {
        let (task, peer, serving) = columns(deal.key);
        let parent = (deal.parent.0 != task).then_some(deal.parent.0);
        let order = codec::encode(&deal.signed);
        let stage = codec::encode(&deal.stage);
        self.execute(
            "INSERT INTO deals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL)
             ON CONFLICT DO UPDATE SET stage = ?7, live = ?8",
            (task, peer, serving, parent, deal.at.0, order, stage, deal.stage.is_live()),
        )
    }

    fn result(&self, key: DealKey) -> Result<Option<String>, StoreError> {
        let sql = "SELECT result FROM deals WHERE task = ? AND peer = ? AND serving = ?";
        let sealed = self.rows(sql, columns(key), |row| row.get::<_, Option<Vec<u8>>>(0))?;
        let open = |sealed: Vec<u8>| {
            let plain = self.sealer.open(&key.task.0, &sealed).map_err(StoreError::damaged)?;
            String::from_utf8(plain).map_err(StoreError::damaged)
        };
        sealed.into_iter().flatten().next().map(open).transpose()
    }

    fn put_result(&mut self, key: DealKey, result: Option<&str>) -> Result<(), StoreError> {
        let seal = |text: &str| self.sealer.seal(rand::random(), &key.task.0, text.as_bytes());
        let sealed = result.map(seal).transpose().map_err(StoreError::damaged)?;
        let (task, peer, serving) = columns(key);
        self.execute(
            "UPDATE deals SET result = ? WHERE task = ? AND peer = ? AND serving = ?",
            (sealed, task, peer, serving),
        )
    }
}

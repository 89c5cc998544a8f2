//! [`Storage`] in SQLite.

use hansa_protocol::{
    Body, Credits, Entry, Header, NodeId, Sealer, Signed, SignedEntry, TaskId, Timestamp,
    codec::{self, Decode},
};
use hansa_store::{Schema, StoreError};
use rusqlite::{Connection, Params, Row, types::Type};

use crate::{AccountNote, Day, Deal, DealKey, Side, Storage};

/// The ledger's tables.
pub const SCHEMA: Schema = Schema {
    name: "ledger",
    steps: &["
        CREATE TABLE accounts (
            peer BLOB PRIMARY KEY, confirmed INTEGER NOT NULL, fork BLOB
        ) STRICT;

        -- `header` and `body` are the signed bytes; the other columns only index them.
        CREATE TABLE entries (
            author BLOB NOT NULL, counterparty BLOB NOT NULL, seq INTEGER NOT NULL,
            task BLOB NOT NULL, kind TEXT NOT NULL, unanswered INTEGER NOT NULL,
            header BLOB NOT NULL, body BLOB NOT NULL,
            UNIQUE (author, counterparty, seq)
        ) STRICT;
        CREATE INDEX entries_by_task ON entries (task);
        CREATE INDEX entries_unanswered ON entries (author) WHERE unanswered;

        CREATE TABLE days (
            day INTEGER NOT NULL, peer BLOB NOT NULL,
            earned INTEGER NOT NULL, spent INTEGER NOT NULL,
            PRIMARY KEY (day, peer)
        ) STRICT, WITHOUT ROWID;

        -- `parent` is null when it is the task itself, and `result` is sealed.
        CREATE TABLE deals (
            task BLOB NOT NULL, peer BLOB NOT NULL, serving INTEGER NOT NULL, parent BLOB,
            at INTEGER NOT NULL, signed_order BLOB NOT NULL, stage BLOB NOT NULL,
            live INTEGER NOT NULL, result BLOB,
            UNIQUE (task, peer, serving)
        ) STRICT;
        CREATE INDEX deals_live ON deals (live) WHERE live;
        CREATE INDEX deals_by_parent ON deals (parent) WHERE parent IS NOT NULL;
    "],
};

/// The ledger's tables, within one transaction.
pub struct Tables<'a> {
    db: &'a Connection,
    pub(crate) me: NodeId,
    sealer: &'a Sealer,
}

pub(crate) const ENTRIES: &str = "SELECT header, body FROM entries";
pub(crate) const DEALS: &str =
    "SELECT task, peer, serving, parent, at, signed_order, stage FROM deals";
/// Without the hint, SQLite prefers to walk the whole of a log.
const OF_TASK: &str =
    "INDEXED BY entries_by_task WHERE task = ?1 AND author = ?2 AND counterparty = ?3";

impl<'a> Tables<'a> {
    /// The tables of the host `me`, whose results `sealer` seals.
    pub fn new(db: &'a Connection, me: NodeId, sealer: &'a Sealer) -> Self {
        Self { db, me, sealer }
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<(), StoreError> {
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

fn columns(key: DealKey) -> ([u8; 12], [u8; 32], bool) {
    (key.task.0, key.peer.0, key.side == Side::Provider)
}

impl Storage for Tables<'_> {
    fn accounts(&self) -> Result<Vec<(NodeId, AccountNote)>, StoreError> {
        self.rows("SELECT peer, confirmed, fork FROM accounts", [], |row| {
            let fork = row.get_ref(2)?.as_blob_or_null()?.map(|_| decoded(row, 2)).transpose()?;
            Ok((NodeId(row.get(0)?), AccountNote { confirmed: row.get(1)?, fork }))
        })
    }

    fn put_account(&mut self, peer: NodeId, note: &AccountNote) -> Result<(), StoreError> {
        let confirmed = i64::try_from(note.confirmed).unwrap_or(0);
        let fork = note.fork.as_ref().map(codec::encode);
        self.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?)", (peer.0, confirmed, fork))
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
        let (header, task) = (entry.header(), entry.task());
        let (author, to) = (header.author, header.counterparty);
        // During a restore the two logs arrive in either order.
        let (unanswered, billed) = match entry.body() {
            Body::Receipt(receipt) => (self.answer(to, author, task)?.is_none(), receipt.amount),
            Body::Payment { .. } | Body::Dispute { .. } => {
                self.execute(
                    "UPDATE entries INDEXED BY entries_by_task SET unanswered = 0
                     WHERE task = ? AND author = ? AND counterparty = ? AND unanswered",
                    (task.0, to.0, author.0),
                )?;
                (false, Credits::ZERO)
            }
        };
        let SignedEntry { header: signed, body } = entry.signed();
        let (kind, signed) = (entry.body().kind(), codec::encode(&signed));
        self.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (author.0, to.0, header.seq, task.0, kind, unanswered, signed, body),
        )?;
        if author != self.me {
            return Ok(());
        }
        self.execute(
            "INSERT INTO days VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET earned = earned + ?3, spent = spent + ?4",
            (header.at.day(), to.0, billed.0, entry.body().paid().0),
        )
    }

    fn receipt(
        &self,
        provider: NodeId,
        client: NodeId,
        task: TaskId,
    ) -> Result<Option<SignedEntry>, StoreError> {
        let sql = format!("{ENTRIES} {OF_TASK} AND kind = 'receipt' ORDER BY rowid LIMIT 1");
        Ok(self.rows(&sql, (task.0, provider.0, client.0), entry)?.pop())
    }

    fn answer(
        &self,
        client: NodeId,
        provider: NodeId,
        task: TaskId,
    ) -> Result<Option<SignedEntry>, StoreError> {
        let sql = format!(
            "{ENTRIES} {OF_TASK} AND kind IN ('payment', 'dispute') ORDER BY rowid DESC LIMIT 1"
        );
        Ok(self.rows(&sql, (task.0, client.0, provider.0), entry)?.pop())
    }

    fn unanswered(&self, provider: NodeId, client: NodeId) -> Result<Vec<TaskId>, StoreError> {
        let sql = "SELECT DISTINCT task FROM entries INDEXED BY entries_unanswered
                   WHERE unanswered AND author = ? AND counterparty = ?";
        self.rows(sql, (provider.0, client.0), |row| row.get(0).map(TaskId))
    }

    fn day(&self, day: u64, peer: NodeId) -> Result<Day, StoreError> {
        let sql = "SELECT sum(earned), sum(earned) FILTER (WHERE peer = ?), sum(spent)
                   FROM days WHERE day = ?";
        let mut totals = self.rows(sql, (peer.0, day), |row| {
            let sum = |column| row.get::<_, Option<u64>>(column).map(|n| Credits(n.unwrap_or(0)));
            Ok(Day { earned: sum(0)?, earned_from_peer: sum(1)?, spent: sum(2)? })
        })?;
        Ok(totals.pop().unwrap_or_default())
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
        let (order, stage) = (codec::encode(&deal.signed), codec::encode(&deal.stage));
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

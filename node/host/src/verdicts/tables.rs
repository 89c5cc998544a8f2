//! The tables of spot checks.

use std::collections::BTreeMap;

use hansa_protocol::{NodeId, TaskId};
use hansa_spotcheck::Evidence;
use hansa_store::{Json, Schema, StoreError};
use rusqlite::{Connection, OptionalExtension};

use super::{OfferHistory, OfferKey, PaidTask};

pub(super) const SCHEMA: Schema = Schema {
    name: "spot_checks",
    steps: &["
        CREATE TABLE spot_checks (
            peer BLOB NOT NULL, model TEXT NOT NULL, history TEXT NOT NULL, PRIMARY KEY (peer, model)
        ) STRICT;
        -- Each offer's last misses, as evidence.
        CREATE TABLE spot_check_misses (
            peer BLOB NOT NULL, model TEXT NOT NULL, task BLOB NOT NULL, order_id BLOB NOT NULL,
            request BLOB NOT NULL, result TEXT NOT NULL
        ) STRICT;
        CREATE INDEX spot_check_misses_by_task ON spot_check_misses (task);
        -- One row: the tokens checked on the last day that had any.
        CREATE TABLE spot_check_budget (day INTEGER NOT NULL, tokens INTEGER NOT NULL) STRICT;
    "],
};

pub(crate) struct StoredMiss {
    pub(crate) order: TaskId,
    pub(crate) request: Vec<u8>,
    pub(crate) result: String,
}

type Offers = BTreeMap<OfferKey, OfferHistory>;

pub(super) fn load(db: &Connection) -> Result<(Offers, (u64, u64)), StoreError> {
    let mut query = db.prepare("SELECT * FROM spot_checks")?;
    let offers = query.query_map([], |row| {
        let Json(history) = row.get(2)?;
        Ok((OfferKey { peer: NodeId(row.get(0)?), model: row.get(1)? }, history))
    })?;
    let spent = db.query_row("SELECT * FROM spot_check_budget", [], |row| row.try_into());
    Ok((offers.collect::<Result<_, _>>()?, spent.optional()?.unwrap_or_default()))
}

/// With no history, the offer's evidence goes too.
pub(super) fn put(
    db: &Connection,
    key: &OfferKey,
    history: Option<&OfferHistory>,
) -> Result<(), StoreError> {
    let OfferKey { peer, model } = key;
    if history.is_none_or(|it| it.record.misses() == 0) {
        db.execute("DELETE FROM spot_check_misses WHERE peer = ? AND model = ?", (peer.0, model))?;
    }
    match history {
        Some(it) => db.execute(
            "INSERT OR REPLACE INTO spot_checks VALUES (?, ?, ?)",
            (peer.0, model, Json(it)),
        )?,
        None => {
            db.execute("DELETE FROM spot_checks WHERE peer = ? AND model = ?", (peer.0, model))?
        }
    };
    Ok(())
}

pub(super) fn put_spent(db: &Connection, spent: (u64, u64)) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO spot_check_budget (rowid, day, tokens) VALUES (1, ?, ?)";
    Ok(db.execute(sql, spent).map(drop)?)
}

pub(super) fn put_miss(db: &Connection, task: &PaidTask) -> Result<(), StoreError> {
    let OfferKey { peer, model } = &task.offer;
    let row = (peer.0, model, task.task.0, task.order.0, &*task.request, &task.result);
    db.execute("INSERT INTO spot_check_misses VALUES (?, ?, ?, ?, ?, ?)", row)?;
    let older = "DELETE FROM spot_check_misses WHERE rowid IN (
                     SELECT rowid FROM spot_check_misses WHERE peer = ? AND model = ?
                     ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
    Ok(db.execute(older, (peer.0, model, Evidence::EXHIBITS)).map(drop)?)
}

pub(super) fn misses(db: &Connection, key: &OfferKey) -> Result<Vec<StoredMiss>, StoreError> {
    let sql =
        "SELECT order_id, request, result FROM spot_check_misses WHERE peer = ? AND model = ?";
    let mut query = db.prepare(sql)?;
    let misses = query.query_map((key.peer.0, &key.model), |row| {
        Ok(StoredMiss { order: TaskId(row.get(0)?), request: row.get(1)?, result: row.get(2)? })
    })?;
    Ok(misses.collect::<Result<_, _>>()?)
}

/// Returns whether any evidence held the task's text.
pub(crate) fn delete_task(db: &Connection, task: TaskId) -> Result<bool, StoreError> {
    Ok(db.prepare_cached("DELETE FROM spot_check_misses WHERE task = ?")?.execute([task.0])? > 0)
}

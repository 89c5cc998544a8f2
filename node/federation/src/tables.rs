//! The charter, the roster, the addenda, the open invites and the members' addresses, in SQLite.

use std::collections::BTreeMap;

use hansa_protocol::{
    Addendum, Address, Charter, Hash, NodeId, Record, Roster, Signed, Timestamp, Verified, codec,
};
use hansa_store::{Schema, StoreError};
use rusqlite::{Connection, OptionalExtension, Row};

/// The membership tables.
pub const SCHEMA: Schema =
    Schema { name: "membership", steps: &[FIRST_TABLES, PEER_BOOK, ADDENDA] };

const FIRST_TABLES: &str = "
        -- `inviter` holds the invite's key and addresses, for when the peer book is lost.
        CREATE TABLE charter (
            one INTEGER PRIMARY KEY CHECK (one = 1), signed BLOB NOT NULL, inviter BLOB
        ) STRICT;
        CREATE TABLE roster (hash BLOB PRIMARY KEY, signed BLOB NOT NULL) STRICT;
        CREATE TABLE invites (
            secret_hash BLOB PRIMARY KEY, created_at INTEGER NOT NULL,
            expires_at INTEGER NOT NULL, only_for BLOB, used_by BLOB
        ) STRICT;
    ";

/// A copy of each item of the peer book, as it was when its addresses last changed.
const PEER_BOOK: &str =
    "CREATE TABLE peer_book (key BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT;";

/// `rank` orders the versions of one addendum: the version's bytes, then the digest's.
const ADDENDA: &str =
    "CREATE TABLE addenda (id BLOB PRIMARY KEY, rank BLOB NOT NULL, signed BLOB NOT NULL) STRICT;";

/// The member that let this host in, and where it was.
pub(crate) type Inviter = (NodeId, Vec<Address>);

/// An invite, as its inviter remembers it.
#[derive(Clone, Debug)]
pub struct Issued {
    /// The digest of its secret.
    pub secret_hash: Hash,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it stops working.
    pub expires_at: Timestamp,
    /// The one key that may use it, if it is bound to one.
    pub only_for: Option<NodeId>,
    pub(crate) used_by: Option<NodeId>,
}

pub(crate) fn put_charter(
    db: &Connection,
    charter: &Verified<Charter>,
    inviter: Option<&Inviter>,
) -> Result<(), StoreError> {
    let row = (codec::encode(charter.signed()), inviter.map(codec::encode));
    db.execute("INSERT INTO charter VALUES (1, ?, ?)", row)?;
    Ok(())
}

pub(crate) fn put_records(db: &Connection, records: &[Verified<Record>]) -> Result<(), StoreError> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO roster VALUES (?, ?)")?;
    for record in records {
        insert.execute((record.hash().0, codec::encode(record.signed())))?;
    }
    Ok(())
}

/// Two links may store two versions in either order, so the row decides which stands.
pub(crate) fn put_addenda(db: &Connection, new: &[Verified<Addendum>]) -> Result<(), StoreError> {
    let sql = "INSERT INTO addenda VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET rank = ?2, signed = ?3 WHERE rank < ?2";
    for addendum in new {
        let rank = [&addendum.version.to_be_bytes()[..], &addendum.hash().0].concat();
        let row = (addendum.id().0, rank, codec::encode(addendum.signed()));
        db.prepare_cached(sql)?.execute(row)?;
    }
    Ok(())
}

/// The first column of each row, decoded.
fn decoded<T: codec::Decode<()>>(db: &Connection, sql: &str) -> Result<Vec<T>, StoreError> {
    let decode =
        |row: &Row<'_>| codec::decode(&row.get::<_, Vec<u8>>(0)?).map_err(StoreError::damaged);
    db.prepare(sql)?.query_and_then([], decode)?.collect()
}

/// What is stored about the federation that this host belongs to.
pub(crate) struct Membership {
    pub(crate) roster: Roster,
    pub(crate) addenda: Vec<Signed<Addendum>>,
    pub(crate) inviter: Option<Inviter>,
}

pub(crate) fn load(db: &Connection) -> Result<Option<Membership>, StoreError> {
    let row = |row: &Row<'_>| Ok((row.get::<_, Vec<u8>>(0)?, row.get::<_, Option<Vec<u8>>>(1)?));
    let stored = db.query_row("SELECT signed, inviter FROM charter", [], row).optional()?;
    let Some((charter, inviter)) = stored else { return Ok(None) };
    let charter: Signed<Charter> = codec::decode(&charter).map_err(StoreError::damaged)?;
    let inviter = inviter.map(|bytes| codec::decode(&bytes)).transpose();
    let charter = charter.verify().map_err(StoreError::damaged)?;
    let records = decoded(db, "SELECT signed FROM roster")?;
    let addenda = decoded(db, "SELECT signed FROM addenda")?;
    let roster = Roster::from_records(charter, records).map_err(StoreError::damaged)?;
    Ok(Some(Membership { roster, addenda, inviter: inviter.map_err(StoreError::damaged)? }))
}

/// Items of the peer book, by key.
pub(crate) type Items = BTreeMap<Vec<u8>, Vec<u8>>;

pub(crate) fn peer_book(db: &Connection) -> Result<Items, StoreError> {
    let mut rows = db.prepare("SELECT key, value FROM peer_book")?;
    Ok(rows.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub(crate) fn put_peer_book(db: &Connection, items: &Items) -> Result<(), StoreError> {
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO peer_book VALUES (?, ?)")?;
    for item in items {
        insert.execute(item)?;
    }
    Ok(())
}

const INVITES: &str = "SELECT secret_hash, created_at, expires_at, only_for, used_by FROM invites";

fn issued(row: &Row<'_>) -> rusqlite::Result<Issued> {
    Ok(Issued {
        secret_hash: Hash(row.get(0)?),
        created_at: Timestamp(row.get(1)?),
        expires_at: Timestamp(row.get(2)?),
        only_for: row.get::<_, Option<_>>(3)?.map(NodeId),
        used_by: row.get::<_, Option<_>>(4)?.map(NodeId),
    })
}

pub(crate) fn put_invite(db: &Connection, invite: &Issued) -> Result<(), StoreError> {
    let Issued { secret_hash, created_at, expires_at, only_for, used_by } = invite;
    let only_for = only_for.map(|id| id.0);
    let used_by = used_by.map(|id| id.0);
    db.execute(
        "INSERT OR REPLACE INTO invites VALUES (?, ?, ?, ?, ?)",
        (secret_hash.0, created_at.0, expires_at.0, only_for, used_by),
    )?;
    Ok(())
}

pub(crate) fn invite(db: &Connection, secret_hash: Hash) -> Result<Option<Issued>, StoreError> {
    let sql = format!("{INVITES} WHERE secret_hash = ?");
    Ok(db.query_row(&sql, [secret_hash.0], issued).optional()?)
}

pub(crate) fn open_invites(db: &Connection, now: Timestamp) -> Result<Vec<Issued>, StoreError> {
    let sql = format!("{INVITES} WHERE used_by IS NULL AND expires_at >= ? ORDER BY created_at");
    Ok(db.prepare(&sql)?.query_map([now.0], issued)?.collect::<Result<_, _>>()?)
}

pub(crate) fn delete_invite(db: &Connection, secret_hash: Hash) -> Result<(), StoreError> {
    db.execute("DELETE FROM invites WHERE secret_hash = ?", [secret_hash.0])?;
    Ok(())
}

/// Voids every invite. A restored copy cannot know which were used since it was made.
pub fn void_invites(db: &Connection) -> Result<(), StoreError> {
    Ok(db.execute("DELETE FROM invites", []).map(drop)?)
}

//! One thing that the owner has chosen to share, and the table of them.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use hansa_api::{Error, Result};
use hansa_protocol::{Credits, NodeId, Price, Target, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

pub(crate) const SCHEMA: Schema = Schema {
    name: "shares",
    steps: &["
        CREATE TABLE shares (
            offer TEXT PRIMARY KEY, input_micro INTEGER NOT NULL, output_micro INTEGER NOT NULL,
            only_with BLOB NOT NULL
        ) STRICT;
    "],
};

const MAX_PARTITION_BYTES: usize = 128;

pub(crate) fn partition_name(name: &str) -> Result<String> {
    let name = name.trim();
    let is_fit =
        (1..=MAX_PARTITION_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    let rule = || {
        Error::invalid(format!(
            "a partition's name is 1 to {MAX_PARTITION_BYTES} bytes, on one line"
        ))
    };
    is_fit.then(|| name.into()).ok_or_else(rule)
}

#[derive(Clone, PartialEq)]
pub(super) enum Shared {
    Offer(Target),
    Folder(PathBuf),
    Memory(String),
}

impl Shared {
    pub(super) fn parse(offer: &str) -> Result<Self> {
        match offer.split_once(':') {
            Some(("model", name)) => Ok(Self::Offer(Target::Model(name.into()))),
            Some(("agent", id)) => Ok(Self::Offer(Target::Agent(id.into()))),
            Some(("memory", name)) => Ok(Self::Memory(partition_name(name)?)),
            Some(("folder", path)) if path.starts_with('/') => {
                Ok(Self::Folder(Path::new(path).components().collect()))
            }
            _ => Err(Error::invalid(format!(
                "{offer:?} is none of model:GROUP/NAME, agent:ID, memory:NAME and folder:/PATH"
            ))),
        }
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offer(target) => target.fmt(f),
            Self::Memory(name) => write!(f, "memory:{name}"),
            Self::Folder(path) => write!(f, "folder:{}", path.display()),
        }
    }
}

/// Something that is shared, with its terms.
#[derive(Clone)]
pub(super) struct ShareRow {
    pub(super) shared: Shared,
    pub(super) price: Price,
    /// Empty means all members.
    pub(super) with: Vec<NodeId>,
}

impl ShareRow {
    pub(super) fn store(&self, db: &Connection) -> Result<(), StoreError> {
        let Self { shared, price, with } = self;
        let columns = (shared.to_string(), price.input.0, price.output.0, codec::encode(with));
        Ok(db.execute("INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?)", columns).map(drop)?)
    }
}

pub(super) fn delete(db: &Connection, shared: &Shared) -> Result<(), StoreError> {
    Ok(db.execute("DELETE FROM shares WHERE offer = ?", [shared.to_string()]).map(drop)?)
}

pub(super) fn load(db: &Connection) -> Result<Vec<ShareRow>, StoreError> {
    let mut query = db.prepare_cached("SELECT * FROM shares ORDER BY offer")?;
    let rows = query.query_map([], |row| row.try_into())?;
    rows.map(|row| {
        let (offer, input, output, with): (String, u64, u64, Vec<u8>) = row?;
        Ok(ShareRow {
            shared: Shared::parse(&offer).map_err(StoreError::damaged)?,
            price: Price { input: Credits(input), output: Credits(output) },
            with: codec::decode(&with).map_err(StoreError::damaged)?,
        })
    })
    .collect()
}

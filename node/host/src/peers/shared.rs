//! One thing that the owner has chosen to share, and the table of them.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use hansa_api::{Error, Result};
use hansa_ledger::ShareLimits;
use hansa_protocol::{Credits, NodeId, Price, Target, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::runtime::{LoadedConfig, group_of};

pub(crate) const SCHEMA: Schema = Schema {
    name: "shares",
    steps: &[
        "
        CREATE TABLE shares (
            offer TEXT PRIMARY KEY, input_micro INTEGER NOT NULL, output_micro INTEGER NOT NULL,
            only_with BLOB NOT NULL
        ) STRICT;
    ",
        "
        ALTER TABLE shares ADD COLUMN daily_micro INTEGER;
        ALTER TABLE shares ADD COLUMN daily_per_peer_micro INTEGER;
        ALTER TABLE shares ADD COLUMN cached_percent INTEGER;
    ",
        "ALTER TABLE shares ADD COLUMN no_traces INTEGER NOT NULL DEFAULT 0;",
    ],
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
    /// The `GROUP` of `model:GROUP/*`.
    pub(super) fn whole_group(&self) -> Option<&str> {
        let Self::Offer(Target::Model(name)) = self else { return None };
        name.strip_suffix("/*").filter(|group| !group.contains('/'))
    }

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
    pub(super) daily: Option<Credits>,
    pub(super) daily_per_peer: Option<Credits>,
    pub(super) cached_percent: Option<u8>,
    pub(super) no_traces: bool,
}

impl ShareRow {
    pub(super) fn store(&self, db: &Connection) -> Result<(), StoreError> {
        let Self { shared, price, with, daily, daily_per_peer, cached_percent, no_traces } = self;
        let [daily, daily_per_peer] = [daily, daily_per_peer].map(|limit| limit.map(|it| it.0));
        let columns = (
            shared.to_string(),
            price.input.0,
            price.output.0,
            codec::encode(with),
            daily,
            daily_per_peer,
            cached_percent,
            no_traces,
        );
        Ok(db
            .execute("INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?, ?, ?, ?, ?)", columns)
            .map(drop)?)
    }

    /// The models or the agent that it puts on offer. `GROUP/*` is each model of the group that has no
    /// share of its own among `all`, but for cloud models, which cost money and may come at any time.
    pub(super) fn targets(&self, all: &[Self], config: &LoadedConfig) -> Vec<Target> {
        let Shared::Offer(target) = &self.shared else { return Vec::new() };
        let Some(group) = self.shared.whole_group() else { return vec![target.clone()] };
        let models = config.models.by_name.keys().filter(|name| group_of(name) == group);
        let models = models.filter(|name| !config.models.is_remote(name));
        let has_share = |target: &Target| {
            all.iter().any(|row| matches!(&row.shared, Shared::Offer(own) if own == target))
        };
        models.cloned().map(Target::Model).filter(|target| !has_share(target)).collect()
    }

    /// Its own limits. With none for the day it has as much as the host, and one peer may have all of that.
    pub(super) fn limits(&self, all: &[Self], config: &LoadedConfig) -> Option<ShareLimits> {
        Some(ShareLimits {
            daily: self
                .daily
                .or(self.daily_per_peer.map(|_| config.values.federation.limits().earn_daily))?,
            daily_per_peer: self.daily_per_peer.or(self.daily)?,
            share: self.shared.to_string(),
            targets: self.targets(all, config),
        })
    }
}

pub(super) fn delete(db: &Connection, shared: &Shared) -> Result<(), StoreError> {
    Ok(db.execute("DELETE FROM shares WHERE offer = ?", [shared.to_string()]).map(drop)?)
}

pub(super) fn load(db: &Connection) -> Result<Vec<ShareRow>, StoreError> {
    let mut query = db.prepare_cached("SELECT * FROM shares ORDER BY offer")?;
    let rows = query.query_and_then([], |row| {
        let offer: String = row.get(0)?;
        let with: Vec<u8> = row.get(3)?;
        Ok(ShareRow {
            shared: Shared::parse(&offer).map_err(StoreError::damaged)?,
            price: Price { input: Credits(row.get(1)?), output: Credits(row.get(2)?) },
            with: codec::decode(&with).map_err(StoreError::damaged)?,
            daily: row.get::<_, Option<_>>(4)?.map(Credits),
            daily_per_peer: row.get::<_, Option<_>>(5)?.map(Credits),
            cached_percent: row.get(6)?,
            no_traces: row.get(7)?,
        })
    })?;
    rows.collect()
}

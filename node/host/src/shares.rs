//! What the owner has chosen to share, and the offers that follow from it.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hansa_agent::memory::Partition;
use hansa_federation::Terms;
use hansa_models::Model;
use hansa_protocol::{Card, Credits, NodeId, Offer, Price, SharedMemory, Target, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::{
    Error, Home, Host, Result, api::Share, catalog::model_labels, local::Local,
    memory::partition_name, skills::add_skills,
};

pub(crate) const SCHEMA: Schema = Schema {
    name: "shares",
    steps: &["
        CREATE TABLE shares (
            offer TEXT PRIMARY KEY, input_micro INTEGER NOT NULL, output_micro INTEGER NOT NULL,
            only_with BLOB NOT NULL
        ) STRICT;
    "],
};

/// The part of a card for offers and memory. Skills and addresses have the rest.
const OFFER_BYTES: usize = Card::MAX_BYTES / 4;
/// Copying a skill or importing notes is many changes, and peers need only the last.
const SETTLE: Duration = Duration::from_millis(200);

enum Shared {
    Offer(Target),
    Folder(PathBuf),
    Memory(String),
}

impl Shared {
    fn parse(offer: &str) -> Result<Self> {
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

struct Row {
    shared: Shared,
    price: Price,
    with: Vec<NodeId>,
}

fn load(db: &Connection) -> Result<Vec<Row>, StoreError> {
    let mut query = db.prepare_cached("SELECT * FROM shares ORDER BY offer")?;
    let rows = query.query_map([], |row| row.try_into())?;
    rows.map(|row| {
        let (offer, input, output, with): (String, u64, u64, Vec<u8>) = row?;
        Ok(Row {
            shared: Shared::parse(&offer).map_err(StoreError::damaged)?,
            price: Price { input: Credits(input), output: Credits(output) },
            with: codec::decode(&with).map_err(StoreError::damaged)?,
        })
    })
    .collect()
}

pub(crate) fn folders_for(db: &Connection, peer: NodeId) -> Result<Vec<PathBuf>, StoreError> {
    let open = load(db)?.into_iter().filter(|row| row.with.is_empty() || row.with.contains(&peer));
    Ok(open
        .filter_map(|row| if let Shared::Folder(path) = row.shared { Some(path) } else { None })
        .collect())
}

/// A share stays when its model leaves the config, and is on offer again when the model is back.
fn offer(row: &Row, local: &Local, home: &Home) -> Result<Option<Offer>, String> {
    let (target, model, labels) = match &row.shared {
        Shared::Memory(_) if local.values.memory.enabled => return Ok(None),
        Shared::Memory(_) => return Err("memory.enabled is false".into()),
        Shared::Folder(path) => return home.check_shareable(path).map(|()| None),
        Shared::Offer(target @ Target::Model(name)) => {
            let model = local.models.get(name)?;
            let labels = model_labels(model.abilities());
            (target, model, labels)
        }
        Shared::Offer(target @ Target::Agent(id)) => {
            let (own, _, model) = local.serving_agent(id)?;
            let labels = own.mesh.capabilities.iter().take(32).map(|label| format!("{label:.64}"));
            (target, model, labels.collect())
        }
    };
    let capacity = model.capacity();
    let plain = Offer::new(target.clone(), row.price, capacity.max_tokens, capacity.context_window);
    let embeds = matches!(target, Target::Model(name) if local.models.embeds(name));
    Ok(Some(Offer { with: row.with.clone(), tools: capacity.tools, embeds, labels, ..plain }))
}

impl Host {
    /// Offers a model or an agent to the federation, lets it read memory or a folder, or changes
    /// the terms of either.
    pub async fn share(&self, share: Share) -> Result<Vec<Share>> {
        if let Ok(Shared::Offer(target)) = Shared::parse(&share.offer) {
            self.probe_briefly(Vec::from_iter(self.local().model_behind(&target))).await;
        }
        let _changing = self.0.changing.lock().await;
        self.federation()?;
        if share.price.input.max(share.price.output) > Credits::MAX {
            return Err(Error::invalid(format!("the highest price is {}", Credits::MAX)));
        }
        let with = share.with.iter().map(|peer| self.find_member(peer)).collect::<Result<_>>()?;
        let mut row = Row { shared: Shared::parse(&share.offer)?, price: share.price, with };
        let (local, name) = (self.local(), row.shared.to_string());
        let mut others = self.0.db.write(load).await?;
        others.retain(|other| other.shared.to_string() != name);
        let mut offers =
            Vec::from_iter(offer(&row, &local, &self.0.home).map_err(Error::not_found)?);
        offers.extend(others.iter().flat_map(|row| offer(row, &local, &self.0.home)).flatten());
        let rest =
            others.iter().chain([&row]).filter(|row| matches!(row.shared, Shared::Memory(_)));
        let rest: usize = rest
            .map(|row| codec::encode(&(row.shared.to_string(), &row.with, u64::MAX)).len())
            .sum();
        if codec::encode(&offers).len() + rest > OFFER_BYTES {
            return Err(Error::refused("this host's card is full; unshare something first"));
        } else if !matches!(row.shared, Shared::Offer(_)) {
            if ![Price::DEFAULT, Price::FREE].contains(&row.price) {
                return Err(Error::invalid("only a model or an agent has a price"));
            }
            row.price = Price::FREE;
        }
        if let Shared::Folder(path) = &row.shared
            && let Some(Row { shared, .. }) = others.iter().find(|other| matches!(&other.shared, Shared::Folder(twin) if twin.file_name() == path.file_name()))
        {
            return Err(Error::refused(format!("tasks see a folder by its last name, and {shared} has the same")));
        }
        if let Shared::Memory(partition) = &row.shared {
            self.0.memory.store.open(None, partition.clone()).await?;
            self.memory_changed();
        }
        let columns = (name, row.price.input.0, row.price.output.0, codec::encode(&row.with));
        let sql = "INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?)";
        self.0.db.write(move |db| Ok(db.execute(sql, columns)?)).await?;
        self.publish().await?;
        self.shares().await
    }

    /// Withdraws a share. Tasks already accepted still finish, unless they could read that folder.
    pub async fn unshare(&self, offer: &str) -> Result<Vec<Share>> {
        let _changing = self.0.changing.lock().await;
        self.federation()?;
        let (name, sql) = (Shared::parse(offer)?.to_string(), "DELETE FROM shares WHERE offer = ?");
        if self.0.db.write(move |db| Ok(db.execute(sql, [name])?)).await? == 0 {
            return Err(Error::not_found(format!(
                "{offer} is not shared; `hansa share` lists what is"
            )));
        }
        self.publish().await?;
        self.shares().await
    }

    /// What this host shares.
    pub async fn shares(&self) -> Result<Vec<Share>> {
        let (local, federation) = (self.local(), self.federation()?);
        let report = |row: Row| Share {
            offer: row.shared.to_string(),
            price: row.price,
            with: row.with.iter().map(|member| federation.name_of(*member)).collect(),
            problem: offer(&row, &local, &self.0.home)
                .err()
                .or_else(|| self.why_closed(&row, &local).map(Into::into)),
        };
        Ok(self.0.db.write(load).await?.into_iter().map(report).collect())
    }

    /// The models that are shared, or that shared agents think on.
    pub(crate) async fn shared_models(&self) -> Result<Vec<Arc<dyn Model>>> {
        let rows = self.0.db.write(load).await?;
        let local = self.local();
        let model = |row: Row| match row.shared {
            Shared::Offer(target) => local.model_behind(&target),
            _ => None,
        };
        Ok(rows.into_iter().filter_map(model).collect())
    }

    /// A pause leaves memory shared, or its followers would drop their copies.
    fn why_closed(&self, row: &Row, local: &Local) -> Option<&'static str> {
        let isolated =
            local.values.federation.is_isolated().then_some("federation.economy.mode is isolated");
        let is_paused = self.is_paused() && !matches!(row.shared, Shared::Memory(_));
        isolated.or(is_paused.then_some("this host is paused"))
    }

    pub(crate) async fn shared_memory(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<SharedMemory>> {
        let (local, rows) = (self.local(), self.0.db.write(load).await?);
        let open = rows
            .into_iter()
            .filter(|row| local.values.memory.enabled && self.why_closed(row, &local).is_none());
        let shared = open.filter_map(|Row { shared, with, .. }| {
            let Shared::Memory(partition) = shared else { return None };
            let own = partitions.iter().find(|own| own.host.is_none() && own.name == partition);
            Some(SharedMemory { version: own.map_or(0, |own| own.version), partition, with })
        });
        Ok(shared.collect())
    }

    /// Keeps the card up to date with the skills and the memory.
    pub(crate) async fn keep_publishing(&self) {
        loop {
            self.0.outdated.notified().await;
            tokio::time::sleep(SETTLE).await;
            let _changing = self.0.changing.lock().await;
            if let Err(error) = self.publish().await {
                tracing::warn!(%error, "this host's card cannot be brought up to date");
            }
        }
    }

    /// Puts a change of shares, skills or settings into effect. The caller holds `changing`.
    pub(crate) async fn publish(&self) -> Result<()> {
        self.0.grants.send_replace(());
        if let Some(federation) = self.0.federation.get() {
            federation.set_terms(self.terms().await?).await;
        }
        Ok(())
    }

    pub(crate) async fn terms(&self) -> Result<Terms> {
        let (local, rows) = (self.local(), self.0.db.write(load).await?);
        let rows = rows.iter().filter(|row| self.why_closed(row, &local).is_none());
        let mut offers: Vec<_> =
            rows.flat_map(|row| offer(row, &local, &self.0.home)).flatten().collect();
        if offers.iter().any(|offer| matches!(offer.target, Target::Agent(_))) {
            add_skills(&mut offers, &local, &*self.library().await);
        }
        let settings = &local.values.federation;
        let memories = self.shared_memory(&self.partitions().await?).await?;
        Ok(Terms {
            offers,
            memories,
            slots: if self.0.draining.is_cancelled() { 0 } else { settings.max_concurrent_tasks },
            limits: settings.limits(),
        })
    }
}

//! What the owner shares, and the card that tells the federation of it.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use hansa_api::{Error, Listing, Result, Share};
use hansa_federation::Terms;
use hansa_models::Model;
use hansa_protocol::{Credits, NodeId, Price, SharedMemory, Target};
use hansa_store::{Database, StoreError};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    Peers, card,
    shared::{self, ShareRow, Shared},
};
use crate::{
    lifecycle::{Lifecycle, blocking},
    runtime::{LoadedConfig, Runtime, probe_all},
};

/// Copying a skill or importing notes is many changes, and peers need only the last.
const SETTLE: Duration = Duration::from_millis(200);
const FIRST_PROBE_RETRY: Duration = Duration::from_secs(1);
const LAST_PROBE_RETRY: Duration = Duration::from_secs(60);

/// The models, agents, memory and folders that members may use.
pub struct Shares {
    db: Database,
    runtime: Arc<Runtime>,
    peers: Arc<Peers>,
    lifecycle: Arc<Lifecycle>,
    /// The whole table, in order.
    rows: Mutex<Arc<[ShareRow]>>,
    /// The version of each of this host's memory partitions.
    memory_versions: Mutex<BTreeMap<String, u64>>,
    memory_changed: Notify,
    /// Held while the table or the card changes, so that the last change is the one that stands.
    changing: tokio::sync::Mutex<()>,
    published: watch::Sender<()>,
}

impl Shares {
    pub(crate) async fn load(peers: Arc<Peers>, lifecycle: Arc<Lifecycle>) -> Result<Self> {
        Ok(Self {
            db: peers.db.clone(),
            runtime: peers.runtime.clone(),
            rows: Mutex::new(peers.db.write(shared::load).await?.into()),
            memory_versions: Mutex::default(),
            memory_changed: Notify::new(),
            changing: Default::default(),
            published: watch::Sender::default(),
            peers,
            lifecycle,
        })
    }

    /// Offers a model or an agent to the federation, lets it read memory or a folder, or changes
    /// the terms of either. Returns all that is shared.
    pub async fn share(&self, share: Share) -> Result<Vec<Share>> {
        self.peers.federation()?;
        let row = self.read(share)?;
        if let Shared::Offer(target) = &row.shared {
            let model = self.runtime.config().model_behind(target);
            self.runtime.probe_briefly(Vec::from_iter(model)).await;
        }
        let changing = self.changing.lock().await;
        let config = self.runtime.config();
        if let Some(why) = self.fault(&row, &config).await {
            return Err(Error::not_found(why));
        }
        let mut rows = self.rows().to_vec();
        rows.retain(|other| other.shared != row.shared);
        if let Some(twin) = rows.iter().find(|other| are_namesakes(&other.shared, &row.shared)) {
            let twin = &twin.shared;
            return Err(Error::refused(format!(
                "tasks see a folder by its last name, and {twin} has the same"
            )));
        }
        rows.push(row.clone());
        card::require_room(&rows, &config)?;
        self.change(move |db| row.store(db)).await?;
        drop(changing);
        self.list().await
    }

    fn read(&self, share: Share) -> Result<ShareRow> {
        let Share { offer, price, with, .. } = share;
        if price.input.max(price.output) > Credits::MAX {
            return Err(Error::invalid(format!("the highest price is {}", Credits::MAX)));
        }
        let with = with.iter().map(|peer| self.peers.find(peer)).collect::<Result<_>>()?;
        let shared = Shared::parse(&offer)?;
        let price = match shared {
            Shared::Offer(_) => price,
            _ if [Price::DEFAULT, Price::FREE].contains(&price) => Price::FREE,
            _ => return Err(Error::invalid("only a model or an agent has a price")),
        };
        Ok(ShareRow { shared, price, with })
    }

    /// Withdraws a share. Tasks already accepted still finish, unless they could read that folder.
    pub async fn unshare(&self, offer: &str) -> Result<Vec<Share>> {
        self.peers.federation()?;
        let shared = Shared::parse(offer)?;
        let changing = self.changing.lock().await;
        if !self.rows().iter().any(|row| row.shared == shared) {
            return Err(Error::not_listed(format!("{offer} is not shared"), Listing::Shares));
        }
        self.change(move |db| shared::delete(db, &shared)).await?;
        drop(changing);
        self.list().await
    }

    /// The caller holds `changing`.
    async fn change(
        &self,
        change: impl FnOnce(&Connection) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<()> {
        let rows = self.db.write(|db| change(db).and_then(|()| shared::load(db))).await?;
        *self.rows.lock() = rows.into();
        self.send_terms().await;
        Ok(())
    }

    /// What this host shares.
    pub async fn list(&self) -> Result<Vec<Share>> {
        let federation = self.peers.federation()?;
        let config = self.runtime.config();
        let mut shares = Vec::new();
        for row in self.rows().iter() {
            let mut share = Share::new(row.shared.to_string());
            share.price = row.price;
            share.with = row.with.iter().map(|member| federation.name_of(*member)).collect();
            let closed = self.why_closed(&row.shared, &config).map(Into::into);
            share.problem = self.fault(row, &config).await.or(closed);
            shares.push(share);
        }
        Ok(shares)
    }

    fn rows(&self) -> Arc<[ShareRow]> {
        self.rows.lock().clone()
    }

    /// Why what a row names cannot be used.
    async fn fault(&self, row: &ShareRow, config: &LoadedConfig) -> Option<String> {
        let Shared::Folder(folder) = row.shared.clone() else {
            return card::offer(row, config).err();
        };
        let home = self.runtime.home().clone();
        let checked = blocking(move || home.check_shareable(&folder).map_err(Error::refused));
        checked.await.err().map(|error| error.to_string())
    }

    /// A pause leaves memory shared, or its followers would drop their copies.
    fn why_closed(&self, shared: &Shared, config: &LoadedConfig) -> Option<&'static str> {
        let is_isolated = config.values.federation.is_isolated();
        let is_paused = self.lifecycle.is_paused() && !matches!(shared, Shared::Memory(_));
        is_isolated
            .then_some("federation.economy.mode is isolated")
            .or(is_paused.then_some("this host is paused"))
    }

    /// The folders that a peer's tasks may read.
    pub(crate) async fn folders_for(&self, peer: NodeId) -> Vec<PathBuf> {
        let config = self.runtime.config();
        let mut folders = Vec::new();
        for row in self.rows().iter().filter(|row| row.with.is_empty() || row.with.contains(&peer))
        {
            // A folder may have become a link since it was shared.
            if let Shared::Folder(path) = &row.shared
                && self.fault(row, &config).await.is_none()
            {
                folders.push(path.clone());
            }
        }
        folders
    }

    /// The memory partitions that members may read now.
    pub(crate) fn memories(&self) -> Vec<SharedMemory> {
        let config = self.runtime.config();
        let open = |row: &ShareRow| {
            let Shared::Memory(partition) = &row.shared else { return None };
            let version = self.memory_versions.lock().get(partition).copied().unwrap_or(0);
            let is_open =
                config.values.memory.enabled && self.why_closed(&row.shared, &config).is_none();
            is_open.then(|| SharedMemory {
                partition: partition.clone(),
                version,
                with: row.with.clone(),
            })
        };
        self.rows().iter().filter_map(open).collect()
    }

    /// The card gives each shared partition's version, so that followers know when to ask.
    pub(crate) fn set_memory_versions(&self, versions: BTreeMap<String, u64>) {
        *self.memory_versions.lock() = versions;
        self.memory_changed.notify_one();
    }

    /// Fires each time the shares or the settings have been put into effect.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Brings the card and the limits up to date with the config, a pause or a drain.
    pub(crate) async fn publish(&self) {
        let _changing = self.changing.lock().await;
        self.send_terms().await;
    }

    async fn send_terms(&self) {
        self.published.send_replace(());
        let config = self.runtime.config();
        let mut rows = self.rows().to_vec();
        rows.retain(|row| self.why_closed(&row.shared, &config).is_none());
        let mut offers = card::offers(&rows, &config);
        if offers.iter().any(|offer| matches!(offer.target, Target::Agent(_))) {
            card::add_skills(&mut offers, &config, &*self.runtime.library().await);
        }
        let settings = &config.values.federation;
        // With no slots, the exchange puts off peers' orders.
        let slots = if self.lifecycle.is_draining() { 0 } else { settings.max_concurrent_tasks };
        let terms = Terms { offers, memories: self.memories(), slots, limits: settings.limits() };
        self.peers.set_terms(terms).await;
    }

    /// Keeps the card up to date with the models' abilities, the skills and the memory.
    pub(crate) async fn keep_publishing(&self) {
        loop {
            tokio::select! {
                () = self.runtime.abilities_changed() => {}
                () = self.memory_changed.notified() => {}
            }
            sleep(SETTLE).await;
            self.publish().await;
        }
    }

    /// The card says what each model can do, so their servers are asked after each change, and
    /// again while one is away.
    pub(crate) async fn keep_probing(&self) {
        let mut changes = self.changes();
        let mut retry = FIRST_PROBE_RETRY;
        loop {
            if probe_all(&self.models()).await {
                retry = FIRST_PROBE_RETRY;
                drop(changes.changed().await);
            } else {
                drop(timeout(retry, changes.changed()).await);
                retry = LAST_PROBE_RETRY.min(retry * 2);
            }
        }
    }

    /// The models that are shared, or that shared agents think on.
    fn models(&self) -> Vec<Arc<dyn Model>> {
        let config = self.runtime.config();
        let model = |row: &ShareRow| match &row.shared {
            Shared::Offer(target) => config.model_behind(target),
            _ => None,
        };
        self.rows().iter().filter_map(model).collect()
    }
}

fn are_namesakes(one: &Shared, other: &Shared) -> bool {
    matches!((one, other), (Shared::Folder(one), Shared::Folder(other)) if one.file_name() == other.file_name())
}

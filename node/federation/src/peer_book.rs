//! Cards and last known addresses, in sled. A damaged book is set aside and a new one started.
//!
//! sled writes late, and a host that has lost the addresses cannot ask anyone for them. So an item
//! whose addresses change is also saved in SQLite, from which the book is mended when it opens.

use std::{fs, panic, path::Path};

use hansa_protocol::{
    Address, Card, NodeId, Signed, Timestamp,
    codec::{self, Decode, Encode},
};
use hansa_store::Database;
use parking_lot::Mutex;

use crate::{
    FederationError,
    tables::{self, Items},
};

const CARDS: u8 = b'c';
const LAST_CONTACTS: u8 = b's';

/// When a member last spoke, and the address at which this host last reached it.
#[derive(Clone, Encode, Decode)]
pub(crate) struct LastContact {
    pub(crate) host: NodeId,
    pub(crate) at: Timestamp,
    pub(crate) address: Option<Address>,
}

pub(crate) struct PeerBook {
    sled: sled::Db,
    db: Database,
    /// The items whose addresses SQLite lacks: at most two for each member.
    unsaved: Mutex<Items>,
    /// Keeps an older copy from being saved over a newer.
    saving: tokio::sync::Mutex<()>,
}

impl PeerBook {
    pub(crate) async fn open(folder: &Path, db: Database) -> Result<Self, FederationError> {
        let saved = db.write(tables::peer_book).await?;
        let sled = {
            let folder = folder.to_owned();
            let opening = tokio::task::spawn_blocking(move || Self::open_sled(&folder));
            opening.await.map_err(|error| FederationError::PeerBook(error.to_string()))??
        };
        // A book from 0.1.0 has no copy yet.
        let items = sled.iter().flatten().map(|(key, value)| (key.to_vec(), value.to_vec()));
        let unsaved = Mutex::new(items.filter(|(key, _)| !saved.contains_key(key)).collect());
        let book = Self { sled, db, unsaved, saving: Default::default() };
        for (key, value) in saved {
            if book.has_other_addresses(&key, &value) {
                book.insert(&key, &value);
            }
        }
        book.save_addresses().await;
        Ok(book)
    }

    /// Returns once every address in the book is on disk, or the disk has failed.
    pub(crate) async fn save_addresses(&self) {
        let _turn = self.saving.lock().await;
        let items = self.unsaved.lock().clone();
        if items.is_empty() {
            return;
        }
        match self.db.write(|db| tables::put_peer_book(db, &items).map(|()| items)).await {
            Ok(saved) => self.unsaved.lock().retain(|key, value| saved.get(key) != Some(value)),
            Err(error) => tracing::warn!(%error, "the members' addresses cannot be saved"),
        }
    }

    fn open_sled(folder: &Path) -> Result<sled::Db, FederationError> {
        Self::try_open(folder).or_else(|cause| {
            let aside = folder.with_extension("damaged");
            tracing::warn!(%cause, moved_to = %aside.display(), "the peer book is damaged");
            drop(fs::remove_dir_all(&aside));
            let moved = fs::rename(folder, aside).map_err(|error| error.to_string());
            moved.and_then(|()| Self::try_open(folder)).map_err(FederationError::PeerBook)
        })
    }

    fn try_open(folder: &Path) -> Result<sled::Db, String> {
        let open = || {
            let config = sled::Config::new().path(folder).cache_capacity(1 << 20);
            let db = config.flush_every_ms(Some(500)).open()?;
            db.iter().try_for_each(|item| item.map(drop)).map(|()| db)
        };
        // sled asserts on some kinds of damage.
        panic::catch_unwind(open).map_err(|_| "it is unreadable")?.map_err(|e| e.to_string())
    }

    pub(crate) fn cards(&self) -> impl Iterator<Item = Signed<Card>> {
        self.all(CARDS)
    }

    pub(crate) fn put_card(&self, host: NodeId, card: &Signed<Card>) {
        self.put(CARDS, host, card);
    }

    pub(crate) fn last_contacts(&self) -> impl Iterator<Item = LastContact> {
        self.all(LAST_CONTACTS)
    }

    pub(crate) fn last_contact(&self, host: NodeId) -> Option<LastContact> {
        codec::decode(&self.sled.get(key(LAST_CONTACTS, host)).ok()??).ok()
    }

    pub(crate) fn put_last_contact(&self, last_contact: &LastContact) {
        self.put(LAST_CONTACTS, last_contact.host, last_contact);
    }

    fn all<T: Decode<()>>(&self, kind: u8) -> impl Iterator<Item = T> {
        self.sled.scan_prefix([kind]).values().filter_map(|value| codec::decode(&value.ok()?).ok())
    }

    fn put(&self, kind: u8, host: NodeId, value: &impl Encode) {
        let key = key(kind, host);
        let value = codec::encode(value);
        let mut unsaved = self.unsaved.lock();
        let has_moved = self.has_other_addresses(&key, &value);
        self.insert(&key, &value);
        if has_moved {
            unsaved.insert(key, value);
        }
    }

    /// Whether the item that the book holds is missing, or differs from `value` in its addresses.
    fn has_other_addresses(&self, key: &[u8], value: &[u8]) -> bool {
        let held = self.sled.get(key).ok().flatten();
        held.is_none_or(|held| addresses(key, &held) != addresses(key, value))
    }

    fn insert(&self, key: &[u8], value: &[u8]) {
        if let Err(error) = self.sled.insert(key, value) {
            tracing::warn!(%error, "the peer book cannot be written");
        }
    }
}

fn addresses(key: &[u8], value: &[u8]) -> Option<Vec<Address>> {
    Some(match *key.first()? {
        CARDS => codec::decode::<Signed<Card>>(value).ok()?.peek().ok()?.addresses,
        _ => codec::decode::<LastContact>(value).ok()?.address.into_iter().collect(),
    })
}

fn key(kind: u8, host: NodeId) -> Vec<u8> {
    [[kind].as_slice(), &host.0].concat()
}

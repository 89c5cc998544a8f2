//! Cards and last known addresses, in sled. All of it can be learned again from any member, so a
//! damaged book is set aside and a new one started.

use std::{fs, panic, path::Path};

use hansa_protocol::{
    Address, Card, NodeId, Signed, Timestamp,
    codec::{self, Decode, Encode},
};

use crate::FederationError;

const CARDS: u8 = b'c';
const SIGHTINGS: u8 = b's';

/// When a member last spoke, and the address at which this host last reached it.
#[derive(Clone, Encode, Decode)]
pub(crate) struct Sighting {
    pub(crate) host: NodeId,
    pub(crate) at: Timestamp,
    pub(crate) address: Option<Address>,
}

pub(crate) struct PeerBook(sled::Db);

impl PeerBook {
    pub(crate) fn open(folder: &Path) -> Result<Self, FederationError> {
        Self::try_open(folder).or_else(|cause| {
            let aside = folder.with_extension("damaged");
            tracing::warn!(%cause, moved_to = %aside.display(), "the peer book is damaged");
            drop(fs::remove_dir_all(&aside));
            let moved = fs::rename(folder, aside).map_err(|error| error.to_string());
            moved.and_then(|()| Self::try_open(folder)).map_err(FederationError::PeerBook)
        })
    }

    fn try_open(folder: &Path) -> Result<Self, String> {
        let open = || {
            let config = sled::Config::new().path(folder).cache_capacity(1 << 20);
            let db = config.flush_every_ms(Some(500)).open()?;
            db.iter().try_for_each(|item| item.map(drop)).map(|()| Self(db))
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

    pub(crate) fn sightings(&self) -> impl Iterator<Item = Sighting> {
        self.all(SIGHTINGS)
    }

    pub(crate) fn sighting(&self, host: NodeId) -> Option<Sighting> {
        codec::decode(&self.0.get(key(SIGHTINGS, host)).ok()??).ok()
    }

    pub(crate) fn put_sighting(&self, sighting: &Sighting) {
        self.put(SIGHTINGS, sighting.host, sighting);
    }

    fn all<T: Decode<()>>(&self, kind: u8) -> impl Iterator<Item = T> {
        self.0.scan_prefix([kind]).values().filter_map(|value| codec::decode(&value.ok()?).ok())
    }

    fn put(&self, kind: u8, host: NodeId, value: &impl Encode) {
        if let Err(error) = self.0.insert(key(kind, host), codec::encode(value)) {
            tracing::warn!(%error, "the peer book cannot be written");
        }
    }
}

fn key(kind: u8, host: NodeId) -> Vec<u8> {
    [[kind].as_slice(), &host.0].concat()
}

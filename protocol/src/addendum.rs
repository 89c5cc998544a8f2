//! What a member adds to a card, a receipt or the roster.
//!
//! Release 0.1 refuses those if they hold anything new, so an addition is signed apart from them,
//! and travels only on link 2. A host keeps and passes on each one, whether or not it can read it.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use crate::{Hash, NodeId, Roster, Signable, Signed, Verified, codec};

/// A signature shows only who said it. A release that knows the kind judges whether its author may.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Addendum {
    /// The federation.
    pub federation: Hash,
    /// Who signs it.
    pub author: NodeId,
    /// What sort of thing it says.
    pub kind: String,
    /// Tells it from its author's others of that kind, such as by a task's id.
    pub subject: Vec<u8>,
    /// A higher one replaces a lower one of the same author, kind and subject.
    pub version: u64,
    /// Values by name. A reader skips the names that it does not know.
    pub fields: Fields,
}

/// An addendum's values, each encoded by itself.
pub type Fields = BTreeMap<String, Vec<u8>>;

/// What an addendum says, of a kind that this release knows and of which an author has one.
pub trait Declaration: Sized {
    /// Its [`Addendum::kind`].
    const KIND: &str;

    /// Its values.
    fn fields(&self) -> Fields;

    /// A value that is missing or cannot be read counts as its default.
    fn read(addendum: &Addendum) -> Self;
}

impl Addendum {
    /// The most bytes that one may take.
    pub const MAX_BYTES: usize = 64 << 10;

    /// One that says `what`.
    pub fn of<T: Declaration>(what: &T, federation: Hash, author: NodeId, version: u64) -> Self {
        let kind = T::KIND.into();
        Self { federation, author, kind, subject: Vec::new(), version, fields: what.fields() }
    }

    pub(crate) fn field<T: Decode<()> + Default>(&self, name: &str) -> T {
        self.fields.get(name).and_then(|bytes| codec::decode(bytes).ok()).unwrap_or_default()
    }

    /// The same for all its versions.
    pub fn id(&self) -> Hash {
        Hash::of(codec::encode(&(self.author, &self.kind, &self.subject)))
    }
}

impl Signable for Addendum {
    const TAG: &'static str = "hansa/addendum/1";

    fn signer(&self) -> NodeId {
        self.author
    }
}

/// The newest version of each addendum that a host has met.
#[derive(Default)]
pub struct Addenda(BTreeMap<NodeId, BTreeMap<Hash, Verified<Addendum>>>);

impl Addenda {
    /// Bounds what one member can make all the others store.
    pub const MAX_BYTES_PER_AUTHOR: usize = 256 << 10;

    /// Keeps one if it is new, is signed by a host on the `roster`, and fits. Returns it if so.
    pub fn add(&mut self, signed: Signed<Addendum>, roster: &Roster) -> Option<Verified<Addendum>> {
        let stated = signed.peek().ok()?;
        if stated.federation != roster.id() || signed.size() > Addendum::MAX_BYTES {
            return None;
        }
        roster.role(stated.author)?;
        let id = stated.id();
        let held = self.0.entry(stated.author).or_default();
        // Of two with one version, all hosts must keep the same.
        let is_new = held
            .get(&id)
            .is_none_or(|old| (old.version, old.hash()) < (stated.version, signed.hash()));
        let others = || held.iter().filter(|(other, _)| **other != id);
        let used = || others().map(|(_, other)| other.signed().size()).sum::<usize>();
        if !is_new || used() + signed.size() > Self::MAX_BYTES_PER_AUTHOR {
            return None;
        }
        let addendum = signed.verify().ok()?;
        held.insert(id, addendum.clone());
        Some(addendum)
    }

    /// What `author` has declared, and the version of that.
    pub fn declared<T: Declaration>(&self, author: NodeId) -> Option<(T, u64)> {
        let is_it = |it: &&Verified<Addendum>| it.kind == T::KIND && it.subject.is_empty();
        self.0.get(&author)?.values().find(is_it).map(|it| (T::read(it), it.version))
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = &Verified<Addendum>> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// Equal on two hosts exactly when they hold the same.
    pub fn digest(&self) -> Hash {
        Hash::of(self.iter().flat_map(|addendum| addendum.hash().0).collect::<Vec<_>>())
    }
}

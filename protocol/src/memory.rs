//! Shared memory: the revisions that an author signs, and what members ask each other.

use bincode::{Decode, Encode};

use crate::{Hash, MemoryId, NodeId, Signable, Signed, Timestamp};

/// What an entry says.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Note {
    /// The text.
    pub content: String,
    /// Where it came from.
    pub source: String,
    /// In thousandths.
    pub importance: u16,
    /// When it was first stored.
    pub created_at: Timestamp,
    /// When it was last changed or repeated.
    pub updated_at: Timestamp,
}

impl Note {
    /// The longest content.
    pub const MAX_BYTES: usize = 8 << 10;
    /// The longest source.
    pub const MAX_SOURCE_BYTES: usize = 500;

    /// Says which limit it passes, if any.
    pub fn check(&self) -> Result<(), String> {
        let last = Timestamp(i64::MAX.cast_unsigned());
        if self.content.trim().is_empty() {
            Err("the entry has no text".into())
        } else if self.content.len() > Self::MAX_BYTES {
            Err(format!("an entry holds at most {} KiB", Self::MAX_BYTES >> 10))
        } else if self.source.len() > Self::MAX_SOURCE_BYTES {
            Err(format!("a source holds at most {} bytes", Self::MAX_SOURCE_BYTES))
        } else if self.importance > 1000 || self.created_at.max(self.updated_at) > last {
            Err("its importance or its time is out of range".into())
        } else {
            Ok(())
        }
    }
}

/// One state of an entry. A deletion is final; of two others, the higher version stands.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Revision {
    /// The federation that it is shared in.
    pub federation: Hash,
    /// The host whose entry it is, which signs it.
    pub author: NodeId,
    /// Its partition there.
    pub partition: String,
    /// The entry.
    pub id: MemoryId,
    /// Rises with each change to the partition. It follows the clock, so it rises after a restore too.
    pub version: u64,
    /// `None` once it is deleted.
    pub note: Option<Note>,
}

impl Revision {
    /// The most in one message.
    pub const PAGE: usize = 128;
}

impl Signable for Revision {
    const TAG: &'static str = "hansa/memory/1";

    fn signer(&self) -> NodeId {
        self.author
    }
}

/// A shared partition, on its host's card.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SharedMemory {
    /// Its name.
    pub partition: String,
    /// The members who may read it; empty means all.
    pub with: Vec<NodeId>,
    /// Differs after each change.
    pub version: u64,
}

impl SharedMemory {
    /// Whether `member` may read it.
    pub fn is_open_to(&self, member: NodeId) -> bool {
        self.with.is_empty() || self.with.contains(&member)
    }
}

/// What one member asks of another's shared memory.
#[derive(Clone, Debug, Encode, Decode)]
pub enum MemoryAsk {
    /// For [`MemoryAnswer::Hits`].
    Search {
        /// The question.
        query: String,
        /// Only this partition.
        partition: Option<String>,
        /// The most hits wanted.
        limit: u32,
    },
    /// For a [`MemoryAnswer::Page`].
    Changes {
        /// The partition.
        partition: String,
        /// The highest version that the asker holds.
        after: u64,
    },
    /// Gives an author its own revisions back, in case a restore has lost them.
    Return {
        /// The partition.
        partition: String,
        /// At most a page.
        revisions: Vec<Signed<Revision>>,
    },
}

/// The answer to a [`MemoryAsk`].
#[derive(Clone, Debug, Encode, Decode)]
pub enum MemoryAnswer {
    /// What a search found.
    Hits {
        /// Best first.
        hits: Vec<Hit>,
        /// Whether the host could match only the words.
        by_words_only: bool,
    },
    /// The next revisions, by version.
    Page {
        /// At most [`Revision::PAGE`].
        revisions: Vec<Signed<Revision>>,
        /// On the last page: of all that the partition holds, to show whether the copies agree.
        checksum: Option<u64>,
    },
    /// What was returned is stored.
    Done,
    /// No, for this reason.
    Refused(String),
}

/// An entry that a search found.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Hit {
    /// Its partition.
    pub partition: String,
    /// Its id.
    pub id: MemoryId,
    /// What it says.
    pub note: Note,
    /// How well it fits, from 0 to 1.
    pub score: f32,
}

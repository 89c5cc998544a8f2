//! Memory: entries, searches, and how it stands.

use hansa_protocol::{MemoryId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An entry to add. A line of an export is one too.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NewMemory {
    /// The text, of up to 8 KiB.
    pub content: String,
    /// Default: the first agent's id.
    pub partition: Option<String>,
    /// From 0 to 1; default 0.5.
    pub importance: Option<f64>,
    /// Whether it is kept from fading and from being dropped.
    pub pinned: Option<bool>,
    /// Where it came from.
    pub source: Option<String>,
    /// The id to give it, unless that is taken.
    pub id: Option<MemoryId>,
    /// Default: now.
    pub created_at: Option<Timestamp>,
    /// Default: now.
    pub updated_at: Option<Timestamp>,
}

impl NewMemory {
    /// An entry with this text.
    pub fn new(content: impl Into<String>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }
}

/// What became of new entries.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryAdded {
    /// The id of each. A repeat has that of the entry which it was merged into.
    pub ids: Vec<MemoryId>,
    /// How many were repeats.
    pub merged: u64,
    /// The entries that went to make room, or were replaced.
    pub dropped: Vec<MemoryId>,
}

/// What to change in an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryChange {
    /// Its text.
    pub content: Option<String>,
    /// Its importance.
    pub importance: Option<f64>,
    /// Whether it is pinned.
    pub pinned: Option<bool>,
    /// The `updated_at` that was read. If the entry has changed since, this change is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was_updated_at: Option<Timestamp>,
}

/// An entry. If it is a peer's, its text is untrusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemoryEntry {
    /// Its id.
    pub id: MemoryId,
    /// The text.
    pub content: String,
    /// The name of the host whose entry it is.
    pub host: String,
    /// Its partition there.
    pub partition: String,
    /// Where it came from.
    pub source: String,
    /// From 0 to 1, before any fading.
    pub importance: f64,
    /// Whether it is pinned here.
    pub pinned: bool,
    /// When it was first stored.
    pub created_at: Timestamp,
    /// When it was last changed or repeated.
    pub updated_at: Timestamp,
    /// In a search: how well it fits, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
}

/// One half of a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchBy {
    /// BM25.
    Words,
    /// Vectors.
    Meaning,
}

/// A search.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemorySearch {
    /// The question. Its first 2,000 characters count.
    pub query: String,
    /// Only the partitions of this name.
    pub partition: Option<String>,
    /// The most hits, up to 100; default 10.
    pub limit: Option<u32>,
    /// Whether to ask the online members too.
    #[serde(default)]
    pub federation: bool,
    /// Only one half, on this host.
    pub by: Option<SearchBy>,
}

/// What a search found.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryHits {
    /// Best first.
    pub hits: Vec<MemoryEntry>,
    /// What kept it from being complete, such as a member that did not answer.
    pub notes: Vec<String>,
}

/// How memory stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemoryStatus {
    /// The embedding model, if one is set.
    pub model: Option<String>,
    /// Why it cannot be used.
    pub problem: Option<String>,
    /// How many entries wait for a vector.
    pub unembedded: u64,
    /// This host's partitions, and those that it follows.
    pub partitions: Vec<PartitionReport>,
}

/// A partition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionReport {
    /// Its name.
    pub name: String,
    /// The host whose partition it is.
    pub host: String,
    /// How many entries this host holds.
    pub entries: u64,
    /// `own`; or for a copy `in-sync`, `behind`, or why it cannot catch up.
    pub state: String,
}

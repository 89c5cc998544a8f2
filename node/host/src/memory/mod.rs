//! The host's memory: the owner's commands here, and in the files beside this one its search, its
//! vectors, its agents' tools, and its sharing.

mod embedding;
mod following;
mod search;
mod serving;
mod tools;

use std::sync::atomic::{AtomicBool, Ordering};

use hansa_agent::memory::{Added, Draft, Entry, Memory, Partition, Rules};
use hansa_federation::now;
use hansa_protocol::{MemoryId, Note};
use hansa_store::Database;

use crate::{
    Error, Host, Result,
    api::{MemoryAdded, MemoryChange, MemoryEntry, MemoryStatus, NewMemory, PartitionReport},
};

const MAX_NAME_BYTES: usize = 128;

pub(crate) struct Remembering {
    pub(crate) store: Memory,
    /// False until there is a partition, so that a host without memory spends nothing on it.
    is_used: AtomicBool,
    embedding: embedding::State,
    following: following::State,
}

impl Remembering {
    pub(crate) async fn open(db: Database) -> Result<Self> {
        let store = Memory::new(db);
        let is_used = (!store.partitions().await?.is_empty()).into();
        Ok(Self { store, is_used, embedding: Default::default(), following: Default::default() })
    }
}

pub(crate) fn partition_name(name: &str) -> Result<String> {
    let name = name.trim();
    let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    let rule = || {
        Error::invalid(format!("a partition's name is 1 to {MAX_NAME_BYTES} bytes, on one line"))
    };
    is_fit.then(|| name.into()).ok_or_else(rule)
}

fn thousandths(importance: f64) -> Result<u16> {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is in range")]
    let scaled = (0.0..=1.0).contains(&importance).then(|| (importance * 1000.0).round() as u16);
    scaled.ok_or_else(|| {
        Error::invalid(format!("an importance is from 0 to 1, and {importance} is not"))
    })
}

fn numbers(partitions: &[Partition]) -> Vec<u32> {
    partitions.iter().map(|partition| partition.number).collect()
}

fn report(host: String, partition: String, id: MemoryId, note: Note) -> MemoryEntry {
    let Note { content, source, importance, created_at, updated_at } = note;
    let importance = f64::from(importance) / 1000.0;
    MemoryEntry {
        id,
        content,
        host,
        partition,
        source,
        importance,
        pinned: false,
        created_at,
        updated_at,
        score: None,
    }
}

impl From<Added> for MemoryAdded {
    fn from(Added { ids, merged, dropped }: Added) -> Self {
        Self { ids, merged, dropped }
    }
}

impl Host {
    /// Adds an entry, or merges it into one that says the same. Past `memory.maxEntries`, the least
    /// important go.
    pub async fn remember(&self, entry: NewMemory) -> Result<MemoryAdded> {
        let rules = self.memory_rules()?;
        let added = self.0.memory.store.add(self.draft(entry)?, rules).await?;
        self.memory_changed();
        Ok(added.into())
    }

    /// Adds all of these or none, and drops nothing to make room. With `replace`, they take the
    /// place of the entries that have their sources.
    pub async fn import_memory(
        &self,
        entries: Vec<NewMemory>,
        replace: bool,
    ) -> Result<MemoryAdded> {
        let rules = self.memory_rules()?;
        let draft = |(number, entry): (u64, _)| {
            self.draft(entry).map_err(|why| Error::invalid(format!("entry {number}: {why}")))
        };
        let drafts = (1..).zip(entries).map(draft).collect::<Result<_>>()?;
        let added = self.0.memory.store.import(drafts, replace, rules).await?.map_err(|size| {
            let most = rules.max_entries;
            Error::refused(format!(
                "that would make {size} entries, and memory.maxEntries is {most}; raise it first"
            ))
        })?;
        self.memory_changed();
        Ok(added.into())
    }

    /// The entries that changed last, with those of followed partitions if `with_copies` is set.
    pub async fn memories(
        &self,
        partition: Option<&str>,
        with_copies: bool,
        limit: u32,
    ) -> Result<Vec<MemoryEntry>> {
        let mut partitions = self.partitions_named(partition).await?;
        partitions.retain(|partition| with_copies || partition.host.is_none());
        let entries = self.0.memory.store.newest(numbers(&partitions), limit).await?;
        Ok(entries.into_iter().map(|entry| self.entry_report(entry, &partitions)).collect())
    }

    /// Changes an entry, named by its id or a unique prefix of it.
    pub async fn edit_memory(&self, id: &str, change: MemoryChange) -> Result<MemoryEntry> {
        let (rules, partitions) = (self.memory_rules()?, self.partitions().await?);
        let mut entry = self.own_entry(id, &partitions).await?;
        let note = &mut entry.note;
        if let Some(content) = change.content {
            note.content = self.local().kit.secrets.redact(content.trim());
        }
        note.importance = change.importance.map_or(Ok(note.importance), thousandths)?;
        (note.updated_at, entry.pinned) = (rules.now, change.pinned.unwrap_or(entry.pinned));
        note.check().map_err(Error::invalid)?;
        self.0.memory.store.revise(entry.clone(), false, rules).await?;
        self.memory_changed();
        Ok(self.entry_report(entry, &partitions))
    }

    /// Deletes an entry, and returns what it was.
    pub async fn forget(&self, id: &str) -> Result<MemoryEntry> {
        let (rules, partitions) = (self.memory_rules()?, self.partitions().await?);
        let entry = self.own_entry(id, &partitions).await?;
        self.0.memory.store.revise(entry.clone(), true, rules).await?;
        self.memory_changed();
        Ok(self.entry_report(entry, &partitions))
    }

    /// The partitions, and how far embedding and following have come.
    pub async fn memory_status(&self) -> Result<MemoryStatus> {
        let partitions = self.partitions_named(None).await?;
        let sizes = self.0.memory.store.sizes(numbers(&partitions)).await?;
        let report = |(partition, entries): (Partition, _)| PartitionReport {
            state: self.state_of(&partition),
            host: self.host_of(&partition),
            name: partition.name,
            entries,
        };
        let (model, problem, unembedded) = self.embedding_status().await?;
        Ok(MemoryStatus {
            model,
            problem,
            unembedded,
            partitions: partitions.into_iter().zip(sizes).map(report).collect(),
        })
    }

    /// Wakes what follows from a change: the vectors and the card.
    pub(crate) fn memory_changed(&self) {
        self.0.memory.is_used.store(true, Ordering::Relaxed);
        self.0.memory.embedding.wanted.notify_one();
        self.0.outdated.notify_one();
    }

    /// None while memory is turned off.
    pub(crate) async fn partitions(&self) -> Result<Vec<Partition>> {
        let is_used =
            self.0.memory.is_used.load(Ordering::Relaxed) && self.local().values.memory.enabled;
        Ok(if is_used { self.0.memory.store.partitions().await? } else { Vec::new() })
    }

    async fn partitions_named(&self, name: Option<&str>) -> Result<Vec<Partition>> {
        self.memory_rules()?;
        let mut partitions = self.partitions().await?;
        partitions.retain(|partition| name.is_none_or(|name| partition.name == name.trim()));
        Ok(partitions)
    }

    fn memory_rules(&self) -> Result<Rules> {
        let settings = &self.local().values.memory;
        settings
            .enabled
            .then(|| settings.rules(now()))
            .ok_or_else(|| Error::refused("memory.enabled is false"))
    }

    fn draft(&self, entry: NewMemory) -> Result<Draft> {
        let (local, now) = (self.local(), now());
        let partition = entry.partition.or(local.agents.first().map(|own| own.agent.id.clone()));
        let note = Note {
            content: local.kit.secrets.redact(entry.content.trim()),
            source: entry.source.unwrap_or("owner".into()),
            importance: thousandths(entry.importance.unwrap_or(0.5))?,
            created_at: entry.created_at.unwrap_or(now).min(now),
            updated_at: entry.updated_at.or(entry.created_at).unwrap_or(now).min(now),
        };
        note.check().map_err(Error::invalid)?;
        let (id, pinned) =
            (entry.id.unwrap_or_else(|| MemoryId(rand::random())), entry.pinned == Some(true));
        Ok(Draft { id, partition: partition_name(&partition.unwrap_or_default())?, note, pinned })
    }

    async fn find_entry(&self, id: &str, partitions: &[Partition]) -> Result<Entry> {
        let mut found = self.0.memory.store.find(numbers(partitions), id.trim()).await?;
        match (found.pop(), found.is_empty()) {
            (Some(entry), true) => Ok(entry),
            (Some(_), false) => Err(Error::invalid(format!("more than one id starts with {id}"))),
            (None, _) => Err(Error::not_found(format!("no entry has the id {id:.40?}"))),
        }
    }

    /// A peer chooses its own ids, so they must not get in the way of this host's.
    async fn own_entry(&self, id: &str, partitions: &[Partition]) -> Result<Entry> {
        let (own, copies): (Vec<_>, _) =
            partitions.iter().cloned().partition(|partition| partition.host.is_none());
        match self.find_entry(id, &own).await {
            Err(_) if self.find_entry(id, &copies).await.is_ok() => {
                Err(Error::refused("that entry is a peer's, and only its author can change it"))
            }
            found => found,
        }
    }

    fn host_of(&self, partition: &Partition) -> String {
        partition.host.map_or_else(|| self.name(), |peer| self.name_of(peer))
    }

    fn entry_report(&self, entry: Entry, partitions: &[Partition]) -> MemoryEntry {
        let partition = partitions.iter().find(|partition| partition.number == entry.partition);
        let (host, name) = partition
            .map(|partition| (self.host_of(partition), partition.name.clone()))
            .unwrap_or_default();
        MemoryEntry { pinned: entry.pinned, ..report(host, name, entry.id, entry.note) }
    }
}

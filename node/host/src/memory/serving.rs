//! Answers members about the memory that is shared with them, and nothing else.

use hansa_agent::memory::{Change, Found, Partition};
use hansa_api::{Error, MemorySearch, Result};
use hansa_federation::now;
use hansa_protocol::{Hit, MemoryAnswer, MemoryAsk, NodeId, Revision, Signed, Verified, codec};

use super::{Memory, SHORT_PATIENCE};

impl Memory {
    /// This host's own partitions that `member` may read. A copy of a peer's is never among them.
    pub(crate) async fn shared_with(&self, member: NodeId) -> Result<Vec<Partition>> {
        let mut partitions = self.partitions().await?;
        let shared = self.shares.memories();
        let is_shared = |name: &String| {
            shared.iter().any(|one| one.partition == *name && one.is_open_to(member))
        };
        partitions.retain(|partition| partition.host.is_none() && is_shared(&partition.name));
        Ok(partitions)
    }

    pub(crate) async fn answer(&self, member: NodeId, ask: MemoryAsk) -> Result<MemoryAnswer> {
        let mut partitions = self.shared_with(member).await?;
        let store = &self.store;
        let number = |name: &str| {
            let partition = partitions.iter().find(|partition| partition.name == name);
            partition
                .map(|partition| partition.number)
                .ok_or_else(|| Error::refused("it does not share that with this host"))
        };
        let federation = self.peers.federation()?.id();
        let author = self.runtime.node_id();
        match ask {
            MemoryAsk::Search { query, partition, limit } => {
                partitions
                    .retain(|shared| partition.as_ref().is_none_or(|name| *name == shared.name));
                let search = MemorySearch { query, limit: Some(limit), ..MemorySearch::default() };
                let (found, note) =
                    self.search_here(&partitions, &search, SHORT_PATIENCE, false).await?;
                let hit = |Found { mut entry, score }| {
                    let partition = partitions
                        .iter()
                        .find(|shared| shared.number == entry.partition)?
                        .name
                        .clone();
                    entry.note.content = self.runtime.config().redact(entry.note.content);
                    Some(Hit { partition, id: entry.id, note: entry.note, score })
                };
                Ok(MemoryAnswer::Hits {
                    hits: found.into_iter().filter_map(hit).collect(),
                    by_words_only: note.is_some(),
                })
            }
            MemoryAsk::Changes { partition, after } => {
                let (changes, checksum) = store.changes(number(&partition)?, after).await?;
                let sign = |Change { id, version, mut note, .. }| {
                    // It may have become a secret since it was stored.
                    note.iter_mut().for_each(|note| {
                        note.content = self.runtime.config().redact(&note.content)
                    });
                    let revision = Revision {
                        federation,
                        author,
                        partition: partition.clone(),
                        id,
                        version,
                        note,
                    };
                    Verified::sign(revision, self.runtime.key()).signed().clone()
                };
                Ok(MemoryAnswer::Page {
                    revisions: changes.into_iter().map(sign).collect(),
                    checksum,
                })
            }
            MemoryAsk::Return { partition, revisions } => {
                let number = number(&partition)?;
                let mut changes = self.verified(author, &partition, revisions)?;
                changes.iter_mut().for_each(|change| change.signed = None);
                store.take_back(number, changes, now()).await?;
                self.note_change();
                Ok(MemoryAnswer::Done)
            }
        }
    }

    /// A page of revisions, if `author` signed each for that partition and each is within the limits.
    pub(super) fn verified(
        &self,
        author: NodeId,
        partition: &str,
        revisions: Vec<Signed<Revision>>,
    ) -> Result<Vec<Change>> {
        let expected = (self.peers.federation()?.id(), author, partition);
        let change = |signed: Signed<Revision>| {
            let revision = signed
                .verify()
                .ok()
                .filter(|one| (one.federation, one.author, one.partition.as_str()) == expected)?;
            let Revision { id, version, note, .. } = (*revision).clone();
            let is_sound = version < 1 << 62 && note.iter().all(|note| note.check().is_ok());
            is_sound.then(|| Change {
                id,
                version,
                note,
                signed: Some(codec::encode(revision.signed())),
            })
        };
        let page = (revisions.len() <= Revision::PAGE)
            .then(|| revisions.into_iter().map(change).collect())
            .flatten();
        page.ok_or_else(|| Error::invalid("a revision is not its author's, or is past a limit"))
    }
}

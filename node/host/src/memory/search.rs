//! A search of this host's memory, and of its members' at the same time.

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use hansa_agent::memory::{Found, Partition, Query};
use hansa_api::{Error, MemoryEntry, MemoryHits, MemorySearch, Result, SearchBy};
use hansa_federation::Peer;
use hansa_protocol::{Hit, MemoryAnswer, MemoryAsk};

use super::{Memory, numbers, report};
use crate::peers::partition_name;

pub(super) const MAX_HITS: u32 = 100;
const READ_CHARS: usize = 2000;
/// The first search may have to download the model.
pub(crate) const LONG_PATIENCE: Duration = Duration::from_secs(90);
/// The wait for a vector when a turn or a peer is waiting too.
pub(crate) const SHORT_PATIENCE: Duration = Duration::from_secs(3);
const PEER_PATIENCE: Duration = Duration::from_secs(5);

impl Memory {
    /// Searches this host's partitions and those that it follows, and with `federation` all that
    /// the online members share.
    pub async fn search(&self, search: MemorySearch) -> Result<MemoryHits> {
        let partitions = self.partitions_named(search.partition.as_deref()).await?;
        self.search_within(&partitions, search, LONG_PATIENCE, true).await
    }

    pub(crate) async fn search_within(
        &self,
        partitions: &[Partition],
        mut search: MemorySearch,
        patience: Duration,
        is_own: bool,
    ) -> Result<MemoryHits> {
        let limit = *search.limit.get_or_insert(10);
        if search.query.trim().is_empty() {
            return Err(Error::invalid("the search has no words"));
        } else if !(1..=MAX_HITS).contains(&limit) {
            return Err(Error::invalid(format!("a search gives 1 to {MAX_HITS} hits")));
        }
        search.query = self.runtime.config().redact(search.query);
        search.query = format!("{:.READ_CHARS$}", search.query);
        let (here, elsewhere) = tokio::join!(
            self.search_here(partitions, &search, patience, is_own),
            self.search_peers(&search)
        );
        let (found, note) = here?;
        let MemoryHits { mut hits, mut notes } = elsewhere?;
        let own = |Found { entry, score }| MemoryEntry {
            score: Some(score),
            ..self.entry_report(entry, partitions)
        };
        // What a peer says now stands before this host's copy of it.
        hits.extend(found.into_iter().map(own));
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert((hit.host.clone(), hit.partition.clone(), hit.id)));
        hits.sort_by(|a, b| b.score.unwrap_or_default().total_cmp(&a.score.unwrap_or_default()));
        hits.truncate(limit as usize);
        notes.extend(note);
        Ok(MemoryHits { hits, notes })
    }

    /// The hits, and why their meaning was not searched, or not all of it.
    pub(super) async fn search_here(
        &self,
        partitions: &[Partition],
        MemorySearch { query, limit, by, .. }: &MemorySearch,
        patience: Duration,
        is_own: bool,
    ) -> Result<(Vec<Found>, Option<String>)> {
        if partitions.is_empty() {
            return Ok((Vec::new(), None));
        }
        let query = format!("{query:.READ_CHARS$}");
        let vector = if *by == Some(SearchBy::Words) {
            Ok(None)
        } else {
            self.vector_of(&query, patience, is_own).await
        };
        let note = match &vector {
            Ok(None) => (*by == Some(SearchBy::Meaning)).then(|| "searched by words: no embedding model is set".into()),
            Ok(Some(_)) => Some(self.store.backlog().await?).filter(|backlog| *backlog > 0).map(|backlog| {
                format!("{backlog} entries wait for their vectors, and until then are found by their words only")
            }),
            Err(why) => Some(format!("searched by words only: {why}")),
        };
        let vector = vector.ok().flatten();
        let words = Some(query).filter(|_| *by != Some(SearchBy::Meaning) || vector.is_none());
        let limit = limit.unwrap_or(MAX_HITS).min(MAX_HITS) as usize;
        let query = Query { words, vector, partitions: numbers(partitions), limit };
        Ok((self.store.search(query, self.rules()?).await?, note))
    }

    /// A member that shares nothing with this host is not shown the question.
    async fn search_peers(&self, search: &MemorySearch) -> Result<MemoryHits> {
        let mut all = MemoryHits::default();
        if !search.federation {
            return Ok(all);
        }
        let mut peers = self.sharing_peers()?;
        peers.retain(|peer| {
            self.shared_by(peer).any(|shared| {
                search.partition.as_ref().is_none_or(|name| *name == shared.partition)
            })
        });
        all.notes
            .extend(peers.is_empty().then(|| "no member shares such memory with this host".into()));
        for (peer, answer) in peers
            .iter()
            .zip(join_all(peers.iter().map(|peer| self.search_peer(peer, search))).await)
        {
            let (hits, note) = answer.unwrap_or_else(|why| (Vec::new(), Some(why)));
            all.hits.extend(hits);
            all.notes.extend(note.map(|note| format!("{} {note}", peer.name)));
        }
        Ok(all)
    }

    async fn search_peer(
        &self,
        peer: &Peer,
        search: &MemorySearch,
    ) -> Result<(Vec<MemoryEntry>, Option<String>), String> {
        let query = search.query.clone();
        let partition = search.partition.clone();
        let limit = search.limit.unwrap_or(MAX_HITS);
        let MemoryAnswer::Hits { hits, by_words_only } = self
            .ask_peer(peer.id, MemoryAsk::Search { query, partition, limit }, PEER_PATIENCE)
            .await?
        else {
            return Err("gave no hits".into());
        };
        let is_sound = |hit: &Hit| {
            hit.note.check().is_ok()
                && partition_name(&hit.partition).is_ok()
                && hit.score.is_finite()
        };
        let hits = hits.into_iter().take(limit as usize).filter(is_sound).map(
            |Hit { partition, id, note, score }| MemoryEntry {
                score: Some(score.clamp(0.0, 1.0)),
                ..report(peer.name.clone(), partition, id, note)
            },
        );
        Ok((hits.collect(), by_words_only.then(|| "could search some or all by words only".into())))
    }
}

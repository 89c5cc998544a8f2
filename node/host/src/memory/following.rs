//! Keeps copies of peers' partitions: takes each from its author, and drops it once it is unshared.
//!
//! A copy asks for what is newer than it has. If the checksums then differ, one side was restored:
//! it reads the whole partition again, and if they still differ it gives the author all that it holds.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use hansa_agent::memory::{MAX_COPIED, Partition};
use hansa_api::{Error, Listing, MemoryStatus, Result};
use hansa_federation::Peer;
use hansa_protocol::{MemoryAnswer, MemoryAsk, NodeId, SharedMemory, codec};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Memory;
use crate::peers::partition_name;

const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct FollowingState {
    wanted: Notify,
    /// By the number of each copy.
    progress: Mutex<HashMap<u32, Progress>>,
}

#[derive(Clone, Default)]
enum Progress {
    #[default]
    Newer,
    /// Reading all again, and as far as this version.
    Again(u64),
    /// Giving all back: as far as this version, and since the card had that one.
    Returning(u64, u64),
    /// Equal to the author's, as of this version on its card.
    Equal(u64),
    Failed(String),
}

impl Memory {
    /// Keeps a copy of a partition that `peer` shares, which is searched like this host's own.
    pub async fn follow(&self, peer: &str, partition: &str) -> Result<MemoryStatus> {
        self.rules()?;
        let id = self.peers.find_other(peer)?;
        let name = partition_name(partition)?;
        if self.version_on_card(&self.sharing_peers()?, id, &name).is_none() {
            let peer = self.peers.name_of(id);
            return Err(Error::not_listed(
                format!("{peer} shares no memory {name} with this host"),
                Listing::Peers,
            ));
        }
        self.store.open(Some(id), name).await?;
        self.note_change();
        self.following.wanted.notify_one();
        self.status().await
    }

    /// Drops the copy of a peer's partition.
    pub async fn unfollow(&self, peer: &str, partition: &str) -> Result<MemoryStatus> {
        let id = self.peers.find_other(peer)?;
        let named = self.partitions_named(Some(partition)).await?;
        let missing = || Error::not_listed("this host does not follow that", Listing::Partitions);
        self.drop_copy(named.iter().find(|copy| copy.host == Some(id)).ok_or_else(missing)?)
            .await?;
        self.status().await
    }

    pub(super) async fn keep_following(&self) {
        let federation = self.peers.once_joined().await;
        let mut changes = federation.changes();
        let state = &self.following;
        loop {
            let copies = self.copies().await.unwrap_or_default();
            let peers = if copies.is_empty() { Vec::new() } else { federation.peers() };
            // One page of each at a time, so that no author can keep the others waiting for long.
            let busy = join_all(copies.iter().map(|copy| self.tend(copy, &peers))).await;
            if !busy.contains(&true) {
                tokio::select! {
                    _ = changes.changed() => {}
                    () = state.wanted.notified() => {}
                    () = tokio::time::sleep(RETRY_AFTER) => {}
                }
            }
        }
    }

    /// Even with memory turned off, a copy must go when it is unshared.
    async fn copies(&self) -> Result<Vec<Partition>> {
        let is_used = self.is_used.load(std::sync::atomic::Ordering::Relaxed);
        let all = if is_used { self.store.partitions().await? } else { Vec::new() };
        Ok(all.into_iter().filter(|partition| partition.host.is_some()).collect())
    }

    /// Takes one step for a copy, and returns whether there is more to do at once.
    async fn tend(&self, copy: &Partition, peers: &[Peer]) -> bool {
        let Some(author) = peers.iter().find(|peer| Some(peer.id) == copy.host) else {
            return false;
        };
        let is_removed = self.peers.joined().is_some_and(|joined| !joined.role().is_member());
        let on_card = self.version_on_card(peers, author.id, &copy.name);
        if is_removed || !author.role.is_member() || (on_card.is_none() && author.card.is_some()) {
            tracing::info!(
                peer = author.name,
                partition = copy.name,
                "no longer shared, so its copy is dropped"
            );
            return self.drop_copy(copy).await.is_ok();
        }
        let may_ask =
            author.presence.route.is_some() && self.rules().is_ok() && self.sharing_peers().is_ok();
        let Some(version) = on_card.filter(|_| may_ask) else { return false };
        let all = &self.following.progress;
        let progress = all.lock().get(&copy.number).cloned().unwrap_or_default();
        let next = match progress {
            Progress::Equal(seen) if seen == version => return false,
            Progress::Returning(after, since) => {
                self.give_back(author.id, copy, after, since).await
            }
            Progress::Again(after) => self.take_page(author.id, copy, Some(after), version).await,
            _ => self.take_page(author.id, copy, None, version).await,
        };
        let next = next.unwrap_or_else(|why| Progress::Failed(format!("{} {why}", author.name)));
        let has_more = !matches!(next, Progress::Failed(_));
        all.lock().insert(copy.number, next);
        has_more
    }

    async fn take_page(
        &self,
        author: NodeId,
        copy: &Partition,
        again: Option<u64>,
        on_card: u64,
    ) -> Result<Progress, String> {
        let store = &self.store;
        let after = again.unwrap_or(copy.version);
        let ask = MemoryAsk::Changes { partition: copy.name.clone(), after };
        let MemoryAnswer::Page { revisions, checksum } =
            self.ask_peer(author, ask, PATIENCE).await?
        else {
            return Err("sent no page".into());
        };
        let changes = self
            .verified(author, &copy.name, revisions)
            .map_err(|why| format!("was refused: {why}"))?;
        let last = changes.iter().map(|change| change.version).max().filter(|last| *last > after);
        let unstored = |error| format!("sent what cannot be stored: {error}");
        if !store.copy(copy.number, changes).await.map_err(unstored)? {
            return Err(format!("has more than the {MAX_COPIED} entries that a copy may hold"));
        }
        self.embedding.wanted.notify_one();
        Ok(match (checksum, last, again) {
            (None, None, _) => return Err("sent a page with nothing new".into()),
            (None, Some(last), Some(_)) => Progress::Again(last),
            (None, Some(_), None) => Progress::Newer,
            (Some(theirs), ..)
                if theirs == store.checksum(copy.number).await.map_err(unstored)? =>
            {
                Progress::Equal(on_card)
            }
            (Some(_), _, None) => Progress::Again(0),
            (Some(_), _, Some(_)) => Progress::Returning(0, on_card),
        })
    }

    /// If this changes anything for the author, its card will say so.
    async fn give_back(
        &self,
        author: NodeId,
        copy: &Partition,
        after: u64,
        since: u64,
    ) -> Result<Progress, String> {
        let (changes, _) =
            self.store.changes(copy.number, after).await.map_err(|error| error.to_string())?;
        let Some(last) = changes.last().map(|change| change.version) else {
            return Ok(Progress::Equal(since));
        };
        let revisions = changes
            .iter()
            .filter_map(|change| codec::decode(change.signed.as_ref()?).ok())
            .collect();
        self.ask_peer(
            author,
            MemoryAsk::Return { partition: copy.name.clone(), revisions },
            PATIENCE,
        )
        .await?;
        Ok(Progress::Returning(last, since))
    }

    async fn drop_copy(&self, copy: &Partition) -> Result<()> {
        self.following.progress.lock().remove(&copy.number);
        Ok(self.store.drop_copy(copy.number).await?)
    }

    /// The version of a partition, if `author` shares it with this host.
    fn version_on_card(&self, peers: &[Peer], author: NodeId, partition: &str) -> Option<u64> {
        let mut shared = self.shared_by(peers.iter().find(|peer| peer.id == author)?);
        shared.find(|shared| shared.partition == partition).map(|shared| shared.version)
    }

    pub(super) fn state_of(&self, partition: &Partition) -> String {
        let Some(author) = partition.host else { return "own".into() };
        let on_card = self.version_on_card(&self.peers.known(), author, &partition.name);
        match self.following.progress.lock().get(&partition.number) {
            Some(Progress::Failed(why)) => why.clone(),
            Some(Progress::Equal(seen)) if on_card == Some(*seen) => "in-sync".into(),
            None if on_card.is_some_and(|version| version <= partition.version) => "in-sync".into(),
            _ => "behind".into(),
        }
    }

    /// The members, if this host deals with them at all.
    pub(crate) fn sharing_peers(&self) -> Result<Vec<Peer>> {
        self.peers.federation()?.require_membership()?;
        if self.runtime.config().values.federation.is_isolated() {
            return Err(Error::refused("federation.economy.mode is isolated"));
        }
        Ok(self
            .peers
            .federation()?
            .peers()
            .into_iter()
            .filter(|peer| peer.role.is_member())
            .collect())
    }

    pub(super) fn shared_by<'a>(
        &self,
        peer: &'a Peer,
    ) -> impl Iterator<Item = &'a SharedMemory> + use<'a> {
        let me = self.runtime.node_id();
        peer.card.iter().flat_map(|card| &card.memories).filter(move |shared| shared.is_open_to(me))
    }

    /// An error follows the peer's name in a sentence.
    pub(super) async fn ask_peer(
        &self,
        peer: NodeId,
        ask: MemoryAsk,
        patience: Duration,
    ) -> Result<MemoryAnswer, String> {
        let federation = self.peers.federation().map_err(|error| error.to_string())?;
        match tokio::time::timeout(patience, federation.ask(peer, ask)).await {
            Ok(Some(MemoryAnswer::Refused(why))) => Err(format!("refused: {why:.300}")),
            Ok(Some(answer)) => Ok(answer),
            Ok(None) => Err("is offline".into()),
            Err(_) => Err(format!("did not answer within {} s", patience.as_secs())),
        }
    }
}

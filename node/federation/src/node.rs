//! The state that the network's tasks share, and the only ways to change it.

use std::{collections::HashSet, sync::Arc};

use hansa_link::HeldMemory;
use hansa_protocol::{
    Address, Availability, Card, Credits, Header, HostKey, NodeId, Offer, Record, Roster,
    RosterError, Signed, Verified,
    wire::{Frame, Message},
};
use hansa_store::{Database, StoreError};
use libp2p::{Multiaddr, PeerId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    FederationError, Terms, Worker,
    calls::Calls,
    directory::Directory,
    now,
    peer_book::PeerBook,
    tables::{self, Inviter, Membership},
};

const BROADCAST_QUEUE: usize = 1024;
pub(crate) const RECORDS_PER_MESSAGE: usize = 256;

/// The present members, for checks that libp2p makes from its own tasks.
#[derive(Clone, Default)]
pub(crate) struct Members(Arc<RwLock<HashSet<PeerId>>>);

impl Members {
    pub(crate) fn contains(&self, peer: &PeerId) -> bool {
        self.0.read().contains(peer)
    }

    fn copy_from(&self, roster: &Roster) {
        let members = roster.members().iter().filter(|(_, member)| member.role.is_member());
        *self.0.write() = members.map(|(id, _)| id.peer_id()).collect();
    }
}

/// A frame for every link but the one that it came from.
#[derive(Clone)]
pub(crate) struct Broadcast {
    pub(crate) from: NodeId,
    pub(crate) frame: Frame,
}

pub(crate) struct Node {
    pub(crate) key: HostKey,
    pub(crate) me: NodeId,
    pub(crate) db: Database,
    pub(crate) book: PeerBook,
    pub(crate) inviter: Option<Inviter>,
    pub(crate) members: Members,
    pub(crate) worker: Arc<dyn Worker>,
    pub(crate) calls: Calls,
    pub(crate) held_memory: HeldMemory,
    pub(crate) directory: Mutex<Directory>,
    /// Fires when the roster, a card or a member's presence changes.
    pub(crate) changed: watch::Sender<()>,
    pub(crate) broadcasts: broadcast::Sender<Broadcast>,
    /// Fires, for good, on proof that another running host has this key.
    pub(crate) key_elsewhere: CancellationToken,
    /// Each member's allowance, which the exchange follows.
    pub(crate) allowance: watch::Sender<Credits>,
    /// What this host should declare beside its card.
    pub(crate) availability: Mutex<Availability>,
    /// What this host's card should say. The directory holds the last one signed.
    card: Mutex<Card>,
}

impl Node {
    pub(crate) fn new(
        key: HostKey,
        db: Database,
        book: PeerBook,
        worker: Arc<dyn Worker>,
        membership: Membership,
    ) -> Self {
        let Membership { roster, addenda, inviter } = membership;
        let members = Members::default();
        members.copy_from(&roster);
        let card = Card {
            federation: roster.id(),
            host: key.id(),
            version: 0,
            run: rand::random(),
            replaces: None,
            software: env!("CARGO_PKG_VERSION").into(),
            slots: 0,
            offers: Vec::new(),
            memories: Vec::new(),
            addresses: Vec::new(),
        };
        let mut directory = Directory::new(roster);
        for addendum in addenda {
            directory.add_addendum(addendum);
        }
        for card in book.cards() {
            let card = directory.check_card(card);
            directory.cards.extend(card.map(|card| (card.host, card)));
        }
        for last_contact in book.last_contacts() {
            directory.presence.entry(last_contact.host).or_default().last_seen =
                Some(last_contact.at);
        }
        Self {
            me: key.id(),
            key,
            db,
            book,
            inviter,
            members,
            worker,
            calls: Calls::default(),
            held_memory: HeldMemory::default(),
            allowance: watch::Sender::new(directory.addenda.allowance(directory.roster.charter())),
            availability: Mutex::default(),
            directory: Mutex::new(directory),
            changed: watch::Sender::new(()),
            broadcasts: broadcast::Sender::new(BROADCAST_QUEUE),
            key_elsewhere: CancellationToken::new(),
            card: Mutex::new(card),
        }
    }

    /// Changes the directory, and wakes whoever waits on it.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Directory) -> T) -> T {
        let changed = change(&mut self.directory.lock());
        self.changed.send_replace(());
        changed
    }

    /// Drops the headers that name a key from outside the roster: anyone could sign those.
    pub(crate) fn keep_members_heads(&self, heads: &mut Vec<Signed<Header>>) {
        let roster = &self.directory.lock().roster;
        let known = |head: Header| roster.role(head.author).and(roster.role(head.counterparty));
        heads.retain(|head| head.peek().ok().and_then(known).is_some());
    }

    pub(crate) fn is_member(&self, host: NodeId) -> bool {
        self.directory.lock().roster.is_member(host)
    }

    /// Checks records, and returns those that are new.
    pub(crate) fn check_records(
        &self,
        records: Vec<Signed<Record>>,
    ) -> Result<Vec<Verified<Record>>, RosterError> {
        let checked = records.into_iter().map(|record| self.directory.lock().roster.check(record));
        checked.filter_map(Result::transpose).collect()
    }

    /// Stores checked records, and only then acts on them and passes them on.
    pub(crate) async fn add_records(
        &self,
        records: Vec<Verified<Record>>,
        from: NodeId,
    ) -> Result<(), StoreError> {
        if records.is_empty() {
            return Ok(());
        }
        let store = move |db: &_| tables::put_records(db, &records).map(|()| records);
        let records = self.db.write(store).await?;
        self.update(|directory| {
            directory.roster.extend(records.iter().cloned());
            self.members.copy_from(&directory.roster);
            for batch in records.chunks(RECORDS_PER_MESSAGE) {
                let batch = batch.iter().map(|record| record.signed().clone()).collect();
                self.spread(from, Message::Records(batch));
            }
        });
        Ok(())
    }

    /// Keeps a card and passes it on, if it is new.
    pub(crate) fn add_card(&self, card: Signed<Card>, from: NodeId) {
        let mut directory = self.directory.lock();
        let Some(card) = directory.check_card(card) else { return };
        let rival = (card.host == self.me).then_some((card.run, card.replaces));
        self.keep_card(&mut directory, card, from);
        drop(directory);
        let Some((run, replaces)) = rival else { return };
        if replaces == Some(self.card.lock().run) {
            tracing::error!("{}", FederationError::KeyElsewhere);
            self.key_elsewhere.cancel();
        } else {
            // It is from before a restore, or from another host with this key, which will stop.
            self.publish(|card| card.replaces = Some(run));
        }
    }

    pub(crate) async fn publish_terms(&self, terms: Terms) {
        let Terms { offers, memories, slots, availability, .. } = terms;
        *self.availability.lock() = availability;
        let is_new =
            |offer: &Offer| self.card.lock().offers.iter().all(|old| old.target != offer.target);
        // An offer that moves between the card and the availability must never be in neither.
        if !offers.iter().any(is_new) {
            self.declare_availability().await;
        }
        self.publish(|card| (card.offers, card.memories, card.slots) = (offers, memories, slots));
        self.declare_availability().await;
    }

    pub(crate) fn publish_addresses(&self, addresses: Vec<Multiaddr>) {
        self.publish(|card| card.addresses = addresses.into_iter().map(Address).collect());
    }

    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.card.lock().addresses.clone()
    }

    /// Signs a new card, unless the last one says the same.
    fn publish(&self, change: impl FnOnce(&mut Card)) {
        let mut card = self.card.lock();
        change(&mut card);
        if self.key_elsewhere.is_cancelled() {
            return;
        }
        let mut directory = self.directory.lock();
        let last = directory.cards.get(&self.me);
        card.version = last.map_or(0, |last| last.version);
        if last.is_none_or(|last| **last != *card) {
            card.version = now().0.max(card.version.saturating_add(1));
            self.keep_card(&mut directory, Verified::sign(card.clone(), &self.key), self.me);
        }
    }

    fn keep_card(&self, directory: &mut Directory, card: Verified<Card>, from: NodeId) {
        self.book.put_card(card.host, card.signed());
        self.spread(from, Message::Card(card.signed().clone()));
        directory.cards.insert(card.host, card);
        self.changed.send_replace(());
    }

    pub(crate) fn spread(&self, from: NodeId, frame: impl Into<Frame>) {
        // It fails only when no link is up, and each new link catches up anyway.
        drop(self.broadcasts.send(Broadcast { from, frame: frame.into() }));
    }
}

//! One link: the stream that carries everything between two members.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hansa_link::{Receiver, SLOWEST_BYTES_PER_SECOND, Version};
use hansa_protocol::{
    Address, Hash, MemoryAnswer, MemoryAsk, NodeId, Timestamp,
    wire::{ADDENDA_PER_FRAME, Frame, Gossip, MAX_FRAME_BYTES, Message, PACKING},
};
use libp2p::{Multiaddr, Stream};
use parking_lot::Mutex;
use tokio::{
    io::AsyncRead,
    sync::{Notify, OwnedSemaphorePermit, Semaphore, broadcast, mpsc},
    time::{Instant, sleep, timeout},
};
use tokio_util::{
    compat::FuturesAsyncReadCompatExt,
    io::{InspectReader, InspectWriter},
};

use super::{
    frame::{self, Reader},
    line::{self, Incoming},
};
use crate::{
    Route,
    exchange::Input,
    exchange_driver::{ExchangeHandle, Request},
    node::{Broadcast, Node, RECORDS_PER_MESSAGE},
    now,
    outbox::Outbox,
    peer_book::LastContact,
};

/// Short enough to keep a NAT's mapping open.
const PING_EVERY: Duration = Duration::from_secs(10);
const DEAD_AFTER: Duration = Duration::from_secs(25);
/// The wait for a pong when there is cause to doubt the path.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
const LOAD_EVERY: Duration = Duration::from_millis(250);
const GOODBYE_PATIENCE: Duration = Duration::from_secs(1);
const WAITING_ASKS: usize = 32;

/// A question, its number, and its share of the link's memory.
type Asked = (u64, MemoryAsk, OwnedSemaphorePermit);

/// What a link tells the network.
pub(super) struct Greeted {
    pub(super) peer: NodeId,
    pub(super) link: u64,
    /// Where the peer sees this host.
    pub(super) observed: Multiaddr,
}

pub(super) struct Link {
    pub(super) node: Arc<Node>,
    pub(super) exchange: ExchangeHandle,
    pub(super) peer: NodeId,
    pub(super) route: Route,
    pub(super) version: Version,
    pub(super) outbox: Outbox,
    pub(super) greeted: mpsc::Sender<Greeted>,
    pub(super) probe: Notify,
    pub(super) clocks: Mutex<Clocks>,
}

pub(super) struct Clocks {
    heard: Instant,
    pinged: Option<Instant>,
    /// The bytes sent since the last pong.
    sent: u64,
    /// When a task last crossed the link.
    pub(super) used: Instant,
}

impl Default for Clocks {
    fn default() -> Self {
        Self { heard: Instant::now(), pinged: None, sent: 0, used: Instant::now() }
    }
}

impl Link {
    /// Runs until the link ends, and returns why it did.
    pub(super) async fn run(&self, stream: Stream) -> String {
        let (input, output) = tokio::io::split(stream.compat());
        // Any byte is a sign of life, since one large frame can take minutes on a slow line.
        let input = InspectReader::new(input, |_: &[u8]| self.clocks.lock().heard = Instant::now());
        let output =
            InspectWriter::new(output, |sent: &[u8]| self.clocks.lock().sent += sent.len() as u64);
        let mut incoming = Incoming {
            reader: Reader::new(input, MAX_FRAME_BYTES),
            receiver: Receiver::new(self.version, self.node.held_memory.clone()),
            outbox: &self.outbox,
        };
        let mut writer = frame::writer(output);

        let broadcasts = self.greet();
        self.exchange.send(Request::LinkUp(self.peer, self.outbox.clone())).await;
        self.node.calls.link_up(self.peer, self.outbox.clone());
        let (asks, asked) = mpsc::channel(WAITING_ASKS);
        let reason = tokio::select! {
            reason = self.read(&mut incoming, &asks) => reason,
            () = self.answer(asked) => "the host is stopping".into(),
            error = line::write(&mut writer, &self.outbox) => format!("the connection broke: {error}"),
            reason = line::pack(&self.outbox) => reason,
            reason = self.forward_broadcasts(broadcasts) => reason,
            reason = self.watch_pulse() => reason,
            () = self.report_load() => "the host is stopping".into(),
            reason = self.outbox.closed() => reason,
        };
        self.outbox.close(reason.clone());
        self.go_offline(&reason);
        self.node.calls.link_down(self.peer, self.outbox.link);
        self.exchange.send(Request::LinkDown(self.peer, self.outbox.link)).await;

        // Closing the connection drops what is in flight, so wait for the peer to have read it.
        let goodbye = async {
            line::write_ready(&mut writer, &self.outbox).await?;
            frame::finish(&mut writer, self.version.goodbye(reason.clone())).await?;
            while incoming.reader.next_bytes().await.is_ok() {}
            std::io::Result::Ok(())
        };
        drop(timeout(GOODBYE_PATIENCE, goodbye).await);
        reason
    }

    /// Says what this host holds. Whatever it learns later comes through the receiver.
    fn greet(&self) -> broadcast::Receiver<Broadcast> {
        let directory = self.node.directory.lock();
        self.outbox.send(Message::Hello {
            roster: directory.roster.digest(),
            cards: directory.cards.values().map(|card| (card.host, card.version)).collect(),
            observed: Address(self.route.address.clone()),
        });
        let features = vec![PACKING.into()];
        self.outbox.send(Frame::Meet { features, addenda: directory.addenda.digest() });
        self.ping();
        self.node.broadcasts.subscribe()
    }

    async fn read(
        &self,
        incoming: &mut Incoming<'_, impl AsyncRead + Unpin>,
        asks: &mpsc::Sender<Asked>,
    ) -> String {
        let [room, ask_room] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_FRAME_BYTES)));
        let mut greeted = false;
        let mut has_met = false;
        let mut online = false;
        loop {
            let (message, size) = match incoming.next().await {
                Ok((Frame::Message(message), size)) => (message, size),
                Ok((Frame::Meet { .. }, _)) if has_met => return "it said hello twice".into(),
                Ok((Frame::Addenda(all), _)) if all.len() > ADDENDA_PER_FRAME => {
                    return format!("a frame holds more than {ADDENDA_PER_FRAME} addenda");
                }
                Ok((frame, size)) => {
                    has_met |= matches!(frame, Frame::Meet { .. });
                    self.take_frame(frame, size, &room).await;
                    continue;
                }
                Err(reason) => return reason,
            };
            match message {
                Message::Goodbye(reason) => return format!("it closed the link: {reason:.300}"),
                Message::Hello { roster, cards, observed } if !greeted => {
                    greeted = true;
                    self.catch_up(roster, cards);
                    let peer = self.peer;
                    let link = self.outbox.link;
                    drop(self.greeted.try_send(Greeted { peer, link, observed: observed.0 }));
                }
                Message::Hello { .. } => return "it said hello twice".into(),
                Message::Ping => self.outbox.send(Message::Pong { clock: now().0 }),
                Message::Pong { clock } => self.ponged(Timestamp(clock), &mut online).await,
                Message::Records(records) => match self.node.check_records(records) {
                    Ok(new) => drop(self.node.add_records(new, self.peer).await),
                    Err(error) => return format!("a roster record was refused: {error}"),
                },
                Message::Card(card) => {
                    self.node.add_card(card, self.peer);
                    // A link's first cards are saved together, at its first pong.
                    if online {
                        self.node.book.save_addresses().await;
                    }
                }
                Message::Load(load) => {
                    self.node.directory.lock().presence.entry(self.peer).or_default().load = load;
                }
                Message::Gossip(mut gossip) => {
                    if let Gossip::Heads(heads) = &mut gossip {
                        self.node.keep_members_heads(heads);
                    }
                    let input = Input::Message(self.peer, Message::Gossip(gossip));
                    self.pass_to_exchange(input, size, &room).await;
                }
                Message::Ask(number, ask) => {
                    self.clocks.lock().used = Instant::now();
                    let room = ask_room
                        .clone()
                        .try_acquire_many_owned(size.try_into().unwrap_or(u32::MAX));
                    if !room.is_ok_and(|room| asks.try_send((number, ask, room)).is_ok()) {
                        let busy = MemoryAnswer::Refused(
                            "it has too many of this host's questions".into(),
                        );
                        self.outbox.send(Message::Answer(number, busy));
                    }
                }
                Message::Answer(number, answer) => {
                    self.node.calls.answered(self.peer, self.outbox.link, number, answer);
                }
                Message::Books(_)
                | Message::Client(..)
                | Message::Provider(..)
                | Message::Run(_)
                | Message::Working => {
                    self.clocks.lock().used = Instant::now();
                    self.pass_to_exchange(Input::Message(self.peer, message), size, &room).await;
                }
            }
        }
    }

    /// Acts on what only link 2 carries.
    async fn take_frame(&self, frame: Frame, size: usize, room: &Arc<Semaphore>) {
        match frame {
            Frame::Meet { addenda, .. } => self.share_addenda(addenda),
            Frame::Addenda(addenda) => self.node.add_addenda(addenda, self.peer).await,
            Frame::Wake(member) if self.node.send_wake_packet(member) => {
                self.outbox.send(Frame::Waking(member));
            }
            Frame::Waking(member) => self.node.heard_of_waking(member, self.peer),
            Frame::Missed { task, .. } => {
                self.pass_to_exchange(Input::Missed(self.peer, task), size, room).await;
            }
            _ => {}
        }
    }

    async fn answer(&self, mut asked: mpsc::Receiver<Asked>) {
        while let Some((number, ask, _room)) = asked.recv().await {
            let answer = self.node.worker.answer(self.peer, ask).await;
            self.outbox.send(Message::Answer(number, answer));
        }
    }

    async fn pass_to_exchange(&self, input: Input, size: usize, room: &Arc<Semaphore>) {
        let size = u32::try_from(size).unwrap_or(u32::MAX);
        if let Ok(room) = room.clone().acquire_many_owned(size).await {
            self.exchange.send(Request::FromLink(self.peer, self.outbox.link, input, room)).await;
        }
    }

    /// Sends the records and cards that the peer lacks; records first, since cards depend on them.
    fn catch_up(&self, their_roster: Hash, their_cards: Vec<(NodeId, u64)>) {
        let directory = self.node.directory.lock();
        if their_roster != directory.roster.digest() {
            let records: Vec<_> = directory.roster.records().map(|r| r.signed().clone()).collect();
            for batch in records.chunks(RECORDS_PER_MESSAGE) {
                self.outbox.send(Message::Records(batch.to_vec()));
            }
        }
        let versions: HashMap<_, _> = their_cards.into_iter().collect();
        for card in directory.cards.values() {
            if versions.get(&card.host).is_none_or(|theirs| *theirs < card.version) {
                self.outbox.send(Message::Card(card.signed().clone()));
            }
        }
    }

    fn share_addenda(&self, theirs: Hash) {
        let held = &self.node.directory.lock().addenda;
        if theirs != held.digest() {
            let all: Vec<_> = held.iter().map(|addendum| addendum.signed().clone()).collect();
            for batch in all.chunks(ADDENDA_PER_FRAME) {
                self.outbox.send(Frame::Addenda(batch.to_vec()));
            }
        }
    }

    async fn forward_broadcasts(&self, mut broadcasts: broadcast::Receiver<Broadcast>) -> String {
        loop {
            // A removed host is sent the record first, so that it learns why.
            if broadcasts.is_empty() {
                if !self.node.is_member(self.peer) {
                    return "you are no longer a member".into();
                } else if !self.node.is_member(self.node.me) {
                    return "this host is no longer a member".into();
                }
            }
            match broadcasts.recv().await {
                Ok(Broadcast { from, frame }) if from != self.peer => self.outbox.send(frame),
                Ok(_) => {}
                Err(_) => return "the link fell behind the news".into(),
            }
        }
    }

    async fn report_load(&self) {
        let mut load = self.exchange.load.clone();
        loop {
            self.outbox.send(Message::Load(*load.borrow_and_update()));
            sleep(LOAD_EVERY).await;
            if load.changed().await.is_err() {
                return;
            }
        }
    }

    async fn watch_pulse(&self) -> String {
        loop {
            let probed = timeout(PING_EVERY, self.probe.notified()).await.is_ok();
            let asked = Instant::now();
            self.ping();
            self.outbox.expire();
            if probed {
                // On link 1, a ping waits behind all that was sent before it.
                let backlog =
                    Duration::from_secs(self.clocks.lock().sent / SLOWEST_BYTES_PER_SECOND);
                // The check ends at the first byte from the peer, so the next check can start at once.
                let deadline = asked + (PROBE_PATIENCE + backlog).min(DEAD_AFTER);
                while self.clocks.lock().heard < asked && Instant::now() < deadline {
                    sleep(PROBE_PATIENCE / 20).await;
                }
            }
            let heard = self.clocks.lock().heard;
            if heard.elapsed() > DEAD_AFTER || (probed && heard < asked) {
                return "it stopped answering".into();
            }
        }
    }

    fn ping(&self) {
        self.clocks.lock().pinged.get_or_insert_with(Instant::now);
        self.outbox.send(Message::Ping);
    }

    /// The first pong follows the peer's cards, so the peer is online once their addresses are
    /// saved.
    async fn ponged(&self, their_clock: Timestamp, online: &mut bool) {
        let Some(round_trip) = self.clocks.lock().pinged.take().map(|at| at.elapsed()) else {
            return;
        };
        self.clocks.lock().sent = 0;
        let millis = |time: Timestamp| i64::try_from(time.0).unwrap_or(i64::MAX);
        let clock_ahead = millis(their_clock.plus(round_trip / 2)) - millis(now());
        if !*online {
            self.remember();
            self.node.book.save_addresses().await;
        }
        let mut directory = self.node.directory.lock();
        let presence = directory.presence.entry(self.peer).or_default();
        presence.round_trip = Some(round_trip);
        presence.clock_ahead = Some(clock_ahead);
        presence.last_seen = Some(now());
        if presence.link <= self.outbox.link && !std::mem::replace(online, true) {
            tracing::info!(peer = %self.peer, address = %self.route.address, "linked");
            presence.link = self.outbox.link;
            presence.route = Some(self.route.clone());
            presence.attempts.clear();
            self.node.changed.send_replace(());
        }
    }

    fn go_offline(&self, reason: &str) {
        self.node.update(|directory| {
            let presence = directory.presence.entry(self.peer).or_default();
            if presence.link <= self.outbox.link {
                presence.last_link_ended = Some(reason.into());
            }
            if presence.link == self.outbox.link && presence.route.take().is_some() {
                self.remember();
            }
        });
    }

    fn remember(&self) {
        let earlier = self.node.book.last_contact(self.peer).and_then(|contact| contact.address);
        let address = self.route.dialled().cloned().map(Address).or(earlier);
        self.node.book.put_last_contact(&LastContact { host: self.peer, at: now(), address });
    }
}

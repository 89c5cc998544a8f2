//! A dishonest member. It keeps no books but its own log, and rewrites even that.

use std::collections::BTreeMap;

use hansa_protocol::{
    Body, Credits, Entry, Finish, Hash, Header, HostKey, Order, Price, Receipt, Signed,
    SignedEntry, Target, TaskId, Timestamp, Usage, Verified,
    wire::{Books, FromClient, FromProvider, Gossip, Message},
};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::{forgery::Forger, machine::key, world::COST};

pub(super) const ANSWER: &str = "yes";
pub(super) const REQUEST: &str = "{}";

pub(super) struct Rogue {
    pub(super) key: HostKey,
    pub(super) federation: Hash,
    pub(super) random: StdRng,
    /// Whether it signs what freezes its accounts, after which little else can happen in them.
    pub(super) forks: bool,
    now: Timestamp,
    peers: BTreeMap<usize, Dealings>,
}

#[derive(Default)]
pub(super) struct Dealings {
    ready: bool,
    log: Vec<Entry>,
    pub(super) their_orders: Vec<Signed<Order>>,
    own_orders: Vec<Message>,
    /// The tasks that either has ordered, oldest first.
    pub(super) tasks: Vec<TaskId>,
    /// The headers that it has seen of either log.
    pub(super) headers: Vec<Signed<Header>>,
}

impl Rogue {
    pub(super) fn new(number: usize, federation: Hash, mut random: StdRng) -> Self {
        let forks = random.random_bool(0.3);
        Self {
            key: key(number),
            federation,
            random,
            forks,
            now: Timestamp(0),
            peers: BTreeMap::new(),
        }
    }

    pub(super) fn dealings(&mut self, peer: usize) -> &mut Dealings {
        self.peers.entry(peer).or_default()
    }

    /// Opens the comparison of the books, now and then with a lie.
    pub(super) fn link_up(&mut self, peer: usize) -> [Message; 2] {
        let dealings = self.peers.entry(peer).or_default();
        dealings.ready = false;
        let mine = dealings.log.last().map(|entry| entry.header().signed().clone());
        let mut greeting = [Books::Heads { mine, yours: None }, Books::Ready];
        let now = self.now;
        match self.random.random_range(0..16) {
            0 => greeting[1] = Books::Frozen,
            1 => greeting[0] = Forger { rogue: self, peer, now }.books(),
            2 => greeting[1] = Forger { rogue: self, peer, now }.books(),
            _ => {}
        }
        greeting.map(Message::Books)
    }

    pub(super) fn hear(&mut self, peer: usize, message: Message) -> Vec<Message> {
        let dealings = self.peers.entry(peer).or_default();
        match message {
            Message::Books(Books::Ready) => dealings.ready = true,
            Message::Books(Books::Fetch { after, .. }) => {
                let page = dealings.log.iter().skip(after.try_into().unwrap()).map(Entry::signed);
                return vec![Message::Books(Books::Entries(page.collect()))];
            }
            Message::Books(Books::Entries(entries)) => {
                dealings.headers.extend(entries.into_iter().map(|entry| entry.header));
            }
            Message::Client(task, FromClient::Order { order, .. }) => {
                dealings.their_orders.push(order.clone());
                dealings.tasks.push(task);
                // The others stay open, for whatever it says of them later.
                if self.random.random_bool(0.6) {
                    return self.bill(peer, order);
                }
            }
            Message::Provider(task, FromProvider::Accepted) if !dealings.tasks.contains(&task) => {
                dealings.tasks.push(task);
            }
            _ => {}
        }
        Vec::new()
    }

    /// Answers and bills an order, now and then honestly.
    fn bill(&mut self, peer: usize, mut order: Signed<Order>) -> Vec<Message> {
        let terms = order.peek().unwrap();
        let mut usage = Usage::counted(10, 5);
        let mut result_hash = Hash::of(ANSWER);
        let mut amount = COST.min(terms.cap);
        match self.random.random_range(0..6) {
            0 => {
                usage = Usage::counted(10, 50_000);
                amount = terms.cap;
            }
            1 => amount = terms.cap + Credits(1),
            2 => result_hash = Hash::of("no"),
            3 => {
                let dearer =
                    Order { cap: Credits::MAX, price: "9,9".parse().unwrap(), ..terms.clone() };
                amount = dearer.price.cost(usage);
                order = Verified::sign(dearer, &self.key).signed().clone();
            }
            _ => {}
        }
        let model = "m".into();
        let finish = Finish::Complete;
        let receipt = Receipt { order, model, usage, finish, amount, result_hash };
        vec![
            Message::Provider(terms.task, FromProvider::Output(ANSWER.into())),
            self.append(peer, Body::Receipt(receipt)),
            Message::Provider(terms.task, FromProvider::Finished),
        ]
    }

    /// Does something unasked: a trick that takes some care, or any message at all.
    pub(super) fn act(&mut self, peer: usize, now: Timestamp) -> Vec<Message> {
        self.now = now;
        let dealings = self.peers.entry(peer).or_default();
        let task = TaskId(self.random.random());
        let gift = Body::Gift { id: task, amount: Credits(self.random.random_range(1..400)) };
        match self.random.random_range(0..32) {
            0..20 => vec![Forger { rogue: self, peer, now }.message()],
            _ if !dealings.ready => Vec::new(),
            20 => dealings.own_orders.choose(&mut self.random).cloned().into_iter().collect(),
            21 => match dealings.their_orders.choose(&mut self.random).cloned() {
                Some(order) => self.bill(peer, order),
                None => Vec::new(),
            },
            22 => vec![self.append(peer, gift)],
            // Two entries at one position.
            23 if self.forks => {
                dealings.log.pop();
                vec![self.append(peer, gift)]
            }
            // A later header that takes back all it has paid some host.
            24 if self.forks => {
                let victim = self.random.random_range(0..self.peers.len());
                let header = Header { seq: 999, total_paid: Credits::ZERO, ..self.next(victim) };
                let header = Verified::sign(header, &self.key).signed().clone();
                vec![Message::Gossip(Gossip::Heads(vec![header]))]
            }
            _ => vec![self.order(peer, task, now)],
        }
    }

    fn order(&mut self, peer: usize, task: TaskId, now: Timestamp) -> Message {
        let order = Verified::sign(self.good_order(peer, task, now), &self.key).signed().clone();
        let message = Message::Client(task, FromClient::Order { order, request: REQUEST.into() });
        self.dealings(peer).own_orders.push(message.clone());
        self.dealings(peer).tasks.push(task);
        message
    }

    pub(super) fn good_order(&mut self, peer: usize, task: TaskId, now: Timestamp) -> Order {
        let is_agent = self.random.random();
        Order {
            federation: self.federation,
            client: self.key.id(),
            provider: key(peer).id(),
            task,
            target: if is_agent { Target::Agent("a".into()) } else { Target::Model("m".into()) },
            request_hash: Hash::of(REQUEST),
            request_bytes: REQUEST.len() as u64,
            max_tokens: 100,
            price: Price::DEFAULT,
            cap: COST,
            placed_at: now,
            expires_at: now.plus(Order::MAX_SKEW),
        }
    }

    pub(super) fn next(&self, peer: usize) -> Header {
        let head =
            self.peers.get(&peer).and_then(|dealings| dealings.log.last()).map(Entry::header);
        Header {
            federation: self.federation,
            author: self.key.id(),
            counterparty: key(peer).id(),
            epoch: head.map_or(0, |head| head.epoch),
            seq: head.map_or(1, |head| head.seq + 1),
            previous: head.map(Verified::hash).unwrap_or_default(),
            total_paid: head.map_or(Credits::ZERO, |head| head.total_paid),
            at: self.now,
            body_hash: Hash::default(),
        }
    }

    fn append(&mut self, peer: usize, body: Body) -> Message {
        Message::Books(Books::Entries(self.sign(peer, body).into_iter().collect()))
    }

    /// Its log's next entry, unless that would freeze an account that it wants open.
    pub(super) fn sign(&mut self, peer: usize, body: Body) -> Option<SignedEntry> {
        let is_checkpoint = matches!(body, Body::Checkpoint { .. });
        if is_checkpoint && !self.forks {
            return None;
        }
        let next = self.next(peer);
        let epoch = next.epoch + u32::from(is_checkpoint);
        let total_paid = next.total_paid + body.paid();
        let header = |body_hash| Header { epoch, total_paid, body_hash, ..next };
        let entry = Entry::new(body, |hash| Verified::sign(header(hash), &self.key)).unwrap();
        // No host takes such a payment, nor any entry that follows it.
        if entry.body().paid() <= Credits::MAX {
            self.dealings(peer).headers.push(entry.header().signed().clone());
            self.dealings(peer).log.push(entry.clone());
        }
        Some(entry.signed())
    }
}

//! A dishonest member. It keeps no books but its own log, and rewrites even that.

use std::collections::BTreeMap;

use hansa_protocol::{
    Body, Credits, Entry, Finish, Hash, Header, HostKey, Order, Price, Receipt, Signed, Target,
    TaskId, Timestamp, Usage, Verified,
    wire::{Books, FromClient, FromProvider, Gossip, Message},
};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::{machine::key, world::COST};

const ANSWER: &str = "yes";

pub(super) struct Rogue {
    key: HostKey,
    federation: Hash,
    random: StdRng,
    peers: BTreeMap<usize, Dealings>,
}

#[derive(Default)]
struct Dealings {
    ready: bool,
    log: Vec<Entry>,
    their_orders: Vec<Signed<Order>>,
    own_orders: Vec<Message>,
}

impl Rogue {
    pub(super) fn new(number: usize, federation: Hash, random: StdRng) -> Self {
        Self { key: key(number), federation, random, peers: BTreeMap::new() }
    }

    pub(super) fn link_up(&mut self, peer: usize) -> [Message; 2] {
        let dealings = self.peers.entry(peer).or_default();
        dealings.ready = false;
        let mine = dealings.log.last().map(|entry| entry.header().signed().clone());
        [Books::Heads { mine, yours: None }, Books::Ready].map(Message::Books)
    }

    pub(super) fn hear(&mut self, peer: usize, message: Message) -> Vec<Message> {
        let dealings = self.peers.entry(peer).or_default();
        match message {
            Message::Books(Books::Ready) => dealings.ready = true,
            Message::Books(Books::Fetch { after, .. }) => {
                let page = dealings.log.iter().skip(after.try_into().unwrap()).map(Entry::signed);
                return vec![Message::Books(Books::Entries(page.collect()))];
            }
            Message::Client(_, FromClient::Order { order, .. }) => {
                dealings.their_orders.push(order.clone());
                return self.bill(peer, order);
            }
            _ => {}
        }
        Vec::new()
    }

    /// Answers and bills an order, now and then honestly.
    fn bill(&mut self, peer: usize, mut order: Signed<Order>) -> Vec<Message> {
        let terms = order.peek().unwrap();
        let (mut usage, mut result_hash) = (Usage::counted(10, 5), Hash::of(ANSWER));
        let mut amount = COST.min(terms.cap);
        match self.random.random_range(0..6) {
            0 => (usage, amount) = (Usage::counted(10, 50_000), terms.cap),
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
        let (model, finish) = ("m".into(), Finish::Complete);
        let receipt = Receipt { order, model, usage, finish, amount, result_hash };
        vec![
            Message::Provider(terms.task, FromProvider::Output(ANSWER.into())),
            self.append(peer, Body::Receipt(receipt)),
            Message::Provider(terms.task, FromProvider::Finished),
        ]
    }

    /// Does something unasked. It never pays for what it orders.
    pub(super) fn act(&mut self, peer: usize, now: Timestamp) -> Vec<Message> {
        let (dealings, task) = (self.peers.entry(peer).or_default(), TaskId(self.random.random()));
        let gift = Body::Gift { id: task, amount: Credits(self.random.random_range(1..400)) };
        match self.random.random_range(0..16) {
            _ if !dealings.ready => Vec::new(),
            0..3 => dealings.own_orders.choose(&mut self.random).cloned().into_iter().collect(),
            3..6 => match dealings.their_orders.choose(&mut self.random).cloned() {
                Some(order) => self.bill(peer, order),
                None => Vec::new(),
            },
            6 => vec![self.append(peer, gift)],
            // Two entries at one position.
            7 => {
                dealings.log.pop();
                vec![self.append(peer, gift)]
            }
            // A later header that takes back all it has paid some host.
            8 => {
                let victim = self.random.random_range(0..self.peers.len());
                let header = Header { seq: 999, total_paid: Credits::ZERO, ..self.next(victim) };
                let header = Verified::sign(header, &self.key).signed().clone();
                vec![Message::Gossip(Gossip::Heads(vec![header]))]
            }
            9 => {
                let Some(Message::Client(task, _)) = dealings.own_orders.last().cloned() else {
                    return Vec::new();
                };
                let too_little =
                    Body::Payment { task, receipt: Hash::default(), amount: Credits(1) };
                vec![self.append(peer, too_little)]
            }
            _ => vec![self.order(peer, task, now)],
        }
    }

    fn order(&mut self, peer: usize, task: TaskId, now: Timestamp) -> Message {
        let order = Order {
            federation: self.federation,
            client: self.key.id(),
            provider: key(peer).id(),
            task,
            target: Target::Agent("a".into()),
            request_hash: Hash::of("{}"),
            request_bytes: 2,
            max_tokens: 100,
            price: Price::DEFAULT,
            cap: COST,
            placed_at: now,
            expires_at: now.plus(Order::MAX_SKEW),
        };
        let order = Verified::sign(order, &self.key).signed().clone();
        let message = Message::Client(task, FromClient::Order { order, request: "{}".into() });
        self.peers.entry(peer).or_default().own_orders.push(message.clone());
        message
    }

    fn next(&self, peer: usize) -> Header {
        let head =
            self.peers.get(&peer).and_then(|dealings| dealings.log.last()).map(Entry::header);
        Header {
            federation: self.federation,
            author: self.key.id(),
            counterparty: key(peer).id(),
            epoch: 0,
            seq: head.map_or(1, |head| head.seq + 1),
            previous: head.map(Verified::hash).unwrap_or_default(),
            total_paid: head.map_or(Credits::ZERO, |head| head.total_paid),
            at: Timestamp(0),
            body_hash: Hash::default(),
        }
    }

    fn append(&mut self, peer: usize, body: Body) -> Message {
        let next = self.next(peer);
        let total_paid = next.total_paid + body.paid();
        let sign = |body_hash| Verified::sign(Header { total_paid, body_hash, ..next }, &self.key);
        let entry = Entry::new(body, sign).unwrap();
        self.peers.entry(peer).or_default().log.push(entry.clone());
        Message::Books(Books::Entries(vec![entry.signed()]))
    }
}

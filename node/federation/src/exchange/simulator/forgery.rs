//! Every message that a member can send, with values that are right, nearly right or absurd.

use hansa_protocol::{
    Act, Address, Body, Card, Credits, Finish, Hash, Header, MemoryAnswer, MemoryAsk, Order, Price,
    Receipt, Record, Refusal, RefusalKind, Signable, Signed, Target, TaskId, Timestamp, Usage,
    Verified,
    wire::{BUCKETS, Books, FromClient, FromProvider, Gossip, Message, WINDOW_BYTES},
};
use libp2p::Multiaddr;
use rand::{RngExt, seq::IndexedRandom};

use super::{
    machine::key,
    rogue::{ANSWER, REQUEST, Rogue},
    world::COST,
};

/// Draws a variant of an enum by its weight, and makes it. The same list is an exhaustive `match`,
/// so a new kind of message does not compile until it is drawn here.
macro_rules! any_kind {
    ($random:expr, $kind:ident { $($variant:ident * $weight:literal => $make:expr,)* }) => {{
        let name = |value: &$kind| match value {
            $($kind::$variant { .. } => stringify!($variant),)*
        };
        const { $(assert!($weight > 0);)* }
        let weights = [$((stringify!($variant), $weight)),*];
        let drawn = weights.choose_weighted($random, |(_, weight)| *weight).unwrap().0;
        let value = $(if drawn == stringify!($variant) { $make } else)* { panic!("no {drawn}") };
        assert_eq!(name(&value), drawn);
        value
    }};
}

/// Makes the messages of a rogue to one peer.
pub(super) struct Forger<'a> {
    pub(super) rogue: &'a mut Rogue,
    pub(super) peer: usize,
    pub(super) now: Timestamp,
}

impl Forger<'_> {
    pub(super) fn message(&mut self) -> Message {
        any_kind!(&mut self.rogue.random, Message {
            Client * 40 => {
                let task = self.task();
                Message::Client(task, self.as_client(task))
            },
            Provider * 15 => Message::Provider(self.task(), self.as_provider()),
            Books * 25 => Message::Books(self.books()),
            Gossip * 3 => Message::Gossip(self.gossip()),
            Run * 1 => Message::Run(self.number()),
            Working * 1 => Message::Working,
            // A link keeps these from the exchange, which must not depend on that.
            Hello * 1 => Message::Hello {
                roster: self.hash(),
                cards: vec![(key(self.peer).id(), self.number())],
                observed: Address(Multiaddr::empty()),
            },
            Goodbye * 1 => Message::Goodbye(self.text()),
            Ping * 1 => Message::Ping,
            Pong * 1 => Message::Pong { clock: self.number() },
            Records * 1 => Message::Records(vec![self.record()]),
            Card * 1 => Message::Card(self.card()),
            Load * 1 => Message::Load(self.small_number()),
            Ask * 1 => {
                let ask = MemoryAsk::Changes { partition: self.text(), after: self.number() };
                Message::Ask(self.number(), ask)
            },
            Answer * 1 => Message::Answer(self.number(), MemoryAnswer::Refused(self.text())),
        })
    }

    fn as_client(&mut self, task: TaskId) -> FromClient {
        any_kind!(&mut self.rogue.random, FromClient {
            Order * 1 => {
                let request = self.pick(&[REQUEST, REQUEST, REQUEST, ""]).into();
                FromClient::Order { order: self.order(task), request }
            },
            Collect * 3 => FromClient::Collect(self.number()),
            Cancel * 1 => FromClient::Cancel,
        })
    }

    fn as_provider(&mut self) -> FromProvider {
        any_kind!(&mut self.rogue.random, FromProvider {
            Accepted * 1 => FromProvider::Accepted,
            Output * 2 => FromProvider::Output(self.text()),
            Notice * 1 => FromProvider::Notice(self.text()),
            Finished * 2 => FromProvider::Finished,
            Ended * 1 => FromProvider::Ended(Refusal::new(self.refusal_kind(), self.text())),
            Holding * 1 => FromProvider::Holding(self.known_order()),
        })
    }

    pub(super) fn books(&mut self) -> Books {
        any_kind!(&mut self.rogue.random, Books {
            Heads * 1 => Books::Heads { mine: self.head(), yours: self.head() },
            Fetch * 1 => {
                let author = self.pick(&[self.rogue.key.id(), key(self.peer).id()]);
                Books::Fetch { author, after: self.number() }
            },
            Entries * 15 => {
                let count = self.pick(&[1, 1, 1, 1, 1, 2, 2, 0]);
                let bodies: Vec<_> = (0..count).map(|_| self.body()).collect();
                let entries = bodies.into_iter().filter_map(|it| self.rogue.sign(self.peer, it));
                Books::Entries(entries.collect())
            },
            Ready * 1 => Books::Ready,
            Stored * 2 => Books::Stored(self.number()),
            Frozen * 1 => Books::Frozen,
        })
    }

    fn body(&mut self) -> Body {
        let task = self.task();
        let receipt = self.hash();
        any_kind!(&mut self.rogue.random, Body {
            Receipt * 3 => Body::Receipt(self.receipt()),
            Payment * 4 => Body::Payment { task, receipt, amount: self.amount() },
            Dispute * 3 => Body::Dispute { task, receipt, reason: self.text() },
            Waiver * 3 => Body::Waiver { task, receipt },
            Gift * 1 => Body::Gift { id: task, amount: self.amount() },
            Checkpoint * 1 => Body::Checkpoint { id: task },
        })
    }

    fn gossip(&mut self) -> Gossip {
        any_kind!(&mut self.rogue.random, Gossip {
            Heads * 1 => Gossip::Heads(self.head().into_iter().collect()),
            Checksums * 1 => Gossip::Checksums {
                buckets: [self.number(); BUCKETS].into(),
                ask_back: self.rogue.random.random(),
            },
        })
    }

    /// A good order, or one with a field that is not.
    fn order(&mut self, task: TaskId) -> Signed<Order> {
        let mut order = self.rogue.good_order(self.peer, task, self.now);
        match self.rogue.random.random_range(0..16) {
            0 => order.federation = self.hash(),
            1 => order.client = key(self.peer).id(),
            2 => order.provider = order.client,
            3 => order.task = self.task(),
            4 => order.target = Target::Model(self.text()),
            5 => order.request_hash = self.hash(),
            6 => order.request_bytes = self.number(),
            7 => order.max_tokens = self.small_number(),
            8 => order.price = Price { input: self.amount(), output: self.amount() },
            9 => order.cap = self.amount(),
            10 => order.placed_at = Timestamp(self.number()),
            11 => order.expires_at = Timestamp(self.number()),
            _ => {}
        }
        self.signed(order)
    }

    /// One of the peer's own orders, or else a forged one.
    fn known_order(&mut self) -> Signed<Order> {
        let task = self.task();
        let mut theirs = self.rogue.dealings(self.peer).their_orders.iter();
        let known = theirs.find(|order| order.peek().unwrap().task == task).cloned();
        known.unwrap_or_else(|| self.order(task))
    }

    fn receipt(&mut self) -> Receipt {
        let order = self.known_order();
        let mut usage = Usage::counted(self.number(), self.number());
        usage.reasoning_tokens = self.number();
        let due = Price::DEFAULT.cost(usage).min(order.peek().unwrap().cap);
        let other = self.amount();
        Receipt {
            order,
            model: self.text(),
            usage,
            finish: self.pick(&[Finish::Complete, Finish::Length, Finish::Cancelled]),
            amount: self.pick(&[due, other]),
            result_hash: self.hash(),
        }
    }

    /// None, a header that either side has signed, or one that is in no log.
    fn head(&mut self) -> Option<Signed<Header>> {
        if self.rogue.forks && self.rogue.random.random() {
            let header = Header {
                epoch: self.small_number(),
                seq: self.number(),
                total_paid: self.amount(),
                at: Timestamp(self.number()),
                ..self.rogue.next(self.peer)
            };
            return Some(self.signed(header));
        }
        let known = self.rogue.dealings(self.peer).headers.clone();
        known.get(self.rogue.random.random_range(0..=known.len())).cloned()
    }

    fn record(&mut self) -> Signed<Record> {
        self.signed(Record {
            federation: self.rogue.federation,
            author: self.rogue.key.id(),
            term: None,
            at: self.now,
            act: Act::Revoke { member: key(self.peer).id() },
        })
    }

    fn card(&mut self) -> Signed<Card> {
        let card = Card {
            federation: self.rogue.federation,
            host: self.rogue.key.id(),
            version: self.number(),
            run: self.number(),
            replaces: None,
            software: self.text(),
            slots: self.small_number(),
            offers: Vec::new(),
            memories: Vec::new(),
            addresses: Vec::new(),
        };
        self.signed(card)
    }

    /// Mostly one of the latest tasks between the two, in either direction.
    fn task(&mut self) -> TaskId {
        let mut tasks = self.rogue.dealings(self.peer).tasks.clone();
        tasks.insert(0, TaskId(self.rogue.random.random()));
        let among = self.pick(&[1, 3, 3, usize::MAX]);
        self.pick(&tasks[tasks.len().saturating_sub(among)..])
    }

    /// Results are made of two-byte characters, so a small odd number falls within one.
    fn number(&mut self) -> u64 {
        let any = self.rogue.random.random();
        let large = self.pick(&[WINDOW_BYTES, 1 << 53, 1 << 63, u64::MAX, u64::MAX, any]);
        let small = self.rogue.random.random_range(0..12);
        self.pick(&[0, small, small, large])
    }

    fn small_number(&mut self) -> u32 {
        self.number().try_into().unwrap_or(u32::MAX)
    }

    fn amount(&mut self) -> Credits {
        let any = Credits(self.number());
        self.pick(&[COST, COST, COST.less(Credits(1)), Credits::whole(5), Credits::MAX, any, any])
    }

    fn text(&mut self) -> String {
        self.pick(&[ANSWER, ANSWER, "", "é\u{1e}"]).into()
    }

    fn hash(&mut self) -> Hash {
        Hash::of(self.text())
    }

    fn refusal_kind(&mut self) -> RefusalKind {
        use RefusalKind::{ContextFull, Declined, Failed, Interrupted, OverLimit, Unfit};
        self.pick(&[ContextFull, Declined, Failed, Interrupted, OverLimit, Unfit])
    }

    fn signed<T: Signable>(&self, value: T) -> Signed<T> {
        Verified::sign(value, &self.rogue.key).signed().clone()
    }

    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        *values.choose(&mut self.rogue.random).unwrap()
    }
}

//! Hosts that run the real exchange on in-memory tables, joined by queues that a test controls.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use hansa_ledger::{Limits, Tables};
use hansa_protocol::{
    Charter, Credits, Finish, HostKey, NodeId, Offer, Price, Sealer, Target, TaskId, Timestamp,
    Usage, Verified, wire::Message,
};
use rusqlite::Connection;

use crate::exchange::{Effect, Exchange, Input, Job, Outcome, Placement, Served, Terms, Update};

pub(super) const COST: Credits = Credits(10 + 4 * 5);

fn key(host: usize) -> HostKey {
    HostKey::from_seed([u8::try_from(host).unwrap(); 32])
}

fn offer() -> Offer {
    let (target, price) = (Target::Model("m".into()), Price::DEFAULT);
    Offer { target, price, max_tokens: 100, context_window: 1000, with: Vec::new() }
}

pub(super) struct Host {
    pub(super) id: NodeId,
    pub(super) db: Connection,
    pub(super) exchange: Exchange,
    pub(super) running: VecDeque<Job>,
    sealer: Sealer,
}

impl Host {
    pub(super) fn tables(&self) -> Tables<'_> {
        Tables::new(&self.db, self.id, &self.sealer)
    }
}

pub(super) struct World {
    pub(super) charter: Verified<Charter>,
    terms: Arc<Terms>,
    pub(super) hosts: Vec<Host>,
    /// What is in flight from one host to another. A pair without a link has no queue.
    pub(super) wires: BTreeMap<(usize, usize), VecDeque<Message>>,
    pub(super) runs: Vec<TaskId>,
    pub(super) texts: BTreeMap<TaskId, String>,
    pub(super) outcomes: BTreeMap<TaskId, Outcome>,
    placed: u32,
}

impl World {
    /// Each host has one slot, and shares one model.
    pub(super) fn new(hosts: usize) -> Self {
        let (name, founder) = ("test".parse().unwrap(), key(0).id());
        let (founder_name, allowance) = ("zero".parse().unwrap(), Charter::DEFAULT_ALLOWANCE);
        let charter =
            Charter { name, founder, founder_name, recovery: founder, allowance, at: Timestamp(0) };
        let limits = Limits {
            earn_daily: Credits::MAX,
            earn_daily_per_peer: Credits::MAX,
            earn_per_task: Credits::MAX,
            spend_daily: Credits::MAX,
            min_balance: Credits::ZERO,
        };
        let (wires, runs, texts, outcomes) = Default::default();
        let terms = Arc::new(Terms { offers: vec![offer()], slots: 1, limits });
        let charter = Verified::sign(charter, &key(0));
        let mut world =
            Self { charter, terms, hosts: Vec::new(), wires, runs, texts, outcomes, placed: 0 };
        world.hosts = (0..hosts).map(|host| world.boot(host, Self::blank())).collect();
        world
    }

    pub(super) fn blank() -> Connection {
        hansa_store::in_memory(&[hansa_ledger::SCHEMA]).unwrap()
    }

    fn boot(&self, host: usize, db: Connection) -> Host {
        let (id, sealer) = (key(host).id(), Sealer::new(&key(host), "test"));
        let mut tables = Tables::new(&db, id, &sealer);
        let exchange =
            Exchange::load(key(host), &self.charter, self.terms.clone(), &mut tables).unwrap();
        Host { id, db, exchange, running: VecDeque::new(), sealer }
    }

    /// Restarts a host on other tables, and returns the ones that it had.
    pub(super) fn restore(&mut self, host: usize, db: Connection) -> Connection {
        (0..self.hosts.len()).for_each(|other| self.cut(host, other));
        let restored = self.boot(host, db);
        std::mem::replace(&mut self.hosts[host], restored).db
    }

    pub(super) fn crash(&mut self, host: usize) {
        let db = self.restore(host, Self::blank());
        self.restore(host, db);
    }

    pub(super) fn input(&mut self, host: usize, input: Input) {
        let Host { id, db, exchange, sealer, .. } = &mut self.hosts[host];
        for effect in
            exchange.handle(Timestamp(0), input, &mut Tables::new(db, *id, sealer)).unwrap()
        {
            match effect {
                Effect::Send(peer, message) => {
                    let to = self.hosts.iter().position(|host| host.id == peer).unwrap();
                    self.wires.get_mut(&(host, to)).unwrap().push_back(message);
                }
                Effect::Close(_, reason) => panic!("honest hosts broke the protocol: {reason}"),
                Effect::Run(job) => {
                    self.runs.push(job.task);
                    self.hosts[host].running.push_back(job);
                }
                Effect::Update(task, Update::Text(text)) => {
                    *self.texts.entry(task).or_default() += &text
                }
                Effect::Update(task, Update::Closed(outcome)) => {
                    drop(self.outcomes.insert(task, outcome))
                }
                Effect::Update(..) | Effect::Stop(..) => {}
            }
        }
    }

    pub(super) fn link(&mut self, a: usize, b: usize) {
        self.cut(a, b);
        self.wires.extend([((a, b), VecDeque::new()), ((b, a), VecDeque::new())]);
        self.input(a, Input::LinkUp(self.hosts[b].id));
        self.input(b, Input::LinkUp(self.hosts[a].id));
    }

    /// What was in flight is lost.
    pub(super) fn cut(&mut self, a: usize, b: usize) {
        for (from, to) in [(a, b), (b, a)] {
            if self.wires.remove(&(from, to)).is_some() {
                self.input(from, Input::LinkDown(self.hosts[to].id));
            }
        }
    }

    pub(super) fn place(&mut self, client: usize, provider: usize) -> TaskId {
        self.placed += 1;
        let (task, provider) = (
            TaskId([self.placed.to_be_bytes(); 3].concat().try_into().unwrap()),
            self.hosts[provider].id,
        );
        let (offer, request) = (offer(), b"{}".to_vec());
        let order = Placement {
            task,
            parent: task,
            provider,
            offer,
            request,
            max_tokens: 100,
            max_cost: None,
        };
        self.input(client, Input::Place(order.into()));
        task
    }

    pub(super) fn deliver(&mut self, from: usize, to: usize) -> bool {
        let message = self.wires.get_mut(&(from, to)).and_then(VecDeque::pop_front);
        message
            .map(|message| self.input(to, Input::Message(self.hosts[from].id, message)))
            .is_some()
    }

    pub(super) fn deliver_all(&mut self) {
        let wires: Vec<_> = self.wires.keys().copied().collect();
        while wires.iter().filter(|(from, to)| self.deliver(*from, *to)).count() > 0 {}
    }

    /// Has a host's running job write `text`, and finish if `last`.
    pub(super) fn write(&mut self, host: usize, text: &str, last: bool) -> bool {
        let Some(Job { client, task, .. }) = self.hosts[host].running.front().cloned() else {
            return false;
        };
        self.input(host, Input::Output(client, task, text.into()));
        if last {
            self.hosts[host].running.pop_front();
            let served = Served {
                model: "m".into(),
                usage: Usage::counted(10, 5),
                finish: Finish::Complete,
            };
            self.input(host, Input::Done(client, task, Ok(served)));
        }
        true
    }

    /// Delivers and works until nothing is left to do.
    pub(super) fn settle(&mut self) {
        self.deliver_all();
        while (0..self.hosts.len()).filter(|host| self.write(*host, "done", true)).count() > 0 {
            self.deliver_all();
        }
    }
}

//! Hosts, joined by queues and driven by a clock that a test controls.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use hansa_ledger::{AccountState, Limits};
use hansa_protocol::{
    Absence, Charter, Credits, Finish, NodeId, Offer, Price, Refusal, Target, TaskId, Timestamp,
    Usage, Verified, wire::Message,
};

use super::{
    debts::{Debts, usage},
    machine::{Image, Machine, blank, key},
    model::Model,
    rogue::Rogue,
    trace,
};
use crate::exchange::{
    Command, Effect, Failure, Input, Job, OrderEvent, Outcome, Placement, Served, Terms,
};

/// What the tokens of an honest client's job come to.
pub(super) const COST: Credits = Credits(10 + 4 * 5);
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(super) const NO_LIMITS: Limits = Limits {
    earn_daily: Credits::MAX,
    earn_daily_per_peer: Credits::MAX,
    earn_per_task: Credits::MAX,
    spend_daily: Credits::MAX,
    min_balance: Credits::ZERO,
    gifts_daily: None,
};

fn offer(agent: bool) -> Offer {
    let target = if agent { Target::Agent("a".into()) } else { Target::Model("m".into()) };
    Offer::new(target, Price::DEFAULT, 100, 1000)
}

pub(super) struct World {
    pub(super) charter: Verified<Charter>,
    terms: Arc<Terms>,
    pub(super) hosts: Vec<Machine>,
    /// Its number is the one after the last honest host's.
    pub(super) rogue: Option<Rogue>,
    /// What is in flight from one host to another. A pair without a link has no queue.
    pub(super) wires: BTreeMap<(usize, usize), VecDeque<Message>>,
    pub(super) now: Timestamp,
    /// How far each host's clock is ahead.
    pub(super) skews: Vec<Duration>,
    pub(super) model: Model,
    debts: Vec<Debts>,
    pub(super) texts: BTreeMap<TaskId, String>,
    pub(super) outcomes: BTreeMap<TaskId, Outcome>,
    result: Option<Result<Credits, Refusal>>,
    ids: u32,
    boots: u64,
}

impl World {
    /// Each host shares one model and one agent.
    pub(super) fn new(hosts: usize, allowance: Credits, limits: Limits, slots: u32) -> Self {
        let name = "test".parse().unwrap();
        let founder = key(0).id();
        let founder_name = "zero".parse().unwrap();
        let at = Timestamp(0);
        let charter = Charter { name, founder, founder_name, recovery: founder, allowance, at };
        let charter = Verified::sign(charter, &key(0));
        let offers = vec![offer(false), offer(true)];
        let terms = Arc::new(Terms { offers, slots, ..Terms::new(limits) });
        let boot = |host| Machine::boot(host, 0, &blank(), &charter, terms.clone(), at);
        Self {
            hosts: (0..hosts).map(boot).collect(),
            rogue: None,
            wires: BTreeMap::new(),
            now: at.plus(DAY),
            skews: vec![Duration::ZERO; hosts],
            model: Model::new(hosts, allowance, limits),
            debts: (0..hosts).map(|_| Debts::new(limits.earn_daily_per_peer)).collect(),
            texts: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            result: None,
            ids: 0,
            boots: 0,
            charter,
            terms,
        }
    }

    /// How many hosts there are, the rogue included.
    pub(super) fn size(&self) -> usize {
        self.hosts.len() + usize::from(self.rogue.is_some())
    }

    pub(super) fn state(&self, host: usize, peer: usize) -> Option<AccountState> {
        self.hosts[host].exchange.accounts.get(key(peer).id()).map(|account| account.state())
    }

    /// Only early effects come of it until [`sync`](Self::sync).
    pub(super) fn input(&mut self, host: usize, input: Input) {
        if let Some(machine) = self.hosts.get_mut(host) {
            trace(format_args!("{host} handles {input:?}"));
            for effect in machine.input(self.now.plus(self.skews[host]), input) {
                if let Effect::Run(job) = &effect {
                    self.debts[host].started(job);
                }
                self.perform(host, effect);
            }
        }
    }

    pub(super) fn sync(&mut self, host: usize) {
        self.sync_and_perform(host, usize::MAX);
    }

    /// Commits, and performs only so many of the effects, as a host that is about to crash.
    pub(super) fn sync_and_perform(&mut self, host: usize, effects: usize) {
        let Some(machine) = self.hosts.get_mut(host).filter(|machine| !machine.is_synced()) else {
            return;
        };
        machine.take_backlog().into_iter().for_each(|input| self.input(host, input));
        trace(format_args!("{host} syncs"));
        let machine = &mut self.hosts[host];
        let all = machine.sync();
        self.model.synced(host, machine);
        let now = self.now.plus(self.skews[host]);
        self.debts[host].synced(machine, &all, now, &mut self.model.tally);
        all.into_iter().take(effects).for_each(|effect| self.perform(host, effect));
    }

    fn perform(&mut self, host: usize, effect: Effect) {
        match effect {
            Effect::Send(peer, message) => {
                self.model.sent(host, &message);
                let wire = self.wires.get_mut(&(host, number(peer)));
                wire.into_iter().for_each(|wire| wire.push_back(message.clone()));
            }
            Effect::Close(peer, reason) => {
                self.model.closed(number(peer), &reason);
                self.cut(host, number(peer));
            }
            Effect::Run(job) => {
                self.model.ran(host, &job);
                self.hosts[host].running.push_back(job);
            }
            Effect::Update(task, OrderEvent::Text(text)) => {
                *self.texts.entry(task).or_default() += &text
            }
            Effect::Update(task, OrderEvent::Closed(outcome)) => {
                self.model.ended(&outcome);
                self.outcomes.insert(task, outcome);
            }
            Effect::Update(task, OrderEvent::Withheld(refusal)) => {
                let outcome = Err(refusal);
                self.model.ended(&outcome);
                self.outcomes.insert(task, outcome);
            }
            Effect::CommandDone(_, result) => self.result = Some(result),
            Effect::Stop(client, task) => drop(self.hosts[host].stopped.insert((client, task))),
            Effect::Update(..) => {}
        }
    }

    /// A consistent copy of a running host's database.
    pub(super) fn back_up(&mut self, host: usize) -> Image {
        self.sync(host);
        self.hosts[host].image()
    }

    /// Loses what was not synced, and starts the host again.
    pub(super) fn crash(&mut self, host: usize) {
        self.model.count(if self.hosts[host].is_synced() { "crash" } else { "lost commit" });
        trace(format_args!("{host} crashes"));
        for (client, task) in std::mem::take(&mut self.hosts[host].started_early) {
            self.model.start_lost(host, number(client), task);
            self.debts[host].start_lost(client, task);
        }
        let image = self.hosts[host].image();
        self.boot(host, &image);
    }

    pub(super) fn restore(&mut self, host: usize, image: &[u8]) {
        trace(format_args!("{host} is restored"));
        self.boot(host, image);
        self.model.restored(host, &self.hosts[host]);
        self.debts[host].restored();
    }

    /// Gives a host an allowance that the founder has signed.
    pub(super) fn raise(&mut self, host: usize, allowance: Credits) {
        self.model.heard_of(host, allowance);
        self.input(host, Input::Allowance(allowance));
    }

    /// Begins or ends a pause in a host's serving.
    pub(super) fn pause(&mut self, host: usize, is_paused: bool) {
        let mut terms = Terms::clone(&self.terms);
        if is_paused {
            let offers = std::mem::take(&mut terms.offers);
            terms.availability.pause =
                Some(Absence { offers, ..Absence::new("it is paused", None) });
        }
        self.input(host, Input::Terms(terms.into()));
    }

    /// Its peers do not notice until they are linked again.
    fn boot(&mut self, host: usize, image: &[u8]) {
        self.wires.retain(|(from, to), _| ![*from, *to].contains(&host));
        self.boots += 1;
        let now = self.now.plus(self.skews[host]);
        self.hosts[host] =
            Machine::boot(host, self.boots, image, &self.charter, self.terms.clone(), now);
    }

    /// Replaces whatever link the two had.
    pub(super) fn link(&mut self, a: usize, b: usize) {
        self.sync(a);
        self.sync(b);
        self.wires.extend([((a, b), VecDeque::new()), ((b, a), VecDeque::new())]);
        for (host, peer) in [(a, b), (b, a)] {
            match self.rogue.as_mut().filter(|_| host == self.hosts.len()) {
                Some(rogue) => drop(self.wires.insert((host, peer), rogue.link_up(peer).into())),
                None => self.input(host, Input::LinkUp(key(peer).id())),
            }
        }
    }

    /// What was in flight is lost.
    pub(super) fn cut(&mut self, a: usize, b: usize) {
        for (from, to) in [(a, b), (b, a)] {
            if self.wires.remove(&(from, to)).is_some() {
                self.input(from, Input::LinkDown(key(to).id()));
            }
        }
    }

    fn next_id(&mut self) -> TaskId {
        self.ids += 1;
        TaskId([self.ids.to_be_bytes(); 3].concat().try_into().unwrap())
    }

    pub(super) fn place(
        &mut self,
        client: usize,
        provider: usize,
        agent: bool,
        cap: Credits,
    ) -> TaskId {
        let task = self.next_id();
        self.model.ordered(task, client, provider, cap);
        let provider = key(provider).id();
        let offer = offer(agent);
        let request = "{}".into();
        let parent = task;
        let max_tokens = 100;
        let max_cost = Some(cap);
        // Some can wait, by a rule that takes nothing from the seed.
        let can_wait = self.ids.is_multiple_of(2);
        let order =
            Placement { task, parent, provider, offer, request, max_tokens, max_cost, can_wait };
        self.input(client, Input::Place(order.into()));
        task
    }

    pub(super) fn command(
        &mut self,
        host: usize,
        peer: usize,
        command: Command,
    ) -> Result<Credits, Refusal> {
        let id = self.next_id();
        self.model.commanded(id, command);
        self.input(host, Input::Command(id, key(peer).id(), command));
        self.debts[host].commanded(key(peer).id(), command);
        self.sync(host);
        self.result.take().unwrap()
    }

    pub(super) fn deliver(&mut self, from: usize, to: usize) -> bool {
        let Some(message) = self.wires.get_mut(&(from, to)).and_then(VecDeque::pop_front) else {
            return false;
        };
        match self.rogue.as_mut().filter(|_| to == self.hosts.len()) {
            Some(rogue) => {
                self.wires.get_mut(&(to, from)).unwrap().extend(rogue.hear(from, message))
            }
            None => self.input(to, Input::Message(key(from).id(), message)),
        }
        true
    }

    /// Lets two hosts talk until neither has more to say.
    pub(super) fn deliver_between(&mut self, a: usize, b: usize) {
        loop {
            self.sync(a);
            self.sync(b);
            if !self.deliver(a, b) && !self.deliver(b, a) {
                return;
            }
        }
    }

    pub(super) fn deliver_all(&mut self) {
        while self.wires.values().any(|wire| !wire.is_empty())
            || !self.hosts.iter().all(Machine::is_synced)
        {
            for (from, to) in self.wires.keys().copied().collect::<Vec<_>>() {
                while self.deliver(from, to) {}
            }
            (0..self.hosts.len()).for_each(|host| self.sync(host));
        }
    }

    /// Has a host's oldest job write `text`, and finish if `last`. One that was told to stop ends
    /// instead, with tokens that left no text, or now and then before its model had the request.
    pub(super) fn write(&mut self, host: usize, text: &str, last: bool) -> bool {
        let Some(job) = self.hosts[host].running.front().cloned() else { return false };
        let Job { client, task, .. } = job;
        let is_stopped = self.hosts[host].stopped.remove(&(client, task));
        let is_silent = !self.debts[host].has_worked(&job);
        let is_unrun = is_stopped && is_silent && task.0[3].is_multiple_of(3);
        if !is_unrun {
            self.debts[host].worked(&job, last || is_stopped);
        }
        if !is_stopped {
            self.input(host, Input::Output(client, task, text.into()));
        } else if is_silent && !is_unrun {
            self.model.count("cancelled before any text");
        }
        if last || is_stopped {
            self.hosts[host].running.pop_front();
            let usage = if is_unrun { Usage::default() } else { usage(&job) };
            let finish = if is_stopped { Finish::Cancelled } else { Finish::Complete };
            let served = Served { model: "m".into(), usage, finish };
            self.input(host, Input::Done(client, task, Ok(served)));
        }
        true
    }

    /// Has a host's newest job fail: `late`, or before it did any work if it has done none yet.
    pub(super) fn fail(&mut self, host: usize, late: bool) {
        let Some(job) = self.hosts[host].running.pop_back() else { return };
        let failure = if late || self.debts[host].has_worked(&job) {
            self.debts[host].worked(&job, false);
            Failure { refusal: Refusal::failed("broke"), usage: usage(&job) }
        } else {
            Refusal::declined("will not").into()
        };
        self.input(host, Input::Done(job.client, job.task, Err(failure)));
    }

    /// Delivers and works until nothing is left to do.
    pub(super) fn settle(&mut self) {
        self.deliver_all();
        while (0..self.hosts.len()).filter(|host| self.write(*host, "done", true)).count() > 0 {
            self.deliver_all();
        }
    }

    /// Lets `time` pass, and every host sweep.
    pub(super) fn sweep_after(&mut self, time: Duration) {
        self.now = self.now.plus(time);
        (0..self.hosts.len()).for_each(|host| self.input(host, Input::Sweep));
        self.deliver_all();
    }
}

pub(super) fn number(id: NodeId) -> usize {
    (0..).find(|host| key(*host).id() == id).unwrap()
}

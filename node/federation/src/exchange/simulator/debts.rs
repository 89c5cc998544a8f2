//! Checks that nobody gets work for nothing. All work ends in a receipt, or else counts against its
//! client's daily limit; and only a payment, the owner or a lapse ends a debt.

use std::collections::BTreeMap;

use hansa_ledger::{DayKey, Deal, DealKey, Side, Stage, Storage};
use hansa_protocol::{
    Body, Credits, NodeId, RefusalKind::Interrupted, TaskId, Timestamp, Usage, codec,
};

use super::{machine::Machine, model::Tally};
use crate::exchange::{Command, Effect, Job};

/// What a job takes, once its model has the request.
pub(super) fn usage(job: &Job) -> Usage {
    Usage::counted(10, job.max_tokens.min(5).into())
}

pub(super) fn cost(job: &Job) -> Credits {
    job.price.cost(usage(job)).min(job.cap)
}

/// A job that has started, and is neither billed nor counted yet.
struct Started {
    cap: Credits,
    /// What it has taken, once its model has had the request.
    cost: Option<Credits>,
    /// Whether it has ended with something to bill.
    is_billable: bool,
}

/// What the work for one client has come to.
#[derive(Default)]
struct Client {
    started: BTreeMap<TaskId, Started>,
    /// The amount of each receipt that stands.
    unpaid: BTreeMap<TaskId, Credits>,
    /// Its largest payment for each task, which may come before the receipt.
    paid: BTreeMap<TaskId, Credits>,
    /// All that has been counted against it without a receipt.
    counted: Credits,
    /// Whether the owner has resolved a frozen account with it, which gives up what was open.
    is_resolved: bool,
}

/// What one honest host is owed.
pub(super) struct Debts {
    daily_limit: Credits,
    clients: BTreeMap<NodeId, Client>,
    cursor: u64,
    /// The client whose receipts the owner waives in the next commit.
    forgiven: Option<NodeId>,
    is_restored: bool,
}

fn deal(machine: &Machine, peer: NodeId, task: TaskId) -> Deal {
    machine.tables().deal(DealKey { peer, side: Side::Provider, task }).unwrap().unwrap()
}

impl Debts {
    pub(super) fn new(daily_limit: Credits) -> Self {
        Self {
            daily_limit,
            clients: BTreeMap::new(),
            cursor: 0,
            forgiven: None,
            is_restored: false,
        }
    }

    /// A restored host cannot count what it has forgotten, so it is left out from then on.
    pub(super) fn restored(&mut self) {
        self.is_restored = true;
    }

    pub(super) fn commanded(&mut self, peer: NodeId, command: Command) {
        self.forgiven = matches!(command, Command::Waive).then_some(peer);
        self.clients.entry(peer).or_default().is_resolved |= matches!(command, Command::Resolve);
    }

    pub(super) fn started(&mut self, job: &Job) {
        let client = self.clients.entry(job.client).or_default();
        client.started.insert(job.task, Started { cap: job.cap, cost: None, is_billable: false });
    }

    /// A crash came within the one sync that a model's job runs ahead of the disk.
    pub(super) fn start_lost(&mut self, client: NodeId, task: TaskId) {
        self.clients.entry(client).or_default().started.remove(&task);
    }

    pub(super) fn worked(&mut self, job: &Job, is_billable: bool) {
        let client = self.clients.entry(job.client).or_default();
        client
            .started
            .insert(job.task, Started { cap: job.cap, cost: Some(cost(job)), is_billable });
    }

    pub(super) fn has_worked(&self, job: &Job) -> bool {
        let started = self.clients.get(&job.client).and_then(|its| its.started.get(&job.task));
        started.is_some_and(|started| started.cost.is_some())
    }

    /// Checks a commit, whose `effects` are yet to be performed.
    pub(super) fn synced(
        &mut self,
        machine: &Machine,
        effects: &[Effect],
        now: Timestamp,
        tally: &mut Tally,
    ) {
        if self.is_restored {
            return;
        }
        for effect in effects {
            if let Effect::Run(job) = effect {
                self.started(job);
            }
        }
        self.read_entries(machine, now);
        let holds = machine.exchange.statement().held_for_earning;
        for (peer, client) in &mut self.clients {
            let held = holds.get(peer).copied().unwrap_or_default();
            if client.check_work(machine, *peer, held, now) > Credits::ZERO {
                *tally.entry("unbilled work").or_default() += 1;
            }
            let today =
                machine.tables().day(DayKey { day: now.day(), peer: *peer, share: None }).unwrap();
            let used = today.earned_from_peer + today.unbilled_for_peer + held;
            assert!(used <= self.daily_limit, "a client got {used} of work in one day");
            let bills = machine.tables().open_bills(machine.id, *peer).unwrap();
            let limit_usage: BTreeMap<_, _> = bills.iter().map(|it| (it.task, it.amount)).collect();
            assert_eq!(limit_usage, client.unpaid, "a debt was closed, or made up");
        }
    }

    fn read_entries(&mut self, machine: &Machine, now: Timestamp) {
        let forgiven = self.forgiven.take();
        for (entry, cursor) in machine.tables().entries_after(None, self.cursor, 10_000).unwrap() {
            self.cursor = cursor;
            let header = entry.header.peek().unwrap();
            let body: Body = codec::decode(&entry.body).unwrap();
            let task = body.task().unwrap();
            let is_own = header.author == machine.id;
            let peer = if is_own { header.counterparty } else { header.author };
            let client = self.clients.entry(peer).or_default();
            match body {
                Body::Receipt(receipt) if is_own => {
                    client.started.remove(&task);
                    client.unpaid.insert(task, receipt.amount);
                }
                Body::Payment { amount, .. } if !is_own => {
                    let paid = client.paid.entry(task).or_default();
                    *paid = amount.max(*paid);
                }
                Body::Waiver { .. } if is_own => {
                    let Deal { at, stage, .. } = deal(machine, peer, task);
                    let has_lapsed = now.since(at) > Deal::LAPSES_AFTER;
                    assert!(has_lapsed || forgiven == Some(peer), "waived unasked: {stage:?}");
                    client.unpaid.remove(&task);
                }
                // Only its owner has a host sign one.
                Body::Checkpoint { .. } if is_own => client.unpaid.clear(),
                _ => {}
            }
            let paid = client.paid.get(&task);
            if client.unpaid.get(&task).is_some_and(|amount| Some(amount) <= paid) {
                client.unpaid.remove(&task);
            }
        }
    }
}

impl Client {
    /// Unbilled work is `held` while its deal is open, and counted when that closes. Returns how
    /// much more has been counted.
    fn check_work(
        &mut self,
        machine: &Machine,
        peer: NodeId,
        held: Credits,
        now: Timestamp,
    ) -> Credits {
        let mut open = Credits::ZERO;
        let mut closed = Vec::new();
        for (task, started) in &self.started {
            let Deal { at, stage, .. } = deal(machine, peer, *task);
            if stage.is_live() {
                open = open + started.cost.unwrap_or_default();
            } else {
                let is_lost = matches!(&stage, Stage::Ended(why) if why.kind == Interrupted);
                let excused = is_lost || self.is_resolved || now.since(at) > Deal::LAPSES_AFTER;
                assert!(excused || !started.is_billable, "an answer went unbilled: {stage:?}");
                closed.push((*task, stage));
            }
        }
        assert!(held >= open, "{open} of work is open, and only {held} is held");
        if closed.is_empty() {
            return Credits::ZERO;
        }
        let unbilled = |day| {
            machine.tables().day(DayKey { day, peer, share: None }).unwrap().unbilled_for_peer
        };
        let counted: Credits = (0..=now.day()).map(unbilled).sum();
        let more = counted.less(std::mem::replace(&mut self.counted, counted));
        let jobs: Vec<_> =
            closed.iter().filter_map(|(task, _)| self.started.remove(task)).collect();
        let least: Credits = jobs.iter().filter_map(|job| job.cost).sum();
        let most: Credits = jobs.iter().map(|job| job.cap).sum();
        assert!(more >= least, "{least} of work has no receipt, and {more} counts: {closed:?}");
        assert!(more <= most, "{more} counts for jobs whose caps come to {most}: {closed:?}");
        more
    }
}

//! The reference: lists of what was ordered, run and signed, and plain sums over them.

use std::collections::{BTreeMap, BTreeSet};

use hansa_ledger::{AccountState, Limits, Storage};
use hansa_protocol::{
    Body, Credits, Hash, Header, Price, Target, TaskId, codec,
    wire::{Books, Message},
};

use super::{
    debts::cost,
    machine::{Machine, key},
    world::{COST, number},
};
use crate::exchange::{Command, Job, Outcome};

/// How often each kind of thing happened.
pub(super) type Tally = BTreeMap<&'static str, u64>;

struct Line {
    from: usize,
    to: usize,
    hash: Hash,
    header: Header,
    task: TaskId,
    body: Body,
}

/// What one honest host has on its disk.
#[derive(Default)]
struct Disk {
    lines: Vec<Line>,
    cursor: u64,
    restores: u32,
}

impl Disk {
    fn sum(&self, kinds: &[&str], wanted: impl Fn(&Line) -> bool) -> Credits {
        let lines =
            self.lines.iter().filter(|line| kinds.contains(&line.body.kind()) && wanted(line));
        lines.map(|line| line.body.amount()).sum()
    }

    fn paid(&self, wanted: impl Fn(&Line) -> bool) -> Credits {
        self.sum(&["payment", "gift"], wanted)
    }

    fn read_new(&mut self, machine: &Machine) -> Vec<Line> {
        let entries = machine.tables().entries_after(None, self.cursor, 10_000).unwrap();
        let lines = entries.into_iter().map(|(entry, cursor)| {
            self.cursor = cursor;
            let (header, body): (_, Body) =
                (entry.header.peek().unwrap(), codec::decode(&entry.body).unwrap());
            let from = number(header.author);
            let to = number(header.counterparty);
            Line { from, to, hash: entry.header.hash(), header, task: body.task().unwrap(), body }
        });
        lines.collect()
    }
}

pub(super) struct Model {
    /// The highest allowance that each host has heard of.
    allowances: Vec<Credits>,
    limits: Limits,
    disks: Vec<Disk>,
    /// The client, the provider and the cap of each order of an honest host.
    orders: BTreeMap<TaskId, (usize, usize, Credits)>,
    gifts: BTreeMap<TaskId, Credits>,
    /// The disputed tasks that an owner chose to pay.
    overruled: BTreeSet<TaskId>,
    pub(super) runs: Vec<TaskId>,
    /// What each run of a job comes to, by provider, client and task.
    costs: BTreeMap<(usize, usize, TaskId), Vec<Credits>>,
    /// The runs whose start a crash lost.
    lost_starts: BTreeSet<(usize, usize, TaskId)>,
    signed: BTreeSet<Hash>,
    /// The highest total that each honest host has seen, by payer and payee.
    pub(super) seen_totals: BTreeMap<(usize, usize), Credits>,
    /// Whether a link has repeated, dropped or reordered a message, or an order may have lapsed.
    pub(super) disputes_are_fair: bool,
    pub(super) tally: Tally,
}

impl Model {
    pub(super) fn new(hosts: usize, allowance: Credits, limits: Limits) -> Self {
        let disks = (0..hosts).map(|_| Disk::default()).collect();
        let (orders, gifts, overruled, runs, signed, seen_totals, disputes_are_fair, tally) =
            Default::default();
        Self {
            allowances: vec![allowance; hosts],
            limits,
            disks,
            orders,
            gifts,
            overruled,
            runs,
            costs: BTreeMap::new(),
            lost_starts: BTreeSet::new(),
            signed,
            seen_totals,
            disputes_are_fair,
            tally,
        }
    }

    pub(super) fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    pub(super) fn heard_of(&mut self, host: usize, allowance: Credits) {
        self.allowances[host] = self.allowances[host].max(allowance);
    }

    fn is_honest(&self, host: usize) -> bool {
        host < self.disks.len()
    }

    pub(super) fn ordered(&mut self, task: TaskId, client: usize, provider: usize, cap: Credits) {
        self.orders.insert(task, (client, provider, cap));
    }

    pub(super) fn commanded(&mut self, id: TaskId, command: Command) {
        match command {
            Command::Give(amount) => drop(self.gifts.insert(id, amount)),
            Command::Pay(task) => drop(self.overruled.insert(task)),
            Command::Waive | Command::WriteOff | Command::Resolve => {}
        }
    }

    pub(super) fn ended(&mut self, outcome: &Outcome) {
        let limits = [
            "earn.maxDaily ",
            "earn.maxDailyPerPeer",
            "earn.maxPerTask",
            "spend.maxDaily",
            "spend.minBalance",
        ];
        let causes = limits.into_iter().chain([
            "your balance",
            "clocks differ",
            "frozen",
            "lapsed",
            "paused",
        ]);
        let said = |cause: &&str| outcome.as_ref().is_err_and(|why| why.reason.contains(cause));
        causes.filter(said).for_each(|cause| self.count(cause));
    }

    pub(super) fn restored(&mut self, host: usize, machine: &Machine) {
        self.count("restore");
        let disk = &mut self.disks[host];
        disk.cursor = 0;
        disk.restores += 1;
        disk.lines = disk.read_new(machine);
    }

    pub(super) fn sent(&self, host: usize, message: &Message) {
        let Message::Books(Books::Entries(entries)) = message else { return };
        for hash in entries.iter().map(|entry| entry.header.hash()) {
            let on_disk = self.disks[host].lines.iter().any(|line| line.hash == hash);
            assert!(on_disk, "host {host} sent an entry that is not on its disk");
        }
    }

    pub(super) fn closed(&self, peer: usize, reason: &str) {
        let expected = reason.contains("frozen") || reason.contains("checkpoint");
        assert!(
            expected || self.disputes_are_fair || !self.is_honest(peer),
            "an honest link closed: {reason}"
        );
    }

    pub(super) fn ran(&mut self, host: usize, job: &Job) {
        let client = number(job.client);
        // Only a replay, or a model call, can reach a restored host that has forgotten the task.
        let repeatable = !self.is_honest(client) || matches!(job.target, Target::Model(_));
        let is_lost = self.lost_starts.remove(&(host, client, job.task));
        let excused = repeatable && (self.disks[host].restores > 0 || is_lost);
        let costs = self.costs.entry((host, client, job.task)).or_default();
        assert!(excused || costs.is_empty(), "task {} ran twice", job.task);
        costs.push(cost(job));
        self.runs.push(job.task);
    }

    pub(super) fn start_lost(&mut self, host: usize, client: usize, task: TaskId) {
        self.count("lost start");
        self.lost_starts.insert((host, client, task));
    }

    /// Checks all that a host has just made durable.
    pub(super) fn synced(&mut self, host: usize, machine: &Machine) {
        // The rogue is held to the higher side of a fork, though no log has that entry.
        let rogue = self.disks.len();
        if let Some(fork) = machine.tables().fork(key(rogue).id(), machine.id).unwrap() {
            let total = self.seen_totals.entry((rogue, host)).or_default();
            *total = fork.shown.peek().unwrap().total_paid.max(*total);
        }
        for line in self.disks[host].read_new(machine) {
            let total = self.seen_totals.entry((line.from, line.to)).or_default();
            *total = line.header.total_paid.max(*total);
            let is_new = line.from == host && self.signed.insert(line.hash);
            self.disks[host].lines.push(line);
            if is_new {
                let line = self.disks[host].lines.last().unwrap();
                self.check_entry(line);
                self.check_limits(line);
                let kind = line.body.kind();
                if kind == "receipt" && !self.is_honest(line.to) {
                    self.count("receipt to the rogue");
                }
                self.count(kind);
            }
        }
        self.check_statement(host, machine);
    }

    fn check_entry(&self, line: &Line) {
        let Line { from, to, task, body, .. } = line;
        let same = |other: &&Line| {
            (other.from, other.to, other.task, other.body.kind())
                == (*from, *to, *task, body.kind())
        };
        assert_eq!(self.disks[*from].lines.iter().filter(same).count(), 1, "two of {body:?}");
        match body {
            Body::Payment { amount, .. } => {
                let (client, provider, cap) = self.orders[task];
                assert_eq!((client, provider), (*from, *to), "a payment without an order");
                assert!(*amount <= cap, "{amount} paid on a cap of {cap}");
                let is_bill =
                    |l: &&Line| (l.from, l.task, l.body.kind()) == (*to, *task, "receipt");
                let bill = self.disks[*from].lines.iter().find(is_bill);
                let Some(Body::Receipt(receipt)) = bill.map(|bill| &bill.body) else {
                    panic!("no receipt")
                };
                let order = receipt.order.peek().unwrap();
                let due =
                    if self.is_honest(*to) { COST } else { Price::DEFAULT.cost(receipt.usage) };
                assert_eq!(*amount, due.min(cap), "paid for {receipt:?}");
                // An agent's counts cannot be seen, and an owner may pay what it likes.
                let unseen =
                    matches!(order.target, Target::Agent(_)) || self.overruled.contains(task);
                let possible = receipt.usage.input_tokens <= order.request_bytes + 512
                    && receipt.usage.output_tokens <= order.max_tokens.into();
                assert!(unseen || possible, "{amount} paid for {receipt:?}");
                assert!(!self.is_honest(*to) || self.runs.contains(task), "paid for no work");
            }
            Body::Receipt(receipt) => {
                let order = receipt.order.peek().unwrap();
                let placed = self.orders.get(task).copied().filter(|_| self.is_honest(*to));
                assert_eq!(placed, self.is_honest(*to).then_some((*to, *from, order.cap)));
                assert!(self.costs[&(*from, *to, *task)].contains(&receipt.amount), "{receipt:?}");
                assert!(order.cap <= self.limits.earn_per_task);
            }
            Body::Dispute { reason, .. } => {
                // An old copy can deny a task that a newer copy, restored later, goes on to bill.
                let excused = self.disputes_are_fair
                    || self.disks.get(*to).is_none_or(|disk| disk.restores > 1);
                assert!(excused, "host {from} disputed the honest host {to}: {reason}");
            }
            Body::Gift { amount, .. } => assert_eq!(self.gifts[task], *amount),
            Body::Waiver { .. } | Body::Checkpoint { .. } => {}
        }
    }

    /// A restored host cannot count what it has forgotten, so it is left out.
    fn check_limits(&self, line: &Line) {
        let disk = &self.disks[line.from];
        let host = line.from;
        let limits = self.limits;
        if disk.restores > 0 || line.body.amount() == Credits::ZERO {
            return;
        }
        let today =
            |other: &Line| other.from == host && other.header.at.day() == line.header.at.day();
        let income = |of: usize| {
            let totals = self.seen_totals.iter().filter(|((_, to), _)| *to == of);
            self.allowances[host] + totals.map(|(_, total)| *total).sum()
        };
        if let Body::Receipt(_) = line.body {
            let with_peer = |other: &Line| other.from == host && other.to == line.to;
            assert!(disk.sum(&["receipt"], today) <= limits.earn_daily);
            assert!(
                disk.sum(&["receipt"], |l| today(l) && with_peer(l)) <= limits.earn_daily_per_peer
            );
            let forgiven =
                |l: &Line| matches!(l.body, Body::Waiver { .. } | Body::Checkpoint { .. });
            let within_funds = disk.sum(&["receipt"], with_peer) <= income(line.to);
            assert!(
                within_funds || disk.lines.iter().any(forgiven),
                "served beyond its client's funds"
            );
        } else {
            match limits.gifts_daily {
                Some(gifts_daily) => {
                    assert!(disk.sum(&["gift"], today) <= gifts_daily);
                    assert!(disk.sum(&["payment"], today) <= limits.spend_daily);
                }
                None => assert!(disk.paid(today) <= limits.spend_daily),
            }
            let kept = disk.paid(|l| l.from == host) + limits.min_balance <= income(host);
            assert!(kept, "host {host} passed its minimum balance");
        }
    }

    fn check_statement(&self, host: usize, machine: &Machine) {
        let statement = machine.exchange.statement();
        let disk = &self.disks[host];
        let balances = || statement.members.values().map(|member| member.balance);
        let gains =
            balances().map(|balance| i128::from(balance) - i128::from(statement.allowance.0));
        // The rogue may sign for more than a balance can show.
        let is_clipped = balances().any(|balance| [i64::MIN, i64::MAX].contains(&balance));
        assert!(is_clipped || gains.sum::<i128>() == 0, "credits were made or lost");
        for account in &statement.accounts {
            let peer = number(account.peer);
            let Some(other) = self.disks.get(peer) else { continue };
            // One restore leaves the other copy whole, so nothing is lost and nothing forks.
            let restores = disk.restores + other.restores;
            assert!(restores > 1 || account.state != AccountState::Frozen, "{host} froze {peer}");
            if restores == 0 {
                let sums =
                    [(host, peer), (peer, host)].map(|log| disk.paid(|l| (l.from, l.to) == log));
                assert_eq!([account.paid, account.received], sums);
            }
        }
    }
}

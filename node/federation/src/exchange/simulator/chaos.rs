//! One run: a small federation, and a few hundred steps of work and misfortune drawn from a seed.

use std::time::Duration;

use hansa_ledger::Limits;
use hansa_protocol::{Credits, TaskId};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{
    healing,
    machine::{Image, blank, key},
    model::Tally,
    overtaking::{order_in, overtake},
    rogue::Rogue,
    world::{DAY, World},
};
use crate::exchange::{Command, Input};

const STEPS: usize = 300;

/// Each run leaves some kinds of fault out, since each kind excuses things that the others do not.
struct Chaos {
    world: World,
    random: StdRng,
    /// The host, if any, that speaks only link 1.
    old_host: usize,
    mangles: bool,
    restores: bool,
    lapses: bool,
    copies: Vec<Vec<Image>>,
    placed: Vec<(usize, usize, TaskId)>,
    /// The allowance after the founder's last raise, which not every host has heard of.
    allowance: Credits,
}

pub(super) fn run(seed: u64) -> Tally {
    let mut random = StdRng::seed_from_u64(seed);
    let mut limit =
        |least| Credits(if random.random() { 10_000 } else { random.random_range(least..300) });
    let allowance = limit(100);
    let earn_daily = limit(60);
    let earn_daily_per_peer = limit(60);
    let earn_per_task = limit(40);
    let spend_daily = limit(60);
    let min_balance = Credits(20);
    let gifts_daily = Some(limit(60)).filter(|limit| limit.0 < 300);
    let limits = Limits {
        earn_daily,
        earn_daily_per_peer,
        earn_per_task,
        spend_daily,
        min_balance,
        gifts_daily,
    };
    let hosts = random.random_range(2..=3);
    let mut world = World::new(hosts, allowance, limits, random.random_range(1..=3));
    let rogue = Rogue::new(hosts, world.charter.hash(), StdRng::seed_from_u64(random.random()));
    world.rogue = random.random_bool(0.5).then_some(rogue);
    world.skews.fill_with(|| Duration::from_secs(random.random_range(0..700)));
    let [mangles, restores, lapses] = [0.25, 0.4, 0.1].map(|chance| random.random_bool(chance));
    let copies = vec![vec![blank()]; hosts];
    let placed = Vec::new();

    let old_host = random.random_range(0..hosts * 3);

    let mut chaos =
        Chaos { world, random, old_host, mangles, restores, lapses, copies, placed, allowance };
    healing::link_all(&mut chaos.world);
    (0..STEPS).for_each(|_| chaos.step());
    for host in 0..hosts {
        chaos.world.pause(host, false);
        chaos.world.raise(host, chaos.allowance);
    }
    healing::heal_and_check(&mut chaos.world);
    chaos.world.model.tally
}

impl Chaos {
    fn step(&mut self) {
        if self.world.rogue.is_some() && self.random.random_bool(0.3) {
            let victim = self.random.random_range(0..self.world.hosts.len());
            self.misbehave(victim);
        }
        let Self { world, random, .. } = self;
        let host = random.random_range(0..world.hosts.len());
        let peer = (host + random.random_range(1..world.size())) % world.size();
        match random.random_range(0..102) {
            0..38 => self.deliver(),
            38..64 => world.sync(host),
            64..68 => world.hosts[host].stall(),
            68..76 => {
                let cap = Credits(random.random_range(24..60));
                self.placed.push((host, peer, world.place(host, peer, random.random(), cap)));
            }
            76..86 => drop(world.write(host, "é", random.random_bool(0.7))),
            86..89 => world.input(host, Input::Tick),
            89..92 if !world.wires.contains_key(&(host, peer)) => world.link(host, peer),
            89..92 => self.misbehave(host),
            92..94 => self.command(host, peer),
            94..96 => self.change_terms(host),
            _ => self.misfortune(host, peer),
        }
    }

    /// Some messages on one link move. Those on the others are delayed.
    fn deliver(&mut self) {
        let busy = self.world.wires.iter().filter(|(_, wire)| !wire.is_empty());
        let busy: Vec<_> = busy.map(|(ends, _)| *ends).collect();
        let Some(&(from, to)) = busy.choose(&mut self.random) else { return };
        if self.mangles && self.random.random_ratio(1, 25) {
            self.world.model.disputes_are_fair = true;
            let wire = self.world.wires.get_mut(&(from, to)).unwrap();
            let other = self.random.random_range(0..wire.len());
            match self.random.random_range(0..3) {
                0 => drop(wire.remove(other)),
                1 => wire.push_back(wire[other].clone()),
                _ => wire.swap(0, other),
            }
        }
        for _ in 0..self.random.random_range(1..5) {
            match [from, to].contains(&self.old_host) {
                true => self.world.model.count("link 1"),
                false => self.reorder(from, to),
            }
            self.world.deliver(from, to);
        }
    }

    /// On link 2 a message overtakes others, and now and then an order's base is missing.
    fn reorder(&mut self, from: usize, to: usize) {
        let Self { world, random, .. } = self;
        let Some(wire) = world.wires.get_mut(&(from, to)).filter(|wire| !wire.is_empty()) else {
            return;
        };
        let position = random.random_range(0..wire.len());
        overtake(wire, position).into_iter().for_each(|event| world.model.count(event));
        if let Some(task) = wire.front().and_then(order_in).filter(|_| random.random_ratio(1, 8)) {
            wire.pop_front();
            world.model.count("missed");
            world.input(from, Input::Missed(key(to).id(), task));
        }
    }

    fn misbehave(&mut self, victim: usize) {
        let World { rogue, wires, hosts, now, .. } = &mut self.world;
        let Some(rogue) = rogue else { return };
        let number = hosts.len();
        // It may drop its link whenever it likes, and is quick to come back.
        match wires.get_mut(&(number, victim)).filter(|_| self.random.random_ratio(7, 8)) {
            Some(wire) => wire.extend(rogue.act(victim, *now)),
            None => self.world.link(number, victim),
        }
        if self.random.random() {
            self.world.deliver_between(number, victim);
        }
    }

    fn command(&mut self, host: usize, peer: usize) {
        let Self { world, random, .. } = self;
        let command = match (random.random_range(0..6), self.placed.choose(random)) {
            (0 | 1, Some(&(client, provider, task))) => {
                return world.input(client, Input::Cancel(key(provider).id(), task));
            }
            (2, Some(&(client, provider, task))) => {
                return drop(world.command(client, provider, Command::Pay(task)));
            }
            (3, _) => Command::Waive,
            (4, _) => Command::Resolve,
            _ => Command::Give(Credits(random.random_range(1..100))),
        };
        drop(world.command(host, peer, command));
    }

    /// A raise reaches the hosts one by one, and never one on release 0.1.
    fn change_terms(&mut self, host: usize) {
        let Self { world, random, allowance, .. } = self;
        if random.random() {
            return world.pause(host, random.random_ratio(1, 3));
        } else if random.random() {
            *allowance = *allowance + Credits(random.random_range(1..100));
            world.model.count("raise");
        }
        if host != self.old_host {
            world.raise(host, *allowance);
        }
    }

    fn misfortune(&mut self, host: usize, peer: usize) {
        let Self { world, random, .. } = self;
        match random.random_range(0..16) {
            0 => world.crash(host),
            1 => {
                world.sync_and_perform(host, random.random_range(0..3));
                world.crash(host);
            }
            2 => world.cut(host, peer),
            3 => world.link(host, peer),
            4 => world.fail(host, random.random()),
            5 => world.now = world.now.plus(DAY * random.random_range(0..2)),
            6 if self.lapses => {
                world.now = world.now.plus(DAY * 16);
                world.model.disputes_are_fair = true;
                world.input(host, Input::Sweep);
            }
            7..11 if self.restores => self.copies[host].push(world.back_up(host)),
            11..13 if self.restores => {
                world.restore(host, self.copies[host].choose(random).unwrap())
            }
            _ => world.deliver_all(),
        }
    }
}

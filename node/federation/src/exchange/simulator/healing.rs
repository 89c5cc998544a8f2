//! The end of a run: the faults stop, the owners resolve what is frozen, and all must agree.

use hansa_ledger::{AccountState, Storage, audit};
use hansa_protocol::Credits;

use super::{
    machine::key,
    world::{DAY, World},
};
use crate::exchange::{Command, Input};

fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..size).flat_map(|b| (0..b).map(move |a| (a, b)))
}

pub(super) fn link_all(world: &mut World) {
    pairs(world.size()).for_each(|(a, b)| world.link(a, b));
    world.deliver_all();
}

/// Works, and lets gossip run, until every host would sleep.
pub(super) fn come_to_rest(world: &mut World) {
    world.settle();
    for _ in 0..40 {
        let awake = |host: &usize| {
            let exchange = &world.hosts[*host].exchange;
            exchange.parts.gossip.needs_ticks() || !exchange.accounts.touched.is_empty()
        };
        let awake: Vec<_> = (0..world.hosts.len()).filter(awake).collect();
        if awake.is_empty() {
            return;
        }
        awake.into_iter().for_each(|host| world.input(host, Input::Tick));
        world.settle();
    }
    panic!("gossip never came to rest");
}

pub(super) fn heal_and_check(world: &mut World) {
    let honest = pairs(world.hosts.len());
    let ends = honest.clone().flat_map(|(a, b)| [(a, b), (b, a)]);
    // A new link would hide an order that is stuck on the one that stands.
    world.settle();
    for (host, peer) in ends.clone().filter(|_| !world.model.disputes_are_fair) {
        let accounts = &world.hosts[host].exchange.accounts;
        if world.wires.contains_key(&(host, peer)) && accounts.is_open(key(peer).id()) {
            check_no_open_order(world, host, peer);
        }
    }
    link_all(world);
    for round in 0.. {
        come_to_rest(world);
        let frozen = |&(a, b): &(usize, usize)| world.state(a, b) == Some(AccountState::Frozen);
        let frozen: Vec<_> = ends.clone().filter(frozen).collect();
        if frozen.is_empty() {
            break;
        }
        assert!(round < 3, "resolving does not thaw {frozen:?}");
        for (host, peer) in frozen {
            world.link(host, peer);
            world.deliver_all();
            drop(world.command(host, peer, Command::Resolve));
            world.link(host, peer);
        }
    }
    ends.for_each(|(host, peer)| check_no_open_order(world, host, peer));

    world.sweep_after(DAY * 32);
    come_to_rest(world);
    honest.for_each(|(a, b)| check_account(world, a, b));
    let rogue = key(world.hosts.len()).id();
    for machine in &world.hosts {
        let tables = machine.tables();
        let exchange = &machine.exchange;
        let first = &world.hosts[0].exchange;
        assert!(tables.live_deals().unwrap().is_empty(), "a hold outlived its order");
        let name = |id| if id == rogue { "rogue".into() } else { "honest".to_owned() };
        let faults = audit(&tables, world.charter.hash(), name).unwrap().faults;
        let theirs = |fault: &str| fault.contains("from rogue") || fault.contains("with rogue");
        // If one side is restored while the other has fetched one log of two, that log is all there is.
        let lost = |fault: &str| {
            world.model.tally.get("restore") > Some(&1) && fault.ends_with("is missing")
        };
        assert!(faults.iter().all(|fault| theirs(fault) || lost(fault)), "{faults:?}");
        let heads = &exchange.parts.gossip.heads;
        assert!(heads.totals().eq(first.parts.gossip.heads.totals()), "gossip differs");
        // A rogue that confirms nothing keeps what it was paid out of the gossip.
        let agreed = exchange.statement().members == first.statement().members;
        assert!(agreed || world.rogue.is_some(), "balances differ");
        let own = exchange.accounts.get(rogue).map_or(Credits::ZERO, |account| account.received());
        assert!(heads.total(rogue, machine.id) >= own, "the rogue took back a payment");
    }
}

fn check_no_open_order(world: &World, host: usize, peer: usize) {
    let live = world.hosts[host].tables().live_deals().unwrap();
    let mut orders = live.iter().filter(|deal| deal.order.provider == key(peer).id());
    assert!(orders.next().is_none(), "host {host} still waits on {peer}: {live:?}");
}

fn check_account(world: &World, a: usize, b: usize) {
    let [one, other] = [(a, b), (b, a)].map(|(host, peer)| {
        let machine = &world.hosts[host];
        let peer = key(peer).id();
        let account = machine.exchange.accounts.get(peer).unwrap();
        let tables = machine.tables();
        assert_eq!(account.state(), AccountState::InSync, "hosts {a} and {b}");
        assert!(tables.open_bills(machine.id, peer).unwrap().is_empty(), "a receipt never lapsed");
        let mine = (account.paid(), tables.head(machine.id, peer).unwrap());
        (mine, (account.received(), tables.head(peer, machine.id).unwrap()))
    });
    assert_eq!(one, (other.1, other.0), "the books of {a} and {b} differ");
}

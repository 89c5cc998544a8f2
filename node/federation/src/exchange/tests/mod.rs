mod world;

use std::collections::BTreeSet;

use hansa_ledger::{AccountState, Storage, audit};
use hansa_protocol::{Credits, TaskId, wire::WINDOW_BYTES};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use world::{COST, World};

use super::Input;

fn state(world: &World, host: usize) -> AccountState {
    world.hosts[host].exchange.statement().accounts[0].state
}

#[test]
fn whatever_is_lost_or_crashes_each_task_runs_and_is_paid_at_most_once() {
    let mut all_paid = 0;
    for seed in 0..40 {
        let (mut world, mut random) = (World::new(2), StdRng::seed_from_u64(seed));
        let mut placed = Vec::new();
        world.link(0, 1);
        for _ in 0..300 {
            let (a, b) = if random.random() { (0, 1) } else { (1, 0) };
            match random.random_range(0..100) {
                0 => world.crash(a),
                1 => world.cut(a, b),
                2..6 => world.link(a, b),
                6..12 => placed.push((a, world.place(a, b))),
                12 if !placed.is_empty() => {
                    let (client, task) = placed[random.random_range(0..placed.len())];
                    world.input(client, Input::Cancel(world.hosts[1 - client].id, task));
                }
                13..16 => world.input(a, Input::Tick),
                16..30 => _ = world.write(a, "é", random.random()),
                _ => _ = world.deliver(a, b),
            }
        }
        world.link(0, 1);
        world.settle();

        assert_eq!(BTreeSet::from_iter(&world.runs).len(), world.runs.len(), "seed {seed}");
        assert_eq!(world.outcomes.len(), placed.len(), "seed {seed}: an order is still open");
        for (number, host) in world.hosts.iter().enumerate() {
            let paid_by = |client| {
                let own = placed
                    .iter()
                    .filter(|(by, task)| *by == client && world.outcomes[task].is_ok());
                own.map(|_| COST).sum::<Credits>()
            };
            let statement = host.exchange.statement();
            let net = paid_by(1 - number).signed() - paid_by(number).signed();
            assert_eq!(statement.balance, world.charter.allowance.signed() + net, "seed {seed}");
            assert!(
                statement.accounts.iter().all(|a| a.state == AccountState::InSync),
                "seed {seed}"
            );
            assert!(host.tables().live_deals().unwrap().is_empty(), "seed {seed}");
            let entries = host.tables().newest_entries(None, 1000).unwrap();
            let disputed = |entry: hansa_protocol::SignedEntry| {
                entry.verify().unwrap().body().kind() == "dispute"
            };
            assert!(!entries.into_iter().any(disputed), "seed {seed}");
            assert!(audit(&host.tables(), world.charter.hash(), |id| id.to_string()).unwrap().ok);
        }
        all_paid += world.outcomes.values().filter(|outcome| outcome.is_ok()).count();
    }
    assert!(all_paid > 100, "the runs must get work done: {all_paid}");
}

#[test]
fn a_result_flows_by_windows_and_resumes_where_the_link_broke() {
    let mut world = World::new(2);
    world.link(0, 1);
    let task = world.place(0, 1);
    world.deliver_all();
    let text = "a€".repeat(200_000);
    world.write(1, &text, true);
    while world.deliver(1, 0) {}
    assert_eq!(world.texts[&task].len() as u64, WINDOW_BYTES);
    assert!(world.hosts[1].exchange.statement().accounts.is_empty(), "no receipt before the end");

    world.crash(1);
    world.link(0, 1);
    world.settle();
    assert!(world.texts[&task] == text && world.outcomes[&task].is_ok());
}

#[test]
fn waiting_peers_take_turns() {
    let mut world = World::new(3);
    world.link(0, 2);
    world.link(1, 2);
    let burst: Vec<TaskId> = (0..5).map(|_| world.place(0, 2)).collect();
    world.deliver_all();
    let latecomer = world.place(1, 2);
    world.settle();
    assert_eq!(world.runs[..4], [burst[0], burst[1], latecomer, burst[2]]);
}

#[test]
fn a_client_may_have_only_so_many_tasks_open_with_one_provider() {
    let mut world = World::new(2);
    let tasks: Vec<_> = (0..257).map(|_| world.place(0, 1)).collect();
    assert_eq!(world.outcomes.keys().collect::<Vec<_>>(), [&tasks[256]]);
}

#[test]
fn a_host_left_with_only_its_key_gets_its_books_back_in_pages() {
    let mut world = World::new(2);
    world.link(0, 1);
    for _ in 0..260 {
        world.place(0, 1);
        world.settle();
    }
    let balance = world.hosts[0].exchange.statement().balance;
    world.restore(0, World::blank());
    let next = world.place(0, 1);
    world.link(0, 1);
    world.settle();
    assert!(world.outcomes[&next].is_ok());
    assert_eq!(world.hosts[0].exchange.statement().balance, balance - COST.signed());
    assert_eq!([state(&world, 0), state(&world, 1)], [AccountState::InSync; 2]);
}

#[test]
fn two_entries_at_one_position_freeze_the_account_on_both_sides() {
    let mut world = World::new(2);
    let mut trade = |tasks| {
        world.link(0, 1);
        (0..tasks).for_each(|_| _ = world.place(0, 1));
        world.settle();
        [0, 1].map(|host| world.restore(host, World::blank()))
    };
    // Two histories under the same keys, and then a meeting between one side of each.
    let ([short, _], [_, long]) = (trade(1), trade(3));
    world.restore(0, short);
    world.restore(1, long);
    world.link(0, 1);
    world.deliver_all();
    world.crash(0);
    assert_eq!([state(&world, 0), state(&world, 1)], [AccountState::Frozen; 2]);
    let task = world.place(0, 1);
    assert!(world.outcomes[&task].clone().unwrap_err().reason.contains("frozen"));
}

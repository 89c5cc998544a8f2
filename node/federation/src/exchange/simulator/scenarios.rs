//! Stories with exact outcomes. The model checks each step of these too.

use hansa_ledger::{AccountState, DayKey, Storage};
use hansa_protocol::{
    Credits, Finish, TaskId, Usage,
    wire::{MAX_RESULT_BYTES, WINDOW_BYTES},
};

use super::{
    healing::{come_to_rest, link_all},
    machine::{blank, key},
    overtaking::{order_in, overtake},
    world::{COST, DAY, NO_LIMITS, World},
};
use crate::exchange::{Command, Input, Served};

fn world(hosts: usize) -> World {
    let mut world = World::new(hosts, Credits(100_000), NO_LIMITS, 1);
    link_all(&mut world);
    world
}

fn place(world: &mut World, client: usize, provider: usize) -> TaskId {
    world.place(client, provider, false, Credits(100))
}

fn trade(world: &mut World, tasks: usize) {
    world.link(0, 1);
    for _ in 0..tasks {
        place(world, 0, 1);
        world.settle();
    }
}

fn refusal(world: &World, task: TaskId) -> String {
    world.outcomes[&task].clone().unwrap_err().reason
}

fn states(world: &World) -> [AccountState; 2] {
    [world.state(0, 1).unwrap(), world.state(1, 0).unwrap()]
}

fn paid(world: &World) -> [Credits; 2] {
    let account =
        |host: usize| world.hosts[host].exchange.accounts.get(key(1 - host).id()).unwrap();
    [account(0).paid(), account(1).received()]
}

#[test]
fn a_result_flows_by_windows_and_resumes_where_the_link_broke() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    world.deliver_all();
    let text = "a€".repeat(200_000);
    world.write(1, &text, true);
    world.sync(1);
    while world.deliver(1, 0) {}
    world.sync(0);
    assert_eq!(world.texts[&task].len() as u64, WINDOW_BYTES);
    assert!(world.hosts[1].exchange.statement().accounts.is_empty(), "no receipt before the end");

    world.crash(1);
    world.link(0, 1);
    world.settle();
    assert!(world.texts[&task].len() as u64 <= 2 * WINDOW_BYTES, "the rest waits for its reader");
    world.input(0, Input::Read(key(1).id(), task, u64::MAX));
    world.settle();
    assert!(world.texts[&task] == text && world.outcomes[&task].is_ok());
}

#[test]
fn waiting_peers_take_turns() {
    let mut world = world(3);
    let burst: Vec<TaskId> = (0..5).map(|_| place(&mut world, 0, 2)).collect();
    world.deliver_all();
    let latecomer = place(&mut world, 1, 2);
    world.settle();
    assert_eq!(world.model.runs[..4], [burst[0], burst[1], latecomer, burst[2]]);
}

#[test]
fn a_client_may_have_only_so_many_tasks_open_with_one_provider() {
    let mut world = world(2);
    let tasks: Vec<_> = (0..2049).map(|_| world.place(0, 1, false, Credits(20))).collect();
    world.sync(0);
    assert_eq!(world.outcomes.keys().collect::<Vec<_>>(), [&tasks[2048]]);
}

#[test]
fn one_client_cannot_fill_a_providers_queue() {
    let mut world = world(3);
    (0..300).for_each(|_| _ = place(&mut world, 0, 2));
    world.deliver_all();
    let refused = world.outcomes.len();
    let latecomer = place(&mut world, 1, 2);
    world.deliver_all();
    assert_eq!(refused, 300 - 256 - 1);
    assert!(!world.outcomes.contains_key(&latecomer));
}

#[test]
fn a_host_left_with_only_its_key_gets_its_books_back_in_pages() {
    let mut world = world(2);
    trade(&mut world, 260);
    world.restore(0, &blank());
    trade(&mut world, 1);
    assert_eq!(paid(&world), [Credits(261 * COST.0); 2]);
    assert_eq!(states(&world), [AccountState::InSync; 2]);
}

#[test]
fn credit_is_spent_the_moment_it_is_earned_and_known_to_hosts_with_no_link_to_either() {
    let mut world = World::new(4, Credits(50), NO_LIMITS, 1);
    (0..3).for_each(|host| world.link(host, host + 1));
    world.deliver_all();
    let too_dear = world.place(1, 2, false, Credits(80));
    world.command(0, 1, Command::Give(Credits(40))).unwrap();
    world.deliver_all();
    let affordable = world.place(1, 2, false, Credits(80));
    come_to_rest(&mut world);
    assert!(refusal(&world, too_dear).contains("0.00005 FC is free to spend"));
    assert!(world.outcomes[&affordable].is_ok());
    let members = world.hosts[3].exchange.statement().members;
    assert_eq!([0, 1, 2].map(|host| members[&key(host).id()].balance), [10, 60, 80]);
}

#[test]
fn a_fork_freezes_both_sides_until_both_resolve_it_at_the_highest_total() {
    let mut world = world(2);
    // Two histories under the same keys, and then a meeting between one side of each.
    trade(&mut world, 3);
    let long = world.back_up(1);
    (0..2).for_each(|host| world.restore(host, &blank()));
    trade(&mut world, 1);
    world.restore(1, &long);
    trade(&mut world, 0);
    world.deliver_all();
    world.crash(0);
    assert_eq!(states(&world), [AccountState::Frozen; 2]);
    let task = place(&mut world, 0, 1);
    world.sync(0);
    assert!(refusal(&world, task).contains("frozen"));

    for (host, after) in [(0, AccountState::Frozen), (1, AccountState::InSync)] {
        link_all(&mut world);
        world.command(host, 1 - host, Command::Resolve).unwrap();
        link_all(&mut world);
        assert_eq!(states(&world), [after; 2]);
    }
    trade(&mut world, 1);
    assert_eq!(paid(&world), [Credits(4 * COST.0); 2]);
    assert!(!world.hosts[0].tables().forks_with(key(1).id()).unwrap().is_empty(), "it is kept");
}

#[test]
fn entries_that_both_sides_lost_are_missed_by_a_third() {
    let mut world = world(3);
    trade(&mut world, 2);
    come_to_rest(&mut world);
    (0..2).for_each(|host| world.restore(host, &blank()));
    link_all(&mut world);
    assert_eq!(states(&world), [AccountState::Frozen; 2]);
    assert_eq!(paid(&world), [Credits(2 * COST.0); 2]);
}

#[test]
fn an_uncollected_result_lapses_on_both_sides_at_no_charge() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    world.deliver_all();
    world.write(1, "the receipt is signed, and never arrives", true);
    world.sync(1);
    world.cut(0, 1);
    let live =
        |world: &World| [0, 1].map(|host| world.hosts[host].tables().live_deals().unwrap().len());
    for (days, expected) in [(29, [1, 1]), (2, [1, 0]), (1, [0, 0])] {
        world.sweep_after(DAY * days);
        assert_eq!(live(&world), expected);
    }
    assert!(refusal(&world, task).contains("lapsed"));
    world.model.disputes_are_fair = true;
    link_all(&mut world);
    assert_eq!((world.model.tally["waiver"], paid(&world)), (1, [Credits::ZERO; 2]));
    assert!(world.hosts[0].tables().open_bills(key(1).id(), key(0).id()).unwrap().is_empty());
}

#[test]
fn an_order_that_a_restore_lost_comes_back_from_its_provider() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    world.deliver_all();
    world.restore(0, &blank());
    trade(&mut world, 0);
    world.settle();
    assert_eq!((world.texts[&task].as_str(), paid(&world)), ("done", [COST; 2]));
}

#[test]
fn an_answer_that_a_restore_lost_is_not_passed_off_as_empty() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    let waiting = world.back_up(0);
    world.settle();
    world.restore(0, &waiting);
    link_all(&mut world);
    assert!(refusal(&world, task).contains("a restore lost its answer"));
}

#[test]
fn an_agents_order_that_a_link_lost_goes_again_unless_its_provider_has_restarted() {
    for restarts in [false, true] {
        let mut world = world(2);
        let task = world.place(0, 1, true, Credits(100));
        world.sync(0);
        if restarts {
            world.crash(1);
        }
        world.link(0, 1);
        world.settle();
        assert_eq!(world.model.runs.len(), usize::from(!restarts));
        assert_eq!(world.outcomes[&task].is_err(), restarts);
    }
}

/// What host 1 has counted against host 0 today, with no receipt.
fn unbilled(world: &World) -> Credits {
    world.hosts[1]
        .tables()
        .day(DayKey { day: world.now.day(), peer: key(0).id(), share: None })
        .unwrap()
        .unbilled_for_peer
}

/// Ends host 1's oldest job.
fn report(world: &mut World, usage: Usage, finish: Finish) {
    let job = world.hosts[1].running.pop_front().unwrap();
    let served = Served { model: "m".into(), usage, finish };
    world.input(1, Input::Done(job.client, job.task, Ok(served)));
    world.deliver_all();
}

#[test]
fn a_call_that_its_client_cancels_before_any_text_pays_for_what_the_model_took() {
    let mut world = world(2);
    for (usage, total) in [(Usage::default(), Credits::ZERO), (Usage::counted(10, 5), COST)] {
        let task = place(&mut world, 0, 1);
        world.input(0, Input::Cancel(key(1).id(), task));
        world.deliver_all();
        report(&mut world, usage, Finish::Cancelled);
        assert_eq!(paid(&world), [total; 2]);
        assert_eq!(unbilled(&world), Credits::ZERO);
    }
}

#[test]
fn a_call_that_its_provider_cancels_before_any_text_is_counted_and_not_billed() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    world.deliver_all();
    report(&mut world, Usage::counted(10, 5), Finish::Cancelled);
    assert_eq!(refusal(&world, task), "cancelled before any output");
    assert_eq!(paid(&world), [Credits::ZERO; 2]);
    assert_eq!(unbilled(&world), COST);
}

#[test]
fn a_result_that_grows_too_long_is_held_until_its_job_ends_and_then_counted() {
    let mut world = world(2);
    let task = place(&mut world, 0, 1);
    world.deliver_all();
    world.input(1, Input::Output(key(0).id(), task, "a".repeat(MAX_RESULT_BYTES + 1)));
    world.deliver_all();
    assert_eq!(world.hosts[1].exchange.statement().held_for_earning[&key(0).id()], Credits(100));
    report(&mut world, Usage::counted(10, 5), Finish::Cancelled);
    assert!(refusal(&world, task).contains("grew past 8 MiB"));
    assert_eq!(unbilled(&world), COST);
}

#[test]
fn a_crash_counts_the_cap_of_the_job_that_ran_once_and_nothing_for_those_that_waited() {
    let mut world = world(2);
    (0..3).for_each(|_| _ = place(&mut world, 0, 1));
    world.deliver_all();
    (0..2).for_each(|_| world.crash(1));
    assert_eq!(unbilled(&world), Credits(100));
}

#[test]
fn a_cancel_that_withdraws_a_repeated_order_still_ends_it() {
    let mut world = World::new(2, Credits(1000), NO_LIMITS, 1);
    world.link(0, 1);
    world.deliver_all();
    let task = world.place(0, 1, false, Credits(50));
    world.sync(0);
    while world.deliver(0, 1) {}
    // Its acceptance is lost with the link, so the client sends it again.
    world.link(0, 1);
    while !world.wires[&(0, 1)].iter().any(|message| order_in(message).is_some()) {
        world.deliver(0, 1);
        world.deliver(1, 0);
        (0..2).for_each(|host| world.sync(host));
    }
    world.input(0, Input::Cancel(key(1).id(), task));
    world.sync(0);
    let wire = world.wires.get_mut(&(0, 1)).unwrap();
    assert_eq!(overtake(wire, wire.len() - 1), Some("withdrawn"));
    world.settle();
    assert!(world.outcomes.contains_key(&task));
}

//! A deterministic simulator of the real exchange, on the real tables.
//!
//! `chaos` picks each step from a seed, `world` carries it out, and `model` and `debts` check what
//! comes of it. `HANSA_SEEDS=0..100000` chooses the seeds; a failure prints the one that repeats it.

mod chaos;
mod debts;
mod forgery;
mod healing;
mod machine;
mod model;
mod overtaking;
mod rogue;
mod scenarios;
mod world;

use std::{fmt::Arguments, ops::Range, panic::catch_unwind, sync::LazyLock, thread};

use model::Tally;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("HANSA_SEEDS") else { return 0..300 };
    let (first, end) = range.split_once("..").expect("HANSA_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// A run of one seed prints its steps.
fn trace(step: Arguments<'_>) {
    static IS_ONE: LazyLock<bool> = LazyLock::new(|| seeds().count() == 1);
    if *IS_ONE {
        println!("{step}");
    }
}

/// What happened in each run, or its seed if it failed.
fn run(seeds: impl Iterator<Item = u64>) -> Vec<Result<Tally, u64>> {
    let failed = |seed: u64| {
        println!("seed {seed} fails: HANSA_SEEDS={seed}..{}", seed + 1);
        seed
    };
    seeds.map(|seed| catch_unwind(|| chaos::run(seed)).map_err(|_| failed(seed))).collect()
}

#[test]
fn the_books_survive_every_seed() {
    let threads = thread::available_parallelism().unwrap().get();
    let share = |number| thread::spawn(move || run(seeds().skip(number).step_by(threads)));
    let threads: Vec<_> = (0..threads).map(share).collect();
    let mut all = Tally::new();
    let mut failed = Vec::new();
    for outcome in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
        for (event, count) in outcome.inspect_err(|seed| failed.push(*seed)).unwrap_or_default() {
            *all.entry(event).or_default() += count;
        }
    }
    assert!(failed.is_empty(), "{} of {} seeds fail: {failed:?}", failed.len(), seeds().count());
    println!("seeds {:?}: {all:#?}", seeds());
    // A run in which little happens proves little.
    let events = ["payment", "dispute", "waiver", "gift", "checkpoint", "lost commit", "restore"];
    let limits = ["earn.maxDaily ", "earn.maxDailyPerPeer", "spend.maxDaily", "spend.minBalance"];
    let debts = ["unbilled work", "cancelled before any text", "receipt to the rogue"];
    let links = ["link 1", "overtaken", "withdrawn", "missed", "lost start"];
    let terms = ["raise", "paused"];
    for event in events
        .into_iter()
        .chain(limits)
        .chain(debts)
        .chain(links)
        .chain(terms)
        .filter(|_| seeds().count() >= 300)
    {
        assert!(all.contains_key(event), "no seed led to {event}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(run(0..5), run(0..5));
}

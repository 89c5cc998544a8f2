//! The signed formats, the roster's rules, and the reading of what people paste.
#![cfg(test)]

mod allowance;
mod billing;
mod golden;
mod roster;

use hansa_protocol::{Charter, HostKey, Timestamp, Verified};
use proptest::test_runner::{Config, RngSeed};

fn key(seed: u8) -> HostKey {
    HostKey::from_seed([seed; 32])
}

/// Key 1 is the founder, and key 2 the recovery key.
fn charter() -> Verified<Charter> {
    let charter = Charter {
        name: "friends".parse().unwrap(),
        founder: key(1).id(),
        founder_name: "gpu".parse().unwrap(),
        recovery: key(2).id(),
        allowance: Charter::DEFAULT_ALLOWANCE,
        at: Timestamp(1_800_000_000_000),
    };
    Verified::sign(charter, &key(1))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! The limit on failed logins, for each account and each address.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant},
};

use hansa_host::access::Rate;
use hansa_protocol::Hash;

const WINDOW: Duration = Duration::from_secs(15 * 60);
const MAX_PER_ACCOUNT: u32 = 10;
/// Higher, since a whole household may share one address.
const MAX_PER_ADDRESS: u32 = 30;
const MAX_COUNTED: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    /// Any name counts, so that the limit does not tell which are users.
    Account(Hash),
    Address(IpAddr),
}

/// An attempt counts as failed from its start, so that many at once cannot pass the limit.
#[derive(Default)]
pub(crate) struct Attempts(HashMap<Subject, Rate>);

impl Attempts {
    /// Counts an attempt, or says how long it must wait.
    pub(crate) fn admit(&mut self, name: &str, from: IpAddr, now: Instant) -> Result<(), Duration> {
        if self.0.len() >= MAX_COUNTED {
            self.make_room(now);
        }
        let [address, account] = subjects(name, from);
        self.count(address, MAX_PER_ADDRESS, now)?;
        self.count(account, MAX_PER_ACCOUNT, now).inspect_err(|_| self.refund(address))
    }

    /// Takes back an attempt that did not fail.
    pub(crate) fn forgive(&mut self, name: &str, from: IpAddr) {
        subjects(name, from).into_iter().for_each(|subject| self.refund(subject));
    }

    /// Lets an account try again at once.
    pub(crate) fn forget(&mut self, name: &str) {
        self.0.remove(&Subject::Account(Hash::of(name)));
    }

    /// Drops the lowest counts first, so that a flood does not easily clear an account that is guessed at.
    fn make_room(&mut self, mut horizon: Instant) {
        while self.0.len() > MAX_COUNTED / 2 {
            self.0.retain(|_, rate| !rate.is_idle(horizon));
            horizon += WINDOW / MAX_PER_ADDRESS;
        }
    }

    fn count(&mut self, subject: Subject, most: u32, now: Instant) -> Result<(), Duration> {
        self.0.entry(subject).or_insert_with(|| Rate::within(most, WINDOW)).admit(now)
    }

    fn refund(&mut self, subject: Subject) {
        self.0.entry(subject).and_modify(Rate::refund);
    }
}

fn subjects(name: &str, from: IpAddr) -> [Subject; 2] {
    let network = match from.to_canonical() {
        // One machine can have every address of its /64.
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    };
    [Subject::Address(network), Subject::Account(Hash::of(name))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_limited_from_any_address_and_a_network_for_any_account() {
        let mut attempts = Attempts::default();
        let now = Instant::now();
        let from = |n: u8| IpAddr::from([10, 0, 0, n]);
        assert_eq!((0..50).filter(|n| attempts.admit("a", from(*n), now).is_ok()).count(), 10);
        assert_eq!(attempts.admit("a", from(1), now), Err(WINDOW / 10));
        assert_eq!(attempts.admit("a", from(1), now + WINDOW / 10), Ok(()));

        let within = |n| IpAddr::from([0x2001, 0xdb8, 0, 0, 0, 0, 0, n]);
        let admitted = (0..50).filter(|n| attempts.admit(&n.to_string(), within(*n), now).is_ok());
        assert_eq!(admitted.count(), 30);
    }

    #[test]
    fn a_flood_from_many_addresses_locks_out_nobody_else_and_frees_no_account() {
        let mut attempts = Attempts::default();
        let now = Instant::now();
        let from = |n: u32| IpAddr::from(n.to_be_bytes());
        while attempts.admit("guessed at", from(0), now).is_ok() {}
        for n in 1..30_000 {
            assert_eq!(attempts.admit(&n.to_string(), from(n), now), Ok(()));
        }
        assert!(attempts.0.len() <= MAX_COUNTED + 1);
        assert!(attempts.admit("guessed at", from(30_000), now).is_err());
    }

    #[test]
    fn a_login_that_succeeds_does_not_count() {
        let mut attempts = Attempts::default();
        let now = Instant::now();
        let from = IpAddr::from([10, 0, 0, 1]);
        for _ in 0..100 {
            assert_eq!(attempts.admit("a", from, now), Ok(()));
            attempts.forgive("a", from);
        }
    }
}

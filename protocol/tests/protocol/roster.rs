//! Who may change the roster, and that the order of records never matters.

use hansa_protocol::{
    Act, Appointment, Record, Role, Roster, RosterError, Signed, Timestamp, Verified,
};
use proptest::{collection::vec, prelude::*};

use crate::{charter, key, seeded};

fn admit(host: u8) -> Act {
    Act::Admit { member: key(host).id(), name: "host".parse().unwrap() }
}

fn revoke(host: u8) -> Act {
    Act::Revoke { member: key(host).id() }
}

fn appoint(by: u8, admin: u8, at: u64) -> Act {
    let (federation, admin) = (charter().hash(), key(admin).id());
    let term = Appointment { federation, by: key(by).id(), admin, at: Timestamp(at) };
    Act::Appoint(Verified::sign(term, &key(by)).signed().clone())
}

fn add(roster: &mut Roster, record: Signed<Record>) -> Result<(), RosterError> {
    roster.check(record).map(|record| roster.extend(record))
}

fn enact(roster: &mut Roster, by: u8, act: Act) -> Result<(), RosterError> {
    add(roster, roster.sign(&key(by), act, Timestamp(5)))
}

/// The founder, the admins 3 and 4, and the member 5.
fn with_admins() -> Roster {
    let mut roster = Roster::new(charter());
    for act in [admit(3), admit(4), admit(5), appoint(1, 3, 0), appoint(1, 4, 0)] {
        enact(&mut roster, 1, act).unwrap();
    }
    roster
}

#[test]
fn each_role_has_its_own_powers_and_no_more() {
    let mut roster = with_admins();
    for (by, act) in [(5, admit(6)), (5, revoke(3)), (3, appoint(3, 5, 0)), (9, admit(9))] {
        assert!(matches!(enact(&mut roster, by, act), Err(RosterError::Unauthorised)));
    }
    for (by, act) in [(3, revoke(4)), (3, revoke(1)), (2, revoke(1)), (3, revoke(5)), (1, admit(5))]
    {
        enact(&mut roster, by, act).unwrap();
    }
    let roles = [1, 4, 5].map(|host| roster.role(key(host).id()).unwrap());
    assert_eq!(roles, [Role::Founder, Role::Admin, Role::Revoked]);
}

#[test]
fn a_dismissed_admin_cannot_backdate() {
    let mut roster = with_admins();
    enact(&mut roster, 3, admit(6)).unwrap();
    let backdated = [admit(7), revoke(5)].map(|act| roster.sign(&key(3), act, Timestamp(0)));
    for act in roster.dismissals(key(3).id()) {
        enact(&mut roster, 2, act).unwrap();
    }
    for record in backdated {
        add(&mut roster, record).unwrap();
    }
    let roles = [3, 5, 6, 7].map(|host| roster.role(key(host).id()));
    assert_eq!(roles, [Some(Role::Member), Some(Role::Member), Some(Role::Member), None]);
}

/// Records made by hosts that each saw some earlier state of the roster.
fn history(steps: Vec<(u8, u8, u8, usize)>) -> Vec<Signed<Record>> {
    let mut states = vec![with_admins()];
    for (at, (kind, by, host, lag)) in (0..).zip(steps) {
        let (seen, mut next) =
            (&states[states.len().saturating_sub(lag)], states.last().unwrap().clone());
        let acts = match kind {
            0 => vec![admit(host)],
            1 => vec![revoke(host)],
            2 => vec![appoint(by, host, at)],
            3 => seen.dismissals(key(host).id()),
            _ => vec![Act::Leave],
        };
        for act in acts {
            drop(add(&mut next, seen.sign(&key(by), act, Timestamp(at % 3))));
        }
        states.push(next);
    }
    states.pop().unwrap().records().map(|record| record.signed().clone()).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_order_of_records_gives_the_same_roster(
        (records, shuffled) in vec((0..5u8, 1..5u8, 1..8u8, 1..5usize), 0..24)
            .prop_map(history)
            .prop_flat_map(|records| (Just(records.clone()), Just(records).prop_shuffle())),
    ) {
        let [one, other] = [records, [shuffled.clone(), shuffled].concat()].map(|records| {
            let mut roster = Roster::new(charter());
            records.into_iter().for_each(|record| add(&mut roster, record).unwrap());
            roster
        });
        prop_assert_eq!(one.members(), other.members());
        prop_assert_eq!(one.digest(), other.digest());
        prop_assert_eq!(one.role(key(1).id()), Some(Role::Founder));
    }
}

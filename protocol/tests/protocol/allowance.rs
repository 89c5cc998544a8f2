//! Whose word raises the allowance.

use hansa_protocol::{
    Act, Addenda, Addendum, Charter, Credits, Raised, Roster, Timestamp, Verified,
};

use crate::{charter, key};

#[test]
fn only_the_founder_raises_the_allowance_and_the_order_of_raises_does_not_matter() {
    let mut roster = Roster::new(charter());
    let admit = Act::Admit { member: key(3).id(), name: "laptop".parse().unwrap() };
    roster.extend(roster.check(roster.sign(&key(1), admit, Timestamp(5))).unwrap());
    let allowance = |raises: &[(u8, u64)]| {
        let mut addenda = Addenda::default();
        for &(author, total) in raises {
            let raised = Raised { total: Credits(total), month: 0 };
            let addendum = Addendum::of(&raised, roster.id(), key(author).id(), total);
            addenda.add(Verified::sign(addendum, &key(author)).signed().clone(), &roster);
        }
        addenda.allowance(roster.charter()).less(Charter::DEFAULT_ALLOWANCE).0
    };
    assert_eq!(allowance(&[(3, 900)]), 0);
    assert_eq!(allowance(&[(1, 5), (3, 900), (1, 12)]), 12);
    assert_eq!(allowance(&[(1, 12), (1, 5)]), 12);
    assert_eq!(allowance(&[(1, u64::MAX)]), Credits::MAX.0);
}

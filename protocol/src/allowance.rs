//! How the founder raises every member's allowance.

use crate::{Addenda, Addendum, Charter, Credits, Declaration, Fields, codec};

/// All the founder's raises so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Raised {
    /// Their sum, which is also the addendum's version. So an allowance never falls, and members
    /// agree on it with no clock.
    pub total: Credits,
    /// The month of the last monthly one: see [`Timestamp::month`](crate::Timestamp::month).
    pub month: u32,
}

impl Declaration for Raised {
    const KIND: &str = "allowance";

    fn fields(&self) -> Fields {
        [("month".into(), codec::encode(&self.month))].into()
    }

    fn read(addendum: &Addendum) -> Self {
        Self { total: Credits(addendum.version), month: addendum.field("month") }
    }
}

/// What the founder's host adds each month, or zero. No balance rests on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MonthlyRaise(pub Credits);

impl Declaration for MonthlyRaise {
    const KIND: &str = "monthly raise";

    fn fields(&self) -> Fields {
        [("amount".into(), codec::encode(&self.0))].into()
    }

    fn read(addendum: &Addendum) -> Self {
        Self(addendum.field("amount"))
    }
}

impl Addenda {
    /// What the founder has added. The same from any other member counts for nothing.
    pub fn raised(&self, charter: &Charter) -> Raised {
        self.declared(charter.founder).unwrap_or_default().0
    }

    /// Each member's allowance now.
    pub fn allowance(&self, charter: &Charter) -> Credits {
        charter.allowance + self.raised(charter).total.min(Credits::MAX)
    }
}

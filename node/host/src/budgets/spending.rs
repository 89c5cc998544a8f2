//! What each group has cost, and whether its budget has room for a call.

use std::{collections::BTreeMap, time::Duration};

use hansa_api::{BudgetReport, Money};
use hansa_config::Budget;
use hansa_protocol::Timestamp;

use super::cost::{CallSize, Rates};

/// The days that a month can need.
pub(super) const DAYS_KEPT: u64 = 31;

/// One row of the spending.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Account {
    pub(super) group: String,
    pub(super) day: u64,
    pub(super) is_for_peers: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub(super) spent: Money,
    /// The most that the calls that are running may cost.
    pub(super) held: Money,
}

#[derive(Default)]
pub(super) struct Spending(BTreeMap<Account, Sums>);

/// What a budget says to a call.
pub(super) enum Room {
    /// It may go, perhaps with a shorter answer.
    Now(CallSize),
    /// It may fit once the running calls have given back what they did not cost.
    Later,
    /// This limit does not cover it.
    None(BudgetReport),
}

impl Spending {
    pub(super) fn of(&mut self, account: &Account) -> &mut Sums {
        if !self.0.contains_key(account) {
            self.0.retain(|other, _| other.day + DAYS_KEPT >= account.day);
        }
        self.0.entry(account.clone()).or_default()
    }

    /// The limits of a group's budget that bind a peer's call, or else the owner's.
    pub(super) fn limits(
        &self,
        group: &str,
        budget: Budget,
        is_for_peer: bool,
        now: Timestamp,
    ) -> Vec<BudgetReport> {
        let month_of = |day: u64| {
            Timestamp(0).plus(Duration::from_secs(day.saturating_mul(24 * 60 * 60))).month()
        };
        let report = |key: &str,
                      limit: Option<Money>,
                      resets_at: Timestamp,
                      counts: &dyn Fn(&Account) -> bool| {
            let limit_micro = limit?;
            let rows =
                self.0.iter().filter(|(account, _)| account.group == group && counts(account));
            let spent_micro = rows.clone().map(|(_, sums)| sums.spent).sum();
            let held_micro = rows.map(|(_, sums)| sums.held).sum();
            let left_micro = limit_micro.less(spent_micro + held_micro);
            Some(BudgetReport {
                group: group.into(),
                key: key.into(),
                limit_micro,
                spent_micro,
                held_micro,
                left_micro,
                resets_at,
            })
        };
        let today = |account: &Account| account.day == now.day();
        let this_month = |account: &Account| month_of(account.day) == now.month();
        let for_peers = |limit: Option<Money>| limit.filter(|_| is_for_peer);
        // The months first: where two are spent, the later reset is the one that matters.
        let all = [
            report("monthly", budget.monthly, now.next_month(), &this_month),
            report("peersMonthly", for_peers(budget.peers_monthly), now.next_month(), &|it| {
                it.is_for_peers && this_month(it)
            }),
            report("daily", budget.daily, now.next_day(), &today),
            report("peersDaily", for_peers(budget.peers_daily), now.next_day(), &|it| {
                it.is_for_peers && today(it)
            }),
        ];
        all.into_iter().flatten().collect()
    }
}

pub(super) fn room(limits: Vec<BudgetReport>, rates: Rates, mut size: CallSize) -> Room {
    for limit in &limits {
        match rates.fit(size, limit.limit_micro.less(limit.spent_micro)) {
            Some(fitted) => size = fitted,
            None => return Room::None(limit.clone()),
        }
    }
    if limits.iter().all(|limit| rates.most(size) <= limit.left_micro) {
        Room::Now(size)
    } else {
        Room::Later
    }
}

#[cfg(test)]
mod tests {
    use hansa_config::Cost;

    use super::*;

    const CALL: CallSize = CallSize { input: 1000, output: 1000 };

    /// A token in costs 1, and a token out 2.
    fn verdict(spending: &Spending, budget: Budget, is_for_peer: bool, now: &str) -> String {
        let [input, output] = [1_000_000, 2_000_000].map(|rate| Some(Money(rate)));
        let rates = Cost { input, cached_input: None, cache_write: input, output }.into();
        match room(spending.limits("g", budget, is_for_peer, now.parse().unwrap()), rates, CALL) {
            Room::Now(size) => size.output.to_string(),
            Room::Later => "later".into(),
            Room::None(limit) => format!("{} until {}", limit.key, limit.resets_at),
        }
    }

    fn on(day: &str, is_for_peers: bool) -> Account {
        let day = format!("{day}T12:00Z").parse::<Timestamp>().unwrap().day();
        Account { group: "g".into(), day, is_for_peers }
    }

    #[test]
    fn a_call_waits_for_holds_is_shortened_near_the_end_and_then_refused() {
        let budget = Budget { daily: Some(Money(5000)), ..Budget::default() };
        let mut spending = Spending::default();
        let mut with = |spent, held| {
            *spending.of(&on("2027-01-31", false)) =
                Sums { spent: Money(spent), held: Money(held) };
            verdict(&spending, budget, false, "2027-01-31T23:59Z")
        };
        assert_eq!(with(2000, 0), "1000");
        assert_eq!(with(0, 3000), "later");
        assert_eq!(with(3000, 0), "500");
        assert_eq!(with(3500, 0), "daily until 2027-02-01T00:00:00Z");
    }

    #[test]
    fn the_peers_part_binds_only_them_and_a_month_is_the_calendars() {
        let budget = Budget {
            monthly: Some(Money(20_000)),
            peers_daily: Some(Money(5000)),
            ..Budget::default()
        };
        let mut spending = Spending::default();
        spending.of(&on("2027-02-01", true)).spent = Money(5000);
        assert!(verdict(&spending, budget, true, "2027-02-01T20:00Z").starts_with("peersDaily"));
        assert_eq!(verdict(&spending, budget, false, "2027-02-01T20:00Z"), "1000");
        assert_eq!(verdict(&spending, budget, true, "2027-02-02T00:00Z"), "1000");
        spending.of(&on("2027-02-27", false)).spent = Money(15_000);
        assert_eq!(
            verdict(&spending, budget, true, "2027-02-28T10:00Z"),
            "monthly until 2027-03-01T00:00:00Z"
        );
        assert_eq!(verdict(&spending, budget, true, "2027-03-01T00:00Z"), "1000");
    }
}

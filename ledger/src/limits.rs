//! The owner's limits on earning and spending. An open order holds its whole cap against them.

use hansa_protocol::{Credits, Refusal, Timestamp};

use crate::Day;

/// The `earn` and `spend` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The most to bill in a day.
    pub earn_daily: Credits,
    /// The most work for one peer in a day, billed or not.
    pub earn_daily_per_peer: Credits,
    /// The highest cap to accept.
    pub earn_per_task: Credits,
    /// The most to pay in a day.
    pub spend_daily: Credits,
    /// The balance to keep.
    pub min_balance: Credits,
}

/// What counts against the limits when an order is considered.
#[derive(Clone, Copy, Debug)]
pub struct LimitUsage {
    /// The time, by the clock of the host that enforces the limits.
    pub now: Timestamp,
    /// Today's totals.
    pub today: Day,
    /// The caps of this side's open orders.
    pub held: Credits,
    /// The part of them that is with the peer in question.
    pub held_with_peer: Credits,
}

impl Limits {
    /// Whether a provider may accept an order with this cap.
    pub fn allow_earning(&self, cap: Credits, limit_usage: LimitUsage) -> Result<(), Refusal> {
        let LimitUsage { now, today, held, held_with_peer } = limit_usage;
        if cap > self.earn_per_task {
            let limit = self.earn_per_task;
            return Err(Refusal::over_limit(format!(
                "it may cost {cap}, and earn.maxPerTask is {limit}; give the task a lower limit"
            )));
        }
        let from_peer = today.used_by_peer() + held_with_peer;
        within("earn.maxDailyPerPeer", self.earn_daily_per_peer, from_peer, cap, now)?;
        within("earn.maxDaily", self.earn_daily, today.earned + held, cap, now)
    }

    /// Whether a client with this balance may place an order with this cap, or give as much.
    pub fn allow_spending(
        &self,
        cap: Credits,
        balance: i64,
        limit_usage: LimitUsage,
    ) -> Result<(), Refusal> {
        let LimitUsage { now, today, held, .. } = limit_usage;
        within("spend.maxDaily", self.spend_daily, today.spent + held, cap, now)?;
        let free = Credits(balance.try_into().unwrap_or(0)).less(held);
        if cap > free.less(self.min_balance) {
            let floor = self.min_balance;
            return Err(Refusal::over_limit(format!(
                "it may cost {cap}, {free} is free to spend, and spend.minBalance is \
                 {floor}; earn credits by sharing, or lower the limit"
            )));
        }
        Ok(())
    }
}

fn within(
    name: &str,
    limit: Credits,
    used: Credits,
    cap: Credits,
    now: Timestamp,
) -> Result<(), Refusal> {
    if cap <= limit.less(used) {
        return Ok(());
    }
    Err(Refusal::over_limit(format!(
        "it may cost {cap}, and {name} is {limit}, of which {used} is used or held; it \
         resets at {}",
        now.next_day()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn fc(credits: u64) -> Credits {
        Credits::whole(credits)
    }

    const LIMITS: Limits = Limits {
        earn_daily: fc(100),
        earn_daily_per_peer: fc(50),
        earn_per_task: fc(20),
        spend_daily: fc(200),
        min_balance: fc(10),
    };

    fn limit_usage(earned: u64, spent: u64, held: u64) -> LimitUsage {
        let today = Day { earned: fc(earned), spent: fc(spent), ..Day::default() };
        let now = "2027-01-05T10:00:00Z".parse().unwrap();
        LimitUsage { now, today, held: fc(held), held_with_peer: fc(0) }
    }

    #[test]
    fn holds_count_and_a_refusal_names_the_limit_and_its_reset() {
        assert_eq!(LIMITS.allow_earning(fc(10), limit_usage(80, 0, 10)), Ok(()));
        let refusal = LIMITS.allow_earning(fc(10), limit_usage(80, 0, 11)).unwrap_err().reason;
        assert!(refusal.contains("earn.maxDaily is 100 FC"), "{refusal}");
        assert!(refusal.contains("2027-01-06T00:00:00Z"), "{refusal}");
        assert!(LIMITS.allow_earning(fc(21), limit_usage(0, 0, 0)).is_err());
    }

    #[test]
    fn the_minimum_balance_is_kept_but_free_work_always_passes() {
        assert_eq!(LIMITS.allow_spending(fc(4), fc(15).signed(), limit_usage(0, 0, 1)), Ok(()));
        assert!(LIMITS.allow_spending(fc(5), fc(15).signed(), limit_usage(0, 0, 1)).is_err());
        assert!(LIMITS.allow_spending(fc(1), fc(900).signed(), limit_usage(0, 200, 0)).is_err());
        assert_eq!(LIMITS.allow_spending(fc(0), -5, limit_usage(0, 999, 0)), Ok(()));
        assert_eq!(LIMITS.allow_earning(fc(0), limit_usage(999, 0, 0)), Ok(()));
    }
}

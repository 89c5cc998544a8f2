//! The owner's limits on earning and spending. An open order holds its whole cap against them.

use hansa_protocol::{Credits, Refusal, Target, Timestamp};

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
    /// The most to give in a day. With none, gifts count as spending.
    pub gifts_daily: Option<Credits>,
}

/// The daily limits of one share. They stand in place of the host's, which its work does not use up.
#[derive(Clone, Debug, PartialEq)]
pub struct ShareLimits {
    /// The share's name.
    pub share: String,
    /// What it offers.
    pub targets: Vec<Target>,
    /// The most to bill in a day.
    pub daily: Credits,
    /// The most work for one peer in a day, billed or not.
    pub daily_per_peer: Credits,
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
    /// Whether a provider may accept an order with this cap. With a `share`, `limit_usage` is that share's.
    pub fn allow_earning(
        &self,
        cap: Credits,
        share: Option<&ShareLimits>,
        limit_usage: LimitUsage,
    ) -> Result<(), Refusal> {
        let LimitUsage { now, today, held, held_with_peer } = limit_usage;
        if cap > self.earn_per_task {
            let limit = self.earn_per_task;
            return Err(Refusal::over_limit(format!(
                "it may cost {cap}, and earn.maxPerTask is {limit}; give the task a lower limit"
            )));
        }
        let from_peer = today.used_by_peer() + held_with_peer;
        if let Some(ShareLimits { daily, daily_per_peer, .. }) = share {
            within("that share's daily limit", *daily, today.earned + held, cap, now)?;
            return within(
                "that share's daily limit for one peer",
                *daily_per_peer,
                from_peer,
                cap,
                now,
            );
        }
        within("earn.maxDailyPerPeer", self.earn_daily_per_peer, from_peer, cap, now)?;
        within("earn.maxDaily", self.earn_daily, today.earned + held, cap, now)
    }

    /// Whether a client with this balance may place an order with this cap.
    pub fn allow_spending(
        &self,
        cap: Credits,
        balance: i64,
        limit_usage: LimitUsage,
    ) -> Result<(), Refusal> {
        let LimitUsage { now, today, held, .. } = limit_usage;
        within("spend.maxDaily", self.spend_daily, self.spent(today) + held, cap, now)?;
        self.keep_balance(cap, balance, held)
    }

    /// Whether it may give this much.
    pub fn allow_gift(
        &self,
        amount: Credits,
        balance: i64,
        limit_usage: LimitUsage,
    ) -> Result<(), Refusal> {
        let LimitUsage { now, today, held, .. } = limit_usage;
        let Some(limit) = self.gifts_daily else {
            return self.allow_spending(amount, balance, limit_usage);
        };
        within("spend.maxDailyGifts", limit, today.given, amount, now)?;
        self.keep_balance(amount, balance, held)
    }

    /// What of a day counts against `spend_daily`.
    pub fn spent(&self, today: Day) -> Credits {
        self.gifts_daily.map_or(today.spent, |_| today.spent.less(today.given))
    }

    fn keep_balance(&self, cap: Credits, balance: i64, held: Credits) -> Result<(), Refusal> {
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
        gifts_daily: None,
    };

    fn limit_usage(earned: u64, spent: u64, held: u64) -> LimitUsage {
        let today = Day { earned: fc(earned), spent: fc(spent), ..Day::default() };
        let now = "2027-01-05T10:00:00Z".parse().unwrap();
        LimitUsage { now, today, held: fc(held), held_with_peer: fc(0) }
    }

    #[test]
    fn holds_count_and_a_refusal_names_the_limit_and_its_reset() {
        assert_eq!(LIMITS.allow_earning(fc(10), None, limit_usage(80, 0, 10)), Ok(()));
        let refusal =
            LIMITS.allow_earning(fc(10), None, limit_usage(80, 0, 11)).unwrap_err().reason;
        assert!(refusal.contains("earn.maxDaily is 100 FC"), "{refusal}");
        assert!(refusal.contains("2027-01-06T00:00:00Z"), "{refusal}");
        assert!(LIMITS.allow_earning(fc(21), None, limit_usage(0, 0, 0)).is_err());
    }

    #[test]
    fn the_minimum_balance_is_kept_but_free_work_always_passes() {
        assert_eq!(LIMITS.allow_spending(fc(4), fc(15).signed(), limit_usage(0, 0, 1)), Ok(()));
        assert!(LIMITS.allow_spending(fc(5), fc(15).signed(), limit_usage(0, 0, 1)).is_err());
        assert!(LIMITS.allow_spending(fc(1), fc(900).signed(), limit_usage(0, 200, 0)).is_err());
        assert_eq!(LIMITS.allow_spending(fc(0), -5, limit_usage(0, 999, 0)), Ok(()));
        assert_eq!(LIMITS.allow_earning(fc(0), None, limit_usage(999, 0, 0)), Ok(()));
    }
}

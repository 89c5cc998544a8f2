//! When a balance or a limit counts as running out, and what this member can do about it.

use std::fmt;

use hansa_api::{BudgetReport, LimitReport, Money};
use hansa_protocol::Credits;

/// A balance is low when it would last no longer than this.
const LOW_DAYS: u64 = 7;

/// Something that will soon run out.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    /// What it is, which stays the same while the figures change.
    pub subject: String,
    /// How it stands.
    pub finding: String,
    /// What can be done.
    pub next_step: String,
    pub(super) concerns: Concern,
}

/// Which tasks a warning is told to.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Concern {
    /// Those that paid a peer.
    Spending,
    /// Those that used this group's models.
    Group(String),
    /// None: it is peers who will be refused.
    Serving,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.finding, self.next_step)
    }
}

/// A member's balance, and how fast it falls.
pub(super) struct Runway {
    /// Above `spend.minBalance`.
    pub(super) free: Credits,
    /// What was billed to it, less what it billed.
    pub(super) net_last_day: Credits,
    pub(super) net_last_week: Credits,
    /// `None` on the founder's own host.
    pub(super) founder: Option<String>,
    pub(super) has_models: bool,
}

pub(super) fn of_balance(runway: Runway) -> Option<Warning> {
    let Runway { free, net_last_day, net_last_week, founder, has_models } = runway;
    let days = free
        .0
        .checked_div(net_last_day.0.max(net_last_week.0 / 7))
        .filter(|days| *days < LOW_DAYS)?;
    let lasts = if days == 0 {
        "less than a day".into()
    } else {
        format!("about {days} day{}", if days == 1 { "" } else { "s" })
    };
    let raise = match founder {
        Some(name) => {
            format!("ask {name} to run `hansa credits raise FC`, or any member for a gift")
        }
        None => "run `hansa credits raise FC`".into(),
    };
    Some(Warning {
        subject: "credits".into(),
        finding: format!("{free} is left to spend, which at this pace lasts {lasts}"),
        next_step: if has_models {
            format!("{raise}, or earn some with `hansa share model`")
        } else {
            raise
        },
        concerns: Concern::Spending,
    })
}

fn is_nearly_spent(used: u64, limit: u64) -> bool {
    used > 0 && used >= limit - limit / 5
}

pub(super) fn of_limit(
    LimitReport { key, limit_micro, used_micro, .. }: &LimitReport,
) -> Option<Warning> {
    let used = used_micro.filter(|used| is_nearly_spent(used.0, limit_micro.0))?;
    Some(Warning {
        subject: key.clone(),
        finding: format!("{used} of today's {key}, {limit_micro}, is used"),
        next_step: format!("`hansa config set federation.economy.{key} FC` raises it"),
        concerns: if key == "spend.maxDaily" { Concern::Spending } else { Concern::Serving },
    })
}

pub(super) fn of_share(share: &str, used: Credits, limit: Credits) -> Option<Warning> {
    is_nearly_spent(used.0, limit.0).then(|| Warning {
        subject: format!("share {share}"),
        finding: format!("{used} of today's limit for {share}, {limit}, is used"),
        next_step: "share it again with a higher --max-daily".into(),
        concerns: Concern::Serving,
    })
}

pub(super) fn of_budget(budget: &BudgetReport) -> Option<Warning> {
    let BudgetReport { group, key, limit_micro: limit @ Money(most), spent_micro: spent, .. } =
        budget;
    let name = format!("models.{group}.budget.{key}");
    is_nearly_spent(spent.0, *most).then(|| Warning {
        finding: format!("{spent} of {name}, {limit}, is spent"),
        next_step: format!("`hansa config set {name} AMOUNT` raises it"),
        concerns: if key.starts_with("peers") {
            Concern::Serving
        } else {
            Concern::Group(group.clone())
        },
        subject: name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_balance_is_low_within_a_week_of_its_end_at_the_faster_pace() {
        let said = |free, day, week| {
            let [free, net_last_day, net_last_week] = [free, day, week].map(Credits::whole);
            let runway = Runway {
                free,
                net_last_day,
                net_last_week,
                founder: Some("ana".into()),
                has_models: false,
            };
            of_balance(runway).map(|warning| warning.to_string())
        };
        assert_eq!([said(350, 50, 50), said(0, 0, 0)], [None, None]);
        assert!(said(349, 50, 50).unwrap().contains("about 6 days; ask ana to run"));
        assert!(said(49, 0, 350).unwrap().contains("less than a day"));
    }
}

//! One API key, and its use today.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_api::{KeyReport, Money, Scope};
use hansa_protocol::{Credits, Grant, Principal, Refusal, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::Rate;

/// A key that a request has shown. Clones share one rate and one budget.
#[derive(Clone)]
pub struct ApiKey(Arc<Inner>);

struct Inner {
    terms: KeyReport,
    principal: Principal,
    rate: Mutex<Rate>,
    spending: Mutex<Spending>,
    revoked: CancellationToken,
}

struct Spending {
    budget: Option<Credits>,
    /// Only a user has one.
    money_budget: Option<Money>,
    day: u64,
    spent: Credits,
    /// The caps of its open orders.
    held: Credits,
}

impl ApiKey {
    /// `terms` holds what it has spent by `now`.
    pub(super) fn new(terms: KeyReport, now: Timestamp) -> Self {
        Self::of(Principal::Key { name: terms.name.clone() }, terms, now)
    }

    /// The same for any principal that has a daily budget.
    pub(super) fn of(principal: Principal, terms: KeyReport, now: Timestamp) -> Self {
        let spending = Spending {
            budget: terms.budget_micro,
            money_budget: None,
            day: now.day(),
            spent: terms.spent_micro,
            held: Credits::ZERO,
        };
        let rate = Rate::per_minute(terms.rate).into();
        let revoked = CancellationToken::new();
        Self(Arc::new(Inner { terms, principal, rate, spending: spending.into(), revoked }))
    }

    /// What reports call it.
    pub fn name(&self) -> &str {
        &self.0.terms.name
    }

    /// Tells it from an earlier key of the same name.
    pub fn unique_name(&self) -> String {
        format!("{}.{:x}", self.name(), self.0.terms.created_at.0)
    }

    /// What it opens.
    pub fn scope(&self) -> Scope {
        self.0.terms.scope
    }

    pub(super) fn grant(&self) -> Grant {
        Grant::new(self.0.principal.clone(), self.0.terms.trust)
    }

    /// Counts a request, or gives the key's rate and how long to wait.
    pub fn admit(&self, now: Instant) -> Result<(), (u32, Duration)> {
        self.0.rate.lock().admit(now).map_err(|wait| (self.0.terms.rate, wait))
    }

    /// Is cancelled when the key is revoked.
    pub fn revoked(&self) -> &CancellationToken {
        &self.0.revoked
    }

    pub(crate) fn report(&self, now: Timestamp) -> KeyReport {
        let spending = self.spending(now);
        KeyReport { spent_micro: spending.spent, held_micro: spending.held, ..self.0.terms.clone() }
    }

    pub(crate) fn set_budgets(&self, credits: Credits, money: Money) {
        let mut spending = self.0.spending.lock();
        spending.budget = Some(credits);
        spending.money_budget = Some(money);
    }

    /// Its name, and the most that it may spend on paid models in a day.
    pub(crate) fn money_limit(&self) -> Option<(&str, Money)> {
        Some((self.name(), self.0.spending.lock().money_budget?))
    }

    /// What is left today of a user's budget.
    pub(crate) fn left_to_user(&self, now: Timestamp) -> Option<Credits> {
        let spending = self.spending(now);
        let budget = spending.budget.filter(|_| matches!(self.0.principal, Principal::User { .. }));
        Some(budget?.less(spending.spent + spending.held))
    }

    /// Sets aside the cap of an order, if today's budget covers it.
    pub(crate) fn reserve(&self, cap: Credits, now: Timestamp) -> Result<(), Refusal> {
        let mut spending = self.spending(now);
        let used = spending.spent + spending.held;
        if let Some(budget) = spending.budget.filter(|budget| cap > budget.less(used)) {
            let (whose, or) = match self.0.principal {
                Principal::User { .. } => ("your daily budget".into(), "the owner can raise it"),
                _ => (
                    format!("the daily budget of the key {}", self.name()),
                    "a lower max_tokens holds less",
                ),
            };
            return Err(Refusal::over_limit(format!(
                "it may cost {cap}, and {whose} is {budget}, of which {used} \
                 is used or held; it resets at {}, and {or}",
                now.next_day()
            )));
        }
        spending.held = spending.held + cap;
        Ok(())
    }

    /// The same for an order that is already placed.
    pub(crate) fn hold(&self, cap: Credits) {
        let mut spending = self.0.spending.lock();
        spending.held = spending.held + cap;
    }

    pub(crate) fn settle(&self, cap: Credits, paid: Credits, now: Timestamp) {
        let mut spending = self.spending(now);
        spending.held = spending.held.less(cap);
        spending.spent = spending.spent + paid;
    }

    fn spending(&self, now: Timestamp) -> MutexGuard<'_, Spending> {
        let mut spending = self.0.spending.lock();
        if spending.day < now.day() {
            spending.day = now.day();
            spending.spent = Credits::ZERO;
        }
        spending
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_day_clears_what_was_spent_and_keeps_what_is_held() {
        let today = Timestamp(0);
        let tomorrow = Timestamp(0).next_day();
        let terms = serde_json::json!({
            "name": "editor", "scope": "models", "rate": 1, "budget_micro": 100,
            "spent_micro": 30, "held_micro": 0, "created_at": today,
        });
        let key = ApiKey::new(serde_json::from_value(terms).unwrap(), today);
        assert_eq!(key.reserve(Credits(60), today), Ok(()));
        assert!(key.reserve(Credits(11), today).unwrap_err().reason.contains("1970-01-02"));
        assert!(key.reserve(Credits(41), tomorrow).is_err());
        key.settle(Credits(60), Credits(5), tomorrow);
        assert_eq!(key.reserve(Credits(95), tomorrow), Ok(()));
    }
}

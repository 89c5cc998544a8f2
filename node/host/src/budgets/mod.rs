//! The money that paid models cost, and the budgets that bound it.
//!
//! The most that a call could cost is held, and is on disk as spent, before the call is made. What it
//! did not cost is given back afterwards. So neither many calls at once nor a crash can pass a budget.

mod cost;
mod spending;

use cost::Rates;
pub(crate) use cost::{CallSize, LEAST_ANSWER_TOKENS};
use hansa_api::{BudgetReport, Money};
use hansa_config::Budget;
use hansa_federation::now;
use hansa_models::{CacheUse, Caller};
use hansa_protocol::{Absence, Refusal, Timestamp, Usage};
use hansa_store::{Database, Schema, StoreError};
use parking_lot::Mutex;
use rusqlite::Connection;
use spending::{Account, DAYS_KEPT, Room, Spending};
use tokio::sync::Notify;

use crate::runtime::{LoadedConfig, group_of};

pub(crate) const SCHEMAS: &[Schema] = &[Schema {
    name: "budgets",
    steps: &["
        -- `micro` is what the group's calls of that UTC day cost, or could have if their end is unknown.
        CREATE TABLE spending (
            day INTEGER NOT NULL, model_group TEXT NOT NULL, for_peers INTEGER NOT NULL,
            micro INTEGER NOT NULL, PRIMARY KEY (day, model_group, for_peers)
        ) STRICT, WITHOUT ROWID;
    "],
}];

/// A server may claim any count. This keeps a day's sum within SQLite's integers.
const MOST_FOR_A_CALL: Money = Money(1 << 40);
const SPENT: &str = "its owner's budget for it is spent";
const UNCOSTED: &str = "its group has a budget, and the model states no cost";
const UNCOSTED_FOR_USER: &str = "it states no cost, so your budget in money cannot bound it";

pub(crate) struct Budgets {
    db: Database,
    spending: Mutex<Spending>,
    released: Notify,
    ran_out: Notify,
}

/// A call to one of this host's models.
#[derive(Clone, Copy)]
pub(crate) struct Expense<'a> {
    pub(crate) config: &'a LoadedConfig,
    pub(crate) model: &'a str,
    pub(crate) is_for_peer: bool,
    /// The user that it is for, and the most that they may spend in a day.
    pub(crate) user: Option<(&'a str, Money)>,
}

/// Money that is set aside for one call. If it is dropped, all of it counts as spent.
pub(crate) struct Hold<'a> {
    budgets: &'a Budgets,
    expense: Expense<'a>,
    /// Its group's, and any user's.
    accounts: Vec<Account>,
    rates: Rates,
    size: CallSize,
    /// Zero where no budget binds the call.
    amount: Money,
}

impl Budgets {
    pub(crate) async fn load(db: Database) -> Result<Self, StoreError> {
        let load = |db: &Connection| {
            let mut spending = Spending::default();
            let mut query =
                db.prepare("SELECT * FROM spending WHERE day BETWEEN ?1 - ?2 AND ?1 + ?2")?;
            for row in query.query_map((now().day(), DAYS_KEPT), |row| row.try_into())? {
                let (day, group, is_for_peers, micro) = row?;
                spending.of(&Account { group, day, is_for_peers }).spent = Money(micro);
            }
            Ok(spending)
        };
        let spending = Mutex::new(db.write(load).await?);
        Ok(Self { db, spending, released: Notify::new(), ran_out: Notify::new() })
    }

    /// Waits until the budget has room for the call. `None` means that its cost is not known.
    pub(crate) async fn hold<'a>(
        &'a self,
        expense: Expense<'a>,
        size: impl FnOnce() -> CallSize,
        caller: &Caller,
    ) -> Result<Option<Hold<'a>>, Refusal> {
        let Some(cost) = expense.config.models.cost(expense.model) else {
            let is_bound = !expense.limits(&self.spending.lock(), now()).is_empty();
            let why = if expense.user.is_some() { UNCOSTED_FOR_USER } else { UNCOSTED };
            let refusal = || Refusal::declined(format!("{}: {why}", expense.model));
            return if is_bound { Err(refusal()) } else { Ok(None) };
        };
        let size = size();
        let mut has_told = false;
        loop {
            let released = self.released.notified();
            if let Some(hold) = self.try_hold(expense, cost.into(), size, now())? {
                return hold.stored().await.map(Some);
            } else if !std::mem::replace(&mut has_told, true) {
                caller
                    .notice("the budget is held for other calls, so this one waits for them")
                    .await;
            }
            let waited = caller.cancel.run_until_cancelled(released).await;
            waited.ok_or_else(|| Refusal::declined("cancelled while it waited for the budget"))?;
        }
    }

    fn try_hold<'a>(
        &'a self,
        expense: Expense<'a>,
        rates: Rates,
        size: CallSize,
        now: Timestamp,
    ) -> Result<Option<Hold<'a>>, Refusal> {
        let mut spending = self.spending.lock();
        let limits = expense.limits(&spending, now);
        let is_bound = !limits.is_empty();
        let size = match spending::room(limits, rates, size) {
            Room::Now(size) => size,
            Room::Later => return Ok(None),
            Room::None(limit) => return Err(expense.refusal(&limit, rates.most(size))),
        };
        let amount = if is_bound { rates.most(size) } else { Money::ZERO };
        let users = expense.user.map(|(name, _)| account_of_user(name));
        let groups = [group_of(expense.model).into()].into_iter().chain(users);
        let account = |group| Account { group, day: now.day(), is_for_peers: expense.is_for_peer };
        let accounts: Vec<_> = groups.map(account).collect();
        for account in &accounts {
            let sums = spending.of(account);
            sums.held = sums.held + amount;
        }
        Ok(Some(Hold { budgets: self, expense, accounts, rates, size, amount }))
    }

    /// Why no peer's call to a model can be served now, for want of money.
    pub(crate) fn closed_to_peers(
        &self,
        config: &LoadedConfig,
        model: &str,
        now: Timestamp,
    ) -> Option<Absence> {
        let limits = Expense { config, model, is_for_peer: true, user: None }
            .limits(&self.spending.lock(), now);
        let Some(cost) = config.models.cost(model) else {
            return (!limits.is_empty()).then(|| Absence::new(UNCOSTED, None));
        };
        let least = CallSize::least(&*config.models.get(model).ok()?);
        match spending::room(limits, cost.into(), least) {
            Room::None(limit) => Some(Absence::new(SPENT, Some(limit.resets_at))),
            Room::Now(_) | Room::Later => None,
        }
    }

    /// Resolves once a call has left too little for a peer's next. It has one listener.
    pub(crate) async fn ran_out(&self) {
        self.ran_out.notified().await;
    }

    /// Every limit of every group.
    pub(crate) fn report(&self, config: &LoadedConfig, now: Timestamp) -> Vec<BudgetReport> {
        let spending = self.spending.lock();
        let groups = config.values.models.iter();
        groups.flat_map(|(name, group)| spending.limits(name, group.budget, true, now)).collect()
    }

    /// What a user has spent today, with what their running calls may add.
    pub(crate) fn spent_by(&self, user: &str, now: Timestamp) -> Money {
        let limits = limit_of_user(&self.spending.lock(), (user, Money::ZERO), now);
        limits.iter().map(|limit| limit.spent_micro + limit.held_micro).sum()
    }

    /// What all the groups have cost from `first_day` on, and the part of it that was for peers.
    pub(crate) async fn spent_since(&self, first_day: u64) -> Result<(Money, Money), StoreError> {
        let sql =
            "SELECT coalesce(sum(micro), 0), coalesce(sum(micro * for_peers), 0) FROM spending
                   WHERE day >= ? AND model_group NOT GLOB 'user/*'";
        let sums = |row: &rusqlite::Row<'_>| Ok((Money(row.get(0)?), Money(row.get(1)?)));
        self.db.read(move |db| Ok(db.query_row(sql, [first_day], sums)?)).await
    }
}

/// No group's name has a slash.
fn account_of_user(name: &str) -> String {
    format!("user/{name}")
}

fn limit_of_user(spending: &Spending, user: (&str, Money), now: Timestamp) -> Vec<BudgetReport> {
    let (name, daily) = user;
    let budget = Budget { daily: Some(daily), ..Budget::default() };
    spending.limits(&account_of_user(name), budget, false, now)
}

impl Expense<'_> {
    fn limits(&self, spending: &Spending, now: Timestamp) -> Vec<BudgetReport> {
        let user = self.user.filter(|_| self.config.models.is_paid(self.model));
        let of_user = user.into_iter().flat_map(|user| limit_of_user(spending, user, now));
        of_user.chain(self.limits_of_group(spending, now)).collect()
    }

    fn limits_of_group(&self, spending: &Spending, now: Timestamp) -> Vec<BudgetReport> {
        let Some(group) = self.config.group(self.model) else { return Vec::new() };
        // Only Ollama says which of its models are free.
        if group.budget == Budget::default()
            || (group.is_ollama() && !self.config.models.is_paid(self.model))
        {
            return Vec::new();
        }
        spending.limits(group_of(self.model), group.budget, self.is_for_peer, now)
    }

    /// Neither a peer nor a user is told the owner's amounts.
    fn refusal(&self, limit: &BudgetReport, most: Money) -> Refusal {
        let BudgetReport { group, key, limit_micro, spent_micro, resets_at, .. } = limit;
        Refusal::over_limit(match self.is_for_peer || self.user.is_some() {
            _ if group.contains('/') => format!(
                "the call may cost {most}, and your daily budget in money is {limit_micro}, of which {spent_micro} is spent; it starts again at {resets_at}"
            ),
            true => format!(
                "what is left of its owner's budget for {} does not cover the call; it starts again at {resets_at}",
                self.model
            ),
            false => format!(
                "the call may cost {most}, and models.{group}.budget.{key} is {limit_micro}, of which {spent_micro} is spent; it starts again at {resets_at}"
            ),
        })
    }
}

impl Hold<'_> {
    /// The longest answer that the money covers.
    pub(crate) fn max_tokens(&self) -> u32 {
        self.size.output
    }

    async fn stored(mut self) -> Result<Self, Refusal> {
        if self.amount > Money::ZERO
            && let Err(error) =
                self.budgets.db.write(add(self.accounts.clone(), self.amount, Money::ZERO)).await
        {
            self.release(Money::ZERO);
            return Err(Refusal::declined(error));
        }
        Ok(self)
    }

    /// Counts what the call cost, and returns that. If its service gave no count, a call under a budget
    /// counts as all that it could have cost.
    pub(crate) async fn settle(mut self, usage: Usage, cache: CacheUse) -> Money {
        let held = self.amount;
        let cost = self.rates.cost(usage, cache).min(MOST_FOR_A_CALL);
        let cost = if usage.estimated { cost.max(held) } else { cost };
        self.release(cost);
        // If a crash loses this, the whole hold stays counted.
        drop(self.budgets.db.write_soon(add(self.accounts.clone(), cost, held)).await);
        cost
    }

    fn release(&mut self, cost: Money) {
        let Self { budgets, expense, accounts, .. } = self;
        let held = std::mem::take(&mut self.amount);
        let mut spending = budgets.spending.lock();
        for account in accounts {
            let sums = spending.of(account);
            sums.held = sums.held.less(held);
            sums.spent = sums.spent + cost;
        }
        drop(spending);
        budgets.released.notify_waiters();
        let mut in_group = expense
            .config
            .models
            .by_name
            .keys()
            .filter(|it| group_of(it) == group_of(expense.model));
        if in_group.any(|model| budgets.closed_to_peers(expense.config, model, now()).is_some()) {
            budgets.ran_out.notify_one();
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        if self.amount > Money::ZERO {
            self.release(self.amount);
        }
    }
}

/// The job that puts `more` in place of `less` in each account's row.
fn add(
    accounts: Vec<Account>,
    more: Money,
    less: Money,
) -> impl FnOnce(&Connection) -> Result<(), StoreError> {
    let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET micro = max(micro + ?4 - ?5, 0)";
    move |db| {
        accounts.into_iter().try_for_each(|Account { day, group, is_for_peers }| {
            let row = (day, group, is_for_peers, more.0, less.0);
            Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
        })
    }
}

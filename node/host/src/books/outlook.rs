//! Keeps the list of what will soon run out, so that an answer can tell of it at no cost.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hansa_api::Result;
use hansa_federation::{Federation, now};
use hansa_ledger::{DayKey, Storage};
use hansa_protocol::{Credits, Timestamp};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    Meter, credits,
    warnings::{self, Concern, Runway, Warning},
};
use crate::{
    budgets::Budgets,
    peers::{Peers, Shares},
    runtime::Runtime,
};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;
/// A gift, a raise or midnight can end a warning with no call of this host's.
const WHILE_WARNING: Duration = Duration::from_secs(10);
/// `status` must answer even if the disk does not.
const PATIENCE: Duration = Duration::from_secs(2);

/// The balances and limits that will soon run out.
pub struct Outlook {
    runtime: Arc<Runtime>,
    peers: Arc<Peers>,
    shares: Arc<Shares>,
    budgets: Arc<Budgets>,
    warnings: Mutex<Vec<Warning>>,
}

impl Outlook {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        peers: Arc<Peers>,
        shares: Arc<Shares>,
        budgets: Arc<Budgets>,
    ) -> Self {
        Self { runtime, peers, shares, budgets, warnings: Mutex::default() }
    }

    /// As they were about a second after the last call.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.lock().clone()
    }

    /// Those that concern any of this host's own tasks.
    pub fn about_own_work(&self) -> Vec<String> {
        self.worded(|concern| *concern != Concern::Serving)
    }

    /// Those that concern a task which has paid a peer, or has used these groups.
    pub(crate) fn about(&self, has_paid: bool, groups: &BTreeSet<String>) -> Vec<String> {
        self.worded(|concern| match concern {
            Concern::Spending => has_paid,
            Concern::Group(group) => groups.contains(group),
            Concern::Serving => false,
        })
    }

    fn worded(&self, is_wanted: impl Fn(&Concern) -> bool) -> Vec<String> {
        self.warnings
            .lock()
            .iter()
            .filter(|it| is_wanted(&it.concerns))
            .map(ToString::to_string)
            .collect()
    }

    /// Works them out afresh. If the books cannot be read, the last ones stand.
    pub async fn refresh(&self) -> Vec<Warning> {
        let budgets = self.budgets.report(&self.runtime.config(), now());
        let of_credits = match self.peers.joined().filter(|it| it.require_membership().is_ok()) {
            Some(federation) => {
                timeout(PATIENCE, self.of_credits(federation)).await.ok().and_then(Result::ok)
            }
            None => Some(Vec::new()),
        };
        if let Some(mut all) = of_credits {
            all.extend(budgets.iter().filter_map(warnings::of_budget));
            *self.warnings.lock() = all;
        }
        self.warnings()
    }

    async fn of_credits(&self, federation: &Federation) -> Result<Vec<Warning>> {
        let config = self.runtime.config();
        let limits = config.values.federation.limits();
        let me = self.runtime.node_id();
        let founder = Some(federation.charter().founder)
            .filter(|id| *id != me)
            .map(|id| federation.name_of(id));
        let has_models = !config.models.by_name.is_empty();
        let shares = self.shares.own_limits();
        let statement = federation.statement().await?;
        let now = now();
        let read = federation.read_books(move |books| {
            let net_since = |days: u64| {
                let flows =
                    books.flows_by_model(Timestamp(now.0.saturating_sub(days * DAY_MILLIS)));
                flows.map(|flows| {
                    let spent: Credits = flows.iter().map(|(_, (_, spent))| *spent).sum();
                    spent.less(flows.iter().map(|(_, (earned, _))| *earned).sum())
                })
            };
            let free = Credits(statement.balance.try_into().unwrap_or(0)).less(limits.min_balance);
            let runway = Runway {
                free,
                net_last_day: net_since(1)?,
                net_last_week: net_since(7)?,
                founder,
                has_models,
            };
            let mut all = Vec::from_iter(warnings::of_balance(runway));
            let today =
                credits::use_of(limits, &statement, &books.unbilled(now.day())?, now, books)?;
            all.extend(today.iter().filter_map(warnings::of_limit));
            for limits in &shares {
                let today =
                    books.day(DayKey { day: now.day(), peer: me, share: Some(&limits.share) })?;
                all.extend(warnings::of_share(&limits.share, today.earned, limits.daily));
            }
            Ok(all)
        });
        Ok(read.await?)
    }

    pub(crate) async fn keep_watching(&self, meter: &Meter) {
        let mut reloads = self.runtime.reloads();
        loop {
            let has_warnings = !self.refresh().await.is_empty();
            tokio::select! {
                () = meter.written.notified() => {}
                _ = reloads.changed() => {}
                () = sleep(WHILE_WARNING), if has_warnings => {}
            }
        }
    }
}

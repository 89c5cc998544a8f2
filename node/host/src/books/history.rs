//! How the balance came to be what it is.

use std::time::Duration;

use hansa_api::{BalanceAt, FlowReport, History, Result};
use hansa_federation::now;
use hansa_ledger::Flow;
use hansa_protocol::Timestamp;

use super::Books;

const HOUR: Duration = Duration::from_secs(60 * 60);

impl Books {
    /// The credits of the last `days` days, to the hour.
    pub async fn history(&self, days: u32) -> Result<History> {
        let federation = self.peers.federation()?;
        let now = now();
        let since = Timestamp(now.0.saturating_sub(u64::from(days) * 24 * 60 * 60 * 1000));
        let balance = federation.statement().await?.balance;
        let read = federation.read_books(move |books| {
            Ok((
                books.flows_by_hour(since)?,
                books.flows_by_peer(since)?,
                books.flows_by_model(since)?,
            ))
        });
        let (hours, peers, models) = read.await?;
        let report =
            |name, (earned_micro, spent_micro)| FlowReport { name, earned_micro, spent_micro };
        Ok(History {
            balances: balances(&hours, balance, since, now),
            by_peer: peers
                .into_iter()
                .map(|(peer, flow)| report(federation.name_of(peer), flow))
                .collect(),
            by_model: models.into_iter().map(|(model, flow)| report(model, flow)).collect(),
        })
    }
}

/// Works back from the balance now.
fn balances(
    hours: &[(Timestamp, Flow)],
    mut balance: i64,
    since: Timestamp,
    now: Timestamp,
) -> Vec<BalanceAt> {
    let mut points = vec![BalanceAt { at: now, balance_micro: balance }];
    for (start, (earned, spent)) in hours.iter().rev() {
        points.push(BalanceAt { at: start.plus(HOUR).min(now), balance_micro: balance });
        balance = balance.saturating_sub(earned.signed()).saturating_add(spent.signed());
    }
    points.push(BalanceAt { at: since, balance_micro: balance });
    points.reverse();
    points
}

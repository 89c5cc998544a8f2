//! What a period has cost and earned, in money and in credits.

use std::time::Duration;

use hansa_api::{Result, UsageTotals};
use hansa_federation::now;
use hansa_protocol::Timestamp;

use super::Books;

impl Books {
    /// The totals of the last `days` UTC days, today included, and what is left now.
    pub async fn totals(&self, days: u32) -> Result<UsageTotals> {
        let first_day = (now().day() + 1).saturating_sub(days.into());
        let since = Timestamp(0).plus(Duration::from_secs(first_day * 24 * 60 * 60));
        let (money_micro, money_for_peers_micro) = self.budgets.spent_since(first_day).await?;
        let mut billed = Vec::new();
        let mut balance_micro = None;
        if let Some(federation) = self.peers.joined() {
            balance_micro = Some(federation.statement().await?.balance);
            billed = federation.read_books(move |books| books.flows_by_model(since)).await?;
        }
        Ok(UsageTotals {
            money_micro,
            money_for_peers_micro,
            earned_micro: billed.iter().map(|(_, (earned, _))| *earned).sum(),
            spent_micro: billed.iter().map(|(_, (_, spent))| *spent).sum(),
            balance_micro,
            budgets: self.budgets.report(&self.runtime.config(), now()),
        })
    }
}

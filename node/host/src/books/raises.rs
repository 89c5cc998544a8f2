//! The founder's raises of every member's allowance.

use std::time::Duration;

use hansa_api::{Error, RaiseReport, Result};
use hansa_federation::{Federation, now};
use hansa_protocol::{Credits, MonthlyRaise, Raised};

use super::Books;
use crate::routing::Candidate;

const LOOK_EVERY: Duration = Duration::from_secs(10 * 60);

impl Books {
    /// Raises every member's allowance by `amount` now, and with `is_monthly` in each month to come.
    pub async fn raise(&self, amount: Credits, is_monthly: bool) -> Result<RaiseReport> {
        let federation = self.as_founder()?;
        let _raising = self.raising.lock().await;
        let (raised, _) = federation.raises();
        if amount == Credits::ZERO || federation.allowance() + amount > Credits::MAX {
            return Err(Error::invalid(format!(
                "a raise is more than 0, and the largest allowance is {}",
                Credits::MAX
            )));
        }
        let month = if is_monthly { now().month() } else { raised.month };
        federation.set_raised(Raised { total: raised.total + amount, month }).await?;
        if is_monthly {
            federation.set_monthly_raise(MonthlyRaise(amount)).await?;
        }
        Ok(report(federation))
    }

    /// Ends the monthly raises. Those that were made stand.
    pub async fn stop_raises(&self) -> Result<RaiseReport> {
        let federation = self.as_founder()?;
        let _raising = self.raising.lock().await;
        federation.set_monthly_raise(MonthlyRaise::default()).await?;
        Ok(report(federation))
    }

    fn as_founder(&self) -> Result<&Federation> {
        let federation = self.peers.federation()?;
        federation.require_membership()?;
        let founder = federation.charter().founder;
        let refusal = || {
            Error::refused(format!(
                "only the founder, {}, can raise the allowance",
                federation.name_of(founder)
            ))
        };
        (founder == self.runtime.node_id()).then_some(&**federation).ok_or_else(refusal)
    }

    /// On the founder's host, signs each month's raise.
    pub(crate) async fn keep_raising(&self) {
        let federation = self.peers.once_joined().await;
        while federation.charter().founder == self.runtime.node_id() {
            let raising = self.raising.lock().await;
            let (raised, monthly) = federation.raises();
            if let Some(next) = due(raised, monthly, now().month())
                && let Err(error) = federation.set_raised(next).await
            {
                tracing::warn!(%error, "the month's raise cannot be signed yet");
            }
            drop(raising);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

/// A month in which the host never ran is not made up, since a wrong clock could then mint any amount.
fn due(raised: Raised, MonthlyRaise(amount): MonthlyRaise, month: u32) -> Option<Raised> {
    (amount > Credits::ZERO && month > raised.month)
        .then_some(Raised { total: raised.total + amount, month })
}

fn report(federation: &Federation) -> RaiseReport {
    let members = federation.peers().into_iter().filter(|peer| peer.role.is_member());
    let old = members.filter(|peer| Candidate::runs_first_release(peer.card.as_ref()));
    RaiseReport {
        allowance_micro: federation.allowance(),
        monthly_raise_micro: federation.raises().1.0,
        unaware: old.map(|peer| peer.name).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_gets_one_raise_however_many_have_passed() {
        let raised = Raised { total: Credits(50), month: 7 };
        let total =
            |amount, month| due(raised, MonthlyRaise(Credits(amount)), month).map(|it| it.total.0);
        assert_eq!([total(5, 6), total(5, 7), total(0, 8)], [None; 3]);
        assert_eq!([total(5, 8), total(5, 99)], [Some(55); 2]);
    }
}

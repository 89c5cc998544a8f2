//! Credits in and out by the hour, summed as entries are stored so that no report reads them all.

use hansa_protocol::{Body, Credits, Header, NodeId, Timestamp};
use hansa_store::StoreError;
use rusqlite::{Row, types::FromSql};

use crate::Tables;

const HOUR_MILLIS: u64 = 60 * 60 * 1000;
/// A peer may sign any amount, and a sum must stay within SQLite's integers.
const MOST: u64 = 1 << 52;

/// What was earned, and what was spent.
pub type Flow = (Credits, Credits);

impl Tables<'_> {
    pub(crate) fn count_in_flows(&self, header: &Header, body: &Body) -> Result<(), StoreError> {
        let is_own = header.author == self.me;
        let (model, is_earned) = match body {
            Body::Receipt(receipt) if !receipt.model.is_empty() => (receipt.model.as_str(), is_own),
            Body::Payment { .. } | Body::Gift { .. } => ("", !is_own),
            _ => return Ok(()),
        };
        let peer = if is_own { header.counterparty } else { header.author };
        let amount = body.amount().0.min(MOST);
        let (earned, spent) = if is_earned { (amount, 0) } else { (0, amount) };
        self.execute(
            "INSERT INTO flows VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET earned = min(earned + ?4, ?6), spent = min(spent + ?5, ?6)",
            (header.at.0 / HOUR_MILLIS, peer.0, model, earned, spent, MOST),
        )
    }

    /// Payments and gifts since a time, by the start of their hour, oldest first.
    pub fn flows_by_hour(&self, since: Timestamp) -> Result<Vec<(Timestamp, Flow)>, StoreError> {
        let hours = self.flows::<u64>("hour", "model = ''", since)?.into_iter();
        Ok(hours.map(|(hour, flow)| (Timestamp(hour.saturating_mul(HOUR_MILLIS)), flow)).collect())
    }

    /// The same, by peer.
    pub fn flows_by_peer(&self, since: Timestamp) -> Result<Vec<(NodeId, Flow)>, StoreError> {
        Ok(self
            .flows("peer", "model = ''", since)?
            .into_iter()
            .map(|(peer, flow)| (NodeId(peer), flow))
            .collect())
    }

    /// What receipts billed since a time, by the model that they name.
    pub fn flows_by_model(&self, since: Timestamp) -> Result<Vec<(String, Flow)>, StoreError> {
        self.flows("model", "model != ''", since)
    }

    fn flows<T: FromSql>(
        &self,
        by: &str,
        filter: &str,
        since: Timestamp,
    ) -> Result<Vec<(T, Flow)>, StoreError> {
        let sql = format!(
            "SELECT {by}, CAST(total(earned) AS INTEGER), CAST(total(spent) AS INTEGER) FROM flows
             WHERE hour >= ? AND {filter} GROUP BY {by} ORDER BY {by}"
        );
        let line = |row: &Row<'_>| Ok((row.get(0)?, (Credits(row.get(1)?), Credits(row.get(2)?))));
        self.rows(&sql, [since.0 / HOUR_MILLIS], line)
    }
}

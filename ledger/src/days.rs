//! The totals of each day, which the daily limits are held against.

use hansa_protocol::{Body, Credits, Header, NodeId};
use hansa_store::StoreError;

use crate::{Day, DayKey, Tables};

impl Tables<'_> {
    /// Counts one of this host's own entries towards the day on which it was signed.
    pub(crate) fn count_in_day(&self, header: &Header, body: &Body) -> Result<(), StoreError> {
        let spent = body.paid();
        let earned = body.amount().less(body.paid());
        let given = if matches!(body, Body::Gift { .. }) { spent } else { Credits::ZERO };
        self.execute(
            "INSERT INTO days (day, peer, earned, spent, given) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET earned = earned + ?3, spent = spent + ?4, given = given + ?5",
            (header.at.day(), header.counterparty.0, earned.0, spent.0, given.0),
        )
    }

    pub(crate) fn totals(&self, DayKey { day, peer, share }: DayKey) -> Result<Day, StoreError> {
        let read = |row: &rusqlite::Row<'_>| {
            let sum = |column| row.get::<_, Option<u64>>(column).map(|n| Credits(n.unwrap_or(0)));
            Ok(Day {
                earned: sum(0)?,
                earned_from_peer: sum(1)?,
                unbilled_for_peer: sum(2)?,
                spent: sum(3)?,
                given: sum(4)?,
            })
        };
        let of_host = "SELECT sum(earned), sum(earned) FILTER (WHERE peer = ?1),
                              sum(unbilled) FILTER (WHERE peer = ?1), sum(spent), sum(given)
                       FROM days WHERE day = ?2";
        let of_share = "SELECT sum(earned), sum(earned) FILTER (WHERE peer = ?1),
                               sum(unbilled) FILTER (WHERE peer = ?1), 0, 0
                        FROM share_days WHERE day = ?2 AND share = ?3";
        let mut totals = match share {
            None => self.rows(of_host, (peer.0, day), read)?,
            Some(share) => self.rows(of_share, (peer.0, day, share), read)?,
        };
        Ok(totals.pop().unwrap_or_default())
    }

    pub(crate) fn count_unbilled(&self, key: DayKey, amount: Credits) -> Result<(), StoreError> {
        let DayKey { day, peer, share } = key;
        match share {
            _ if amount == Credits::ZERO => Ok(()),
            Some(share) => self.count_in_share(day, peer, share, Credits::ZERO, amount),
            None => self.execute(
                "INSERT INTO days (day, peer, earned, spent, unbilled) VALUES (?1, ?2, 0, 0, ?3)
                 ON CONFLICT DO UPDATE SET unbilled = unbilled + ?3",
                (day, peer.0, amount.0),
            ),
        }
    }

    pub(crate) fn move_earnings(&self, key: DayKey, amount: Credits) -> Result<(), StoreError> {
        let DayKey { day, peer, share: Some(share) } = key else { return Ok(()) };
        let sql = "UPDATE days SET earned = max(earned - ?, 0) WHERE day = ? AND peer = ?";
        self.execute(sql, (amount.0, day, peer.0))?;
        self.count_in_share(day, peer, share, amount, Credits::ZERO)
    }

    fn count_in_share(
        &self,
        day: u64,
        peer: NodeId,
        share: &str,
        earned: Credits,
        unbilled: Credits,
    ) -> Result<(), StoreError> {
        self.execute(
            "INSERT INTO share_days VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET earned = earned + ?4, unbilled = unbilled + ?5",
            (day, share, peer.0, earned.0, unbilled.0),
        )
    }
}

//! Stores an entry, and brings up to date the state of the receipt that it bears on.

use hansa_protocol::{Body, Header, SignedEntry, codec};
use hansa_store::StoreError;

use crate::{BillState, Tables, tables::OF_TASK};

/// SQLite has no unsigned integers, and a peer may sign any number.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Tables<'_> {
    /// Stores an entry without checking it. [`audit`](crate::audit) does that.
    pub fn file(
        &self,
        header: &Header,
        body: &Body,
        signed: SignedEntry,
    ) -> Result<(), StoreError> {
        let author = header.author.0;
        let to = header.counterparty.0;
        let task = body.task().map_err(StoreError::damaged)?.0;
        let amount = body.amount().signed();
        let raise = |provider, client, state: BillState, covered: i64| {
            let sql = format!(
                "UPDATE entries INDEXED BY entries_by_task SET state = max(state, ?4)
                 WHERE {OF_TASK} AND kind = 'receipt' AND amount <= ?5"
            );
            self.execute(&sql, (task, provider, client, state as u8, covered))
        };
        let mut state = 0;
        match body {
            // During a restore, the answer may have come first.
            Body::Receipt(_) => {
                let sql = format!(
                    "SELECT CASE kind WHEN 'payment' THEN 4 ELSE 2 END
                     FROM entries INDEXED BY entries_by_task WHERE {OF_TASK}
                     AND (kind = 'dispute' OR kind = 'payment' AND amount >= ?4)"
                );
                let answers = self.rows(&sql, (task, to, author, amount), |row| row.get(0))?;
                state = answers.into_iter().fold(BillState::Unanswered as u8, u8::max);
            }
            Body::Payment { .. } => raise(to, author, BillState::Paid, amount)?,
            Body::Dispute { .. } => raise(to, author, BillState::Disputed, i64::MAX)?,
            Body::Waiver { .. } => raise(author, to, BillState::Waived, i64::MAX)?,
            Body::Gift { .. } => {}
            Body::Checkpoint { .. } => {
                let log = "WHERE author = ? AND counterparty = ?";
                let open = "INDEXED BY entries_open SET state = 3";
                self.execute(
                    &format!("UPDATE entries {open} {log} AND state IN (1, 2)"),
                    (author, to),
                )?;
                self.execute(&format!("UPDATE forks SET resolved = 1 {log}"), (author, to))?;
            }
        }
        let seq = integer(header.seq);
        let kind = body.kind();
        let at = integer(header.at.0);
        let signed_header = codec::encode(&signed.header);
        let signed_body = signed.body;
        self.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (author, to, seq, task, kind, at, amount, state, signed_header, signed_body),
        )
    }
}

//! Reports on the ledger.

use hansa_api::{Cursor, EntryFilter, EntryReport, Error, Page, Paging, ReceiptReport, Result};
use hansa_ledger::{Audit, Filter, audit};
use hansa_protocol::{Body, NodeId, SignedEntry, TaskId, Timestamp, codec};
use hansa_store::StoreError;

use super::Books;

const DEFAULT_ROWS: u32 = 50;

impl Books {
    /// The newest entries that pass `filter`, newest first. A cursor holds a row and the filter's
    /// `before`, since in `/api` it takes that one's place.
    pub async fn entries(
        &self,
        filter: EntryFilter,
        cursor: Option<Cursor>,
    ) -> Result<Page<EntryReport>> {
        let EntryFilter { peer, since, before, limit, .. } = filter;
        let federation = self.peers.federation()?;
        let paging = Paging { limit: limit.unwrap_or(DEFAULT_ROWS), before: cursor }.checked()?;
        let peer = peer.map(|peer| self.peers.find_other(&peer)).transpose()?;
        let carried = cursor.map(|cursor| cursor.1.unsigned_abs()).filter(|time| *time > 0);
        let before = before.into_iter().chain(carried.map(Timestamp)).min();
        let filter = Filter { peer, since, before };
        let found = federation.read_books(move |books| {
            books.newest_entries(filter, paging.end().0, paging.rows_to_read())
        });
        let time = before.and_then(|time| time.0.try_into().ok()).unwrap_or(0);
        let rows = found.await?.into_iter().map(|it| (Cursor(it.0, time), it.1));
        let Page { rows, next } = paging.page(rows.collect());
        Ok(Page { rows: self.reports(rows)?, next })
    }

    /// The entries about one task.
    pub async fn entries_of(&self, task: TaskId) -> Result<Vec<EntryReport>> {
        self.reports(self.signed_entries_of(task).await?)
    }

    pub(super) async fn signed_entries_of(&self, task: TaskId) -> Result<Vec<SignedEntry>> {
        let federation = self.peers.federation()?;
        let entries = federation.read_books(move |books| books.entries_of(task)).await?;
        if entries.is_empty() {
            let why = "it ran on this host, or ended without a receipt";
            return Err(Error::not_found(format!("task {task} has no entry: {why}")));
        }
        Ok(entries)
    }

    fn reports(&self, entries: Vec<SignedEntry>) -> Result<Vec<EntryReport>> {
        let federation = self.peers.federation()?;
        let reports = entries.iter().map(|entry| report(entry, |id| federation.name_of(id)));
        Ok(reports.collect::<Result<_, _>>().map_err(StoreError::damaged)?)
    }

    /// Checks every page of the database, and every signature, chain, total and payment.
    pub async fn verify(&self) -> Result<Audit> {
        let federation = self.peers.federation()?;
        let names = self.peers.federation()?.clone();
        self.db.read(hansa_store::check).await?;
        let verify =
            federation.read_books(move |books| audit(books, names.id(), |id| names.name_of(id)));
        Ok(verify.await?)
    }
}

pub(super) fn report(
    entry: &SignedEntry,
    name: impl Fn(NodeId) -> String,
) -> Result<EntryReport, codec::DecodeError> {
    let header = entry.header.peek()?;
    let body: Body = codec::decode(&entry.body)?;
    let mut report = EntryReport {
        task_id: body.task()?,
        kind: body.kind().into(),
        author: name(header.author),
        counterparty: name(header.counterparty),
        seq: header.seq,
        at: header.at,
        amount_micro: body.amount(),
        total_paid_micro: header.total_paid,
        hash: entry.header.hash(),
        previous: header.previous,
        receipt: None,
        reason: None,
        _non_exhaustive: (),
    };
    match body {
        Body::Dispute { reason, .. } => report.reason = Some(reason),
        Body::Receipt(receipt) => {
            let order = receipt.order.peek()?;
            report.receipt = Some(ReceiptReport {
                offer: order.target.to_string(),
                model: receipt.model,
                usage: receipt.usage,
                price: order.price,
                cap_micro: order.cap,
                result_hash: receipt.result_hash,
                _non_exhaustive: (),
            });
        }
        _ => {}
    }
    Ok(report)
}

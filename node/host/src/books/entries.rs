//! Reports on the ledger.

use hansa_api::{EntryFilter, EntryReport, Error, ReceiptReport, Result, check_limit};
use hansa_ledger::{Audit, Filter, audit};
use hansa_protocol::{Body, NodeId, SignedEntry, TaskId, codec};
use hansa_store::StoreError;

use super::Books;

const DEFAULT_ROWS: u32 = 50;

impl Books {
    /// The newest entries that pass `filter`, newest first.
    pub async fn entries(&self, filter: EntryFilter) -> Result<Vec<EntryReport>> {
        let EntryFilter { peer, since, before, limit, .. } = filter;
        let (federation, limit) =
            (self.peers.federation()?, check_limit(limit.unwrap_or(DEFAULT_ROWS))?);
        let peer = peer.map(|peer| self.peers.find_other(&peer)).transpose()?;
        let filter = Filter { peer, since, before };
        self.reports(federation.read_books(move |books| books.newest_entries(filter, limit)).await?)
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
        let (federation, names) = (self.peers.federation()?, self.peers.federation()?.clone());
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
    let (header, body): (_, Body) = (entry.header.peek()?, codec::decode(&entry.body)?);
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

//! Reports on the ledger.

use hansa_federation::Federation;
use hansa_ledger::{Audit, audit};
use hansa_protocol::{Body, Credits, SignedEntry, codec};
use hansa_store::StoreError;

use crate::{
    Error, Host, Result,
    api::{AccountReport, Balance, EntryReport, ReceiptReport},
};

pub(crate) const MAX_ROWS: u32 = 100_000;

impl Host {
    /// This host's balance, and its account with each peer.
    pub async fn credits(&self) -> Result<Balance> {
        let federation = self.federation()?;
        let statement = federation.statement().await?;
        let accounts = statement.accounts.into_iter().map(|account| AccountReport {
            peer: federation.name_of(account.peer),
            node_id: account.peer,
            paid_micro: account.paid,
            received_micro: account.received,
            state: account.state,
        });
        let mut accounts: Vec<_> = accounts.collect();
        accounts.sort_by(|a, b| a.peer.cmp(&b.peer));
        Ok(Balance {
            balance_micro: statement.balance,
            allowance_micro: federation.charter().allowance,
            held_micro: statement.held,
            accounts,
        })
    }

    /// The newest entries, of all accounts or of the one with `peer`, newest first.
    pub async fn entries(&self, peer: Option<&str>, limit: u32) -> Result<Vec<EntryReport>> {
        let (federation, limit) = (self.federation()?, check_limit(limit)?);
        let peer = peer.map(|peer| self.find_member(peer)).transpose()?;
        let entries = federation.read_books(move |books| books.newest_entries(peer, limit)).await?;
        entries.iter().map(|entry| report(entry, federation)).collect()
    }

    /// The entries about one task, named by its id or a unique prefix of it.
    pub async fn entries_of(&self, id: &str) -> Result<Vec<EntryReport>> {
        let (federation, task) = (self.federation()?, self.find_task(id).await?);
        let entries = federation.read_books(move |books| books.entries_of(task)).await?;
        if entries.is_empty() {
            let why = "it ran on this host, or ended without a receipt";
            return Err(Error::not_found(format!("task {task} has no entry: {why}")));
        }
        entries.iter().map(|entry| report(entry, federation)).collect()
    }

    /// Checks every signature, chain, total and payment in the ledger again.
    pub async fn verify_ledger(&self) -> Result<Audit> {
        let (federation, names) = (self.federation()?, self.federation()?.clone());
        let verify =
            federation.read_books(move |books| audit(books, names.id(), |id| names.name_of(id)));
        Ok(verify.await?)
    }
}

pub(crate) fn check_limit(limit: u32) -> Result<u32> {
    let too_many = || Error::invalid(format!("at most {MAX_ROWS} rows can be listed at once"));
    (limit <= MAX_ROWS).then_some(limit).ok_or_else(too_many)
}

fn report(entry: &SignedEntry, federation: &Federation) -> Result<EntryReport> {
    let damaged = |error| StoreError::damaged(format!("{error}; run `hansa ledger verify`"));
    let header = entry.header.peek().map_err(damaged)?;
    let body: Body = codec::decode(&entry.body).map_err(damaged)?;
    let mut report = EntryReport {
        task_id: body.task().map_err(damaged)?,
        kind: body.kind().into(),
        author: federation.name_of(header.author),
        counterparty: federation.name_of(header.counterparty),
        seq: header.seq,
        at: header.at,
        amount_micro: Credits::ZERO,
        total_paid_micro: header.total_paid,
        hash: entry.header.hash(),
        previous: header.previous,
        receipt: None,
        reason: None,
    };
    match body {
        Body::Payment { amount, .. } => report.amount_micro = amount,
        Body::Dispute { reason, .. } => report.reason = Some(reason),
        Body::Receipt(receipt) => {
            let order = receipt.order.peek().map_err(damaged)?;
            report.amount_micro = receipt.amount;
            report.receipt = Some(ReceiptReport {
                offer: order.target.to_string(),
                model: receipt.model,
                usage: receipt.usage,
                price: order.price,
                cap_micro: order.cap,
                result_hash: receipt.result_hash,
            });
        }
    }
    Ok(report)
}

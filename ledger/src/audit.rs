//! Checks every stored entry again, trusting nothing but signatures.

use hansa_protocol::{
    Body, Credits, Entry, Hash, NodeId, Receipt, SignedEntry, billing, wire::PAGE_ENTRIES,
};
use hansa_store::StoreError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Storage, Tables, log::Log};

const MAX_FAULTS: usize = 100;

/// What an audit found.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Audit {
    /// Whether no fault was found.
    pub ok: bool,
    /// How many entries were checked.
    pub entries: u64,
    /// The first hundred faults.
    pub faults: Vec<String>,
}

impl Audit {
    /// Adds a fault.
    pub fn fault(&mut self, fault: String) {
        self.ok = false;
        self.faults.extend((self.faults.len() < MAX_FAULTS).then_some(fault));
    }
}

/// Checks each signature, chain and running total, and that each payment settles, once, a
/// receipt for an order that its payer signed. `name` says how to call a host in a fault.
pub fn audit(
    tables: &Tables<'_>,
    federation: Hash,
    name: impl Fn(NodeId) -> String,
) -> Result<Audit, StoreError> {
    let mut audit = Audit { ok: true, ..Audit::default() };
    for (author, to) in tables.logs()? {
        let mut log = Log::empty(federation, author, to);
        let at = |seq: u64, cause: String| {
            format!("entry {seq} from {} to {}: {cause}", name(author), name(to))
        };
        'log: loop {
            let page = tables.page(author, to, log.len(), PAGE_ENTRIES)?;
            if page.is_empty() {
                break;
            }
            for entry in page {
                audit.entries += 1;
                match chain(&mut log, entry) {
                    Ok(entry) => {
                        let checked = check_payment(tables, &entry)?;
                        checked.unwrap_or_else(|cause| audit.fault(at(log.len(), cause)));
                    }
                    // Nothing after a break in the chain can be trusted.
                    Err(cause) => {
                        audit.fault(at(log.len() + 1, cause));
                        break 'log;
                    }
                }
            }
        }
    }
    for (peer, confirmed) in tables.accounts()? {
        let held = tables.head(tables.me, peer)?.and_then(|head| head.peek().ok());
        let held = held.map_or(0, |head| head.seq);
        if tables.forks_with(peer)?.iter().any(|(_, resolved)| !resolved) {
            audit.fault(format!("the account with {} is frozen by a fork", name(peer)));
        } else if held < confirmed {
            audit.fault(format!("entries to {} after {held} are missing", name(peer)));
        }
    }
    Ok(audit)
}

fn chain(log: &mut Log, entry: SignedEntry) -> Result<Entry, String> {
    let entry = entry.verify().map_err(|error| error.to_string())?;
    log.push(&entry).map_err(|misfit| misfit.to_string())?;
    Ok(entry)
}

fn check_payment(tables: &Tables<'_>, entry: &Entry) -> Result<Result<(), String>, StoreError> {
    let Body::Payment { task, receipt, amount } = *entry.body() else { return Ok(Ok(())) };
    let header = entry.header();
    let client = header.author;
    let provider = header.counterparty;
    if tables.payments(client, provider, task, header.seq)? > 1 {
        return Ok(Err(format!("task {task} is paid twice")));
    }
    // The receipt's own signature is checked with its log.
    Ok(match tables.bill(provider, client, task)?.filter(|bill| bill.hash == receipt) {
        Some(bill) => check_receipt(entry, bill.receipt, amount),
        // It may be on a branch that the checkpoint replaced.
        None if tables.checkpoint(provider, client)?.is_some_and(|c| c.epoch > header.epoch) => {
            Ok(())
        }
        None => Err(format!("the receipt that it pays for task {task} is missing")),
    })
}

fn check_receipt(payment: &Entry, receipt: Receipt, paid: Credits) -> Result<(), String> {
    let header = payment.header();
    let order = receipt.order.verify().map_err(|error| format!("its order: {error}"))?;
    let parties = (header.federation, header.author, header.counterparty, payment.task());
    if (order.federation, order.client, order.provider, order.task) != parties {
        return Err("its order is for another task".into());
    }
    let due = billing::amount(&order, receipt.usage);
    if (receipt.amount, paid) != (due, due) {
        return Err(format!("{} was billed and {paid} paid, where {due} is due", receipt.amount));
    }
    Ok(())
}

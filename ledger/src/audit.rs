//! Checks every stored entry again, trusting nothing but signatures.

use hansa_protocol::{
    Body, Credits, Entry, Hash, NodeId, Receipt, SignedEntry, billing, wire::PAGE_ENTRIES,
};
use hansa_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::{Storage, Tables, log::Log};

const MAX_FAULTS: usize = 100;

/// What an audit found.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// Whether no fault was found.
    pub ok: bool,
    /// How many entries were checked.
    pub entries: u64,
    /// The first hundred faults.
    pub faults: Vec<String>,
}

/// Checks each signature, chain and running total, and that each payment settles, once, a
/// receipt for an order that its payer signed. `name` says how to call a host in a fault.
pub fn audit(
    tables: &Tables<'_>,
    federation: Hash,
    name: impl Fn(NodeId) -> String,
) -> Result<Audit, StoreError> {
    let mut audit = Audit::default();
    for (author, to) in tables.logs()? {
        let mut log = Log::empty(federation, author, to);
        let mut fault = |seq: u64, cause: String| {
            let (author, to) = (name(author), name(to));
            if audit.faults.len() < MAX_FAULTS {
                audit.faults.push(format!("entry {seq} from {author} to {to}: {cause}"));
            }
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
                        check_payment(tables, &entry)?.unwrap_or_else(|why| fault(log.len(), why));
                    }
                    // Nothing after a break in the chain can be trusted.
                    Err(cause) => {
                        fault(log.len() + 1, cause);
                        break 'log;
                    }
                }
            }
        }
    }
    for (peer, note) in tables.accounts()? {
        let held = tables.head(tables.me, peer)?.and_then(|head| head.peek().ok());
        let held = held.map_or(0, |head| head.seq);
        if note.fork.is_some() {
            audit.faults.push(format!("the account with {} is frozen by a fork", name(peer)));
        } else if held < note.confirmed {
            audit.faults.push(format!("entries to {} after {held} are missing", name(peer)));
        }
    }
    audit.ok = audit.faults.is_empty();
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
    let (client, provider) = (header.author, header.counterparty);
    if tables.payments(client, provider, task, header.seq)? > 1 {
        return Ok(Err(format!("task {task} is paid twice")));
    }
    // The receipt's own signature is checked with its log.
    let billed = tables.receipt(provider, client, task)?;
    let billed = billed.filter(|billed| billed.header.hash() == receipt);
    Ok(match billed.map(|billed| hansa_protocol::codec::decode(&billed.body)) {
        Some(Ok(Body::Receipt(receipt))) => check_receipt(entry, receipt, amount),
        _ => Err(format!("the receipt that it pays for task {task} is missing")),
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

//! `credits` and `ledger`.

use anyhow::Result;
use hansa_host::{
    Audit, Credits,
    api::{Balance, EntryReport},
};

use crate::{Context, Reported, args::Ledger, term};

pub(crate) async fn credits(cx: &Context) -> Result<()> {
    cx.report(&cx.client()?.get(&["credits"]).await?, statement)
}

pub(crate) fn statement(credits: &Balance) -> String {
    let held = Some(credits.held_micro).filter(|held| *held > Credits::ZERO);
    let summary = term::fields([
        ("balance", term::balance(credits.balance_micro)),
        ("held", held.map(|held| format!("{held}, for open orders")).unwrap_or_default()),
    ]);
    if credits.accounts.is_empty() {
        return summary;
    }
    let rows = credits.accounts.iter().map(|account| {
        let (paid, received) = (account.paid_micro.to_string(), account.received_micro.to_string());
        [account.peer.clone(), paid, received, term::word(account.state)]
    });
    format!("{summary}\n\n{}", term::table(["PEER", "PAID", "RECEIVED", "STATE"], rows))
}

pub(crate) async fn ledger(cx: &Context, command: Ledger) -> Result<()> {
    let client = cx.client()?;
    match command {
        Ledger::List { peer, limit } => {
            let filter = [("peer", peer), ("limit", Some(limit.to_string()))];
            cx.report(&client.query::<Vec<_>>(&["ledger"], &filter).await?, |entries| list(entries))
        }
        Ledger::Show { id } => {
            cx.report(&client.get::<Vec<_>>(&["ledger", &id]).await?, |entries| show(entries))
        }
        Ledger::Verify => {
            let audit: Audit = client.get(&["ledger", "verify"]).await?;
            cx.report(&audit, |Audit { ok, entries, faults, .. }| match ok {
                true => format!("all {entries} entries verify"),
                false => format!("the ledger does not verify:\n  {}", faults.join("\n  ")),
            })?;
            Ok(audit.ok.then_some(()).ok_or(Reported)?)
        }
    }
}

fn list(entries: &[EntryReport]) -> String {
    if entries.is_empty() {
        return "no entries yet".into();
    }
    let rows = entries.iter().map(|entry| {
        [
            format!("{:.8}", entry.task_id.to_string()),
            term::time(entry.at),
            entry.kind.clone(),
            entry.author.clone(),
            entry.counterparty.clone(),
            entry.seq.to_string(),
            entry.amount_micro.to_string(),
        ]
    });
    term::table(["TASK", "SIGNED", "KIND", "FROM", "TO", "SEQ", "AMOUNT"], rows)
}

pub(crate) fn show(entries: &[EntryReport]) -> String {
    let each = entries.iter().map(|entry| {
        let EntryReport { author, counterparty, seq, .. } = entry;
        let of_receipt =
            |field: fn(&_) -> String| entry.receipt.as_ref().map(field).unwrap_or_default();
        term::fields([
            (&entry.kind, format!("entry {seq} of {author}'s log to {counterparty}")),
            ("task", entry.task_id.to_string()),
            ("signed", term::time(entry.at)),
            ("for", of_receipt(|receipt| format!("{}, run on {}", receipt.offer, receipt.model))),
            ("usage", of_receipt(|receipt| term::tokens(receipt.usage))),
            (
                "price",
                of_receipt(|receipt| format!("{}, at most {}", receipt.price, receipt.cap_micro)),
            ),
            ("amount", entry.amount_micro.to_string()),
            ("reason", entry.reason.clone().unwrap_or_default()),
            ("answer hash", of_receipt(|receipt| receipt.result_hash.to_string())),
            ("entry hash", entry.hash.to_string()),
        ])
    });
    each.collect::<Vec<_>>().join("\n\n")
}

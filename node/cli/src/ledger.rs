//! `ledger list|show|export|verify`.

use std::{fs::File, io::BufReader, path::PathBuf};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use hansa_api::EntryReport;
use hansa_ledger::Audit;
use hansa_protocol::Timestamp;

use crate::{
    context::Context,
    exit::Reported,
    export,
    pages::{self, WhichPage},
    term, when,
};

#[derive(Subcommand)]
pub(crate) enum Ledger {
    /// The newest entries
    List {
        /// Only the account with this member
        #[arg(long)]
        peer: Option<String>,
        /// From the start of this day (2027-01-31), or from this time (2027-01-31T09:00Z)
        #[arg(long, value_name = "DATE", value_parser = when::start)]
        since: Option<Timestamp>,
        /// To the end of this day, or to this time
        #[arg(long, value_name = "DATE", value_parser = when::end)]
        until: Option<Timestamp>,
        #[command(flatten)]
        page: WhichPage,
    },
    /// The receipt and the payment of one task
    Show {
        /// The task's id, or a unique prefix
        id: String,
    },
    /// Write every entry, as JSON Lines that `verify` can check or as CSV
    Export(export::Export),
    /// Check every signature, chain and payment; exits 1 on any bad entry
    Verify {
        /// Check this export, with no home and no network
        file: Option<PathBuf>,
    },
}

pub(crate) async fn run(cx: &Context, command: Ledger) -> Result<()> {
    match command {
        Ledger::List { peer, since, until, page } => {
            let text = |time: Option<Timestamp>| time.map(|time| time.to_string());
            let filter = [("peer", peer), ("since", text(since)), ("until", text(until))];
            pages::report(cx, &cx.client()?.page(&["ledger"], &filter, &page).await?, list)
        }
        Ledger::Show { id } => {
            cx.report(&cx.client()?.get::<Vec<_>>(&["ledger", &id]).await?, |entries| show(entries))
        }
        Ledger::Export(args) => export::run(cx, args).await,
        Ledger::Verify { file: None } => {
            verdict(cx, cx.client()?.get(&["ledger", "verify"]).await?)
        }
        Ledger::Verify { file: Some(file) } => {
            let check = || {
                anyhow::Ok(hansa_host::books::verify_export(BufReader::new(File::open(&file)?))?)
            };
            verdict(cx, check().with_context(|| file.display().to_string())?)
        }
    }
}

fn verdict(cx: &Context, audit: Audit) -> Result<()> {
    cx.report(&audit, |Audit { ok, entries, faults, .. }| match ok {
        true => format!("all {entries} entries verify"),
        false => format!("the ledger does not verify:\n  {}", faults.join("\n  ")),
    })?;
    Ok(audit.ok.then_some(()).ok_or(Reported)?)
}

fn list(entries: &[EntryReport]) -> String {
    if entries.is_empty() {
        return "no entries".into();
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

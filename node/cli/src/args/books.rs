//! The commands for credits and the ledger.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use hansa_host::{Credits, Timestamp};

use crate::when;

#[derive(Subcommand)]
pub(crate) enum Change {
    /// Give credits to a member
    Give {
        peer: String,
        #[arg(value_name = "FC")]
        amount: Credits,
    },
    /// Give up what a member has left unpaid or disputed here
    Waive { peer: String },
    /// Pay a receipt that this host disputed
    Pay {
        /// The task's id, or a unique prefix
        task: String,
    },
    /// Reopen a frozen account at each side's highest signed total; both sides must run it
    Resolve { peer: String },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Jsonl,
    Csv,
}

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
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// The receipt and the payment of one task
    Show {
        /// The task's id, or a unique prefix
        id: String,
    },
    /// Write every entry, as JSON Lines that `verify` can check or as CSV
    Export {
        /// A new file [default: standard output]
        file: Option<PathBuf>,
        /// [default: csv for a FILE that ends in .csv, and otherwise jsonl]
        #[arg(long, ignore_case = true)]
        format: Option<Format>,
        /// Only the account with this member
        #[arg(long)]
        peer: Option<String>,
    },
    /// Check every signature, chain and payment; exits 1 on any bad entry
    Verify {
        /// Check this export, with no home and no network
        file: Option<PathBuf>,
    },
}

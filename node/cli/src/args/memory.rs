//! The commands for memory.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub(crate) enum Memory {
    /// Remember something
    Add {
        /// The entry; `-` reads it from standard input
        #[arg(required = true)]
        text: Vec<String>,
        /// [default: the first agent's id]
        #[arg(long)]
        partition: Option<String>,
        /// From 0 to 1 [default: 0.5]
        #[arg(long)]
        importance: Option<f64>,
        /// Keep it from fading, and from being dropped
        #[arg(long)]
        pin: bool,
    },
    /// Find entries by their words and their meaning
    Search(Search),
    /// The entries that changed last
    List {
        #[arg(long)]
        partition: Option<String>,
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Change an entry
    Edit(Edit),
    /// Delete an entry, here and wherever it is followed
    Delete {
        /// Its id, or a unique prefix
        id: String,
    },
    /// Add a folder or a file of Markdown or text notes, or a .jsonl export
    Import {
        path: PathBuf,
        /// [default: the one in an export, or the first agent's id]
        #[arg(long)]
        partition: Option<String>,
    },
    /// Write this host's own entries as JSON Lines
    Export {
        /// A new file [default: standard output]
        file: Option<PathBuf>,
        #[arg(long)]
        partition: Option<String>,
    },
    /// Show the partitions, and how far embedding and following have come
    Status,
    /// Keep a copy of a partition that a member shares
    Follow { peer: String, partition: String },
    /// Drop such a copy
    Unfollow { peer: String, partition: String },
}

#[derive(Args)]
pub(crate) struct Search {
    #[arg(required = true)]
    pub(crate) query: Vec<String>,
    /// Ask the online members too
    #[arg(long)]
    pub(crate) federation: bool,
    #[arg(long)]
    pub(crate) partition: Option<String>,
    #[arg(long, default_value_t = 10)]
    pub(crate) limit: u32,
    /// Use only one half of the search
    #[arg(long, value_parser = ["words", "meaning"], conflicts_with = "federation")]
    pub(crate) by: Option<String>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Edit {
    /// Its id, or a unique prefix
    pub(crate) id: String,
    /// Its new text
    #[arg(group = "change")]
    pub(crate) text: Vec<String>,
    #[arg(long, group = "change")]
    pub(crate) importance: Option<f64>,
    #[arg(long, group = "change")]
    pub(crate) pin: bool,
    #[arg(long, group = "change", conflicts_with = "pin")]
    pub(crate) unpin: bool,
}

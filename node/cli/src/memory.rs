//! `memory add|search|list|edit|delete|import|export|status|follow|unfollow`.

use std::{
    fs::File,
    io::{BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use hansa_api::{MemoryAdded, MemoryChange, MemoryEntry, MemoryHits, MemoryStatus, NewMemory};
use hansa_gateway::api::{Following, Importing};
use reqwest::Method;
use serde_json::json;

use crate::{
    client,
    context::Context,
    notes,
    pages::{self, WhichPage},
    term,
};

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
        #[command(flatten)]
        page: WhichPage,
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
    query: Vec<String>,
    /// Ask the online members too
    #[arg(long)]
    federation: bool,
    #[arg(long)]
    partition: Option<String>,
    #[arg(long, default_value_t = 10)]
    limit: u32,
    /// Use only one half of the search
    #[arg(long, value_parser = ["words", "meaning"], conflicts_with = "federation")]
    by: Option<String>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Edit {
    /// Its id, or a unique prefix
    id: String,
    /// Its new text
    #[arg(group = "change")]
    text: Vec<String>,
    #[arg(long, group = "change")]
    importance: Option<f64>,
    #[arg(long, group = "change")]
    pin: bool,
    #[arg(long, group = "change", conflicts_with = "pin")]
    unpin: bool,
}

pub(crate) async fn run(cx: &Context, command: Memory) -> Result<()> {
    let client = cx.client()?;
    match command {
        Memory::Add { text, partition, importance, pin } => {
            let mut entry = NewMemory::new(term::text_or_stdin(&text)?);
            entry.partition = partition;
            entry.importance = importance;
            entry.pinned = Some(pin);
            added(cx, &client.post(&["memory"], &entry).await?)
        }
        Memory::Search(wanted) => search(cx, wanted).await,
        Memory::List { partition, page } => {
            let entries = client.page(&["memory"], &[("partition", partition)], &page).await?;
            pages::report(cx, &entries, |entries| list(entries, "no entries"))
        }
        Memory::Edit(Edit { id, text, importance, pin, unpin }) => {
            let content = (!text.is_empty()).then(|| term::text_or_stdin(&text)).transpose()?;
            let change = MemoryChange {
                content,
                importance,
                pinned: (pin || unpin).then_some(pin),
                was_updated_at: None,
            };
            let request = client.request(Method::PATCH, &["memory", "entries", &id])?.json(&change);
            cx.report(&client::reply::<MemoryEntry>(request).await?, show)
        }
        Memory::Delete { id } => {
            let entry: MemoryEntry = client.delete(&["memory", "entries", &id]).await?;
            cx.report(&entry, |entry| format!("deleted {}", show(entry)))
        }
        Memory::Import { path, partition } => {
            let (mut entries, replace) = notes::read(&path)?;
            entries
                .iter_mut()
                .for_each(|entry| entry.partition = partition.clone().or(entry.partition.take()));
            let done: MemoryAdded =
                client.post(&["memory", "import"], &Importing { entries, replace }).await?;
            let all = done.ids.len();
            let known = done.merged;
            let gone = done.dropped.len();
            cx.report(&done, |_| format!("read {all} entries, of which {known} were known; {gone} older ones were replaced"))
        }
        Memory::Export { file, partition } => export(
            &client.query::<Vec<_>>(&["memory", "export"], &[("partition", partition)]).await?,
            file.as_deref(),
        ),
        Memory::Status => cx.report(&client.get(&["memory", "status"]).await?, status),
        Memory::Follow { peer, partition } => cx.report(
            &client.post(&["memory", "follow"], &Following { peer, partition }).await?,
            status,
        ),
        Memory::Unfollow { peer, partition } => cx.report(
            &client.post(&["memory", "unfollow"], &Following { peer, partition }).await?,
            status,
        ),
    }
}

fn added(cx: &Context, MemoryAdded { ids, merged, dropped, .. }: &MemoryAdded) -> Result<()> {
    let id = ids.first().copied().unwrap_or_default();
    anyhow::ensure!(
        !dropped.contains(&id),
        "memory.maxEntries is reached, and all the others are more important"
    );
    cx.report(&json!({ "id": id, "merged": *merged > 0, "dropped": dropped }), |_| id.to_string())?;
    if *merged > 0 {
        term::hint("that was already known, so the two are one");
    } else if !dropped.is_empty() {
        term::hint(&format!(
            "memory.maxEntries is reached, so the {} least important went",
            dropped.len()
        ));
    }
    Ok(())
}

async fn search(
    cx: &Context,
    Search { query, federation, partition, limit, by }: Search,
) -> Result<()> {
    let search = json!({ "query": query.join(" "), "federation": federation, "partition": partition, "limit": limit, "by": by });
    let client = cx.client()?;
    let mut searching = std::pin::pin!(client.post::<MemoryHits>(&["memory", "search"], &search));
    let found = match tokio::time::timeout(std::time::Duration::from_secs(6), &mut searching).await
    {
        Ok(found) => found,
        Err(_) => {
            term::hint("waiting for the embedding model, which is downloaded on first use");
            searching.await
        }
    }?;
    cx.report(&found.hits, |hits| list(hits, "nothing was found"))?;
    found.notes.iter().for_each(|note| term::warn(&term::one_line(note)));
    Ok(())
}

fn list(entries: &[MemoryEntry], none: &str) -> String {
    if entries.is_empty() {
        none.into()
    } else {
        entries.iter().map(show).collect::<Vec<_>>().join("\n")
    }
}

/// The text is indented, so that none of it can pass for another entry.
fn show(entry: &MemoryEntry) -> String {
    let mut facts = vec![
        entry.id.to_string(),
        format!("{}@{}", entry.partition, entry.host),
        term::time(entry.updated_at),
    ];
    facts.extend(entry.pinned.then(|| "pinned".into()));
    facts.extend(entry.score.map(|score| format!("score {score:.2}")));
    format!("{}\n  {}", term::one_line(&facts.join("  ")), entry.content.replace('\n', "\n  "))
}

fn export(entries: &[MemoryEntry], file: Option<&Path>) -> Result<()> {
    let mut lines = entries.iter().rev().map(|entry| term::safe_json(&json!(entry).to_string()));
    let Some(path) = file else { return lines.try_for_each(|line| term::print(&line)) };
    let write = |file| {
        let mut out = BufWriter::new(file);
        lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush())
    };
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .and_then(write)
        .with_context(|| path.display().to_string())?;
    term::hint(&format!("wrote {} entries", entries.len()));
    Ok(())
}

fn status(MemoryStatus { model, problem, unembedded, partitions, .. }: &MemoryStatus) -> String {
    let all: u64 = partitions.iter().map(|partition| partition.entries).sum();
    let facts = term::fields([
        ("model", model.clone().unwrap_or("none, so only words are searched".into())),
        (
            "embedded",
            model
                .as_ref()
                .map(|_| format!("{} of {all}", all.saturating_sub(*unembedded)))
                .unwrap_or_default(),
        ),
        ("problem", problem.clone().unwrap_or_default()),
    ]);
    let rows = partitions.iter().map(|one| {
        [one.name.clone(), one.host.clone(), one.entries.to_string(), one.state.clone()]
    });
    format!("{facts}\n\n{}", term::table(["PARTITION", "HOST", "ENTRIES", "STATE"], rows))
}

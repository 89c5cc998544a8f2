//! Keeps memory in step with a folder or an S3 prefix.

mod origin;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use hansa_agent::one_line;
use hansa_api::{Check, NewMemory};
use hansa_config::{Config, Home};
use hansa_config_schema::section;
use hansa_documents::{any_text, pieces};
use hansa_host::integrations::Integration;
use hansa_host::integrations::is_bucket;
use hansa_protocol::Hash;
use origin::Origin;
use tokio::sync::Mutex;

use crate::{
    context::{Context, blocking},
    entries::Entry,
    storage::Bucket,
};

section! {
    /// Notes and documents that memory follows.
    pub(crate) struct Source {
        /// A folder, or `s3://NAME/PREFIX`.
        from: String,
        /// Where in memory they go, in place of the first agent's partition.
        partition: Option<String>,
        /// The time between two looks.
        seconds: u64 = 300 as SECONDS,
    }
}

impl Entry for Source {
    const KEY: &str = "sync";

    fn check(&self, _: &str, config: &Config, home: &Home) -> Result<()> {
        ensure!(!self.from.trim().is_empty(), "it needs from: a folder, or s3://NAME/PREFIX");
        ensure!(config.values.memory.enabled, "memory.enabled is false");
        if is_bucket(&self.from) { Bucket::at(&self.from, config, home).map(drop) } else { Ok(()) }
    }
}

/// What memory holds of one file.
struct Synced {
    partition: String,
    stamp: String,
}

pub(crate) struct Syncing {
    cx: Context,
    /// One pass at a time, so that a file's entries and its row agree.
    passing: Mutex<()>,
}

/// What the entries of one file have as their source.
fn label(name: &str, path: &str) -> String {
    format!("sync {name} {:.16}", Hash::of(path).to_string())
}

impl Syncing {
    pub(crate) fn start(cx: &Context) -> Arc<Self> {
        let syncing = Arc::new(Self { cx: cx.clone(), passing: Mutex::default() });
        let own = syncing.clone();
        cx.for_each_entry(move |name, source| own.clone().keep_in_step(name, source));
        let own = syncing.clone();
        cx.for_each_removed::<Source, _>(
            "SELECT DISTINCT source FROM synced_files",
            move |_, name| own.clone().forget_all(name),
        );
        syncing
    }

    async fn keep_in_step(self: Arc<Self>, name: String, source: Source) {
        loop {
            if let Err(why) = self.pass(&name, &source).await {
                tracing::warn!(
                    name,
                    why = self.cx.describe(&why),
                    "memory cannot follow its files"
                );
            }
            tokio::time::sleep(Duration::from_secs(source.seconds)).await;
        }
    }

    /// An origin that cannot be listed changes nothing.
    async fn pass(&self, name: &str, source: &Source) -> Result<()> {
        let _passing = self.passing.lock().await;
        let first_agent = self.cx.host.config().agent_or_first(None).map(|agent| agent.id.clone());
        let partition = source.partition.clone().or(first_agent).unwrap_or_default();
        let origin = Origin::open(&self.cx, source.from.trim()).await?;
        let files = origin.list().await?;
        let (known, gone): (BTreeMap<_, _>, _) = self
            .known(name)
            .await?
            .into_iter()
            .partition(|(path, it)| files.contains_key(path) && it.partition == partition);
        self.forget(name, gone).await?;
        for (path, stamp) in files {
            if known.get(&path).is_none_or(|it| it.stamp != stamp) {
                // After a fault that may pass, its entries stay, and with no stamp it is tried again.
                let (stamp, problem) = match self.take(name, &partition, &origin, &path).await {
                    Ok(problem) => (stamp, problem),
                    Err(why) => (String::new(), Some(self.cx.describe(&why))),
                };
                let sql = "INSERT OR REPLACE INTO synced_files VALUES (?, ?, ?, ?, ?)";
                let row = (name.to_owned(), path, partition.clone(), stamp, problem);
                self.cx.write(move |db| db.execute(sql, row)).await?;
            }
        }
        Ok(())
    }

    async fn forget(&self, name: &str, files: BTreeMap<String, Synced>) -> Result<()> {
        for (path, was) in files {
            self.cx.host.memory().forget_source(&was.partition, &label(name, &path)).await?;
            let sql = "DELETE FROM synced_files WHERE source = ? AND path = ?";
            let row = (name.to_owned(), path);
            self.cx.write(move |db| db.execute(sql, row)).await?;
        }
        Ok(())
    }

    async fn forget_all(self: Arc<Self>, name: String) -> Result<()> {
        let _passing = self.passing.lock().await;
        self.forget(&name, self.known(&name).await?).await
    }

    async fn known(&self, name: &str) -> Result<BTreeMap<String, Synced>> {
        let name = name.to_owned();
        let known = self.cx.read(move |db| {
            let mut query =
                db.prepare("SELECT path, partition, stamp FROM synced_files WHERE source = ?")?;
            query
                .query_map([name], |row| {
                    Ok((row.get(0)?, Synced { partition: row.get(1)?, stamp: row.get(2)? }))
                })?
                .collect()
        });
        known.await
    }

    /// Puts a file's text in place of its earlier entries. Returns why it has none, if that is the file's fault.
    async fn take(
        &self,
        name: &str,
        partition: &str,
        origin: &Origin,
        path: &str,
    ) -> Result<Option<String>> {
        let content = origin.read(path).await?;
        let text =
            blocking(move || Ok(content.and_then(any_text).map(|text| pieces(&text)))).await?;
        let source = label(name, path);
        // With its file's name, a paragraph that two files share is an entry of each.
        let entry = |piece: &String| NewMemory {
            partition: Some(partition.into()),
            source: Some(source.clone()),
            ..NewMemory::new(format!("{}\n{piece}", one_line(path, 200)))
        };
        let entries: Vec<_> = text.iter().flatten().map(entry).collect();
        match entries.is_empty() {
            true => self.cx.host.memory().forget_source(partition, &source).await?,
            false => drop(self.cx.host.memory().import(entries, true).await?),
        }
        Ok(text.err())
    }

    async fn describe(&self, name: String) -> Result<String> {
        let sql = "SELECT count(*) - count(problem), count(problem), min(path || ': ' || problem) FROM synced_files WHERE source = ?";
        let counts = self.cx.read(move |db| db.query_row(sql, [name], |row| row.try_into()));
        let (read, unread, first): (u64, u64, Option<String>) = counts.await?;
        let left_out =
            first.map(|first| format!("; {unread} left out, such as {}", one_line(&first, 300)));
        Ok(format!("files in memory: {read}{}", left_out.unwrap_or_default()))
    }
}

#[async_trait]
impl Integration for Syncing {
    /// One that is asked for by name is brought in step first.
    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        let attempt = |name: String, source: Source| async move {
            match only {
                Some(_) => self.pass(&name, &source).await?,
                None => drop(Origin::open(&self.cx, source.from.trim()).await?.list().await?),
            }
            self.describe(name).await
        };
        self.cx.checks(only, attempt).await
    }
}

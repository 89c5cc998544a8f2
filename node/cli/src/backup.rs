//! `backup` and `restore`. The passphrase never leaves this process.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use hansa_host::{
    integrations::{RemoteFolder, is_bucket},
    ops::backup,
};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{context::Context, term};

#[derive(Args)]
pub(crate) struct Backup {
    /// A path, or s3://BUCKET/NAME
    file: PathBuf,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// A path, or s3://BUCKET/NAME
    file: PathBuf,
    /// Set aside the host that is in the home now
    #[arg(long)]
    force: bool,
}

fn passphrase(twice: bool) -> Result<String> {
    match env::var("HANSA_PASSPHRASE") {
        Err(env::VarError::NotPresent) if term::is_interactive() => {
            let typed = rpassword::prompt_password("Passphrase: ")?;
            let same = !twice || typed == rpassword::prompt_password("Again: ")?;
            ensure!(same, "the two passphrases differ");
            Ok(typed)
        }
        Err(env::VarError::NotPresent) => bail!("set HANSA_PASSPHRASE, or run this in a terminal"),
        Err(env::VarError::NotUnicode(_)) => bail!("HANSA_PASSPHRASE is not UTF-8 text"),
        Ok(given) => Ok(given),
    }
}

/// The folder and the name of a file in a bucket, or `None` for a path.
fn in_bucket<'a>(cx: &Context, file: &'a Path) -> Result<Option<(Box<dyn RemoteFolder>, &'a str)>> {
    let Some(address) = file.to_str().filter(|it| is_bucket(it)) else { return Ok(None) };
    let parts =
        address.rsplit_once('/').filter(|(folder, name)| is_bucket(folder) && !name.is_empty());
    let (folder, name) = parts.context("name the file too, as in s3://BUCKET/home.hansa")?;
    Ok(Some((bucket(cx, folder)?, name)))
}

#[cfg(feature = "assistant")]
fn bucket(cx: &Context, folder: &str) -> Result<Box<dyn RemoteFolder>> {
    Ok(Box::new(hansa_assistant::Bucket::at(folder, &cx.home.config()?, &cx.home)?))
}

#[cfg(not(feature = "assistant"))]
fn bucket(_: &Context, _: &str) -> Result<Box<dyn RemoteFolder>> {
    bail!("this build lacks the feature `assistant`")
}

pub(crate) async fn backup(cx: &Context, backup: Backup) -> Result<()> {
    let bytes = match in_bucket(cx, &backup.file)? {
        Some((bucket, name)) => {
            backup::upload(cx.home.clone(), &*bucket, name, passphrase(true)?).await?
        }
        None => backup::write(&cx.home, &backup.file, &passphrase(true)?)?,
    };
    let file = backup.file.display().to_string();
    cx.report(&json!({ "file": file, "bytes": bytes }), |_| format!("wrote {file} ({bytes} bytes)"))
}

pub(crate) async fn restore(cx: &Context, restore: Restore) -> Result<()> {
    let mut download = None;
    if let Some((bucket, name)) = in_bucket(cx, &restore.file)? {
        let mut near = bucket.list(name).await?;
        if !near.iter().any(|known| known == name) {
            near.sort();
            let last = near
                .rchunks(3)
                .next()
                .map(|names| format!("; the last that start so are {}", names.join(", ")));
            bail!("the bucket has no file {name}{}", last.unwrap_or_default());
        }
        bucket.download(name, download.insert(NamedTempFile::new()?).path()).await?;
    }
    let file = download.as_ref().map_or(restore.file.as_path(), NamedTempFile::path);
    let aside = backup::restore(&cx.home, file, &passphrase(false)?, restore.force).await?;
    let aside = aside.map(|folder| folder.display().to_string());
    let (name, node_id) = cx.home.init(None)?;
    let home = cx.home.path().display().to_string();
    let report = json!({ "name": name, "node_id": node_id, "home": home, "set_aside": aside });
    cx.report(&report, |_| format!("restored {name} to {home}"))?;
    aside.inspect(|folder| term::hint(&format!("what was there is now in {folder}")));
    term::hint(
        "next: stop any other copy of this host, then `hansa start`; its peers give it the rest",
    );
    Ok(())
}

//! Backups that a schedule makes, to a folder here or elsewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hansa_api::{Error, NextStep, Result};
use hansa_host::{Host, integrations::RemoteFolder, lifecycle::blocking, ops::backup};
use hansa_protocol::Timestamp;

/// The secret that holds the passphrase.
const PASSPHRASE: &str = "backup";
const ENDING: &str = ".hansa-backup";

/// Where backups go.
enum BackupFolder {
    Local(PathBuf),
    Remote(Box<dyn RemoteFolder>),
}

impl BackupFolder {
    async fn of(host: &Host, folder: &str) -> Result<Self> {
        host.home().require_owners("make backups")?;
        let remote = host.integrations().remote_folder(folder).await?;
        Ok(remote.map_or_else(|| Self::Local(host.home().resolve(folder)), Self::Remote))
    }

    async fn list(&self, start: &str) -> Result<Vec<String>> {
        let folder = match self {
            Self::Local(folder) => folder.clone(),
            Self::Remote(remote) => return remote.list(start).await,
        };
        let start = start.to_owned();
        blocking(move || {
            if !folder.is_dir() {
                // Making it would hide that a drive is not mounted.
                return Err(Error::not_found(format!("there is no folder {}", folder.display())));
            }
            let entries = fs::read_dir(&folder).map_err(|error| Error::at(&folder, error))?;
            let names =
                entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            Ok(names.filter(|name| name.starts_with(&start)).collect())
        })
        .await
    }

    /// Returns the backup's size.
    async fn write(&self, host: &Host, name: &str, passphrase: String) -> Result<u64> {
        let home = host.home().clone();
        match self {
            Self::Local(folder) => {
                let file = folder.join(name);
                blocking(move || backup::write(&home, &file, &passphrase)).await
            }
            Self::Remote(remote) => backup::upload(home, &**remote, name, passphrase).await,
        }
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let file = match self {
            Self::Local(folder) => folder.join(name),
            Self::Remote(remote) => return remote.delete(name).await,
        };
        blocking(move || fs::remove_file(&file).map_err(|error| Error::at(&file, error))).await
    }
}

/// Finds what would keep a backup from being made.
pub(super) async fn check(host: &Host, folder: &str, keep: u16) -> Result<()> {
    let place = BackupFolder::of(host, folder).await?;
    if keep == 0 {
        return Err(Error::invalid("a schedule keeps at least one backup"));
    }
    place.list(ENDING).await?;
    passphrase(host).await.map(drop)
}

async fn passphrase(host: &Host) -> Result<String> {
    let home = host.home().clone();
    blocking(move || home.secrets()).await?.remove(PASSPHRASE).ok_or_else(|| {
        let missing = format!(
            "a backup needs a passphrase in the secret {PASSPHRASE}, of which you keep a copy off this machine"
        );
        Error::not_found(missing).with_next_step(NextStep::SetSecret(PASSPHRASE.into()))
    })
}

/// Older backups go only once the new one is whole.
pub(super) async fn rotate(
    host: &Host,
    schedule: &str,
    at: Timestamp,
    folder: &str,
    keep: u16,
) -> Result<String> {
    let place = BackupFolder::of(host, folder).await?;
    // Two hosts may use one folder, and names hold no dot.
    let node = host.runtime().node_id().to_string();
    let start = format!("{schedule}.{}.", node.get(node.len() - 8..).unwrap_or_default());
    let time = at.exact();
    let name = format!("{start}{}{ENDING}", time.strftime("%Y%m%dT%H%M%S%.3fZ"));
    let mut older = place.list(&start).await?;
    // It is there already if the host stopped between writing it and saying so.
    let size = match older.contains(&name) {
        true => String::new(),
        false => format!(" ({} bytes)", place.write(host, &name, passphrase(host).await?).await?),
    };
    older.retain(|other| other.ends_with(ENDING) && *other != name);
    older.sort();
    for old in older.iter().rev().skip(usize::from(keep).saturating_sub(1)) {
        place.delete(old).await?;
    }
    let folder = if let BackupFolder::Local(folder) = &place { folder } else { Path::new(folder) };
    Ok(format!("wrote {}{size}", folder.join(name).display()))
}

//! Backups that a schedule makes. These functions block.

use std::{fs, io, path::Path};

use hansa_api::{Error, NextStep, Result};
use hansa_config::Home;
use hansa_host::ops::backup;
use hansa_protocol::Timestamp;

/// The secret that holds the passphrase.
const PASSPHRASE: &str = "backup";
const ENDING: &str = ".hansa-backup";

/// Returns the passphrase, if a backup could be made.
pub(super) fn check(home: &Home, folder: &str, keep: u16) -> Result<String> {
    home.require_owners("make backups")?;
    let folder = home.resolve(folder);
    if keep == 0 {
        return Err(Error::invalid("a schedule keeps at least one backup"));
    } else if !folder.is_dir() {
        // Making it would hide that a drive is not mounted.
        return Err(Error::not_found(format!("there is no folder {}", folder.display())));
    }
    home.secrets()?.remove(PASSPHRASE).ok_or_else(|| {
let missing = format!("a backup needs a passphrase in the secret {PASSPHRASE}, of which you keep a copy off this machine");
Error::not_found(missing).with_next_step(NextStep::SetSecret(PASSPHRASE.into()))
        })
}

/// Older backups go only once the new one is whole.
pub(super) fn rotate(
    home: &Home,
    schedule: &str,
    at: Timestamp,
    folder: &str,
    keep: u16,
) -> Result<String> {
    let passphrase = check(home, folder, keep)?;
    let folder = home.resolve(folder);
    // Two hosts may use one folder, and names hold no dot.
    let node = home.key()?.id().to_string();
    let start = format!("{schedule}.{}.", node.get(node.len() - 8..).unwrap_or_default());
    let time = at.to_string().parse::<jiff::Timestamp>().unwrap_or_default();
    let file = folder.join(format!("{start}{}{ENDING}", time.strftime("%Y%m%dT%H%M%S%.3fZ")));
    // It is there already if the host stopped between writing it and saying so.
    let bytes = match file.metadata() {
        Ok(written) => written.len(),
        Err(_) => backup::write(home, &file, &passphrase)?,
    };
    prune(&file, &start, keep).map_err(|error| Error::at(&folder, error))?;
    Ok(format!("wrote {} ({bytes} bytes)", file.display()))
}

fn prune(newest: &Path, start: &str, keep: u16) -> io::Result<()> {
    let mut older = Vec::new();
    for entry in fs::read_dir(newest.with_file_name(""))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(start) && name.ends_with(ENDING) && entry.path() != newest {
            older.push(entry.path());
        }
    }
    older.sort();
    older.iter().rev().skip(usize::from(keep) - 1).try_for_each(fs::remove_file)
}

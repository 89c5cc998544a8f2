//! Measures a workspace and its disk.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

/// The least that a file or a folder counts, so that a quota of bytes also bounds their number.
const ENTRY_BYTES: u64 = 4096;
/// The most entries that one measure looks at: four times what the stated quota allows.
const MAX_ENTRIES: usize = 1 << 20;

pub(super) struct DiskSpace {
    pub(super) free: u64,
    pub(super) total: u64,
}

pub(super) fn disk_space(path: &Path) -> io::Result<DiskSpace> {
    let disk = rustix::fs::statvfs(path)?;
    // A file system with no size of its own reports none.
    if disk.f_blocks == 0 {
        return Ok(DiskSpace { free: u64::MAX, total: u64::MAX });
    }
    Ok(DiskSpace {
        free: disk.f_bavail.saturating_mul(disk.f_frsize),
        total: disk.f_blocks.saturating_mul(disk.f_frsize),
    })
}

/// What all under `top` takes on disk, hidden folders too. It follows no link.
pub(super) fn used_bytes(top: &Path) -> u64 {
    let mut bytes = 0;
    let mut entries = 0;
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let listed = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in listed.take(MAX_ENTRIES - entries) {
            entries += 1;
            let Ok(about) = entry.metadata() else { continue };
            bytes += (about.blocks() * 512).max(ENTRY_BYTES);
            if about.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    bytes
}

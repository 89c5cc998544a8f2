//! An agent's workspace, as its owner browses it. No path or link leads out of it. All of this blocks.

use std::{
    io::{self, Write},
    path::Path,
};

use cap_std::fs::{Dir, OpenOptions};
use hansa_api::{Error, File, FolderEntry, Result};

use crate::disk;

/// The folder that an agent works in.
pub struct Workspace(Dir);

fn failed(path: &str) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => Error::not_found(format!("the workspace has no {path:.200?}")),
        _ => Error::refused(format!("{path:.200?}: {error}")),
    }
}

impl Workspace {
    /// Makes it if it is not there yet.
    pub fn open(path: &Path) -> Result<Self> {
        disk::open_workspace(path).map(Self).map_err(|error| Error::at(path, error))
    }

    /// What a folder holds, by name.
    pub fn list(&self, folder: &str) -> Result<Vec<FolderEntry>> {
        let dir = self.0.open_dir(Path::new(".").join(folder)).map_err(failed(folder))?;
        let (found, is_all) = disk::walk(&dir, Path::new(""), 1);
        if !is_all {
            let most = disk::MAX_ENTRIES;
            return Err(Error::refused(format!(
                "a folder of {most} entries or more is not listed"
            )));
        }
        let entries = found.into_iter().map(|(name, about)| FolderEntry {
            name: name.to_string_lossy().into(),
            is_folder: about.is_dir(),
            bytes: about.len(),
            changed_at: about.modified().ok().map(|time| time.into_std().into()),
        });
        Ok(entries.collect())
    }

    /// Opens a file.
    pub fn read(&self, path: &str) -> Result<std::fs::File> {
        let file = disk::open(&self.0, Path::new(path), OpenOptions::new().read(true));
        Ok(file.map_err(failed(path))?.into_std())
    }

    /// Adds a file to a folder that is there, and replaces none.
    pub fn add(&self, file: &File) -> Result<()> {
        File::check(std::slice::from_ref(file)).map_err(Error::invalid)?;
        let (path, content) = (file.name(), file.content().map_err(Error::invalid)?);
        let new = self.0.open_with(path, OpenOptions::new().write(true).create_new(true));
        let written = new.map_err(failed(path))?.write_all(&content);
        written.inspect_err(|_| drop(self.0.remove_file(path))).map_err(failed(path))
    }

    /// Adds text to the end of a file, which it makes if need be.
    pub fn append(&self, path: &Path, text: &str) -> Result<()> {
        let append = || {
            path.parent().map_or(Ok(()), |folder| self.0.create_dir_all(folder))?;
            disk::open(&self.0, path, OpenOptions::new().append(true).create(true))?
                .write_all(text.as_bytes())
        };
        append().map_err(failed(&path.to_string_lossy()))
    }

    /// Deletes a file, a link or an empty folder.
    pub fn delete(&self, path: &str) -> Result<()> {
        let is_folder = self.0.symlink_metadata(path).map_err(failed(path))?.is_dir();
        if is_folder { self.0.remove_dir(path) } else { self.0.remove_file(path) }
            .map_err(failed(path))
    }
}

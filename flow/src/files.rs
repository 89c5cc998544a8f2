//! Reads a spec's files, within limits, and notes what is wrong with them.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Mistakes;

/// Of all the files together.
const MAX_BYTES: usize = 4 << 20;
/// Keys for people and editors, which change nothing in a conversation.
const ANNOTATIONS: [&str; 10] = [
    "$schema",
    "description",
    "example",
    "id",
    "modality",
    "modes",
    "name",
    "notes",
    "tags",
    "version",
];

pub(crate) struct Files {
    /// File names in messages are relative to this.
    root: PathBuf,
    pub(crate) mistakes: Mistakes,
    bytes_left: usize,
    hash: Sha256,
}

impl Files {
    pub(crate) fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            mistakes: Mistakes::default(),
            bytes_left: MAX_BYTES,
            hash: Sha256::new(),
        }
    }

    pub(crate) fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// Of all that has been read.
    pub(crate) fn hash(&self) -> String {
        format!("{:.16}", data_encoding::HEXLOWER.encode(&self.hash.clone().finalize()))
    }

    /// The files in `folder` whose names end so, in order. A folder that is not there has none.
    pub(crate) fn list(&mut self, folder: &Path, ending: &str) -> Vec<PathBuf> {
        let entries = match fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(_) if !folder.is_dir() => return Vec::new(),
            Err(error) => {
                self.mistakes.error(&self.name(folder), "", error);
                return Vec::new();
            }
        };
        let is_wanted = |entry: &fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            // Editors and file managers leave their own files beside the real ones.
            name.ends_with(ending) && !name.starts_with(['.', '~'])
        };
        let mut paths: Vec<_> =
            entries.flatten().filter(is_wanted).map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    pub(crate) fn text(&mut self, path: &Path) -> Option<String> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(self.bytes_left as u64 + 1).read_to_end(&mut bytes));
        let text = read
            .map_err(|error| error.to_string())
            .and_then(|_| self.count(&bytes))
            .and_then(|()| {
                String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as that".to_owned())
            });
        let text = text.map_err(|why| self.mistakes.error(&self.name(path), "", why)).ok()?;
        Some(text.trim_start_matches('\u{feff}').into())
    }

    pub(crate) fn count(&mut self, bytes: &[u8]) -> Result<(), String> {
        let bytes_left = self.bytes_left.checked_sub(bytes.len());
        self.bytes_left =
            bytes_left.ok_or_else(|| format!("a spec holds at most {} MiB", MAX_BYTES >> 20))?;
        self.hash.update(bytes);
        Ok(())
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self, path: &Path) -> Option<T> {
        let text = self.text(path)?;
        self.parse(&self.name(path), &text)
    }

    /// An unknown key is only a warning, since the format is still growing.
    pub(crate) fn parse<T: DeserializeOwned>(&mut self, file: &str, text: &str) -> Option<T> {
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = serde_ignored::deserialize(&mut json, |path| {
            let place = path.to_string().replace(".?", "");
            if !ANNOTATIONS.contains(&place.rsplit('.').next().unwrap_or_default()) {
                self.mistakes.warn(file, &place, "Hansa does not know this key, and leaves it out");
            }
        });
        let parsed = parsed.and_then(|parsed| json.end().map(|()| parsed));
        parsed
            .map_err(|error| {
                let place = format!("line {} column {}", error.line(), error.column());
                self.mistakes.error(
                    file,
                    &place,
                    error.to_string().trim_end_matches(&format!(" at {place}")),
                );
            })
            .ok()
    }
}

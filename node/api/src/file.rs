//! A file within a task or its result, or in a workspace.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use data_encoding::BASE64;
use hansa_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something in a folder of a workspace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FolderEntry {
    /// Its name there.
    pub name: String,
    /// Whether it is a folder.
    pub is_folder: bool,
    /// Its size.
    pub bytes: u64,
    /// When it last changed, if the disk says.
    pub changed_at: Option<Timestamp>,
}

/// A file that goes with a task. In JSON it is `{name, base64}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// A relative path.
    name: String,
    base64: String,
}

impl File {
    /// The most bytes that the files of a task, or of its result, may hold together.
    pub const MAX_BYTES: usize = 4 << 20;

    /// `name` is a relative path.
    pub fn new(name: impl Into<String>, content: &[u8]) -> Self {
        Self { name: name.into(), base64: BASE64.encode(content) }
    }
}

/// For Hansa's own crates.
#[doc(hidden)]
impl File {
    /// The most files that a task, or its result, may have.
    pub const MAX_FILES: usize = 64;

    /// Checks the names, the encoding and the limits of files that came from elsewhere.
    pub fn check(files: &[Self]) -> Result<(), String> {
        let most = Self::MAX_FILES;
        let megabytes = Self::MAX_BYTES >> 20;
        let mut names = BTreeSet::new();
        let mut bytes = 0;
        for file in files {
            bytes += file.content()?.len();
            if !names.insert(Path::new(&file.name)) {
                return Err(format!("two files are called {:?}", file.name));
            } else if bytes > Self::MAX_BYTES || names.len() > most {
                return Err(format!("the limit is {most} files, of {megabytes} MiB together"));
            }
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Fails if the file has no plain name, or is not base64.
    pub fn content(&self) -> Result<Vec<u8>, String> {
        let Self { name, base64 } = self;
        let is_plain =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || name.is_empty() || name.len() > 1024 || name.contains(char::is_control) {
            return Err(format!("{name:.80?} is not a plain, relative file name"));
        }
        BASE64.decode(base64.as_bytes()).map_err(|error| format!("{name} is not base64: {error}"))
    }
}

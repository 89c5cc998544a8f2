//! The trust and the folders that a task is given.

use std::{path::PathBuf, sync::Arc};

use hansa_api::Cause;
use hansa_protocol::Trust;

use crate::Exposure;

/// What one task may touch.
pub struct Permissions {
    /// Who is behind it.
    pub cause: Cause,
    /// Which tools it has.
    pub trust: Trust,
    /// Its own folder.
    pub workspace: PathBuf,
    /// Further folders that it may read.
    pub shared: Vec<PathBuf>,
    /// What it has read from outside.
    pub exposure: Arc<Exposure>,
    /// `None` unless the guard holds for it. No call may hold this word, which its system prompt does.
    pub canary: Option<String>,
}

//! A task's workspace and shell, for the tools of other crates.

use std::{path::Path, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{VisibleFolders, bash, blocking, live_output::LiveOutput};
use crate::{Agent, Permissions, ToolEnvironment, disk, skills::AgentSkills};

/// It reaches no further than the task's own file tools and `bash`.
#[derive(Clone)]
pub struct Workplace {
    folders: Arc<VisibleFolders>,
    output_dir: String,
}

impl Workplace {
    /// That of one turn.
    pub fn new(agent: &Agent, environment: &ToolEnvironment, permissions: &Permissions) -> Self {
        let ToolEnvironment { home, is_confined, .. } = environment;
        let folders = VisibleFolders::new(permissions, &AgentSkills::default(), home, *is_confined);
        Self { folders: folders.into(), output_dir: agent.persona.output_dir.clone() }
    }

    /// A file of at most `limit` bytes.
    pub async fn read(&self, path: &str, limit: usize) -> Result<Vec<u8>, String> {
        let folders = self.folders.clone();
        let path = path.to_owned();
        blocking(move || {
            let read =
                folders.open(&path, false).and_then(|(dir, at)| disk::read(&dir, &at, limit));
            read.map_err(|error| format!("{path:.200?}: {error}"))
        })
        .await
    }

    /// Saves a file in a new folder within the output folder, and returns its path. `name` may be a stranger's.
    pub async fn save(&self, name: &str, content: Vec<u8>) -> Result<String, String> {
        let plain = name.replace(|c: char| c.is_control() || matches!(c, '/' | '\\'), "_");
        let plain = plain.trim_start_matches(['.', ' ']);
        let (_, plain) = plain.split_at(plain.ceil_char_boundary(plain.len().saturating_sub(200)));
        let path = Path::new(&self.output_dir)
            .join(format!("{:08x}", rand::random::<u32>()))
            .join(if plain.is_empty() { "file" } else { plain });
        let path = path.to_string_lossy().into_owned();
        let folders = self.folders.clone();
        blocking(move || {
            let saved =
                folders.open(&path, true).and_then(|(dir, at)| disk::write(&dir, &at, &content));
            saved.map_err(|error| format!("{path:?}: {error}")).map(|()| path)
        })
        .await
    }

    /// Runs a command until it ends or `stop` is cancelled, and returns its output.
    pub async fn run(&self, command: String, stop: &CancellationToken) -> Result<String, String> {
        bash::bash(self.folders.clone(), command, &LiveOutput::default(), stop).await
    }
}

//! The folders that a task can see, and the paths that it sees them at.

use std::{
    io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use super::sandbox;
use crate::{Permissions, Trust, disk, identity::enters_prompt, skills::AgentSkills};

pub(super) struct VisibleFolder {
    pub(super) seen: PathBuf,
    pub(super) real: PathBuf,
}

/// File tools and commands show the same paths: made-up ones below full trust, where the sandbox
/// can mount them, and otherwise the real ones.
pub(crate) struct VisibleFolders {
    pub(super) workspace: VisibleFolder,
    pub(super) is_confined: bool,
    /// Whether the workspace is a peer's.
    pub(super) is_guest: bool,
    /// Whether its task has less than full trust in a workspace that others work in.
    is_limited: bool,
    pub(super) home: PathBuf,
    shared: Vec<VisibleFolder>,
    skills: Vec<(String, VisibleFolder)>,
}

impl VisibleFolders {
    pub(crate) fn new(
        permissions: &Permissions,
        skills: &AgentSkills,
        home: &Path,
        always_confined: bool,
    ) -> Self {
        let is_confined = always_confined || permissions.trust < Trust::Full;
        let visible = |real: &Path, seen: PathBuf| VisibleFolder {
            seen: if is_confined && sandbox::MOUNTS { seen } else { real.into() },
            real: real.into(),
        };
        let shared = permissions.shared.iter().map(|real| {
            visible(real, Path::new("/shared").join(real.file_name().unwrap_or_default()))
        });
        let skills = skills.iter().filter_map(|skill| {
            let name = &skill.card.name;
            let folder = skill.folder()?;
            Some((name.clone(), visible(folder, Path::new("/skills").join(name))))
        });
        let workspace = visible(&permissions.workspace, "/workspace".into());
        Self {
            workspace,
            is_confined,
            is_guest: permissions.cause.peer.is_some(),
            is_limited: permissions.trust < Trust::Full && permissions.cause.peer.is_none(),
            home: home.into(),
            shared: shared.collect(),
            skills: skills.collect(),
        }
    }

    /// Through a workspace that holds the home, a page could have the agent change the config.
    fn check_workspace(&self) -> io::Result<()> {
        match holds_home(&self.workspace.real, &self.home) {
            true => Err(io::Error::other(
                "the workspace holds the host's home, so no file tool may use it",
            )),
            false => Ok(()),
        }
    }

    pub(super) fn read_only(&self) -> impl Iterator<Item = &VisibleFolder> {
        self.shared.iter().chain(self.skills.iter().map(|(_, folder)| folder))
    }

    pub(super) fn of_skill(&self, name: &str) -> Option<&VisibleFolder> {
        self.skills.iter().find(|(skill, _)| skill == name).map(|(_, folder)| folder)
    }

    pub(crate) fn describe_shared(&self) -> String {
        self.shared
            .iter()
            .map(|folder| format!(" You can read the folder {}.", folder.seen.display()))
            .collect()
    }

    /// The folder that holds `path`, and the path within it. Nothing that is opened through the
    /// folder can leave it, by `..` or by a link.
    pub(super) fn open(&self, path: &str, to_write: bool) -> io::Result<(Dir, PathBuf)> {
        let path = Path::new(path);
        let own =
            if path.is_relative() { Ok(path) } else { path.strip_prefix(&self.workspace.seen) };
        if let Ok(inner) = own {
            self.check_workspace()?;
            let dir = disk::open_workspace(&self.workspace.real)?;
            // Through those files, it would give orders to tasks that have more trust.
            if to_write && self.is_limited && enters_prompt(&dir, inner) {
                return Err(io::Error::other(
                    "that file enters the agent's prompt, so writing it takes full trust",
                ));
            }
            return Ok((dir, inner.into()));
        }
        match self
            .read_only()
            .find_map(|folder| Some((folder, path.strip_prefix(&folder.seen).ok()?)))
        {
            Some(_) if to_write => Err(io::Error::other("that folder can only be read")),
            Some((folder, inner)) => {
                Ok((Dir::open_ambient_dir(&folder.real, ambient_authority())?, inner.into()))
            }
            None => Err(io::Error::other("it is outside the workspace")),
        }
    }
}

/// Whether `folder` is `home`, or has it within.
pub fn holds_home(folder: &Path, home: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    disk::in_place(|| real(home).starts_with(real(folder)))
}

//! The folders that a task can see, and the paths that it sees them at.

use std::{
    io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use super::{disk, sandbox};
use crate::{Reach, Trust, skills::Shelf};

pub(super) struct Place {
    pub(super) seen: PathBuf,
    pub(super) real: PathBuf,
}

/// File tools and commands show the same paths: made-up ones below full trust, where the sandbox
/// can mount them, and otherwise the real ones.
pub(crate) struct Places {
    pub(super) workspace: Place,
    pub(super) is_confined: bool,
    /// Whether the workspace is a peer's.
    pub(super) is_guest: bool,
    pub(super) home: PathBuf,
    shared: Vec<Place>,
    skills: Vec<(String, Place)>,
}

impl Places {
    pub(crate) fn new(reach: &Reach, skills: &Shelf, home: &Path) -> Self {
        let is_confined = reach.trust < Trust::Full;
        let place = |real: &Path, seen: PathBuf| Place {
            seen: if is_confined && sandbox::MOUNTS { seen } else { real.into() },
            real: real.into(),
        };
        let shared = reach.shared.iter().map(|real| {
            place(real, Path::new("/shared").join(real.file_name().unwrap_or_default()))
        });
        let skills = skills.iter().filter_map(|skill| {
            let (name, folder) = (&skill.card.name, skill.folder()?);
            Some((name.clone(), place(folder, Path::new("/skills").join(name))))
        });
        let workspace = place(&reach.workspace, "/workspace".into());
        Self {
            workspace,
            is_confined,
            is_guest: reach.cause.peer.is_some(),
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

    pub(super) fn read_only(&self) -> impl Iterator<Item = &Place> {
        self.shared.iter().chain(self.skills.iter().map(|(_, place)| place))
    }

    pub(super) fn of_skill(&self, name: &str) -> Option<&Place> {
        self.skills.iter().find(|(skill, _)| skill == name).map(|(_, place)| place)
    }

    pub(crate) fn describe_shared(&self) -> String {
        self.shared
            .iter()
            .map(|place| format!(" You can read the folder {}.", place.seen.display()))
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
            return Ok((disk::open_workspace(&self.workspace.real)?, inner.into()));
        }
        match self.read_only().find_map(|place| Some((place, path.strip_prefix(&place.seen).ok()?)))
        {
            Some(_) if to_write => Err(io::Error::other("that folder can only be read")),
            Some((place, inner)) => {
                Ok((Dir::open_ambient_dir(&place.real, ambient_authority())?, inner.into()))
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

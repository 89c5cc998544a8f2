//! The host's skills: read when first needed, and again after any change to their folders.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use hansa_agent::skills::Library;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct SkillCache {
    library: Arc<Library>,
    /// Each folder that is watched, with its inode.
    watched: Vec<(PathBuf, Option<u64>)>,
    is_fresh: Arc<AtomicBool>,
    _watcher: Option<RecommendedWatcher>,
}

impl SkillCache {
    pub(super) fn forget(&self) {
        self.is_fresh.store(false, Ordering::Release);
    }

    /// The skills in `folders`. `changed` is notified when they may differ from the last. It reads
    /// the disk, so it blocks.
    pub(super) fn library(
        &mut self,
        folders: &[PathBuf],
        home: &Path,
        changed: &Arc<Notify>,
    ) -> Arc<Library> {
        // A watch does not see its own folder appear, or be replaced by another.
        let with_inode =
            |folder: &PathBuf| (folder.clone(), folder.metadata().ok().map(|about| about.ino()));
        let present: Vec<_> = folders.iter().map(with_inode).collect();
        let is_fresh = self.is_fresh.swap(true, Ordering::AcqRel);
        if !is_fresh || present != self.watched {
            let complain =
                |error| tracing::warn!(%error, "skills cannot be watched; a reload reads them");
            self._watcher = self.watch(folders, changed.clone()).map_err(complain).ok();
            self.watched = present;
            changed.notify_one();
            let loaded = Library::load(folders, home);
            for problem in loaded.problems.iter().filter(|it| !self.library.problems.contains(it)) {
                tracing::warn!("a skill cannot be used: {problem}");
            }
            self.library = loaded.into();
        }
        self.library.clone()
    }

    fn watch(
        &self,
        folders: &[PathBuf],
        changed: Arc<Notify>,
    ) -> notify::Result<RecommendedWatcher> {
        let real = folders.iter().filter_map(|folder| folder.canonicalize().ok());
        let wanted: Vec<_> = folders.iter().cloned().chain(real).collect();
        let is_fresh = self.is_fresh.clone();
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                let is_within =
                    |path: &PathBuf| wanted.iter().any(|folder| path.starts_with(folder));
                // Reading the skills is an event too.
                let is_change = |event: notify::Event| {
                    event.need_rescan()
                        || (!event.kind.is_access() && event.paths.iter().any(is_within))
                };
                if event.is_ok_and(is_change) {
                    is_fresh.store(false, Ordering::Release);
                    changed.notify_one();
                }
            })?;
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            watcher.watch(folder, RecursiveMode::Recursive)?;
        }
        Ok(watcher)
    }
}

//! The host's skills: read when first needed, and again after any change to their folders.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hansa_agent::skills::{Library, Skill};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Error, Home, Host, Result,
    api::{SkillList, SkillReport},
    local::Local,
};

/// Copying a skill is many changes, and peers need only the last.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Changes {
    is_fresh: AtomicBool,
    happened: Notify,
}

#[derive(Default)]
pub(crate) struct Skills {
    library: tokio::sync::Mutex<Arc<Library>>,
    changes: Arc<Changes>,
    watcher: Mutex<Option<RecommendedWatcher>>,
}

impl Skills {
    /// Forgets what was read, and watches `folders` in place of any others.
    pub(crate) fn watch(&self, folders: &[PathBuf]) {
        let changes = self.changes.clone();
        let note = move |event: notify::Result<notify::Event>| {
            // Reading the skills is an event too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                changes.is_fresh.store(false, Ordering::Release);
                changes.happened.notify_one();
            }
        };
        let watcher = notify::recommended_watcher(note).and_then(|mut watcher| {
            let mut folders = folders.iter().filter(|folder| folder.is_dir());
            folders.try_for_each(|folder| watcher.watch(folder, RecursiveMode::Recursive))?;
            Ok(watcher)
        });
        let complain = |error| tracing::warn!(%error, "skills cannot be watched; `hansa agent reload` reads them");
        *self.watcher.lock() = watcher.map_err(complain).ok();
        self.changes.is_fresh.store(false, Ordering::Release);
    }
}

impl Host {
    pub(crate) async fn library(&self) -> Arc<Library> {
        let Skills { library, changes, .. } = &self.0.skills;
        let mut library = library.lock().await;
        if !changes.is_fresh.swap(true, Ordering::AcqRel) {
            let (local, home) = (self.local(), self.0.home.clone());
            let loading = tokio::task::spawn_blocking(move || {
                Library::load(&local.skill_folders, home.path())
            });
            let loaded = loading.await.unwrap_or_default();
            let new = loaded.problems.iter().filter(|problem| !library.problems.contains(problem));
            new.for_each(|problem| tracing::warn!("a skill cannot be used: {problem}"));
            *library = loaded.into();
        }
        library.clone()
    }

    /// Keeps the skills on this host's card up to date.
    pub(crate) async fn keep_publishing_skills(&self) {
        loop {
            self.0.skills.changes.happened.notified().await;
            tokio::time::sleep(SETTLE).await;
            let _changing = self.0.changing.lock().await;
            if let Err(error) = self.publish().await {
                tracing::warn!(%error, "the changed skills cannot be offered");
            }
        }
    }
}

pub(crate) fn report(skill: &Skill) -> SkillReport {
    let card = skill.card.clone();
    SkillReport {
        name: card.name,
        description: card.description,
        keywords: card.keywords,
        triggers: card.triggers,
        tools: skill.tools.clone(),
        tokens: skill.tokens,
        folder: skill.folder().map(|folder| folder.display().to_string()),
        body: None,
    }
}

impl Home {
    /// The skills that load, and why the others do not.
    pub fn skills(&self) -> Result<SkillList> {
        let library = self.library()?;
        Ok(SkillList {
            skills: library.shelf(None).iter().map(report).collect(),
            problems: library.problems,
        })
    }

    /// One skill, with its instructions.
    pub fn skill(&self, name: &str) -> Result<SkillReport> {
        let shelf = self.library()?.shelf(None);
        let missing =
            || Error::not_found(format!("there is no skill {name:?}; see `hansa skills list`"));
        let skill = shelf.find(name).ok_or_else(missing)?;
        Ok(SkillReport { body: Some(skill.body().map_err(Error::invalid)?), ..report(skill) })
    }

    pub(crate) fn library(&self) -> Result<Library> {
        Ok(Library::load(&Local::new(self.config()?, self, None).skill_folders, self.path()))
    }
}

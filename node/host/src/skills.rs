//! The host's skills: read when first needed, and again after any change to their folders.

use std::{
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use hansa_agent::skills::{Library, Skill};
use hansa_protocol::{Card, Offer, SkillCard, Target, codec};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Error, Home, Host, Result,
    api::{SkillList, SkillReport},
    local::Local,
};

/// The part of a card for skills.
const SKILL_BYTES: usize = Card::MAX_BYTES / 2;

/// A folder, and its inode.
type Watched = (PathBuf, Option<u64>);

#[derive(Default)]
pub(crate) struct Skills {
    library: tokio::sync::Mutex<(Vec<Watched>, Arc<Library>)>,
    is_fresh: Arc<AtomicBool>,
    watcher: Mutex<Option<RecommendedWatcher>>,
}

impl Skills {
    pub(crate) fn forget(&self) {
        self.is_fresh.store(false, Ordering::Release);
    }

    /// Watches `folders` in place of any others.
    fn watch(&self, folders: &[PathBuf], outdated: Arc<Notify>) {
        let real = |folder: &PathBuf| folder.canonicalize().unwrap_or_else(|_| folder.clone());
        let (is_fresh, wanted) = (
            self.is_fresh.clone(),
            [folders, &folders.iter().map(real).collect::<Vec<_>>()].concat(),
        );
        let note = move |event: notify::Result<notify::Event>| {
            let is_within = |path: &PathBuf| wanted.iter().any(|folder| path.starts_with(folder));
            // Reading the skills is an event too.
            if event.is_ok_and(|event| {
                event.need_rescan()
                    || (!event.kind.is_access() && event.paths.iter().any(is_within))
            }) {
                is_fresh.store(false, Ordering::Release);
                outdated.notify_one();
            }
        };
        let watcher = notify::recommended_watcher(note).and_then(|mut watcher| {
            for folder in folders.iter().filter(|folder| folder.is_dir()) {
                watcher.watch(folder, RecursiveMode::Recursive)?;
            }
            Ok(watcher)
        });
        let complain = |error| tracing::warn!(%error, "skills cannot be watched; `hansa agent reload` reads them");
        *self.watcher.lock() = watcher.map_err(complain).ok();
    }
}

impl Host {
    pub(crate) async fn library(&self) -> Arc<Library> {
        let (skills, local) = (&self.0.skills, self.local());
        let (watched, library) = &mut *skills.library.lock().await;
        // A watch does not see its own folder appear, or be replaced by another.
        let identity =
            |folder: &PathBuf| (folder.clone(), folder.metadata().ok().map(|about| about.ino()));
        let folders: Vec<_> = local.skill_folders.iter().map(identity).collect();
        let is_fresh = skills.is_fresh.swap(true, Ordering::AcqRel);
        if !is_fresh || folders != *watched {
            skills.watch(&local.skill_folders, self.0.outdated.clone());
            self.0.outdated.notify_one();
            *watched = folders;
            let home = self.0.home.clone();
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
}

/// Puts the agents' skills on their offers, but not the bundled ones, which every host has. If they
/// do not fit, they are cut shorter, and then the last are left out.
pub(crate) fn add_skills(offers: &mut [Offer], local: &Local, library: &Library) {
    let agent = |offer: &Offer| {
        local.agent(offer.target.name()).filter(|_| matches!(offer.target, Target::Agent(_)))
    };
    let room = SKILL_BYTES / offers.iter().filter_map(agent).count().max(1);
    for offer in offers {
        let Some(own) = agent(offer) else { continue };
        let shelf = library.shelf(own.agent.skills.as_deref());
        let cards = shelf.iter().filter(|skill| skill.folder().is_some()).map(|skill| &skill.card);
        let cut = |chars: usize| {
            cards.clone().map(move |card| SkillCard {
                name: card.name.clone(),
                description: format!("{:.chars$}", card.description),
                keywords: card.keywords.iter().take(chars / 16).cloned().collect(),
                triggers: card.triggers.iter().take(chars / 16).cloned().collect(),
            })
        };
        let size = |card: &SkillCard| codec::encode(card).len();
        let fits = |chars: &usize| cut(*chars).map(|card| size(&card)).sum::<usize>() <= room;
        let mut left = room;
        let has_room =
            |card: &SkillCard| left.checked_sub(size(card)).map(|rest| left = rest).is_some();
        offer.skills =
            cut([1024, 256, 64].into_iter().find(fits).unwrap_or(0)).take_while(has_room).collect();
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
        let library = self.library()?;
        let shelf = library.shelf(None);
        let broken = if library.problems.is_empty() { "" } else { " that loads" };
        let missing = || {
            Error::not_found(format!("there is no skill {name:?}{broken}; see `hansa skills list`"))
        };
        let skill = shelf.find(name).ok_or_else(missing)?;
        Ok(SkillReport { body: Some(skill.body().map_err(Error::invalid)?), ..report(skill) })
    }

    pub(crate) fn library(&self) -> Result<Library> {
        Ok(Library::load(&Local::new(self.config()?, self, None).skill_folders, self.path()))
    }
}

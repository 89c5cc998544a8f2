//! All the skills of a host.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{AgentSkills, Skill, Source, parse};
use crate::{disk, text::is_named};

const BUNDLED: [&str; 4] = [
    include_str!("bundled/base.md"),
    include_str!("bundled/file-ops.md"),
    include_str!("bundled/kubernetes.md"),
    include_str!("bundled/web-search.md"),
];
const MAX_DEPTH: usize = 5;
const MAX_FOLDERS: usize = 20_000;

/// The skills that loaded, and why the others did not.
#[derive(Default)]
pub struct Library {
    skills: BTreeMap<String, Arc<Skill>>,
    /// Each names a file.
    pub problems: Vec<String>,
}

/// The `SKILL.md` files in and under `top`. A skill holds no other, and links are followed once.
pub fn find_files(top: &Path) -> Result<Vec<PathBuf>, String> {
    disk::in_place(|| walk(top))
}

fn walk(top: &Path) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    let mut folders = VecDeque::from([(top.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop_front() {
        let Ok(folder) = folder.canonicalize() else { continue };
        if seen.len() == MAX_FOLDERS {
            return Err(format!("{} holds more than {MAX_FOLDERS} folders", top.display()));
        } else if !seen.insert(folder.clone()) {
            continue;
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        let is =
            |path: &Path, name| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
        if let Some(file) = paths.iter().find(|path| is(path, "SKILL.md") && path.is_file()) {
            files.push(file.clone());
        } else if depth < MAX_DEPTH {
            paths.retain(|path| path.is_dir() && !is(path, ".git") && !is(path, "node_modules"));
            folders.extend(paths.into_iter().map(|path| (path, depth + 1)));
        }
    }
    Ok(files)
}

impl Library {
    /// The skills in `folders`, and the bundled ones. Of two with one name, the first is kept.
    /// A task can read a skill's folder, so one that holds the host's `home` is refused.
    pub fn load(folders: &[PathBuf], home: &Path) -> Self {
        let mut library = Self::default();
        let home = disk::in_place(|| home.canonicalize()).unwrap_or_else(|_| home.into());
        for folder in folders {
            let files = find_files(folder).map_err(|problem| library.problems.push(problem));
            for file in files.unwrap_or_default() {
                let added = Skill::read(&file).and_then(|skill| library.add(skill, &file, &home));
                library.problems.extend(added.err());
            }
        }
        for skill in BUNDLED.iter().flat_map(|text| parse::skill(text, "", Source::Bundled(text))) {
            library.skills.entry(skill.card.name.clone()).or_insert(skill.into());
        }
        library
    }

    fn add(&mut self, skill: Skill, file: &Path, home: &Path) -> Result<(), String> {
        let file = file.display();
        let name = skill.card.name.clone();
        if skill.folder().is_some_and(|folder| home.starts_with(folder)) {
            return Err(format!(
                "{file}: its folder holds the host's home; give it a folder of its own"
            ));
        }
        match self.skills.get(&name).map(|first| first.folder()) {
            None => drop(self.skills.insert(name, skill.into())),
            Some(first) if first == skill.folder() => {}
            Some(first) => {
                return Err(format!(
                    "{file}: {} already has the name {name}",
                    first.unwrap_or(home).display()
                ));
            }
        }
        Ok(())
    }

    /// The skills that `names` lists, or all, by name.
    pub fn select(&self, names: Option<&[String]>) -> AgentSkills {
        let is_listed = |name: &str| {
            names.is_none_or(|names| names.iter().any(|listed| is_named(name, listed)))
        };
        AgentSkills(
            self.skills
                .iter()
                .filter(|(name, _)| is_listed(name))
                .map(|(_, skill)| skill.clone())
                .collect(),
        )
    }
}

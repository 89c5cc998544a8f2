//! `use_skill`: a skill's instructions, and where its files are.

use std::{path::Path, sync::Arc};

use cap_std::{ambient_authority, fs::Dir};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{VisibleFolders, blocking};
use crate::{Concurrency, Tool, Trust, disk, skills::AgentSkills, tool::Output};

pub(super) const NAME: &str = "use_skill";
const FILES_SHOWN: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A skill's name, or words to look for one
    name: String,
}

/// It is made after the other tools, since a task has only the skills whose tools it has.
pub(crate) fn use_skill(skills: Arc<AgentSkills>, folders: Arc<VisibleFolders>) -> Tool {
    let tool = Tool::new(NAME, "Load a skill's instructions.", move |Arguments { name }, _| {
        let skills = skills.clone();
        let folders = folders.clone();
        blocking(move || load_skill(&skills, &folders, &name))
    });
    tool.with(Trust::ReadOnly, Concurrency::Reads).harmless()
}

pub(crate) fn load_skill(skills: &AgentSkills, folders: &VisibleFolders, name: &str) -> Output {
    let skill = skills
        .find(name)
        .ok_or_else(|| format!("this task has no skill {name:.80?}{}", skills.like(name)))?;
    let mut text = format!("# Skill: {}\n\n", skill.card.name);
    if let Some(folder) = folders.of_skill(&skill.card.name)
        && let Ok(dir) = Dir::open_ambient_dir(&folder.real, ambient_authority())
    {
        let files =
            disk::walk(&dir, Path::new(""), 4).0.into_iter().filter(|(_, about)| about.is_file());
        let files: Vec<_> =
            files.take(FILES_SHOWN).map(|(path, _)| path.display().to_string()).collect();
        if files.len() > 1 {
            text +=
                &format!("Its files are in {}: {}\n\n", folder.seen.display(), files.join(", "));
        }
    }
    Ok(text + &skill.body()?)
}

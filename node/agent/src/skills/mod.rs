//! Skills: folders of instructions in the Agent Skills format, loaded when a task needs them.

mod agent_skills;
mod library;
mod matching;
mod parse;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

pub use agent_skills::{AgentSkills, Summaries};
use hansa_protocol::SkillCard;
pub use library::{Library, find_files};
pub use matching::{Message, Profile};

use crate::disk;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// One skill. Its body stays on disk until it is wanted.
pub struct Skill {
    /// What a peer may know of it.
    pub card: SkillCard,
    /// The tools that it needs. A task that is kept from one of them does not have the skill.
    pub tools: Vec<String>,
    /// What its author says that loading it takes.
    pub tokens: Option<u64>,
    /// The words that point to it.
    pub profile: Profile,
    source: Source,
}

enum Source {
    Bundled(&'static str),
    File(PathBuf),
}

impl Skill {
    /// Reads a `SKILL.md`. An error names the file, and the line if one is to blame.
    pub fn read(file: &Path) -> Result<Self, String> {
        let folder = file.parent().and_then(Path::file_name).unwrap_or_default();
        let parsed = text(file).and_then(|text| {
            parse::skill(&text, &folder.to_string_lossy(), Source::File(file.into()))
        });
        parsed.map_err(|why| format!("{}: {why}", file.display()))
    }

    /// Its folder, unless it is bundled.
    pub fn folder(&self) -> Option<&Path> {
        match &self.source {
            Source::Bundled(_) => None,
            Source::File(file) => file.parent(),
        }
    }

    /// Its instructions.
    pub fn body(&self) -> Result<String, String> {
        let text = match &self.source {
            Source::Bundled(text) => (*text).to_owned(),
            Source::File(file) => text(file)?,
        };
        Ok(parse::split(&text)?.body)
    }
}

fn text(file: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read =
        disk::in_place(|| File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    match read.map_err(|error| error.to_string())? as u64 {
        ..=MAX_FILE_BYTES => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err("it is larger than the limit of 1 MiB".into()),
    }
}

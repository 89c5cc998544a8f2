//! The files in a workspace that say who an agent is, and who it works for.

use std::{io, path::Path};

use cap_std::{ambient_authority, fs::Dir};

use crate::{Agent, Redactor, disk, text::clip};

const ABOUT_AGENT: [&str; 3] = ["IDENTITY.md", "SOUL.md", "AGENTS.md"];
const ABOUT_USER: &str = "USER.md";
const MAX_FILE_BYTES: usize = 1 << 20;
/// Of each file, since all of it goes with every call to the model.
const SHOWN_BYTES: usize = 16 << 10;

/// Whether a file of this name may enter a system prompt.
pub(crate) fn is_identity_file(path: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    ABOUT_AGENT.iter().chain([&ABOUT_USER]).any(|known| name.eq_ignore_ascii_case(known))
}

/// The same for a path in `workspace`, which a link may lead from or to.
pub(crate) fn enters_prompt(workspace: &Dir, path: &Path) -> bool {
    let names = ABOUT_AGENT
        .iter()
        .chain([&ABOUT_USER])
        .flat_map(|name| [name.to_string(), name.to_lowercase()]);
    let mut targets = names.filter_map(|name| workspace.canonicalize(name).ok());
    is_identity_file(&path.to_string_lossy())
        || workspace.canonicalize(path).is_ok_and(|real| targets.any(|it| it == real))
}

/// What those files add to a system prompt.
#[derive(Default)]
pub struct Identity {
    /// From `IDENTITY.md`, `SOUL.md` and `AGENTS.md`.
    pub about_agent: String,
    /// From `USER.md`, which is private.
    pub about_user: String,
    /// Why each file that is there could not be read.
    pub problems: Vec<String>,
}

impl Identity {
    /// As the files are now.
    pub fn of(agent: &Agent, secrets: &Redactor) -> Self {
        let Ok(dir) = Dir::open_ambient_dir(&agent.workspace, ambient_authority()) else {
            return Self::default();
        };
        let mut problems = Vec::new();
        let mut shown = |name: &str| match read(&dir, name) {
            Ok(text) if text.is_empty() => text,
            Ok(text) => format!("From {name}:\n{}\n\n", clip(&secrets.redact(text), SHOWN_BYTES)),
            Err(error) => {
                problems.push(format!("{name} is left out: {error}"));
                String::new()
            }
        };
        let about_agent = ABOUT_AGENT.map(&mut shown).concat();
        Self { about_agent, about_user: shown(ABOUT_USER), problems }
    }
}

/// Under its name in capitals, or else in lower case. Empty if there is neither.
fn read(dir: &Dir, name: &str) -> io::Result<String> {
    let Some(name) = [name.into(), name.to_lowercase()].into_iter().find(|it| dir.exists(it))
    else {
        return Ok(String::new());
    };
    let content = disk::in_place(|| disk::read(dir, Path::new(&name), MAX_FILE_BYTES))?;
    let text = String::from_utf8(content).map_err(|_| io::Error::other("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").trim().into())
}

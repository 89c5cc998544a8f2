//! Copies skills into the home, from a folder or a git repository. Nothing in them is run.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use hansa_agent::skills::{Skill, find_files};
use hansa_api::{Error, Result, SkillList};
use hansa_config::{Home, home::SKILLS};

use super::report;

const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: u64 = 10_000;

/// Installs the skills in `source`, or those of them that `names` lists. One that is already
/// installed is a problem, unless `replace` is set.
pub fn install(home: &Home, source: &str, names: &[String], replace: bool) -> Result<SkillList> {
    home.init(None)?;
    let _editing = home.edit()?;
    let staging = home.staging()?;
    let files = find_files(&fetch(source, staging.path())?).map_err(Error::invalid)?;
    if files.is_empty() {
        return Err(Error::not_found(format!("{source} holds no SKILL.md")));
    }
    let mut done = SkillList { skills: Vec::new(), problems: Vec::new(), can_replace: false };
    let mut found = Vec::new();
    let is_wanted =
        |name: &str| names.is_empty() || names.iter().any(|own| own.eq_ignore_ascii_case(name));
    for file in files {
        let installed = match Skill::read(&file) {
            Ok(skill) if found.contains(&skill.card.name) || !is_wanted(&skill.card.name) => {
                continue;
            }
            Ok(skill) => {
                found.push(skill.card.name.clone());
                let is_there =
                    home.path().join(SKILLS).join(&skill.card.name).symlink_metadata().is_ok();
                done.can_replace |= is_there && !replace;
                install_one(home, &skill, &file, staging.path(), replace)
            }
            Err(_) if !names.is_empty() => continue,
            Err(why) => Err(why),
        };
        match installed {
            Ok(skill) => done.skills.push(report(&skill)),
            Err(why) => {
                done.problems.push(why.replace(&format!("{}/clone/", staging.path().display()), ""))
            }
        }
    }
    let missing = names.iter().filter(|name| !found.contains(&name.to_lowercase()));
    done.problems.extend(missing.map(|name| format!("{source} has no skill {name} that loads")));
    Ok(done)
}

fn install_one(
    home: &Home,
    skill: &Skill,
    file: &Path,
    staging: &Path,
    replace: bool,
) -> Result<Skill, String> {
    let name = &skill.card.name;
    let from = file.with_file_name("");
    let target = home.path().join(SKILLS).join(name);
    let staged = staging.join(".new").join(name);
    let is_there = target.symlink_metadata().is_ok();
    if is_there && !replace {
        return Err(format!("{name} is already installed"));
    } else if staging.canonicalize().is_ok_and(|staging| staging.starts_with(&from)) {
        return Err(format!("{name}: its folder holds the host's home"));
    }
    let file_name = file.file_name().unwrap_or_default();
    copy(&from, &staged).map_err(|error| format!("{name}: {error}"))?;
    Skill::read(&staged.join(file_name)).map_err(|_| format!("{name}: its SKILL.md is a link"))?;
    let set_aside =
        if is_there { fs::rename(&target, staging.join(format!(".old-{name}"))) } else { Ok(()) };
    set_aside
        .and_then(|()| fs::rename(&staged, &target))
        .map_err(|error| format!("{name}: {error}"))?;
    Skill::read(&target.join(file_name))
}

/// The folder that `source` is, or a clone of the repository that it names.
fn fetch(source: &str, staging: &Path) -> Result<PathBuf> {
    let path = Path::new(source);
    let is_url = source.contains("://") || (source.contains(':') && !path.exists());
    if !is_url && path.extension().is_none_or(|extension| extension != "git") {
        let real =
            path.canonicalize().map_err(|error| Error::not_found(format!("{source}: {error}")))?;
        return Ok(if real.is_file() { real.with_file_name("") } else { real });
    }
    // A skill with no name of its own takes its folder's.
    let clone = staging.join("clone").join(path.file_stem().unwrap_or("skill".as_ref()));
    let mut git = Command::new("git");
    git.args(["-c", "core.symlinks=false", "clone", "--quiet", "--depth=1", "--", source])
        .arg(&clone);
    let output = git
        .output()
        .map_err(|error| Error::refused(format!("git cannot run ({error}); install it")))?;
    let failed = || {
        Error::not_found(format!(
            "git cannot clone it: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))
    };
    output.status.success().then_some(clone).ok_or_else(failed)
}

/// Links are left out: one could lead to any file of the owner's, which peers could then read.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    let mut files = 0;
    let mut bytes = 0;
    while let Some(folder) = folders.pop() {
        fs::create_dir_all(to.join(&folder))?;
        for entry in fs::read_dir(from.join(&folder))? {
            let entry = entry?;
            let about = entry.metadata()?;
            let name = folder.join(entry.file_name());
            files += 1;
            bytes += about.len();
            if files > MAX_FILES || bytes > MAX_BYTES {
                let megabytes = MAX_BYTES >> 20;
                return Err(io::Error::other(format!(
                    "the limit is {MAX_FILES} files, of {megabytes} MiB together"
                )));
            } else if about.is_dir() && entry.file_name() != ".git" {
                folders.push(name);
            } else if about.is_file() {
                fs::copy(entry.path(), to.join(name))?;
            }
        }
    }
    Ok(())
}

//! The files in the home's `workflows` folder. These functions block.

use std::{fs, path::PathBuf};

use hansa_api::{Error, Result};
use hansa_config::{Home, home::WORKFLOWS};

use super::{CheckedWorkflow, read_file};
use crate::names::check_name;

const MAX_FILES: usize = 1000;

fn check_file_name(name: &str) -> Result<()> {
    let stem = [".yaml", ".yml"].iter().find_map(|ending| name.strip_suffix(ending));
    let stem =
        stem.ok_or_else(|| Error::invalid("a workflow's file name ends in .yaml or .yml"))?;
    check_name(stem).map_err(Error::invalid)
}

/// The names of the files, in order.
pub fn list(home: &Home) -> Result<Vec<String>> {
    let folder = home.path().join(WORKFLOWS);
    fs::create_dir_all(&folder).map_err(|error| Error::at(&folder, error))?;
    let entries = fs::read_dir(&folder).map_err(|error| Error::at(&folder, error))?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names: Vec<_> =
        names.filter(|name| check_file_name(name).is_ok()).take(MAX_FILES).collect();
    names.sort();
    Ok(names)
}

/// The text of one.
pub fn read(home: &Home, name: &str) -> Result<String> {
    read_file(&path_of(home, name)?)
}

/// Writes one, if it has no mistake: a schedule may be about to read it.
pub fn save(home: &Home, name: &str, source: &str) -> Result<()> {
    check_file_name(name)?;
    CheckedWorkflow::parse(source)?;
    if list(home)?.len() >= MAX_FILES && path_of(home, name).is_err() {
        return Err(Error::refused(format!("there are {MAX_FILES} workflows, which is the limit")));
    }
    home.write(&format!("{WORKFLOWS}/{name}"), source)
}

/// Deletes one.
pub fn remove(home: &Home, name: &str) -> Result<()> {
    let path = path_of(home, name)?;
    fs::remove_file(&path).map_err(|error| Error::at(&path, error))
}

fn path_of(home: &Home, name: &str) -> Result<PathBuf> {
    check_file_name(name)?;
    let path = Some(home.path().join(WORKFLOWS).join(name)).filter(|path| path.is_file());
    path.ok_or_else(|| Error::not_found(format!("there is no workflow {name}")))
}

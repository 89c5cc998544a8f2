//! `list_files`: what a folder holds, with sizes.

use std::{io, path::Path};

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolContext,
    files::{FileTool, listing},
};
use crate::{Tool, disk};

pub(super) const NAME: &str = "list_files";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Default: the workspace
    path: Option<String>,
    /// Whether to enter folders
    recursive: Option<bool>,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let tool = FileTool::<Arguments> {
        name: NAME,
        description: "List a folder.",
        writes: false,
        path: |arguments| arguments.path.as_deref().unwrap_or_default(),
    };
    Some(tool.build(context, list))
}

fn list(dir: &Dir, path: &Path, Arguments { recursive, .. }: Arguments) -> io::Result<String> {
    let dir = dir.open_dir(Path::new(".").join(path))?;
    let (found, is_all) =
        disk::walk(&dir, Path::new(""), if recursive == Some(true) { usize::MAX } else { 1 });
    let lines = found.iter().map(|(path, about)| match about.is_dir() {
        true => format!("{}/", path.display()),
        false => format!("{} ({} bytes)", path.display(), about.len()),
    });
    Ok(listing(lines.collect(), is_all))
}

//! `edit_file`: replaces text that occurs once.

use std::{io, path::Path};

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolContext,
    files::{FileTool, text},
};
use crate::{Tool, disk};

pub(super) const NAME: &str = "edit_file";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// From the workspace
    path: String,
    /// Text that occurs exactly once
    old: String,
    /// What replaces it
    new: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let tool = FileTool::<Arguments> {
        name: NAME,
        description: "Replace one piece of a text file.",
        writes: true,
        path: |arguments| &arguments.path,
    };
    Some(tool.build(context, edit))
}

fn edit(
    dir: &Dir,
    path: &Path,
    Arguments { mut old, mut new, .. }: Arguments,
) -> io::Result<String> {
    let text = text(dir, path)?;
    // Models write plain line ends, whatever the file has.
    if text.contains("\r\n") && !old.contains('\r') && (old.contains('\n') != text.contains(&old)) {
        [old, new] = [old, new].map(|part| part.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    match text.matches(&old).count() {
        1 => disk::write(dir, path, text.replace(&old, &new).as_bytes()).map(|()| "edited".into()),
        count => Err(io::Error::other(format!("`old` occurs {count} times, and must occur once"))),
    }
}

//! `read_file`: some or all lines of a text file or a document.

use std::{io, path::Path};

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolContext,
    files::{FileTool, MAX_FILE_BYTES},
};
use crate::{Tool, disk};

pub(super) const NAME: &str = "read_file";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// From the workspace
    path: String,
    /// The first line, from 1
    offset: Option<usize>,
    /// How many lines
    limit: Option<usize>,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let tool = FileTool::<Arguments> {
        name: NAME,
        description: "Read a text, PDF or DOCX file.",
        writes: false,
        path: |arguments| &arguments.path,
    };
    Some(tool.build(context, read))
}

fn read(dir: &Dir, path: &Path, Arguments { offset, limit, .. }: Arguments) -> io::Result<String> {
    let content = disk::read(dir, path, MAX_FILE_BYTES)?;
    let text = hansa_documents::any_text(content).map_err(io::Error::other)?;
    let lines = text.split_inclusive('\n');
    let wanted =
        lines.clone().skip(offset.unwrap_or(1).saturating_sub(1)).take(limit.unwrap_or(usize::MAX));
    let wanted: String = wanted.collect();
    Ok(if wanted.is_empty() {
        format!("(nothing: the file has {} lines)", lines.count())
    } else {
        wanted
    })
}

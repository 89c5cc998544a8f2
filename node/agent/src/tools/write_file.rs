//! `write_file`: a whole file, and the folders that lead to it.

use std::{io, path::Path};

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ToolContext, files::FileTool};
use crate::{Tool, disk};

pub(super) const NAME: &str = "write_file";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// From the workspace
    path: String,
    /// All of the file
    content: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let tool = FileTool::<Arguments> {
        name: NAME,
        description: "Make or replace a text file.",
        writes: true,
        path: |arguments| &arguments.path,
    };
    Some(tool.build(context, write))
}

fn write(dir: &Dir, path: &Path, Arguments { content, .. }: Arguments) -> io::Result<String> {
    disk::write(dir, path, content.as_bytes()).map(|()| format!("wrote {} bytes", content.len()))
}

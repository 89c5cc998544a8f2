//! What the file tools share.

use std::{io, path::Path};

use cap_std::fs::Dir;
use hansa_models::Json;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ToolContext, blocking, output_folder::OutputFolder};
use crate::{Concurrency, Risk, Tool, Trust, disk, identity::is_identity_file};

pub(super) const MAX_FILE_BYTES: usize = 16 << 20;
pub(super) const MAX_LINES: usize = 500;

/// A tool that works on one path, which cannot leave the task's folders.
pub(super) struct FileTool<A> {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) writes: bool,
    /// Which of its arguments is the path.
    pub(super) path: fn(&A) -> &str,
}

impl<A: DeserializeOwned + JsonSchema + Send + 'static> FileTool<A> {
    /// `work` gets the folder that holds the path and the path within it, on a thread that may block.
    pub(super) fn build(
        self,
        context: &ToolContext<'_>,
        work: impl Fn(&Dir, &Path, A) -> io::Result<String> + Clone + Send + Sync + 'static,
    ) -> Tool {
        let Self { name, description, writes, path } = self;
        let folders = context.folders.clone();
        let tool = Tool::new(name, description, move |arguments: A, _| {
            let folders = folders.clone();
            let work = work.clone();
            let path = path(&arguments).to_owned();
            blocking(move || {
                let opened = folders.open(&path, writes);
                let done = opened.and_then(|(dir, inner)| work(&dir, &inner, arguments));
                done.map_err(|error| format!("{path:.200?}: {error}"))
            })
        });
        if writes {
            let output = OutputFolder::new(context, &context.agent.persona.output_dir);
            let risk = move |arguments: &Value| match path_in(arguments) {
                path if output.holds(path) && !is_identity_file(path) => Risk::None,
                _ => Risk::Other,
            };
            return tool.with(Trust::Safe, Concurrency::Changes).risking(risk);
        }
        let named = |name: &String| (name.clone(), OutputFolder::new(context, name));
        let outputs: Vec<_> = context.environment.output_dirs.iter().map(named).collect();
        tool.with(Trust::ReadOnly, Concurrency::Reads).harmless().reading(
            move |arguments, result| {
                let read = outputs.iter().find(|(_, it)| it.may_be_in(path_in(arguments), result));
                read.map(|(name, _)| format!("a file in the folder {name}"))
            },
        )
    }
}

fn path_in(arguments: &Value) -> &str {
    arguments.text("/path")
}

pub(super) fn text(dir: &Dir, path: &Path) -> io::Result<String> {
    String::from_utf8(disk::read(dir, path, MAX_FILE_BYTES)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text"))
}

pub(super) fn listing(mut lines: Vec<String>, is_all: bool) -> String {
    if lines.len() > MAX_LINES || !is_all {
        lines.truncate(MAX_LINES);
        lines.push("(there may be more; ask for less)".into());
    }
    if lines.is_empty() { "(nothing)".into() } else { lines.join("\n") }
}

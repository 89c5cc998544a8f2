//! `search_files`: the lines that match a pattern.

use std::{io, path::Path};

use cap_std::fs::Dir;
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolContext,
    files::{FileTool, MAX_FILE_BYTES, MAX_LINES, listing},
};
use crate::{Redactor, Tool, disk, text::one_line};

pub(super) const NAME: &str = "search_files";
const MAX_SEARCHED_BYTES: usize = 256 << 20;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A regular expression; letter case is ignored
    pattern: String,
    /// Default: the workspace
    path: Option<String>,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let tool = FileTool::<Arguments> {
        name: NAME,
        description: "Find lines in files.",
        writes: false,
        path: |arguments| arguments.path.as_deref().unwrap_or_default(),
    };
    let secrets = context.environment.secrets.clone();
    Some(tool.build(context, move |dir, path, arguments| {
        search(dir, path, &arguments.pattern, &secrets)
    }))
}

/// Secrets go before the pattern is tried, or its hits would spell them out.
fn search(dir: &Dir, path: &Path, pattern: &str, secrets: &Redactor) -> io::Result<String> {
    let pattern = RegexBuilder::new(pattern).case_insensitive(true).size_limit(1 << 20).build();
    let pattern = pattern.map_err(io::Error::other)?;
    let (files, mut is_all) = match dir.metadata(Path::new(".").join(path))? {
        folder if folder.is_dir() => disk::walk(dir, path, usize::MAX),
        file => (vec![(path.to_owned(), file)], true),
    };
    let mut hits = Vec::new();
    let mut searched = 0;
    for (path, _) in files.iter().filter(|(_, about)| about.is_file()) {
        if hits.len() > MAX_LINES || searched > MAX_SEARCHED_BYTES {
            is_all = false;
            break;
        }
        let Ok(content) = disk::read(dir, path, MAX_FILE_BYTES) else { continue };
        searched += content.len();
        let text = secrets.redact(String::from_utf8(content).unwrap_or_default());
        let lines = (1..).zip(text.lines());
        let found = lines.filter(|(_, line)| pattern.is_match(line)).take(MAX_LINES + 1);
        hits.extend(found.map(|(number, line): (u64, _)| {
            format!("{}:{number}: {}", path.display(), one_line(line, 300))
        }));
    }
    Ok(listing(hits, is_all))
}

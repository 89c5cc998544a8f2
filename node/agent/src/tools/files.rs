//! `read_file`, `write_file`, `edit_file`, `list_files` and `search_files`.

use std::{io, path::Path, sync::Arc};

use cap_std::fs::Dir;
use regex::RegexBuilder;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Places, blocking, disk};
use crate::{Manner, Redactor, Tool, Trust, text::one_line};

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_SEARCHED_BYTES: usize = 256 << 20;
const MAX_LINES: usize = 500;
const PATH: (&str, &str, &str) = ("path", "string", "From the workspace");
const FOLDER: (&str, &str, &str) = ("path?", "string", "Default: the workspace");

/// Every file tool has a path, beside its own arguments.
#[derive(Deserialize)]
struct At<A> {
    path: Option<String>,
    #[serde(flatten)]
    rest: A,
}

pub(super) fn tools(places: &Arc<Places>, secrets: Redactor) -> Vec<Tool> {
    let lines = [
        PATH,
        ("offset?", "integer", "The first line, from 1"),
        ("limit?", "integer", "How many lines"),
    ];
    let edit_with = [
        PATH,
        ("old", "string", "Text that occurs exactly once"),
        ("new", "string", "What replaces it"),
    ];
    let recursive = ("recursive?", "boolean", "Whether to enter folders");
    let pattern = ("pattern", "string", "A regular expression; letter case is ignored");
    let content = ("content", "string", "All of the file");
    vec![
        tool(places, ("read_file", "Read a text file."), &lines, Manner::Reads, read),
        tool(
            places,
            ("write_file", "Make or replace a text file."),
            &[PATH, content],
            Manner::Changes,
            write,
        ),
        tool(
            places,
            ("edit_file", "Replace one piece of a text file."),
            &edit_with,
            Manner::Changes,
            edit,
        ),
        tool(places, ("list_files", "List a folder."), &[FOLDER, recursive], Manner::Reads, list),
        tool(
            places,
            ("search_files", "Find lines in files."),
            &[pattern, FOLDER],
            Manner::Reads,
            move |dir, path, pattern| search(dir, path, pattern, &secrets),
        ),
    ]
}

fn tool<A: DeserializeOwned + Send + 'static>(
    places: &Arc<Places>,
    (name, description): (&str, &str),
    parameters: &[(&str, &str, &str)],
    manner: Manner,
    work: impl Fn(&Dir, &Path, A) -> io::Result<String> + Clone + Send + Sync + 'static,
) -> Tool {
    let (places, writes) = (places.clone(), manner == Manner::Changes);
    let tool = Tool::new(name, description, parameters, move |At { path, rest }: At<A>, _| {
        let (places, work, path) = (places.clone(), work.clone(), path.unwrap_or_default());
        blocking(move || {
            let done = places.open(&path, writes).and_then(|(dir, inner)| work(&dir, &inner, rest));
            done.map_err(|error| format!("{path:.200?}: {error}"))
        })
    });
    tool.with(if writes { Trust::Safe } else { Trust::ReadOnly }, manner)
}

fn text(dir: &Dir, path: &Path) -> io::Result<String> {
    String::from_utf8(disk::read(dir, path, MAX_FILE_BYTES)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text"))
}

#[derive(Deserialize)]
struct Lines {
    offset: Option<usize>,
    limit: Option<usize>,
}

fn read(dir: &Dir, path: &Path, Lines { offset, limit }: Lines) -> io::Result<String> {
    let text = text(dir, path)?;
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

#[derive(Deserialize)]
struct Content {
    content: String,
}

fn write(dir: &Dir, path: &Path, Content { content }: Content) -> io::Result<String> {
    disk::write(dir, path, content.as_bytes()).map(|()| format!("wrote {} bytes", content.len()))
}

#[derive(Deserialize)]
struct Edit {
    old: String,
    new: String,
}

fn edit(dir: &Dir, path: &Path, Edit { mut old, mut new }: Edit) -> io::Result<String> {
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

#[derive(Deserialize)]
struct Depth {
    recursive: Option<bool>,
}

fn list(dir: &Dir, path: &Path, Depth { recursive }: Depth) -> io::Result<String> {
    let dir = dir.open_dir(Path::new(".").join(path))?;
    let (found, is_all) =
        disk::walk(&dir, Path::new(""), if recursive == Some(true) { usize::MAX } else { 1 });
    let lines = found.iter().map(|(path, about)| match about.is_dir() {
        true => format!("{}/", path.display()),
        false => format!("{} ({} bytes)", path.display(), about.len()),
    });
    Ok(listing(lines.collect(), is_all))
}

#[derive(Deserialize)]
struct Pattern {
    pattern: String,
}

/// Secrets go before the pattern is tried, or its hits would spell them out.
fn search(
    dir: &Dir,
    path: &Path,
    Pattern { pattern }: Pattern,
    secrets: &Redactor,
) -> io::Result<String> {
    let pattern = RegexBuilder::new(&pattern).case_insensitive(true).size_limit(1 << 20).build();
    let pattern = pattern.map_err(io::Error::other)?;
    let (files, mut is_all) = match dir.metadata(Path::new(".").join(path))? {
        folder if folder.is_dir() => disk::walk(dir, path, usize::MAX),
        file => (vec![(path.to_owned(), file)], true),
    };
    let (mut hits, mut searched) = (Vec::new(), 0);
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

fn listing(mut lines: Vec<String>, is_all: bool) -> String {
    if lines.len() > MAX_LINES || !is_all {
        lines.truncate(MAX_LINES);
        lines.push("(there may be more; ask for less)".into());
    }
    if lines.is_empty() { "(nothing)".into() } else { lines.join("\n") }
}

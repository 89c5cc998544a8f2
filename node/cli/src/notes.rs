//! Reads what `memory import` is given: notes, which are cut into entries, or an export.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hansa_api::NewMemory;
use hansa_protocol::Hash;

/// About as much as the embedding model reads.
const PIECE_BYTES: usize = 800;
const MAX_BYTES: u64 = 32 << 20;
const NOTES: [&str; 4] = ["md", "markdown", "txt", "text"];

fn is_kind(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// The entries, and whether they are notes, which replace what an earlier import of them added.
pub(crate) fn read(path: &Path) -> Result<(Vec<NewMemory>, bool)> {
    let top = path.canonicalize().with_context(|| path.display().to_string());
    let mut room = MAX_BYTES;
    if !path.is_dir() && (is_kind(path, &["jsonl", "ndjson", "json"]) || top.is_err()) {
        let text = text(path, &mut room)?;
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let entry = |number: u64, line: &str| {
            serde_json::from_str(line)
                .with_context(|| format!("line {number} of {} is not an entry", path.display()))
        };
        return Ok((
            lines.map(|(number, line)| entry(number, line)).collect::<Result<_>>()?,
            false,
        ));
    }
    let top = top?;
    let mut entries = Vec::new();
    for file in files(&top)? {
        // The hash tells two files of one name apart, and shows peers no path.
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let place = Hash::of(file.as_os_str().as_encoded_bytes());
        for piece in pieces(&text(&file, &mut room)?) {
            let mut entry = NewMemory::new(piece);
            entry.source = Some(format!("note {name:.100} {:.16}", place.to_string()));
            entries.push(entry);
        }
    }
    ensure!(!entries.is_empty(), "{} holds no .md or .txt file with any text", path.display());
    Ok((entries, true))
}

/// Hidden files and links are left out.
fn files(top: &Path) -> Result<Vec<PathBuf>> {
    if !top.is_dir() {
        return Ok(vec![top.into()]);
    }
    let mut folders = vec![top.to_owned()];
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).with_context(|| folder.display().to_string())? {
            let entry = entry?;
            match entry.file_type()? {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                kind if kind.is_dir() => folders.push(entry.path()),
                kind if kind.is_file() && is_kind(&entry.path(), &NOTES) => {
                    files.push(entry.path())
                }
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

fn text(path: &Path, room: &mut u64) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(*room + 1).read_to_string(&mut text));
    let size = read.with_context(|| format!("{} cannot be read as UTF-8 text", path.display()))?;
    *room = room
        .checked_sub(size as u64)
        .with_context(|| format!("one import may hold {} MiB", MAX_BYTES >> 20))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Whole paragraphs where they fit, each piece under the heading that it stood under.
fn pieces(text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut heading = "";
    let mut body = String::new();
    let mut is_code = false;
    let mut flush = |heading: &str, body: &mut String| {
        let (heading, mut rest) =
            if body.trim().is_empty() { ("", heading) } else { (heading, body.trim()) };
        while !rest.is_empty() {
            let (most, _) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            let breaks =
                ["\n\n", "\n", ". ", "。", " "].into_iter().filter(|_| most.len() < rest.len());
            let mut ends = breaks.filter_map(|mark| Some(most.rfind(mark)? + mark.len()));
            let (piece, after) =
                rest.split_at(ends.find(|end| *end > PIECE_BYTES / 4).unwrap_or(most.len()));
            pieces.push(format!("{heading:.200}\n{piece}").trim().to_owned());
            rest = after.trim_start();
        }
        body.clear();
    };
    for line in text.lines().map(str::trim_end) {
        is_code ^= line.starts_with("```");
        let title = line
            .trim_start_matches('#')
            .strip_prefix(' ')
            .filter(|_| line.starts_with('#') && !is_code);
        if let Some(title) = title {
            flush(heading, &mut body);
            heading = title;
        } else if !line.is_empty() || !body.ends_with("\n\n") {
            body.extend([line, "\n"]);
        }
    }
    flush(heading, &mut body);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_cut_at_headings_and_paragraphs_and_no_word_is_lost() {
        let long = "A sentence. ".repeat(100);
        let unspaced = "潮".repeat(500);
        let note = format!(
            "Before.\n# Tides\n{long}\n\n\n{unspaced}\n# Call Kari\n## Code\n```\n# no title\n```\n"
        );
        let pieces = pieces(&note);
        assert_eq!(
            (pieces[0].as_str(), pieces.last().unwrap().as_str()),
            ("Before.", "Code\n```\n# no title\n```")
        );
        assert!(pieces.contains(&"Call Kari".into()));
        assert!(pieces[1].starts_with("Tides\nA sentence.") && pieces[1].ends_with('.'));
        assert!(pieces.iter().all(|piece| piece.len() <= PIECE_BYTES + "Tides\n".len()));
        assert_eq!(
            ["sentence", "潮"].map(|word| pieces.concat().matches(word).count()),
            [100, 500]
        );
    }
}

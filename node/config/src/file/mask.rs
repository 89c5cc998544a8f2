//! The text of a config with a numbered mark in place of all that may be a secret, so that it can be
//! edited where none may go. Only its keys show, and the values that the schema knows to be plain.

use std::ops::Range;

use hansa_api::Problem;
use hansa_config_schema::Kind;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, tokens::Token};

use super::{
    FIRST,
    read::{read, syntax_problem},
    signs::{self, is_reference},
};

fn mark(position: usize) -> String {
    format!("(hidden {})", position + 1)
}

/// Where the certain secrets are, in order. `known` are those that are secret wherever they stand.
fn secrets(text: &str, schema: &Kind, known: &[String]) -> Vec<Range<usize>> {
    let known = known
        .iter()
        .filter(|secret| secret.len() >= 8)
        .flat_map(|secret| text.match_indices(secret));
    let mut found = read(text, schema, None).hidden;
    found.extend(signs::find(text));
    found.extend(known.map(|(at, secret)| at..at + secret.len()));
    merged(found)
}

/// The same, with all that nothing vouches for: comments, and values under an unknown key.
fn hidden(text: &str, schema: &Kind, known: &[String]) -> Result<Vec<Range<usize>>, Problem> {
    let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
    let parsed = jsonc_parser::parse_to_ast(text, &collect, &ParseOptions::default());
    let tokens = parsed.map_err(|error| syntax_problem(&error))?.tokens.unwrap_or_default();
    let shown = read(text, schema, None).shown;
    let mut found = secrets(text, schema, known);
    let mut tokens = tokens.iter().peekable();
    while let Some(it) = tokens.next() {
        let (start, end) = (it.range.start, it.range.end);
        let is_key = tokens.peek().is_some_and(|next| next.token == Token::Colon);
        found.extend(match &it.token {
            Token::CommentLine(words) | Token::CommentBlock(words) if !FIRST.contains(words) => {
                let first = start + "//".len() + words.len() - words.trim_start().len();
                Some(first..first + words.trim().len())
            }
            _ if is_key || shown.contains(&start) => None,
            Token::String(value) if !is_reference(value) => Some(start + 1..end - 1),
            Token::Number(_) | Token::Word(_) => Some(start..end),
            _ => None,
        });
    }
    Ok(merged(found))
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    ranges
}

fn covers(ranges: &[Range<usize>], place: &Range<usize>) -> bool {
    let around = ranges.get(ranges.partition_point(|range| range.end < place.end));
    around.is_some_and(|range| range.start <= place.start)
}

fn with_marks(text: &str, ranges: Vec<Range<usize>>) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for (position, range) in ranges.into_iter().enumerate() {
        masked.extend([text.get(done..range.start).unwrap_or_default(), &mark(position)]);
        done = range.end;
    }
    masked + text.get(done..).unwrap_or_default()
}

/// Of a file that cannot be parsed, it gives only where the mistake is.
pub(crate) fn mask(text: &str, schema: &Kind, known: &[String]) -> Result<String, Problem> {
    Ok(with_marks(text, hidden(text, schema, known)?))
}

/// Any text, without what looks like a secret.
pub(super) fn mask_by_signs(text: &str, schema: &Kind) -> String {
    with_marks(text, secrets(text, schema, &[]))
}

/// Puts what is hidden of `original` back into an edit of its masked text. A certain secret must
/// stay hidden; the rest may come to light, as when a mistyped key is mended.
pub(crate) fn unmask(
    edited: &str,
    original: &str,
    schema: &Kind,
    known: &[String],
) -> Result<String, String> {
    let marks = hidden(original, schema, known).unwrap_or_default();
    // Only the editor hides a known secret in a plain value, so that does not count.
    let certain = secrets(original, schema, &[]);
    let mut pieces = edited.split("(hidden ");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut restored = Vec::new();
    for piece in pieces {
        let marked = piece
            .split_once(')')
            .and_then(|(number, rest)| Some((number.parse::<usize>().ok()?, rest)));
        let Some((number, rest)) = marked else {
            text.extend(["(hidden ", piece]);
            continue;
        };
        let place = marks.get(number.wrapping_sub(1));
        let (place, secret) = place
            .and_then(|place| Some((place, original.get(place.clone())?)))
            .ok_or_else(|| format!("the file has no secret (hidden {number})"))?;
        if covers(&certain, place) {
            restored.push((number, text.len()..text.len() + secret.len()));
        }
        text.extend([secret, rest]);
    }
    let still = hidden(&text, schema, &[]).map_err(|problem| problem.to_string())?;
    match restored.iter().find(|(_, place)| !covers(&still, place)) {
        Some((number, _)) => {
            Err(format!("(hidden {number}) is under a key that holds no secret, and would show"))
        }
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use hansa_config_schema::Setting;

    use super::*;
    use crate::file::Values;

    const TEXT: &str = r#"{ // the old one was hush-1
        gateway: { auth: { token: "hush-2" } }, defaults: { maxTokens: 5 /* hush-3 */ },
        models: { a: { apiKey: "${KEY}", apiBaseUrl: "https://me:hush-4@a.example/v1", apiKye: "hush-5" } },
        agents: [{ id: "main", name: "stored hush-hush-6" }],
        mcp: { servers: { s: { command: "serve", args: ["hush-7"], env: { PAT: "hush-8", PIN: 424242 } } } },
    }"#;

    fn masked(text: &str) -> Result<String, Problem> {
        mask(text, &Values::kind(), &["hush-hush-6".into()])
    }

    fn unmasked(edited: &str, original: &str) -> Result<String, String> {
        unmask(edited, original, &Values::kind(), &["hush-hush-6".into()])
    }

    #[test]
    fn no_secret_shows_whichever_character_is_lost() {
        let shown = masked(TEXT).unwrap();
        assert!(
            ["${KEY}", "maxTokens: 5", "serve\""].iter().all(|it| shown.contains(it)),
            "{shown}"
        );
        let is_in_a_plain_value = |at: usize| {
            ["https://me:hush-4@", "hush-hush-6"].iter().any(|it| {
                TEXT.find(it).is_some_and(|start| (start..start + it.len()).contains(&at))
            })
        };
        for lost in (0..TEXT.len()).filter(|at| !is_in_a_plain_value(*at)) {
            let mut text = TEXT.to_owned();
            text.remove(lost);
            let shown = masked(&text).unwrap_or_else(|problem| problem.to_string());
            assert!(!shown.contains("hush") && !shown.contains("4242"), "{shown}");
        }
    }

    #[test]
    fn an_edit_keeps_all_that_is_hidden_and_may_mend_a_key() {
        let mistyped = TEXT.replace("servers", "servres");
        let mended = masked(&mistyped).unwrap().replace("servres", "servers");
        assert_eq!(unmasked(&mended, &mistyped).as_deref(), Ok(TEXT));
        let moved = unmasked("{ defaults: { model: '(hidden 2)' } }", TEXT);
        assert!(moved.unwrap_err().contains("would show"));
        let stored = "{ gateway: { auth: { token: 'hush-hush-6' } } }";
        assert!(unmasked("{ defaults: { model: '(hidden 1)' } }", stored).is_err());
        assert!(unmasked("{ x: '(hidden 99)' }", TEXT).is_err());
        assert_eq!(masked(FIRST).unwrap(), FIRST.replace("TOKEN", "(hidden 1)"));
    }
}

//! The text of a config with a numbered mark in place of each secret, so that it can be edited
//! where no secret may go.

use std::{ops::Range, sync::LazyLock};

use hansa_config_schema::Kind;
use regex::Regex;

use super::read::{holds_credentials, is_reference, read};

/// By its key's name, since a secret may be in a comment, under a mistyped key or in a broken file.
static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let key = r#"[\w-]*(?:key|token|secret|pass|password|authorization)["']?\s*[:=]\s*"#;
    Regex::new(&format!(r#"(?i){key}(?:"((?:[^"\\\n]|\\.)+)|'((?:[^'\\\n]|\\.)+)|([\w-]{{12,}}))"#))
        .ok()
});
/// The argument after a flag such as `--api-key`, and keys that start as well-known ones do.
static BARE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let flag = r#"["']-[\w-]*(?:key|token|secret|password)["']\s*,\s*["']([^"'\\\n]+)"#;
    Regex::new(&format!(r"(?i:{flag})|\b((?:sk-|ghp_|github_pat_|xox\w-|AIza)[\w-]{{12,}})")).ok()
});
static URL: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"\w+://[^\s"']+"#).ok());

fn mark(position: usize) -> String {
    format!("(hidden {})", position + 1)
}

/// Where the secrets are, in order. `known` are those that are secret wherever they stand.
fn secrets(text: &str, schema: &Kind, known: &[String]) -> Vec<Range<usize>> {
    let named = NAMED.iter().chain(&*BARE).flat_map(|named| named.captures_iter(text));
    let named = named.filter_map(|found| found.iter().skip(1).flatten().next());
    let urls = URL
        .iter()
        .flat_map(|url| url.find_iter(text))
        .filter(|url| holds_credentials(url.as_str()));
    let known = known
        .iter()
        .filter(|secret| secret.len() >= 8)
        .flat_map(|secret| text.match_indices(secret));
    let mut found = read(text, schema, None).hidden;
    found.extend(
        named.chain(urls).filter(|found| !is_reference(found.as_str())).map(|found| found.range()),
    );
    found.extend(known.map(|(at, secret)| at..at + secret.len()));
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    found
}

pub(crate) fn mask(text: &str, schema: &Kind, known: &[String]) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for (position, range) in secrets(text, schema, known).into_iter().enumerate() {
        masked.extend([text.get(done..range.start).unwrap_or_default(), &mark(position)]);
        done = range.end;
    }
    masked + text.get(done..).unwrap_or_default()
}

/// Puts the secrets of `original` back into an edit of its masked text.
pub(crate) fn unmask(
    edited: &str,
    original: &str,
    schema: &Kind,
    known: &[String],
) -> Result<String, String> {
    let hidden = secrets(original, schema, known);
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
        let secret =
            hidden.get(number.wrapping_sub(1)).and_then(|range| original.get(range.clone()));
        let secret = secret.ok_or_else(|| format!("the file has no secret (hidden {number})"))?;
        restored.push((number, text.len()..text.len() + secret.len()));
        text.extend([secret, rest]);
    }
    let still = secrets(&text, schema, known);
    let is_covered = |place: &Range<usize>| {
        let around = still.get(still.partition_point(|range| range.end < place.end));
        around.is_some_and(|range| range.start <= place.start)
    };
    match restored.iter().find(|(_, place)| !is_covered(place)) {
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

    const TEXT: &str = r#"{ // old apiKey: 'hush-1', and the stored hush-hush-2
        gateway: { auth: { token: "hush-3" } }, defaults: { maxTokens: 5 },
        models: { a: { apiKey: "${KEY}", apiBaseUrl: "https://me:hush-4@a.example/v1", apiKye_key: "hush-5" } },
        mcp: { servers: { s: { command: "s", args: ["--api-key", "hush-7", "sk-hush-hush-hush"], env: { PLAIN: "hush-6" } } } },
    }"#;

    #[test]
    fn no_secret_shows_and_an_edit_keeps_them_all() {
        let known = ["hush-hush-2".to_owned()];
        let schema = Values::kind();
        let masked = mask(TEXT, &schema, &known);
        assert!(
            !masked.contains("hush")
                && masked.contains("${KEY}")
                && masked.contains("maxTokens: 5"),
            "{masked}"
        );
        let renamed = |text: &str| text.replace("models: { a:", "models: { b:");
        assert_eq!(unmask(&renamed(&masked), TEXT, &schema, &known), Ok(renamed(TEXT)));
        assert!(
            unmask("{ defaults: { model: '(hidden 3)' } }", TEXT, &schema, &known)
                .unwrap_err()
                .contains("would show")
        );
        assert!(unmask("{ x: '(hidden 99)' }", TEXT, &schema, &known).is_err());
        assert!(
            !mask("{ token: \"hush, and then the file breaks off", &schema, &[]).contains("hush")
        );
    }
}

//! What looks like a secret, wherever it stands.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// By the name before it, since a secret may be within a plain value.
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

/// Where the secrets in `text` are, in no order.
pub(super) fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let named = NAMED.iter().chain(&*BARE).flat_map(|named| named.captures_iter(text));
    let named = named.filter_map(|found| found.iter().skip(1).flatten().next());
    let urls = URL.iter().flat_map(|url| url.find_iter(text));
    let found = named.chain(urls.filter(|url| holds_credentials(url.as_str())));
    found.filter(|found| !is_reference(found.as_str())).map(|found| found.range())
}

pub(super) fn has_any(text: &str) -> bool {
    holds_credentials(text) || find(text).next().is_some()
}

/// A URL with a password, or with a query that may hold a key.
fn holds_credentials(url: &str) -> bool {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    rest.split('/').next().is_some_and(|site| site.contains('@'))
        || ["key=", "token="].iter().any(|name| rest.to_lowercase().contains(name))
}

/// `${NAME}` or `${secret:NAME}`, and not a secret that was typed between the braces.
pub(super) fn is_reference(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| match name.strip_prefix("secret:") {
        Some(name) => !name.contains('}'),
        None => is_variable(name),
    })
}

pub(super) fn is_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

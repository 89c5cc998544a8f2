//! Finds the web addresses in a text.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;

/// What may close a sentence or a bracket, or be part of the address.
const CLOSING: [char; 9] = ['.', ',', ';', ':', '!', '?', ')', ']', '\''];
const MOST_CLOSING: usize = 3;
const LONGEST: usize = 2000;

static ADDRESS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i-u:https?)://[^\s<>"`\\]+"#).ok());

/// Each address, both with and without the punctuation at its end.
pub(super) fn links_in(text: &str) -> impl Iterator<Item = Url> {
    let found = ADDRESS.iter().flat_map(|address| address.find_iter(text)).map(|it| it.as_str());
    let forms = |link| {
        std::iter::successors(Some(link), |it: &&str| it.strip_suffix(CLOSING))
            .take(MOST_CLOSING + 1)
    };
    found.filter(|link| link.len() <= LONGEST).flat_map(forms).filter_map(|link| link.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_within_brackets_and_with_its_own() {
        let found: Vec<_> =
            links_in("See [it](HTTP://A.example/x_(y)). Or <https://b.example?q=1>")
                .map(String::from)
                .collect();
        assert!(found.contains(&"http://a.example/x_(y)".into()), "{found:?}");
        assert_eq!(found.last().unwrap(), "https://b.example/?q=1");
    }
}

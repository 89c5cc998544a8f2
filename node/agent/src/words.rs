//! Words and their stems, for matching skills and searching memory.

use rust_stemmers::{Algorithm, Stemmer};

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub(crate) fn stem(word: &str) -> String {
    let stem = Stemmer::create(Algorithm::English).stem(&word.to_lowercase()).into_owned();
    // The stemmer leaves the plural of a word with no vowel, such as `pdfs`.
    let is_bare = stem.len() > 3 && !stem.contains(['a', 'e', 'i', 'o', 'u', 'y']);
    stem.strip_suffix('s').filter(|_| is_bare).unwrap_or(&stem).to_owned()
}

/// Chinese, Japanese and Thai put no spaces between words.
pub(crate) fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3005}'..='\u{9fff}')
}

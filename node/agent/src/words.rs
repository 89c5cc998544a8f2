//! Words and their stems, for matching skills and for searches.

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

/// Each run of one kind of script, and whether that has no spaces.
pub(crate) fn runs(text: &str) -> impl Iterator<Item = (Vec<char>, bool)> {
    words(text).flat_map(|word| {
        let letters: Vec<_> = word.chars().collect();
        let runs = letters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b));
        runs.map(|run| (run.to_vec(), run.iter().copied().any(is_unspaced))).collect::<Vec<_>>()
    })
}

/// What an index holds of `text`: each word in its `form`, and in a script without spaces, each
/// letter and each pair of letters.
pub fn terms(text: &str, form: fn(&str) -> String) -> impl Iterator<Item = String> {
    runs(text).flat_map(move |(run, is_unspaced)| match is_unspaced {
        true => run.windows(1).chain(run.windows(2)).map(String::from_iter).collect(),
        false => vec![form(&String::from_iter(run))],
    })
}

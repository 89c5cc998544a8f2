//! The terms that text is indexed by: English stems, and for scripts without spaces, each letter
//! and each pair of letters.

use crate::words::{runs, stem, terms};

/// They say nothing of what is wanted, and most entries hold them.
const EMPTY: &str = "a about am an and are as at be by can could did do does for from had has have \
    how i in is it its me my of on or our s should so t that the their there this to us was we were \
    what when where which who why will with would you your";
const MAX_SOUGHT: usize = 32;

pub(super) fn to_index(text: &str) -> Vec<String> {
    terms(text, stem).collect()
}

/// The terms of a question, each once. They hold only letters and digits.
pub(super) fn to_seek(question: &str) -> Vec<String> {
    let mut telling = Vec::new();
    let mut empty = Vec::new();
    for (run, is_unspaced) in runs(question) {
        let word = String::from_iter(&run);
        if is_unspaced {
            telling.extend(run.windows(run.len().min(2)).map(String::from_iter));
        } else if EMPTY.split(' ').any(|empty| empty.eq_ignore_ascii_case(&word)) {
            empty.push(stem(&word));
        } else {
            telling.push(stem(&word));
        }
    }
    let mut seen = std::collections::HashSet::new();
    let terms = if telling.is_empty() { empty } else { telling };
    terms.into_iter().filter(|term| seen.insert(term.clone())).take(MAX_SOUGHT).collect()
}

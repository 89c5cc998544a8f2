//! The names of documents.

const ENDINGS: [&str; 2] = ["pdf", "docx"];

/// Whether a file's name is that of a PDF or a DOCX.
pub fn is_named_as_document(name: &str) -> bool {
    has_ending(name, &ENDINGS)
}

pub(crate) fn has_ending(name: &str, endings: &[&str]) -> bool {
    let own = name.rsplit_once('.').map(|(_, ending)| ending);
    own.is_some_and(|own| endings.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

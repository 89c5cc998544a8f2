//! Making text fit.

/// At most about `bytes` of a text's start, and a line that says so.
pub(crate) fn start_of(text: &str, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (all, "") => all.into(),
        (start, rest) => format!("{start}\n[{} more bytes left out]", rest.len()),
    }
}

/// A text that a model gave, unless it is empty: many fill in every field.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

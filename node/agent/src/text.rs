//! Making text fit.

/// At most about `bytes` of `text`. The middle goes, since output often ends in what matters.
pub(crate) fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, rest) = text.split_at(text.floor_char_boundary(bytes - bytes / 4));
    let (middle, tail) = rest.split_at(rest.ceil_char_boundary(rest.len() - bytes / 4));
    format!("{head}\n[{} bytes left out]\n{tail}", middle.len())
}

/// `text` on one line, of at most `chars` characters.
pub(crate) fn one_line(text: &str, chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= chars {
        return line;
    }
    line.chars().take(chars.saturating_sub(1)).chain(['…']).collect()
}

/// Whether `name` is `pattern`, or starts as a `pattern` that ends in `*` does. Letter case and
/// punctuation do not count, so that a rule is not missed for its spelling.
pub(crate) fn is_named(name: &str, pattern: &str) -> bool {
    let fold =
        |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '*', "");
    let name = fold(name);
    let pattern = fold(pattern);
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

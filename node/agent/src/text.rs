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

/// Whether `name` is `pattern`, or starts as a `pattern` that ends in `*` does.
pub(crate) fn is_named(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (name.to_lowercase(), pattern.trim().to_lowercase());
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

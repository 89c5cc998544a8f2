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

/// `text` in at most `chars` characters, none of which could start another line of a list, a log or a header.
pub fn one_line(text: &str, chars: usize) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty());
    let mut letters = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = letters.by_ref().take(chars).collect();
    if letters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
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

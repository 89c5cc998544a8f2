//! Takes known secrets out of text before a model, a peer or a log sees it.

use std::{cmp::Reverse, sync::Arc};

use data_encoding::BASE64;
use hansa_models::{Inline, Part};

const MASK: &str = "[secret]";

/// The secrets of a host. It finds them as they are written, line by line, and within JSON text;
/// not in any other encoding.
#[derive(Clone, Default)]
pub struct Redactor(Arc<[String]>);

impl Redactor {
    /// Shorter values, such as the key `ollama`, are ordinary words too.
    pub const SHORTEST: usize = 8;

    /// Looks for each of `secrets` that is long enough to tell apart.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let forms = secrets.into_iter().flat_map(|secret| {
            let lines = secret.lines().chain([secret.as_str()]).map(str::trim);
            let quoted =
                |line: &str| serde_json::json!(line).to_string().trim_matches('"').to_owned();
            lines.flat_map(|line| [line.to_owned(), quoted(line)]).collect::<Vec<_>>()
        });
        let mut forms: Vec<_> = forms.filter(|form| form.len() >= Self::SHORTEST).collect();
        // One secret may hold another.
        forms.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self(forms.into())
    }

    /// `text`, with `[secret]` for each secret.
    pub fn redact(&self, text: impl Into<String>) -> String {
        self.0.iter().fold(text.into(), |text, secret| match text.contains(secret) {
            true => text.replace(secret, MASK),
            false => text,
        })
    }

    /// The same for a part of a tool's result. A mask would break an image or a PDF, so one that
    /// holds a secret is left out, as is any part that cannot be searched.
    pub(crate) fn redact_part(&self, part: Part) -> Part {
        let (media_type, base64) = match part.inline() {
            Ok(Inline::Text(text)) => return Part::text(self.redact(text)),
            Ok(Inline::Image { media_type, base64 } | Inline::Document { media_type, base64 }) => {
                (media_type, base64)
            }
            Err(_) => return Part::text("[a part was left out: it is not an inline image or PDF]"),
        };
        let why = match BASE64.decode(base64.as_bytes()) {
            Ok(bytes) if !self.is_in(&String::from_utf8_lossy(&bytes)) && !self.is_in(base64) => {
                return part;
            }
            Ok(_) => "it holds a secret",
            Err(_) => "it is not base64",
        };
        Part::text(format!("[the {media_type} was left out: {why}]"))
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// As [`Self::redact`] for a file, of which only parts may be text.
    pub(crate) fn redact_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let chunks = bytes
            .utf8_chunks()
            .map(|chunk| [self.redact(chunk.valid()).as_bytes(), chunk.invalid()].concat());
        chunks.flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_by_the_line_within_json_and_among_other_bytes() {
        let secrets =
            Redactor::new(["first line\nsecond line", "say \"when\" now", "short"].map(Into::into));
        assert_eq!(
            secrets.redact(r#"2: second line {"a":"say \"when\" now"} short"#),
            r#"2: [secret] {"a":"[secret]"} short"#
        );
        assert_eq!(secrets.redact_bytes(b"\xfffirst line\xfe"), b"\xff[secret]\xfe");
    }
}

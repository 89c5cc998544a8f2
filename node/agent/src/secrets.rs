//! Takes known secrets out of text before a model, a peer or a log sees it.

use std::{cmp::Reverse, sync::Arc};

/// The secrets of a host. It finds them as they are written, and not encoded or cut up.
#[derive(Clone, Default)]
pub struct Redactor(Arc<[String]>);

impl Redactor {
    /// Shorter values, such as the key `ollama`, are ordinary words too.
    pub const SHORTEST: usize = 8;

    /// Looks for each of `secrets` that is long enough to tell apart.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let trimmed = secrets.into_iter().map(|secret| secret.trim().to_owned());
        let mut secrets: Vec<_> = trimmed.filter(|secret| secret.len() >= Self::SHORTEST).collect();
        // One secret may hold another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets.into())
    }

    /// `text`, with `[secret]` for each secret.
    pub fn redact(&self, text: impl Into<String>) -> String {
        self.0.iter().fold(text.into(), |text, secret| match text.contains(secret) {
            true => text.replace(secret, "[secret]"),
            false => text,
        })
    }
}

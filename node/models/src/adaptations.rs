//! The notes that tell a client how its request was changed.

use serde::{Deserialize, Serialize};

/// Sentences that say how a request or its answer was changed on the way. Each is there once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adaptations(Vec<String>);

impl Adaptations {
    const MOST: usize = 32;

    /// Returns whether the note was kept, which a repeated one is not.
    pub fn add(&mut self, note: impl AsRef<str>) -> bool {
        let note = format!("{:.300}", note.as_ref());
        let is_kept = self.0.len() < Self::MOST && !self.0.contains(&note);
        self.0.extend(is_kept.then_some(note));
        is_kept
    }

    /// Notes that the things with these `names` were left out, if there are any.
    pub fn left_out(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>, why: &str) {
        let mut names = names.into_iter().map(|name| format!("{:.40}", name.as_ref()));
        let mut listed: Vec<_> = names.by_ref().take(12).collect();
        listed.extend(names.next().map(|_| "and more".into()));
        if !listed.is_empty() {
            self.add(format!("left out {:.220}: {why}", listed.join(", ")));
        }
    }

    /// Whether nothing was changed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The notes, oldest first.
    pub fn notes(&self) -> &[String] {
        &self.0
    }
}

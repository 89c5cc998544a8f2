//! What is wrong with a spec, and where.

use std::fmt;

use serde::Serialize;

/// One thing to mend.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mistake {
    /// Within the spec's folder. Empty for a spec that was sent.
    pub file: String,
    /// Such as `flow greet, exit done` or `line 3`.
    pub place: String,
    /// What is wrong.
    pub message: String,
    /// Whether the spec runs all the same.
    pub is_warning: bool,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in [&self.file, &self.place].into_iter().filter(|part| !part.is_empty()) {
            write!(f, "{part:.200}: ")?;
        }
        write!(f, "{:.400}", self.message)
    }
}

/// All that was found, in order.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Mistakes(pub Vec<Mistake>);

impl Mistakes {
    pub(crate) fn error(&mut self, file: &str, place: &str, message: impl fmt::Display) {
        let message = message.to_string();
        self.0.push(Mistake { file: file.into(), place: place.into(), message, is_warning: false });
    }

    pub(crate) fn warn(&mut self, file: &str, place: &str, message: impl fmt::Display) {
        let message = message.to_string();
        self.0.push(Mistake { file: file.into(), place: place.into(), message, is_warning: true });
    }

    /// Those that keep the spec from running.
    pub fn errors(&self) -> impl Iterator<Item = &Mistake> {
        self.0.iter().filter(|it| !it.is_warning)
    }
}

impl fmt::Display for Mistakes {
    /// The first few errors.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.errors().take(5).map(Mistake::to_string)).join("; "))
    }
}

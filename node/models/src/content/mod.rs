//! What a message says.

mod part;

pub use part::{Body, Inline, Part};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A message's content, which is written in the form that it was read in. Servers and peers do not
/// all take each form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
// Reading goes through `from`, which moves each string. `untagged` alone would copy them.
#[serde(untagged, from = "Value")]
pub enum Content {
    /// Nothing, as in an answer that only calls tools.
    #[default]
    Null,
    /// Plain text.
    Text(String),
    /// A list of parts.
    Parts(Vec<Part>),
    /// Any other JSON. It is kept so that whoever refuses it can say where it is.
    Invalid(Value),
}

impl Content {
    /// Its list of parts, which plain text does not have.
    pub fn parts(&self) -> &[Part] {
        if let Self::Parts(parts) = self { parts } else { &[] }
    }

    pub(crate) fn parts_mut(&mut self) -> &mut [Part] {
        if let Self::Parts(parts) = self { parts } else { &mut [] }
    }

    /// All of it as parts, plain text too.
    pub fn into_parts(self) -> Vec<Part> {
        match self {
            Self::Parts(parts) => parts,
            Self::Text(text) => vec![Part::text(text)],
            Self::Null | Self::Invalid(_) => Vec::new(),
        }
    }

    /// Makes it a list of parts, and adds `more`.
    pub fn append(&mut self, more: Vec<Part>) {
        let mut parts = std::mem::take(self).into_parts();
        parts.extend(more);
        *self = Self::Parts(parts);
    }

    /// Makes a list of unmarked texts one plain text, which every server takes.
    pub fn join_texts(&mut self) {
        let Self::Parts(parts) = self else { return };
        let texts = parts.iter().map(|part| part.as_text().filter(|_| part.cache_mark().is_none()));
        if let Some(texts) = texts.collect::<Option<Vec<_>>>() {
            *self = Self::Text(texts.join("\n\n"));
        }
    }

    /// Its plain text, or the text of each part that has some.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.plain().into_iter().chain(self.parts().iter().filter_map(Part::as_text))
    }

    pub(crate) fn plain(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Its parts, for an API that must be given them in another shape. Empty text is left out.
    pub fn inline(&self) -> Result<Vec<Inline<'_>>, String> {
        Ok(self.inline_with_marks()?.into_iter().map(|(part, _)| part).collect())
    }

    /// The same, each with its cache mark.
    pub(crate) fn inline_with_marks(&self) -> Result<Vec<(Inline<'_>, Option<&Value>)>, String> {
        let mut parts = Vec::from_iter(self.plain().map(|text| (Inline::Text(text), None)));
        for part in self.parts() {
            parts.push((part.inline()?, part.cache_mark()));
        }
        parts.retain(|(part, _)| !matches!(part, Inline::Text(text) if text.trim().is_empty()));
        Ok(parts)
    }

    pub(crate) fn edit_strings(&mut self, edit: &impl Fn(&mut String)) {
        match self {
            Self::Null => {}
            Self::Text(text) => edit(text),
            Self::Parts(parts) => parts.iter_mut().for_each(|part| part.edit_strings(edit)),
            Self::Invalid(json) => crate::json::edit_strings(json, edit),
        }
    }
}

impl From<Value> for Content {
    fn from(json: Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::String(text) => Self::Text(text),
            Value::Array(parts) => Self::Parts(parts.into_iter().map(Part::from).collect()),
            other => Self::Invalid(other),
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<Part>> for Content {
    fn from(parts: Vec<Part>) -> Self {
        Self::Parts(parts)
    }
}

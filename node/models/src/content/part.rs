//! One part of a message or of a tool's result, and its JSON in OpenAI's chat.

use std::hash::Hash;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use crate::{
    Json,
    json::edit_strings,
    settings::{CACHE_MARK, cache_mark},
};

/// What an image is taken to weigh, in bytes of text. Most APIs count 1,000 to 1,600 tokens.
const IMAGE_BYTES: usize = 4800;
/// A guess: a PDF of 1 MB is taken for a dozen pages of 2,500 tokens.
const DOCUMENT_BYTES_PER_TEXT_BYTE: usize = 10;

/// Text, an image, audio or a document.
#[derive(Clone, Debug)]
pub struct Part {
    body: Body,
    /// Its JSON, with an empty string where the body was. So cache marks, unknown fields and the
    /// order of the keys go out as they came in.
    pub(crate) fields: Value,
}

/// What a part holds. The string is empty if the part has none, as in a document given by its id.
#[derive(Clone, Debug)]
pub enum Body {
    /// Text.
    Text(String),
    /// An image's address, or a `data:` URL.
    Image(String),
    /// Audio, in base64.
    Audio(String),
    /// A PDF, as a `data:` URL.
    Document(String),
    /// Something that only a server may know. The part is kept whole.
    Unknown,
}

/// A part that every API takes, since its bytes are in the message itself.
pub enum Inline<'a> {
    /// Text.
    Text(&'a str),
    /// An image.
    Image {
        /// Such as `image/png`.
        media_type: &'a str,
        /// Its bytes.
        base64: &'a str,
    },
    /// A PDF.
    Document {
        /// Such as `application/pdf`.
        media_type: &'a str,
        /// Its bytes.
        base64: &'a str,
    },
}

impl Body {
    /// The keys that lead to it in a part's JSON.
    fn path(&self) -> &'static [&'static str] {
        match self {
            Self::Text(_) => &["text"],
            Self::Image(_) => &["image_url", "url"],
            Self::Audio(_) => &["input_audio", "data"],
            Self::Document(_) => &["file", "file_data"],
            Self::Unknown => &[],
        }
    }

    /// Its text, URL or base64.
    pub fn data(&self) -> Option<&str> {
        match self {
            Self::Text(it) | Self::Image(it) | Self::Audio(it) | Self::Document(it) => Some(it),
            Self::Unknown => None,
        }
    }

    fn data_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Text(it) | Self::Image(it) | Self::Audio(it) | Self::Document(it) => Some(it),
            Self::Unknown => None,
        }
    }
}

impl Part {
    /// A part of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { body: Body::Text(text.into()), fields: json!({ "type": "text", "text": "" }) }
    }

    /// The image at `url`. `detail` is how closely OpenAI's models look at it.
    pub fn image(url: impl Into<String>, detail: Option<&str>) -> Self {
        let image = match detail {
            Some(detail) => json!({ "url": "", "detail": detail }),
            None => json!({ "url": "" }),
        };
        let fields = json!({ "type": "image_url", "image_url": image });
        Self { body: Body::Image(url.into()), fields }
    }

    /// An image from its bytes.
    pub fn inline_image(media_type: &str, base64: &str) -> Self {
        Self::image(format!("data:{media_type};base64,{base64}"), None)
    }

    /// `url` holds the document's bytes. OpenAI wants a name with them.
    pub fn document(url: impl Into<String>, name: Option<&str>) -> Self {
        let file = json!({ "filename": name.unwrap_or("document.pdf"), "file_data": "" });
        Self { body: Body::Document(url.into()), fields: json!({ "type": "file", "file": file }) }
    }

    /// A recording, from the bytes of a WAV file.
    pub fn wav(base64: String) -> Self {
        let fields =
            json!({ "type": "input_audio", "input_audio": { "data": "", "format": "wav" } });
        Self { body: Body::Audio(base64), fields }
    }

    /// Some servers take an address in place of a recording's base64.
    pub(crate) fn is_inline_audio(&self) -> bool {
        matches!(&self.body, Body::Audio(data) if !data.is_empty() && !data.contains([':', '.']))
    }

    /// What it holds.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// Its `type`, which is also the key of its data.
    pub(crate) fn tag(&self) -> &str {
        self.fields.text("/type")
    }

    /// Its text. Parts of other types may have some too, such as `input_text`.
    pub fn as_text(&self) -> Option<&str> {
        let field = self.fields.get("text")?.as_str()?;
        Some(if let Body::Text(text) = &self.body { text } else { field })
    }

    /// Fails on a part that only servers of OpenAI's API take.
    pub fn inline(&self) -> Result<Inline<'_>, String> {
        let bytes = self.body.data().and_then(|url| url.strip_prefix("data:"));
        match (&self.body, bytes.and_then(|bytes| bytes.split_once(";base64,"))) {
            (Body::Text(text), _) => Ok(Inline::Text(text)),
            (Body::Image(_), Some((media_type, base64))) => {
                Ok(Inline::Image { media_type, base64 })
            }
            (Body::Document(_), Some((media_type, base64))) => {
                Ok(Inline::Document { media_type, base64 })
            }
            _ => Err(format!(
                "it takes text, inline images and inline PDFs, not this {:.40}",
                self.tag()
            )),
        }
    }

    /// How many bytes of text would take as many tokens.
    pub fn weight(&self) -> usize {
        match (self.as_text(), &self.body) {
            (Some(text), _) => text.len(),
            (_, Body::Document(url)) => IMAGE_BYTES.max(url.len() / DOCUMENT_BYTES_PER_TEXT_BYTE),
            _ => IMAGE_BYTES,
        }
    }

    /// All that a model reads of a part that is not text, which leaves out its cache mark.
    pub fn media(&self) -> Option<impl Hash> {
        let is_text = matches!(self.body, Body::Text(_));
        (!is_text).then(|| (self.body.data(), self.fields.get(self.tag())))
    }

    pub(crate) fn cache_mark(&self) -> Option<&Value> {
        cache_mark(&self.fields)
    }

    /// Asks Claude to cache the prompt up to here.
    pub fn set_cache_mark(&mut self, mark: Value) {
        if let Some(fields) = self.fields.as_object_mut() {
            fields.insert(CACHE_MARK.into(), mark);
        }
    }

    pub(crate) fn edit_strings(&mut self, edit: &impl Fn(&mut String)) {
        self.body.data_mut().into_iter().for_each(edit);
        edit_strings(&mut self.fields, edit);
    }

    /// Splits a tool's result into its text and the rest. A tool's message holds only text, so the
    /// rest goes in a message of the user's, after the step's last result.
    pub fn split_result(mut parts: Vec<Self>) -> (String, Vec<Self>) {
        let text = Vec::from_iter(parts.iter().filter_map(Self::as_text)).join("\n");
        parts.retain(|part| part.as_text().is_none());
        (text, parts)
    }
}

impl From<Value> for Part {
    fn from(mut fields: Value) -> Self {
        let mut body = match fields.get("type").and_then(Value::as_str) {
            Some("text") => Body::Text(String::new()),
            Some("image_url") => Body::Image(String::new()),
            Some("input_audio") => Body::Audio(String::new()),
            Some("file") => Body::Document(String::new()),
            _ => Body::Unknown,
        };
        let found = body.path().iter().try_fold(&mut fields, |json, key| json.get_mut(key));
        if let (Some(Value::String(found)), Some(data)) = (found, body.data_mut()) {
            std::mem::swap(found, data);
        }
        Self { body, fields }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { body, fields } = self;
        Filled { json: fields, path: body.path(), data: body.data() }.serialize(serializer)
    }
}

/// Writes `json` with `data` in place of the string at `path`, and copies neither.
struct Filled<'a> {
    json: &'a Value,
    path: &'a [&'a str],
    data: Option<&'a str>,
}

impl Serialize for Filled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.json, self.path, self.data) {
            (Value::String(_), [], Some(data)) => serializer.serialize_str(data),
            (Value::Object(fields), [next, path @ ..], data) => {
                let mut object = serializer.serialize_map(Some(fields.len()))?;
                for (key, json) in fields {
                    let data = data.filter(|_| key == next);
                    object.serialize_entry(key, &Filled { json, path, data })?;
                }
                object.end()
            }
            (json, ..) => json.serialize(serializer),
        }
    }
}

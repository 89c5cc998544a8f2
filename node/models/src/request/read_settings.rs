//! A request's settings, as read by a model that does not take OpenAI's JSON as it is.

use serde_json::Value;

use super::ChatRequest;
use crate::{
    Json,
    settings::{ANTHROPIC_THINKING, COMPLETION, Format, ToolChoice},
};

impl ChatRequest {
    pub(crate) fn setting(&self, name: &str) -> &Value {
        self.settings.get(name).unwrap_or(&Value::Null)
    }

    /// For a request to continue plain text, the text that must follow the answer.
    pub(crate) fn completion(&self) -> Option<&str> {
        self.settings.get(COMPLETION).map(|suffix| suffix.text(""))
    }

    /// How hard to reason, in the words of `reasoning_effort`.
    pub(crate) fn effort(&self) -> Option<&str> {
        let thinking = self.setting(ANTHROPIC_THINKING);
        match (thinking.text("/type"), thinking.count("/budget_tokens")) {
            ("disabled" | "between_tools", _) => Some("none"),
            _ if self.settings.contains_key("reasoning_effort") => {
                Some(self.setting("reasoning_effort").text(""))
            }
            ("enabled", ..4096) => Some("low"),
            ("enabled", ..16_384) => Some("medium"),
            ("enabled", _) => Some("high"),
            _ => None,
        }
    }

    pub(crate) fn tool_choice(&self) -> Result<ToolChoice<'_>, String> {
        let choice = self.setting("tool_choice");
        match (choice.text(""), choice.at("/function/name").as_str()) {
            _ if choice.is_null() => Ok(ToolChoice::Auto),
            ("auto", _) => Ok(ToolChoice::Auto),
            ("none", _) => Ok(ToolChoice::None),
            ("required", _) => Ok(ToolChoice::Required),
            (_, Some(name)) => Ok(ToolChoice::Named(name)),
            _ => Err("its tool_choice is auto, none, required or one function".into()),
        }
    }

    pub(crate) fn format(&self) -> Result<Format<'_>, String> {
        let format = self.setting("response_format");
        match (format.text("/type"), format.at("/json_schema/schema")) {
            _ if format.is_null() => Ok(Format::Text),
            ("text", _) => Ok(Format::Text),
            ("json_object", _) => Ok(Format::Json),
            ("json_schema", schema @ Value::Object(_)) => Ok(Format::Schema(schema)),
            _ => {
                Err("its response_format is text, json_object, or json_schema with a schema".into())
            }
        }
    }
}

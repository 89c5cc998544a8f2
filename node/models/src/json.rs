//! Reading JSON in which nearly anything may be missing or `null`.

use serde_json::Value;

/// Lookups by JSON pointer that give an empty value in place of an error.
pub trait Json {
    /// The value, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// The text, or none.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The whole number, or zero.
    fn count(&self, pointer: &str) -> u64 {
        self.at(pointer).as_u64().unwrap_or_default()
    }

    /// The list's items, or none.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

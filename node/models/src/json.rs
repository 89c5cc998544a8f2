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

/// Calls `edit` on each string within `json`, whose depth a [`Shape`] has bounded.
pub(crate) fn edit_strings(json: &mut Value, edit: &impl Fn(&mut String)) {
    match json {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}

/// Limits on JSON from outside. Parsed, a few bytes can take a hundred times their size.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The most values, at any depth.
    pub values: usize,
}

impl Shape {
    /// The deepest nesting.
    pub const DEPTH: usize = 64;
    /// Far more than any conversation and its tools hold.
    pub const REQUEST: Self = Self { values: 100_000 };

    /// Counts without parsing, and so without memory. Other faults are left to the parser.
    pub fn check(self, json: &[u8]) -> Result<(), String> {
        let mut bytes = json.iter();
        let mut depth = 0;
        let mut values = 0;
        let mut is_text = false;
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_text = !is_text,
                b'\\' if is_text => _ = bytes.next(),
                _ if is_text => {}
                b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
                b']' | b'}' => depth = usize::saturating_sub(depth, 1),
                b',' => values += 1,
                _ => {}
            }
            if depth > Self::DEPTH {
                return Err(format!("the JSON is nested more than {} deep", Self::DEPTH));
            } else if values > self.values {
                return Err(format!("the JSON holds more than {} values", self.values));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn brackets_and_commas_within_text_do_not_count() {
        let shape = Shape { values: 3 };
        assert_eq!(shape.check(br#"["\"[[,,,,", "\\", 3]"#), Ok(()));
        assert!(shape.check(br#"["\\", 2, 3, 4]"#).is_err());
        assert!(Shape::REQUEST.check(&[b'['; 64]).is_ok());
        assert!(Shape::REQUEST.check(&[b'['; 65]).is_err());
    }
}

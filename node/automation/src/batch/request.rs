//! What a row asks.

use hansa_api::{BatchRow, Error, Result};
use hansa_models::{ChatRequest, Shape};
use serde_json::{Map, Value};

pub(super) struct Request {
    pub(super) model: Option<String>,
    pub(super) max_tokens: Option<u32>,
    pub(super) chat: ChatRequest,
}

impl Request {
    pub(super) fn read(mut fields: Map<String, Value>) -> Result<Self, String> {
        fields.retain(|_, value| !value.is_null());
        let mut take = |name: &str| fields.shift_remove(name);
        let model = take("model").map(|name| name.as_str().map(|name| name.trim().to_owned()));
        let model = model.map(|name| name.ok_or("its model is not text")).transpose()?;
        let count = |count: Value| {
            let count = count.to_string();
            // A spreadsheet or a data frame writes 100 as "100" or 100.0.
            let count = count.trim_matches(['"', ' ']).trim_end_matches(".0").parse().ok();
            count.filter(|count| *count > 0).ok_or("its max_tokens is not a whole number above 0")
        };
        let newer = take("max_completion_tokens");
        let older = take("max_tokens");
        let max_tokens = newer.or(older).map(count).transpose()?;
        if take("n").is_some_and(|answers| answers != 1) {
            return Err("a row gets one answer; in place of n, repeat the row".into());
        }
        // These say how an answer travels, and to an account at OpenAI who asked for it.
        for name in ["stream", "stream_options", "user", "metadata", "store"] {
            take(name);
        }
        let chat: ChatRequest = serde_json::from_value(fields.into())
            .map_err(|error| format!("it is not a chat request: {:.200}", error.to_string()))?;
        if chat.messages.last().is_none_or(|last| last.weight() == 0) {
            return Err("it has no message, or its last one is empty".into());
        }
        Ok(Self { model, max_tokens, chat })
    }
}

/// Whether a batch would take the row. It needs no host.
pub fn check_row(row: &BatchRow) -> Result<()> {
    let bad = |why| Error::invalid(format!("line {}: {why}", row.line));
    // As it travels, in a list.
    let json = serde_json::to_vec(&[row]).map_err(Error::invalid)?;
    if json.len() > BatchRow::MAX_BYTES {
        return Err(bad("a row may hold 1 MiB".into()));
    }
    Shape::REQUEST.check(&json).map_err(bad)?;
    Request::read(row.request.clone()).map(drop).map_err(bad)
}

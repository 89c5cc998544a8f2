//! What a conversation knows.

/// The one flat set of a conversation's variables.
pub type Variables = serde_json::Map<String, serde_json::Value>;

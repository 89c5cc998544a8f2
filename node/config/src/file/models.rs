//! The keys under `models`.

use std::collections::BTreeMap;

use hansa_config_schema::{Kind, section};

const PROVIDERS: &[&str] =
    &["openai-compat", "openai", "anthropic", "google", "ollama", "embedded"];

section! {
    /// The models of one server.
    pub struct Group {
        /// The API that the server speaks.
        pub provider: Option<String> as Choice(PROVIDERS),
        /// The server, in place of the provider's usual one.
        pub api_base_url: Option<String>,
        /// The server's key.
        pub api_key: Option<String> as Secret,
        /// The longest silence from the server.
        pub timeout_seconds: Option<u64> as SECONDS,
        /// How often a failed call is repeated.
        pub retries: Option<u32> as Count(0, 10),
        /// More fields that peers may set in a request.
        pub peer_fields: Vec<String>,
        /// Its models, by name.
        pub models: BTreeMap<String, ModelEntry>,
    }
}

section! {
    /// One model. What is not set here is asked of its server.
    pub struct ModelEntry {
        /// The server's name for it.
        pub id: Option<String>,
        /// The longest answer.
        pub max_tokens: Option<u32> as POSITIVE,
        /// The most tokens in a request and its answer.
        pub context_window: Option<u32> as POSITIVE,
        /// How many calls its server runs at once.
        pub slots: Option<u16> as Kind::Count(1, 4096),
        /// Whether it can call tools.
        pub tools: Option<bool>,
        /// Whether it can reason.
        pub thinking: Option<bool>,
        /// Whether it can see images.
        pub images: Option<bool>,
        /// Whether it turns text into vectors, and does not answer.
        pub embedding: bool,
    }
}

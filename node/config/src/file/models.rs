//! The keys under `models`.

use std::collections::BTreeMap;

use hansa_api::{Money, Problem};
use hansa_config_schema::{Kind, section};

const PROVIDERS: &[&str] =
    &["openai-compat", "openai", "anthropic", "bedrock", "google", "ollama", "embedded"];

section! {
    /// The models of one server.
    pub struct Group {
        /// The API that the server speaks.
        pub provider: Option<String> as Choice(PROVIDERS),
        /// The server, in place of the provider's usual one.
        pub api_base_url: Option<String>,
        /// Bedrock's AWS region, such as `us-east-1`.
        pub region: Option<String>,
        /// The server's keys, which are used in turn.
        pub api_key: Vec<String> as one_or_list(Secret),
        /// The longest silence from the server.
        pub timeout_seconds: Option<u64> as SECONDS,
        /// How often a failed call is repeated.
        pub retries: Option<u32> as Count(0, 10),
        /// More fields that peers may set in a request.
        pub peer_fields: Vec<String>,
        /// The most money that its models may cost.
        pub budget: Budget,
        /// Whether it also has every model that its server lists, now and later.
        pub all_models: bool,
        /// The names of the listed models to leave out.
        pub except: Vec<String>,
        /// Its models, by name.
        pub models: BTreeMap<String, ModelEntry>,
    }
}

section! {
    /// One model. What is not set here is asked of its server.
    #[derive(Clone, Default)]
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
        /// What names this copy of it to spot checks.
        pub digest: Option<String>,
        /// Such as `Q4_K_M`.
        pub quantization: Option<String>,
        /// What its service bills.
        pub cost: Option<Cost>,
    }
}

section! {
    /// Money for a million tokens.
    #[derive(Clone, Copy)]
    pub struct Cost {
        /// For tokens that the model reads.
        pub input: Option<Money>,
        /// For those of them that came from a cache. Default: `input`.
        pub cached_input: Option<Money>,
        /// For those that went into a cache, where that is billed apart. Default: 1.25 times `input`.
        pub cache_write: Option<Money>,
        /// For tokens that it writes.
        pub output: Option<Money>,
    }
}

section! {
    /// Money, by UTC days and months.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Budget {
        /// For all callers in a day.
        pub daily: Option<Money>,
        /// For all callers in a month.
        pub monthly: Option<Money>,
        /// The part that peers may use in a day.
        pub peers_daily: Option<Money>,
        /// The part that peers may use in a month.
        pub peers_monthly: Option<Money>,
    }
}

impl Group {
    /// Whether its provider is `ollama`.
    pub fn is_ollama(&self) -> bool {
        self.provider.as_deref() == Some("ollama")
    }

    pub(super) fn problems(&self, group: &str) -> Vec<Problem> {
        let lacks = |entry: &ModelEntry| {
            entry.cost.is_some_and(|cost| {
                cost.input.is_none() || (cost.output.is_none() && !entry.embedding)
            })
        };
        let lacking = self.models.iter().filter(|(_, entry)| lacks(entry));
        let mut problems: Vec<_> = lacking
            .map(|(name, _)| {
                Problem::new(
                    format!("models.{group}.models.{name}.cost"),
                    "it needs both input and output, such as { input: 3, output: 15 }",
                )
            })
            .collect();
        let is_region = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !self.region.iter().all(is_region) {
            problems.push(Problem::new(
                format!("models.{group}.region"),
                "it is an AWS region, such as us-east-1",
            ));
        }
        problems
    }
}

//! Calls to a flow's capabilities. A spec has only their names; their addresses are in the config.

use std::{collections::BTreeMap, time::Duration};

use hansa_agent::{Redactor, start_of_body};
use hansa_api::Problem;
use hansa_config::{Config, Section};
use hansa_config_schema::{Setting, section};
use hansa_flow::Call;
use hansa_models::{Shape, is_this_machine, root_cause};
use reqwest::{Client, Url, header::HeaderMap, redirect::Policy};
use serde::Deserialize;
use serde_json::Value;

const KEY: &str = "flows";
pub(crate) const SECTION: Section = Section { key: KEY, kind: Settings::kind, is_per_user: false };
const TIMEOUT: Duration = Duration::from_secs(8);
/// Kept small, since a result's outputs are stored with every later turn.
const MAX_RESULT_BYTES: usize = 256 << 10;

section! {
    /// The keys under `flows`.
    #[derive(Default)]
    struct Settings {
        /// Where each capability is, by its name in the specs.
        capabilities: BTreeMap<String, CapabilityEntry>,
    }
}

section! {
    /// One capability.
    struct CapabilityEntry {
        /// What its inputs are posted to.
        url: String,
        /// What is sent with them, such as a key.
        headers: BTreeMap<String, String> as map(Hidden),
        /// Whether a spec that is sent to `/api/chat/session` may call it.
        for_sent_specs: bool,
    }
}

struct Endpoint {
    url: Url,
    headers: HeaderMap,
}

/// What each capability of one conversation leads to. The default has nothing behind any.
#[derive(Default)]
pub struct Capabilities {
    endpoints: BTreeMap<String, Result<Endpoint, String>>,
    mocks: BTreeMap<String, Result<Value, String>>,
    secrets: Vec<String>,
}

impl Capabilities {
    /// All that the config has.
    pub fn of(config: &Config) -> Self {
        Self::chosen(config, |_| true)
    }

    pub(crate) fn for_sent_specs(config: &Config) -> Self {
        Self::chosen(config, |entry| entry.for_sent_specs)
    }

    fn chosen(config: &Config, is_open: fn(&CapabilityEntry) -> bool) -> Self {
        let settings = Settings::deserialize(config.values.sections.get(KEY)).unwrap_or_default();
        let open = settings.capabilities.into_iter().filter(|(_, entry)| is_open(entry));
        let endpoints = open.map(|(name, entry)| {
            let endpoint = config.require_set(&key_of(&name)).and_then(|()| Endpoint::new(&entry));
            (name, endpoint)
        });
        Self {
            endpoints: endpoints.collect(),
            mocks: BTreeMap::new(),
            secrets: config.secrets.clone(),
        }
    }

    /// These outcomes stand in for the capabilities with their names.
    pub fn with_mocks(self, mocks: BTreeMap<String, Result<Value, String>>) -> Self {
        Self { mocks, ..self }
    }

    /// Whether the config or a mock has the capability with this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.endpoints.contains_key(name) || self.mocks.contains_key(name)
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = Problem> {
        let broken =
            self.endpoints.iter().filter_map(|(name, it)| Some((name, it.as_ref().err()?)));
        broken.map(|(name, why)| Problem::new(key_of(name), format!("it cannot be used: {why}")))
    }

    /// Never retries, since a capability may not be idempotent.
    pub(crate) async fn call(&self, call: &Call) -> Result<Value, String> {
        if let Some(outcome) = self.mocks.get(&call.name) {
            return outcome.clone();
        }
        let endpoint = self.endpoints.get(&call.name);
        let endpoint = endpoint.ok_or_else(|| format!("no address is set for {}", call.name))?;
        let body = endpoint.as_ref()?.post(call).await?;
        Shape::REQUEST.check(&body)?;
        // Written again, JSON has no escape such as `\/` for a secret to hide in.
        let text = serde_json::from_slice::<Value>(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |json| json.to_string());
        let text = Redactor::new(self.secrets.clone()).redact(text);
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }
}

fn key_of(name: &str) -> String {
    format!("{KEY}.capabilities.{name}")
}

impl Endpoint {
    fn new(entry: &CapabilityEntry) -> Result<Self, String> {
        let url = Url::parse(entry.url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let header = |(name, value): (&String, &String)| {
            let parsed = name.parse().ok().zip(value.parse().ok());
            parsed.ok_or_else(|| format!("the header {name:.40?} cannot be sent"))
        };
        Ok(Self {
            url: url.ok_or("its url must start with http:// or https://")?,
            headers: entry.headers.iter().map(header).collect::<Result<_, _>>()?,
        })
    }

    async fn post(&self, call: &Call) -> Result<Vec<u8>, String> {
        // A redirect would carry the headers to wherever it points.
        let mut client = Client::builder().redirect(Policy::none()).timeout(TIMEOUT);
        if is_this_machine(&self.url) {
            client = client.no_proxy();
        }
        let failed = |error: reqwest::Error| root_cause(&error.without_url());
        let request =
            client.build().map_err(failed)?.post(self.url.clone()).headers(self.headers.clone());
        let mut response = request.json(&call.inputs).send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        let body = start_of_body(&mut response, MAX_RESULT_BYTES).await?;
        let too_long = || format!("its answer is over {} KiB", MAX_RESULT_BYTES >> 10);
        (body.len() <= MAX_RESULT_BYTES).then_some(body).ok_or_else(too_long)
    }
}

//! The first `chat` on a host that has no model: offer what this machine already has.

use std::env;

use anyhow::{Context as _, Result, bail};
use hansa_api::PeerReport;
use hansa_gateway::api::GatewayStatus;
use hansa_models::{Api, Server, ollama_url};
use serde_json::json;

use crate::{client::Client, config, context::Context, term};

pub(crate) const EMBEDDED_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const MODELS_SHOWN: usize = 30;

/// The group's name, the key's variable, the provider and its API, and the URL if that needs one.
type Service = (&'static str, &'static str, &'static str, Api, Option<&'static str>);

const SERVICES: [Service; 5] = [
    ("openai", "OPENAI_API_KEY", "openai", Api::OpenAi, None),
    ("gemini", "GEMINI_API_KEY", "google", Api::Google, None),
    ("anthropic", "ANTHROPIC_API_KEY", "anthropic", Api::Anthropic, None),
    (
        "openrouter",
        "OPENROUTER_API_KEY",
        "openai-compat",
        Api::OpenAiCompat,
        Some("https://openrouter.ai/api/v1"),
    ),
    (
        "deepseek",
        "DEEPSEEK_API_KEY",
        "openai-compat",
        Api::OpenAiCompat,
        Some("https://api.deepseek.com/v1"),
    ),
];

enum Source {
    Ollama { url: String, models: Vec<String> },
    Key { service: Service, url: Option<String> },
    Embedded,
}

impl Source {
    fn describe(&self) -> String {
        match self {
            Self::Ollama { url, .. } => format!("Ollama, which is running at {url}"),
            Self::Key { service: (group, variable, ..), .. } => {
                format!("{group}, with the key in {variable}")
            }
            Self::Embedded => "SmolLM2, run inside Hansa: a 724 MB download, and only a toy".into(),
        }
    }
}

/// Whether neither this host nor any peer has anything to talk to.
pub(crate) async fn is_needed(client: &Client) -> Result<bool> {
    let status = client.get::<GatewayStatus>(&["status"]).await?.host;
    // Outside a federation the host would refuse the request, and log a warning.
    let peers: Vec<PeerReport> = match status.federation {
        Some(_) => client.get(&["peers"]).await.unwrap_or_default(),
        None => Vec::new(),
    };
    Ok(status.models.is_empty() && peers.iter().all(|peer| peer.offers.is_empty()))
}

pub(crate) async fn offer(cx: &Context) -> Result<()> {
    let mut sources = find_sources().await;
    let choices: Vec<_> = sources.iter().map(Source::describe).collect();
    if !term::is_interactive() {
        let choices = choices.join("\n  ");
        bail!(
            "this host has no model; run `hansa chat` in a terminal to choose one of:\n  {choices}"
        );
    }
    term::hint("This host has no model yet. It can use:");
    let chosen = number(&choose(&choices, "Which one? [1]")?, choices.len());
    let (name, mut group, id) =
        match sources.swap_remove(chosen.context("that is not on the list")?) {
            Source::Ollama { url, models } => {
                ("ollama", json!({ "provider": "ollama", "apiBaseUrl": url }), pick(models)?)
            }
            Source::Key { service: (group, variable, provider, api, _), url } => {
                let server = Server::new(api, url.as_deref(), env::var(variable).ok())
                    .map_err(anyhow::Error::msg)?;
                // Without the list, the user can still type a model's id.
                let models = server.models().await.inspect_err(|why| term::warn(&why.reason));
                let key = format!("${{{variable}}}");
                let settings = json!({ "provider": provider, "apiBaseUrl": url, "apiKey": key });
                (group, settings, pick(models.unwrap_or_default())?)
            }
            Source::Embedded => ("local", json!({ "provider": "embedded" }), EMBEDDED_MODEL.into()),
        };
    let short = id
        .rsplit('/')
        .next()
        .unwrap_or(&id)
        .trim_end_matches(":latest")
        .replace('@', "-")
        .to_lowercase();
    if let Some(group) = group.as_object_mut() {
        group.retain(|_, value| !value.is_null());
        group.insert("models".into(), json!({ &short: { "id": id } }));
    }
    cx.home.set_config(&format!("models.{name}"), &group.to_string())?;
    cx.home.set_config("defaults.model", &format!("{name}/{short}"))?;
    term::hint(&format!("saved {name}/{short} in {}", cx.home.config_path().display()));
    config::reload(cx).await
}

/// The best first. No key is sent anywhere until its service is chosen.
async fn find_sources() -> Vec<Source> {
    let mut sources = Vec::new();
    let url = ollama_url();
    if let Ok(server) = Server::new(Api::Ollama, Some(&url), None)
        && let Ok(models) = server.models().await
        && !models.is_empty()
    {
        sources.push(Source::Ollama { url, models });
    }
    for service @ (group, variable, .., url) in SERVICES {
        let elsewhere = env::var(variable.replace("API_KEY", "BASE_URL")).ok();
        let url =
            elsewhere.filter(|_| matches!(group, "openai" | "anthropic")).or(url.map(Into::into));
        let has_key = env::var(variable).is_ok_and(|key| !key.is_empty());
        sources.extend(has_key.then_some(Source::Key { service, url }));
    }
    sources.extend(cfg!(feature = "embedded").then_some(Source::Embedded));
    sources
}

fn choose(choices: &[String], question: &str) -> Result<String> {
    for (number, choice) in (1..).zip(choices) {
        term::hint(&term::one_line(&format!("  {number}. {choice}")));
    }
    term::prompt(question)
}

/// The position that an answer means; no answer means the first.
fn number(answer: &str, choices: usize) -> Option<usize> {
    let number = if answer.is_empty() { Some(1) } else { answer.parse::<usize>().ok() };
    number?.checked_sub(1).filter(|position| *position < choices)
}

fn pick(mut models: Vec<String>) -> Result<String> {
    if let [only] = models.as_slice() {
        return Ok(only.clone());
    }
    models.truncate(MODELS_SHOWN);
    let answer = choose(&models, "Which model? Give its number, or any model's id:")?;
    match number(&answer, models.len()) {
        Some(position) => Ok(models.swap_remove(position)),
        None if answer.is_empty() || answer.parse::<usize>().is_ok() => {
            bail!("no model was chosen")
        }
        None => Ok(answer),
    }
}

//! Where models can come from: servers on this machine, and hosted services.

use std::env;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use hansa_models::{Api, Listing, Program, Server, ollama_url};

/// Where llama.cpp, LM Studio and vLLM listen unless they are told otherwise.
const USUAL_PORTS: [u16; 3] = [8080, 1234, 8000];

/// A server that has said what it has.
pub(crate) struct FoundServer {
    pub(super) url: String,
    /// The variable that holds its key.
    pub(super) key_variable: Option<String>,
    pub(super) listing: Listing,
}

/// A hosted service.
#[derive(Clone, Copy)]
pub(crate) struct Service {
    /// Also the name of its group.
    pub(crate) name: &'static str,
    pub(crate) key_variable: &'static str,
    pub(super) provider: &'static str,
    url: Option<&'static str>,
}

pub(crate) const SERVICES: [Service; 6] = [
    Service { name: "openai", key_variable: "OPENAI_API_KEY", provider: "openai", url: None },
    Service { name: "gemini", key_variable: "GEMINI_API_KEY", provider: "google", url: None },
    Service {
        name: "anthropic",
        key_variable: "ANTHROPIC_API_KEY",
        provider: "anthropic",
        url: None,
    },
    Service {
        name: "openrouter",
        key_variable: "OPENROUTER_API_KEY",
        provider: "openai-compat",
        url: Some("https://openrouter.ai/api/v1"),
    },
    Service {
        name: "deepseek",
        key_variable: "DEEPSEEK_API_KEY",
        provider: "openai-compat",
        url: Some("https://api.deepseek.com/v1"),
    },
    Service {
        name: "bedrock",
        key_variable: "AWS_BEARER_TOKEN_BEDROCK",
        provider: "bedrock",
        url: None,
    },
];

impl Service {
    pub(super) fn named(name: &str) -> Option<Self> {
        let is_it = |it: &Self| {
            it.name.eq_ignore_ascii_case(name)
                || (it.url.is_none() && it.provider.eq_ignore_ascii_case(name))
        };
        SERVICES.into_iter().find(is_it)
    }

    /// Its address, if that is not its provider's own. The variables are those of its maker's SDK.
    pub(super) fn url(&self) -> Option<String> {
        let variable = match self.name {
            "openai" => "OPENAI_BASE_URL",
            "anthropic" => "ANTHROPIC_BASE_URL",
            "bedrock" => "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            _ => return self.url.map(Into::into),
        };
        variable_value(variable)
    }
}

pub(crate) fn variable_value(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl FoundServer {
    /// The server at `url`, which may lack its scheme and its `/v1`.
    pub(super) async fn at(url: &str, key_variable: Option<String>) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let has_path = url.matches('/').count() > 2;
        let url = if has_path { url } else { format!("{url}/v1") };
        let keys = Vec::from_iter(key_variable.as_deref().and_then(variable_value));
        let server = |api| Server::new(api, Some(&url), keys.clone()).map_err(|why| anyhow!(why));
        let listing = match server(Api::OpenAiCompat)?.listing().await {
            Ok(listing) if listing.program != Program::Other => listing,
            // With no models of its library, Ollama is known only by its own API.
            compatible => server(Api::Ollama)?.listing().await.or(compatible)?,
        };
        let url = if listing.program == Program::Ollama {
            url.trim_end_matches("/v1").into()
        } else {
            url
        };
        Ok(Self { url, key_variable, listing })
    }

    /// Those on this machine. Whatever else has one of their ports is left alone.
    pub(crate) async fn all_here() -> Vec<Self> {
        let urls = [ollama_url()]
            .into_iter()
            .chain(USUAL_PORTS.map(|port| format!("http://127.0.0.1:{port}")));
        let found = join_all(urls.map(async |url| Self::at(&url, None).await)).await;
        found.into_iter().flatten().filter(|it| it.listing.program != Program::Other).collect()
    }

    /// The usual name of its group.
    pub(crate) fn group(&self) -> &'static str {
        self.names().0
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}, which is running at {}", self.names().1, self.url)
    }

    pub(crate) fn has_models(&self) -> bool {
        !self.listing.models.is_empty()
    }

    pub(super) fn provider(&self) -> &'static str {
        if self.listing.program == Program::Ollama { "ollama" } else { "openai-compat" }
    }

    fn names(&self) -> (&'static str, &'static str) {
        match self.listing.program {
            Program::Ollama => ("ollama", "Ollama"),
            Program::LlamaCpp | Program::LlamaCppRouter => ("llamacpp", "llama.cpp"),
            Program::LmStudio => ("lmstudio", "LM Studio"),
            Program::Vllm => ("vllm", "vLLM"),
            Program::Other => ("server", "a model server"),
        }
    }
}

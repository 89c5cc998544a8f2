//! Which API a request speaks.

use axum::extract::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Face {
    Api,
    OpenAi,
    Anthropic,
    Ollama,
    Mcp,
    A2a,
    Metrics,
    Other,
}

impl Face {
    pub(crate) fn of(request: &Request) -> Self {
        let mut segments = request.uri().path().split('/').skip(1);
        // Both have `/v1/models`.
        let is_anthropic = request.headers().contains_key("anthropic-version");
        match (segments.next().unwrap_or_default(), segments.next().unwrap_or_default()) {
            ("api", _) => Self::Api,
            ("v1", "messages") => Self::Anthropic,
            ("v1", "models") if is_anthropic => Self::Anthropic,
            ("v1", _) => Self::OpenAi,
            ("ollama", _) => Self::Ollama,
            ("mcp", _) => Self::Mcp,
            ("a2a", _) | (".well-known", "agent-card.json") => Self::A2a,
            ("metrics", _) => Self::Metrics,
            _ => Self::Other,
        }
    }
}

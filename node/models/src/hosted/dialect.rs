//! The form of one call: how it is written, and how its chunks are read.

use serde_json::Value;

use super::{
    Api,
    answer::Answer,
    anthropic, bedrock, completion,
    fault::Fault,
    google, ollama, openai, openai_responses,
    probe::{Engine, Profile},
    stream::Framing,
};
use crate::{ChatRequest, Json};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    CompatibleChat,
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Bedrock,
    Google,
    OllamaChat,
    OllamaGenerate,
    Completions,
    LlamaCppInfill,
}

/// The model that a call is written for.
pub(super) struct Addressee<'a> {
    pub(super) id: &'a str,
    /// The context to ask Ollama for.
    pub(super) context: Option<u32>,
    pub(super) profile: &'a Profile,
}

impl Dialect {
    /// Ollama is always spoken to in its own API, since in OpenAI's it cuts a long prompt in
    /// silence. llama.cpp's completions would ignore a suffix.
    pub(super) fn choose(api: Api, engine: Engine, request: &ChatRequest) -> Result<Self, String> {
        let api = if engine == Engine::Ollama { Api::Ollama } else { api };
        Ok(match (api, request.completion()) {
            (Api::OpenAiCompat, None) => Self::CompatibleChat,
            (Api::OpenAi, None) => Self::OpenAiChat,
            (Api::Anthropic, None) => Self::Anthropic,
            (Api::Bedrock, None) => Self::Bedrock,
            (Api::Google, None) => Self::Google,
            (Api::Ollama, None) => Self::OllamaChat,
            (Api::Ollama, Some(_)) => Self::OllamaGenerate,
            (_, Some(suffix)) if engine == Engine::LlamaCpp && !suffix.is_empty() => {
                Self::LlamaCppInfill
            }
            (Api::OpenAiCompat | Api::OpenAi, Some(_)) => Self::Completions,
            (Api::Anthropic | Api::Bedrock | Api::Google, Some(_)) => {
                return Err("it answers messages, and cannot continue plain text".into());
            }
        })
    }

    /// The route, from the server's base URL. That ends in `/v1/` or, for Ollama, `/api/`.
    pub(super) fn path(self, id: &str) -> String {
        match self {
            Self::CompatibleChat | Self::OpenAiChat => "chat/completions".into(),
            Self::OpenAiResponses => "responses".into(),
            Self::Anthropic => "messages".into(),
            Self::Bedrock => bedrock::path(id),
            Self::Google => google::path(id),
            Self::OllamaChat => "../api/chat".into(),
            Self::OllamaGenerate => "../api/generate".into(),
            Self::Completions => "completions".into(),
            Self::LlamaCppInfill => "../infill".into(),
        }
    }

    /// Takes out of `request` what this form lacks, and writes the rest.
    pub(super) fn body(self, request: &mut ChatRequest, to: &Addressee) -> Result<Value, String> {
        if !matches!(self, Self::OpenAiChat | Self::OpenAiResponses) {
            request.fit_roles();
        }
        match self {
            Self::CompatibleChat => Ok(openai::compatible_body(request, to.id)),
            Self::OpenAiChat => Ok(openai::body(request, to.id)),
            Self::OpenAiResponses => openai_responses::body(request, to.id),
            Self::Anthropic => anthropic::body(request, to),
            Self::Bedrock => bedrock::body(request, to),
            Self::Google => google::body(request),
            Self::OllamaChat => ollama::chat_body(request, to),
            Self::OllamaGenerate => ollama::generate_body(request, to),
            Self::Completions => Ok(completion::body(request, to.id)),
            Self::LlamaCppInfill => Ok(completion::infill_body(request)),
        }
    }

    pub(super) fn framing(self) -> Framing {
        match self {
            Self::OllamaChat | Self::OllamaGenerate => Framing::Lines,
            Self::Bedrock => Framing::AwsEvents,
            _ => Framing::ServerSent,
        }
    }

    pub(super) fn take(self, data: &str, answer: &mut Answer) -> Result<(), Fault> {
        let chunk: Value = serde_json::from_str(data).map_err(|error| {
            Fault::failed(format!("it sent something that is not a chat chunk: {error}"))
        })?;
        if !chunk.at("/error").is_null() {
            return Err(Fault::in_stream(chunk.at("/error")));
        }
        answer.tracer.iter_mut().for_each(|tracer| tracer.take(&chunk));
        match self {
            Self::CompatibleChat | Self::OpenAiChat | Self::Completions => {
                openai::take(&chunk, answer)?;
            }
            Self::OpenAiResponses => openai_responses::take(&chunk, answer)?,
            Self::Anthropic => anthropic::take(&chunk, answer)?,
            Self::Bedrock => bedrock::take(&chunk, answer)?,
            Self::Google => google::take(&chunk, answer)?,
            Self::OllamaChat | Self::OllamaGenerate => ollama::take(&chunk, answer),
            Self::LlamaCppInfill => completion::take_infill(&chunk, answer),
        }
        answer.check_size().map_err(Fault::failed)
    }
}

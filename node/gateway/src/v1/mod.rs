//! `/v1` and `/ollama`: OpenAI's, Anthropic's and Ollama's APIs. Each face reads its request into
//! one [`Prompt`], which has the shape of OpenAI's chat, and words the answer its own way. So any
//! face reaches any model.

mod answering;
mod chat;
mod completions;
mod embeddings;
mod fields;
mod messages;
mod models;
mod ollama;
mod prompt;
mod responses;
mod turns;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};
use prompt::Prompt;

use crate::server::Shared;

pub(crate) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::one))
        .route("/v1/chat/completions", post(chat::complete))
        .route("/v1/completions", post(completions::create))
        .route("/v1/responses", post(responses::create))
        .route("/v1/embeddings", post(embeddings::create))
        .route("/v1/messages", post(messages::create))
        .route("/v1/messages/count_tokens", post(messages::count_tokens))
        .merge(ollama::routes())
}

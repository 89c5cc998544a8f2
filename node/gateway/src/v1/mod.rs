//! `/v1` and `/ollama`: OpenAI's, Anthropic's and Ollama's APIs. Each face reads its request into
//! one [`Prompt`], which has the shape of OpenAI's chat, and words the answer its own way. So any
//! face reaches any model.

mod answering;
mod chat;
mod completions;
mod embeddings;
mod fields;
#[cfg(feature = "speech")]
mod media;
mod messages;
mod models;
mod ollama;
mod prompt;
mod responses;
mod turns;

use axum::routing::{get, post};
use prompt::Prompt;

use crate::{guard::RouteAccess::Models, route_list::Routes};

pub(crate) fn routes() -> Routes {
    let routes = Routes::new()
        .per_user("/v1/models", Models, get(models::list))
        .per_user("/v1/models/{*id}", Models, get(models::one))
        .per_user("/v1/chat/completions", Models, post(chat::complete))
        .per_user("/v1/completions", Models, post(completions::create))
        .per_user("/v1/responses", Models, post(responses::create))
        .per_user("/v1/embeddings", Models, post(embeddings::create))
        .per_user("/v1/messages", Models, post(messages::create))
        .per_user("/v1/messages/count_tokens", Models, post(messages::count_tokens))
        .merge(ollama::routes());
    #[cfg(feature = "speech")]
    let routes = routes.merge(media::routes());
    routes
}

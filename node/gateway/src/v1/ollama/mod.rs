//! Ollama's own API, so that its apps see every model of the federation.

mod catalog;
mod reply;
mod request;

use axum::{
    Extension, Json,
    http::StatusCode,
    response::Response,
    routing::{any, get, post},
};
use hansa_host::access::Asker;
use reply::{Lines, Route};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Prompt,
    answering::{answer, concluded, settlement},
    embeddings::{embed, floats, texts},
    fields::Fields,
};
use crate::{
    app::{App, Place},
    failure::Failure,
    guard::RouteAccess::Models,
    route_list::Routes,
};

/// The release of Ollama whose API this follows. Apps compare it with the least that they need.
const VERSION: &str = "0.24.0";

pub(super) fn routes() -> Routes {
    // Apps look for these very words.
    let running = get(async || "Ollama is running");
    let version = json!({ "version": VERSION, "hansa": env!("CARGO_PKG_VERSION") });
    let other = async || {
        let routes = "chat, generate, embed, embeddings, tags, show, ps and version";
        let why =
            format!("of Ollama's routes Hansa has {routes}; each host manages its own models");
        Failure::new(StatusCode::NOT_FOUND, why)
    };
    Routes::new()
        .per_user("/ollama", Models, running.clone())
        .per_user("/ollama/", Models, running)
        .per_user("/ollama/api/version", Models, get(async move || Json(version)))
        .per_user("/ollama/api/tags", Models, get(catalog::tags))
        .per_user("/ollama/api/ps", Models, get(catalog::running))
        .per_user("/ollama/api/show", Models, post(catalog::show))
        .per_user("/ollama/api/chat", Models, post(chat))
        .per_user("/ollama/api/generate", Models, post(generate))
        .per_user("/ollama/api/embed", Models, post(embed_many))
        .per_user("/ollama/api/embeddings", Models, post(embed_one))
        .per_user("/ollama/api/{*other}", Models, any(other))
}

async fn chat(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    fields: Fields,
) -> Result<Response, Failure> {
    respond(&app, asker, request::chat(fields)?, Route::Chat).await
}

async fn generate(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    fields: Fields,
) -> Result<Response, Failure> {
    respond(&app, asker, request::generate(fields)?, Route::Generate).await
}

async fn respond(
    app: &Place,
    asker: Asker,
    mut prompt: Prompt,
    route: Route,
) -> Result<Response, Failure> {
    let lines = Lines::new(route, prompt.model.clone());
    prompt.model = catalog::own_name(&app.host, prompt.model);
    // Apps send nothing to have a model loaded, which is the business of its own host.
    if prompt.request.messages.is_empty() {
        super::models::find(&app.host, &asker, &prompt.model).await?;
        return Ok(lines.loaded());
    }
    answer(&app.host, asker, prompt, lines).await
}

#[derive(Serialize)]
struct Embeddings {
    embeddings: Vec<Vec<f32>>,
    #[serde(flatten)]
    rest: Value,
}

async fn embed_many(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let model: String = fields.need("model")?;
    let texts = texts(&mut fields)?;
    // Only the model's own server could keep a promise not to cut a text.
    fields.only("truncate", true)?;
    let (lines, report) =
        embed(&app.host, asker, catalog::own_name(&app.host, model.clone()), texts).await?;
    let tokens = report.usage.input_tokens;
    let rest = json!({ "model": model, "prompt_eval_count": tokens, "hansa": settlement(&report) });
    Ok(concluded(&report, || Embeddings { embeddings: lines.lines().map(floats).collect(), rest }))
}

/// The older route, which many apps still use.
async fn embed_one(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let model = catalog::own_name(&app.host, fields.need("model")?);
    let (line, report) = embed(&app.host, asker, model, vec![fields.need("prompt")?]).await?;
    Ok(concluded(
        &report,
        || json!({ "embedding": floats(line.trim()), "hansa": settlement(&report) }),
    ))
}

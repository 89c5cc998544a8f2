//! Anthropic's messages.

mod content;
mod reply;
mod request;

use axum::{Extension, Json, response::Response};
use hansa_host::Host;
use hansa_host::access::Asker;
use hansa_models::{Json as _, settings::ANTHROPIC_THINKING};
use hansa_protocol::Usage;
use serde_json::{Value, json};

use super::{Prompt, answering::answer, fields::Fields, models};
use crate::{app::App, failure::Failure};

/// On thinking that is only for show. What a model wants back travels in a block of its own.
const UNSIGNED: &str = "hansa";

fn read(fields: Fields, host: &Host) -> Result<Prompt, Failure> {
    let mut prompt = request::read(fields)?;
    prompt.stand_in_for(&["claude-"], host);
    Ok(prompt)
}

pub(super) async fn create(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    fields: Fields,
) -> Result<Response, Failure> {
    let prompt = read(fields, &app.host)?;
    let thinking = prompt.request.settings.get(ANTHROPIC_THINKING);
    let shows_thinking = thinking
        .is_some_and(|it| it.text("/type") != "disabled" && it.text("/display") != "omitted");
    answer(&app.host, asker, prompt, reply::Blocks::new(shows_thinking)).await
}

/// An estimate: only a model's own server has its tokenizer, and asking it would be a paid call.
pub(super) async fn count_tokens(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    fields: Fields,
) -> Result<Json<Value>, Failure> {
    let Prompt { model, request, .. } = read(fields, &app.host)?;
    models::find(&app.host, &asker, &model).await?;
    Ok(Json(json!({ "input_tokens": Usage::estimated(request.weight(), 0).input_tokens })))
}

//! The routes for speech and pictures, and what they share.

mod audio;
mod images;
mod upload;

use axum::{
    response::{IntoResponse, Response},
    routing::post,
};
use hansa_host::access::Asker;
use hansa_protocol::{Credits, Medium, TaskReport};
use hansa_speech::{Done, Job};
use serde_json::Value;

use super::{answering::settled, fields::Fields, prompt::not_started};
use crate::{
    failure::Failure,
    guard::{RouteAccess::Models, STREAMED_ROUTE},
    route_list::Routes,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user(STREAMED_ROUTE, Models, post(audio::transcribe))
        .per_user("/v1/audio/speech", Models, post(audio::speak))
        .per_user("/v1/images/generations", Models, post(images::create))
}

/// Takes `model`, and Hansa's own `max_cost_micro`.
fn job(medium: Medium, asker: Asker, fields: &mut Fields) -> Result<Job, Failure> {
    let model = fields.take::<String>("model")?.filter(|name| !name.is_empty());
    // In a form it is text.
    let limit = fields
        .take::<Value>("max_cost_micro")?
        .map(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
    let limit =
        limit.map(|it| it.ok_or_else(|| fields.fault("max_cost_micro", "it is a whole number")));
    Ok(Job { medium, model, asker, max_cost: limit.transpose()?.map(Credits) })
}

/// The reply for a job: the `body` for what it made, or else why it made nothing.
fn reply<T, R: IntoResponse>(
    done: hansa_api::Result<Done<T>>,
    body: impl FnOnce(T, &TaskReport) -> R,
) -> Result<Response, Failure> {
    let Done { made, report } = done.map_err(not_started)?;
    Ok(settled(&report, made.map(|it| body(it, &report)).ok_or_else(|| Failure::of_task(&report))))
}

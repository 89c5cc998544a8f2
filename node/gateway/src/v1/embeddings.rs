//! OpenAI's embeddings.

use axum::{Extension, response::Response};
use data_encoding::BASE64;
use hansa_host::access::Asker;
use hansa_host::tasks::TaskRequest;
use hansa_host::{Host, tasks::Call, tasks::Input};
use hansa_models::Json;
use hansa_protocol::{Event, TaskReport};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    answering::{concluded, settlement, stopped},
    fields::Fields,
    prompt::not_started,
};
use crate::{app::App, failure::Failure};

const MAX_TEXTS: usize = 2048;

#[derive(Serialize)]
struct Embeddings<'a> {
    data: Vec<Embedding<'a>>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Serialize)]
struct Embedding<'a> {
    object: &'static str,
    index: usize,
    embedding: Vector<'a>,
}

/// As JSON values, a few thousand vectors would take hundreds of megabytes.
#[derive(Serialize)]
#[serde(untagged)]
enum Vector<'a> {
    Base64(&'a str),
    Floats(Vec<f32>),
}

pub(super) async fn create(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let model: String = fields.need("model")?;
    let texts = texts(&mut fields)?;
    let as_floats = match fields.take::<String>("encoding_format")?.as_deref() {
        None | Some("float") => true,
        Some("base64") => false,
        Some(_) => return Err(fields.fault("encoding_format", "it is float or base64")),
    };
    fields.refuse_rest()?;
    let (lines, report) = embed(&app.host, asker, model.clone(), texts).await?;
    let embedding = |(index, line)| {
        let embedding = if as_floats { Vector::Floats(floats(line)) } else { Vector::Base64(line) };
        Embedding { object: "embedding", index, embedding }
    };
    let tokens = report.usage.input_tokens;
    let usage = json!({ "prompt_tokens": tokens, "total_tokens": tokens });
    let rest =
        json!({ "object": "list", "model": model, "usage": usage, "hansa": settlement(&report) });
    Ok(concluded(&report, || Embeddings {
        data: lines.lines().enumerate().map(embedding).collect(),
        rest,
    }))
}

pub(super) fn texts(fields: &mut Fields) -> Result<Vec<String>, Failure> {
    fields.refuse(&["dimensions"])?;
    let input: Value = fields.need("input")?;
    if input.at("/0").is_number() || input.at("/0/0").is_number() {
        let why = "it is text, and not tokens; in LangChain, set check_embedding_ctx_length=False";
        return Err(fields.fault("input", why));
    }
    let texts = match input {
        Value::String(text) => Some(vec![text]),
        list => serde_json::from_value(list).ok(),
    };
    let texts = texts.filter(|texts| (1..=MAX_TEXTS).contains(&texts.len()));
    texts.ok_or_else(|| fields.fault("input", format!("it is a text, or 1 to {MAX_TEXTS} texts")))
}

/// A line of base64 for each text, and the task's report.
pub(super) async fn embed(
    host: &Host,
    asker: Asker,
    model: String,
    texts: Vec<String>,
) -> Result<(String, TaskReport), Failure> {
    let request = TaskRequest::new(Call::new(model, Input::Embed(texts)), asker);
    let mut task = host.tasks().start(request).await.map_err(not_started)?;
    let mut lines = String::new();
    loop {
        match task.next().await.ok_or_else(stopped)? {
            Event::Text { text } => lines += &text,
            Event::Finished(report) => return Ok((lines, *report)),
            _ => {}
        }
    }
}

pub(super) fn floats(line: &str) -> Vec<f32> {
    let bytes = BASE64.decode(line.as_bytes()).unwrap_or_default();
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

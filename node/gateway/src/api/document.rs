//! `/api/openapi.json`, made from the routes and the types of their handlers.

use std::marker::PhantomData;

use aide::{
    OperationOutput,
    axum::routing::get_with,
    generate::GenContext,
    openapi::{self, OpenApi, Operation, SecurityScheme, StatusCode},
    transform::TransformOpenApi,
};
use axum::{
    Extension, Json,
    body::Bytes,
    http::header,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Routes, about};
use crate::{app::App, guard::RouteAccess::Read};

pub(super) fn routes() -> Routes {
    Routes::new().per_user("/api/openapi.json", Read, get_with(serve, about("This document")))
}

struct Document;

impl Media for Document {
    type Item = Value;
    const TYPE: &str = "application/json";
    const ABOUT: &str = "OpenAPI 3.1";
}

async fn serve(Extension(app): App) -> Other<Document> {
    let document = app.gateway.document.get().cloned().unwrap_or_default();
    Other::new(([(header::CONTENT_TYPE, Document::TYPE)], document))
}

/// The document before it has any route.
pub(crate) fn blank() -> OpenApi {
    let token = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: Some(
            "The owner's token, or a key with the scope in the route's x-hansa-access".into(),
        ),
        extensions: Default::default(),
    };
    let mut api = OpenApi::default();
    _ = TransformOpenApi::new(&mut api)
        .title("Hansa")
        .version(env!("CARGO_PKG_VERSION"))
        .security_scheme("token", token)
        .security_requirement("token");
    api
}

pub(crate) fn written(api: &OpenApi) -> Bytes {
    let mut document = json!(api);
    if let Some(Value::Object(paths)) = document.get_mut("paths") {
        *paths = std::mem::take(paths)
            .into_iter()
            .map(|(path, item)| with_segments(path, item))
            .collect();
    }
    document.to_string().into()
}

/// Declares the variable parts of a path, which are all text.
fn with_segments(path: String, mut item: Value) -> (String, Value) {
    let path = path.replace("{*", "{").replace("+}", "}");
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let declare = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    if let Some(item) = item.as_object_mut().filter(|_| path.contains('{')) {
        item.insert("parameters".into(), names.map(declare).collect());
    }
    (path, item)
}

/// A reply of another kind than one JSON value, with what the document says of it.
pub(super) struct Other<Kind>(Response, PhantomData<Kind>);

impl<Kind> Other<Kind> {
    pub(super) fn new(reply: impl IntoResponse) -> Self {
        Self(reply.into_response(), PhantomData)
    }
}

impl<Kind> IntoResponse for Other<Kind> {
    fn into_response(self) -> Response {
        self.0
    }
}

/// Describes the body of an [`Other`].
pub(super) trait Media {
    /// The type of the whole, or of each piece of a stream.
    type Item: JsonSchema;
    const TYPE: &str;
    const ABOUT: &str;
}

/// A stream's schema is that of one event, whose data is an item as JSON.
fn framed<Kind: Media>(mut body: openapi::MediaType) -> openapi::MediaType {
    if let Some(schema) = body.schema.as_mut().filter(|_| Kind::TYPE == "text/event-stream") {
        let item = &schema.json_schema;
        let data = json!({ "type": "string", "contentMediaType": "application/json", "contentSchema": item });
        schema.json_schema =
            schemars::json_schema!({ "type": "object", "properties": { "data": data } });
    }
    body
}

impl<Kind: Media> OperationOutput for Other<Kind> {
    type Inner = ();

    fn inferred_responses(
        cx: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<StatusCode>, openapi::Response)> {
        let mut response =
            Json::<Kind::Item>::operation_response(cx, operation).unwrap_or_default();
        response.content = response
            .content
            .into_values()
            .map(|body| (Kind::TYPE.into(), framed::<Kind>(body)))
            .collect();
        response.description = Kind::ABOUT.into();
        vec![(Some(StatusCode::Code(200)), response)]
    }
}

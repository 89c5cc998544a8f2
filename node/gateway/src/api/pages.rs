//! How a list pages: it takes `limit` and `before`, and names its next page in a header, so that its
//! body stays an array.

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{self, Operation, StatusCode},
};
use axum::{
    Json,
    response::{AppendHeaders, IntoResponse, Response},
};
use hansa_api::{Cursor, Page, Paging};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::failure::Failure;

/// The header that holds the `before` of the next page.
pub const NEXT_PAGE: &str = "x-hansa-next";

pub(super) type PageResult<T> = Result<Paged<T>, Failure>;

/// For a list that comes whole unless it is given a limit.
pub(super) fn whole_unless(limit: Option<u32>, before: Option<Cursor>) -> Paging {
    Paging { limit: limit.unwrap_or(Paging::ALL.limit), before }
}

/// A page, as a reply.
pub(super) struct Paged<T>(pub(super) Page<T>);

impl<T: Serialize> IntoResponse for Paged<T> {
    fn into_response(self) -> Response {
        let Page { rows, next } = self.0;
        let next = next.map(|cursor| (NEXT_PAGE, cursor.to_string()));
        (AppendHeaders(next), Json(rows)).into_response()
    }
}

impl<T: JsonSchema> OperationOutput for Paged<T> {
    type Inner = Vec<T>;

    fn inferred_responses(
        cx: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<StatusCode>, openapi::Response)> {
        let mut response = Json::<Vec<T>>::operation_response(cx, operation).unwrap_or_default();
        let about = "If there are older rows: the `before` that gives the next page";
        let header = json!({ "description": about, "schema": { "type": "string" } });
        if let Ok(header) = serde_json::from_value(header) {
            response.headers.insert(NEXT_PAGE.into(), header);
        }
        vec![(Some(StatusCode::Code(200)), response)]
    }
}

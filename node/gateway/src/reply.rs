//! One JSON shape for every error, including those from reading a request.

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Query, Request},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use hansa_host::{Error, ErrorKind};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

pub(crate) struct Failure(StatusCode, Error);

pub(crate) type Reply<T> = Result<Json<T>, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Refused | ErrorKind::NeedsConsent => StatusCode::CONFLICT,
            ErrorKind::Unavailable | ErrorKind::NoModel => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

/// A JSON body.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let body = Json::from_request(request, state).await;
        body.map(|Json(body)| Self(body))
            .map_err(|why| Failure(why.status(), Error::new(ErrorKind::Invalid, why.body_text())))
    }
}

/// A query string.
pub(crate) struct Options<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Options<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let query = Query::try_from_uri(&parts.uri).map(|Query(options)| Self(options));
        query.map_err(|why| Error::new(ErrorKind::Invalid, why.body_text()).into())
    }
}

/// The query of a list that leaves some out unless `all` is set.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Which {
    #[serde(default)]
    pub(crate) all: bool,
}

/// The query of a list of the newest.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rows {
    #[serde(default = "default_rows")]
    pub(crate) limit: u32,
}

pub(crate) fn default_rows() -> u32 {
    50
}

/// Runs a change of several steps to its end, even if the client hangs up.
pub(crate) async fn finish<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(change).await.map_err(|error| Error::new(ErrorKind::Internal, error))?
}

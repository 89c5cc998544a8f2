//! The ways in: the owner's one-use link, a user's password, and the link that sets a password.

use axum::{
    Extension, Json,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use hansa_household::{Credentials, Denied};
use serde::Deserialize;
use serde_json::{Value, json};

use super::require_enabled;
use crate::{
    app::App,
    extract::Body,
    failure::Failure,
    guard::{Private, client},
    listen::Connection,
    ticket,
};

const OLD_LINK: &str = "this link has been used, or is too old";

#[derive(Deserialize)]
pub(super) struct Link {
    code: String,
}

pub(super) async fn with_link(
    Extension(app): App,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
    Body(Link { code }): Body<Link>,
) -> Result<Response, Failure> {
    require_enabled(&app)?;
    let Some(login) = app.host.access().logins().log_in(&code).await? else {
        app.gateway.guesses.count(client(
            &connection,
            &headers,
            &app.host.config().values.gateway,
        ))?;
        return Err(Failure::new(StatusCode::UNAUTHORIZED, OLD_LINK));
    };
    Ok(ticket::issue(&app.gateway, None, login, &headers))
}

/// Whether the page should ask for a password. It fails if one could not be sent safely.
pub(super) async fn ways(Extension(app): App, private: Result<Private, Failure>) -> Json<Value> {
    let refusal = private.as_ref().err().map(Failure::message);
    Json(json!({ "has_users": !app.gateway.household.users().is_empty(), "refusal": refusal }))
}

#[derive(Deserialize)]
pub(super) struct Typed {
    name: String,
    password: String,
    /// From an authenticator app, or of an invitation.
    code: Option<String>,
}

pub(super) async fn with_password(
    Extension(app): App,
    Private(from): Private,
    headers: HeaderMap,
    Body(Typed { name, password, code }): Body<Typed>,
) -> Result<Response, Failure> {
    require_enabled(&app)?;
    let given = Credentials { name, password, from };
    let logged_in = app.gateway.household.log_in(given, code.as_deref()).await;
    let wrong = "the name or the password is wrong";
    let (user, login) = logged_in.map_err(|it| refusal(it, StatusCode::UNAUTHORIZED, wrong))?;
    Ok(ticket::issue(&app.gateway, Some(&user), login, &headers))
}

pub(super) async fn accept(
    Extension(app): App,
    Private(from): Private,
    Body(Typed { name, password, code }): Body<Typed>,
) -> Result<Json<Value>, Failure> {
    require_enabled(&app)?;
    let new = Credentials { name, password, from };
    let accepted = app.gateway.household.accept(new, &code.unwrap_or_default()).await;
    let wrong = format!("{OLD_LINK}; ask the owner for another");
    accepted.map_err(|it| refusal(it, StatusCode::UNAUTHORIZED, &wrong))?;
    Ok(Json(json!({})))
}

/// `wrong` is what to say if what was shown is not right.
pub(crate) fn refusal(denied: Denied, status: StatusCode, wrong: &str) -> Failure {
    match denied {
        Denied::Wrong => Failure::new(status, wrong),
        Denied::NeedsCode => Failure::needs_code(),
        Denied::WrongCode => Failure::new(status, "that code is wrong, or has been used"),
        Denied::Wait(wait) => Failure::too_many("too many logins have failed", wait),
        Denied::Error(error) => error.into(),
    }
}

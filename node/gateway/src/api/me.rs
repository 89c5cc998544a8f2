//! The routes for one's own account.

use std::net::IpAddr;

use aide::axum::routing::{delete_with, get_with, patch_with, post_with, put_with};
use axum::{Extension, Json, http::StatusCode};
use hansa_api::{TotpSetup, UserReport};
use hansa_household::{Credentials, Denied, User};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, JsonResult, Routes, about, finish, home};
use crate::{
    app::{App, Place},
    console::refusal,
    extract::{Body, Options},
    failure::Failure,
    guard::{
        Private,
        RouteAccess::{Owner, Read},
    },
    ticket::Ticket,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/me", Read, get_with(show, about("Who you are")))
        .per_user("/api/me", Owner, patch_with(move_to, about("Choose a co-owner's home")))
        .per_user("/api/me/login", Owner, delete_with(log_out, about("Log this browser out")))
        .per_user(
            "/api/me/password",
            Owner,
            post_with(change_password, about("Change it, and end your logins")),
        )
        .per_user(
            "/api/me/totp",
            Owner,
            post_with(begin_totp, about("Make a secret for an authenticator app")),
        )
        .per_user(
            "/api/me/totp",
            Owner,
            put_with(confirm_totp, about("Confirm it, and get recovery codes")),
        )
        .per_user(
            "/api/me/totp/end",
            Owner,
            post_with(end_totp, about("Log in without codes again")),
        )
        .per_user("/api/me/settings", Read, get_with(home::file, about("Your home's config file")))
        .per_user(
            "/api/me/settings",
            Owner,
            put_with(home::replace, about("Replace it, if it can be run")),
        )
}

/// Whoever asks.
#[derive(Serialize, JsonSchema)]
struct Me {
    /// Whether their requests are for the owner's home.
    as_owner: bool,
    /// Their account. The owner has none.
    user: Option<UserReport>,
}

async fn show(Extension(app): App) -> Json<Me> {
    Json(Me { as_owner: app.is_owners(), user: app.user.as_ref().map(User::report) })
}

fn name_of(app: &Place) -> Result<String, Failure> {
    let none =
        || Failure::new(StatusCode::CONFLICT, "the owner logs in by a link, and has no account");
    Ok(app.user.as_ref().ok_or_else(none)?.name().into())
}

fn credentials(app: &Place, password: String, from: IpAddr) -> Result<Credentials, Failure> {
    Ok(Credentials { name: name_of(app)?, password, from })
}

/// Runs a change that needs the password to its end.
async fn confirmed<T: Send + 'static>(
    change: impl Future<Output = Result<T, Denied>> + Send + 'static,
) -> Result<T, Failure> {
    let done = finish(async { Ok(change.await) }).await?;
    done.map_err(|denied| refusal(denied, StatusCode::FORBIDDEN, "the password is wrong"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Moving {
    as_owner: bool,
}

async fn move_to(Extension(app): App, Body(Moving { as_owner }): Body<Moving>) -> JsonResult<Done> {
    let name = name_of(&app)?;
    finish(async move { app.gateway.household.act_as_owner(&name, as_owner).await }).await?;
    Ok(Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Leaving {
    /// Whether to log your other browsers out too.
    #[serde(default)]
    everywhere: bool,
}

async fn log_out(
    Extension(ticket): Extension<Option<Ticket>>,
    Options(Leaving { everywhere }): Options<Leaving>,
) -> JsonResult<Done> {
    let ticket = ticket.ok_or_else(|| Failure::invalid("only a browser has a login"))?;
    finish(async move { ticket.log_out(everywhere).await }).await?;
    Ok(Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    old: String,
    new: String,
}

async fn change_password(
    Extension(app): App,
    Private(from): Private,
    Body(NewPassword { old, new }): Body<NewPassword>,
) -> JsonResult<Done> {
    let old = credentials(&app, old, from)?;
    confirmed(async move { app.gateway.household.change_password(old, new).await }).await?;
    Ok(Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Password {
    password: String,
}

async fn begin_totp(
    Extension(app): App,
    Private(from): Private,
    Body(Password { password }): Body<Password>,
) -> JsonResult<TotpSetup> {
    let given = credentials(&app, password, from)?;
    Ok(Json(confirmed(async move { app.gateway.household.begin_totp(given).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Code {
    code: String,
}

async fn confirm_totp(
    Extension(app): App,
    _: Private,
    Body(Code { code }): Body<Code>,
) -> JsonResult<Vec<String>> {
    let name = name_of(&app)?;
    Ok(Json(finish(async move { app.gateway.household.confirm_totp(&name, &code).await }).await?))
}

async fn end_totp(
    Extension(app): App,
    Private(from): Private,
    Body(Password { password }): Body<Password>,
) -> JsonResult<Done> {
    let given = credentials(&app, password, from)?;
    confirmed(async move { app.gateway.household.end_totp(given).await }).await?;
    Ok(Json(Done {}))
}

//! The routes with which an owner looks after the users.

use aide::axum::routing::{delete_with, get_with, patch_with, post_with};
use axum::{Extension, Json};
use hansa_api::{NewUser, TermsChange, UserReport};
use hansa_household::{Invitation, User};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JsonResult, Routes, about, finish};
use crate::{
    app::{App, Place},
    extract::{Body, Options, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/users", Read, get_with(list, about("The users")))
        .add("/api/users", Owner, post_with(add, about("Add one, and show their link once")))
        .add("/api/users/{name}", Owner, patch_with(change, about("Change what they get")))
        .add("/api/users/{name}", Owner, delete_with(remove, about("End their logins and tasks")))
        .add(
            "/api/users/{name}/reset",
            Owner,
            post_with(reset, about("Replace their password with a link")),
        )
        .add(
            "/api/users/{name}/totp",
            Owner,
            delete_with(clear_totp, about("Clear their second factor")),
        )
}

/// A user, with the link that lets them choose a password.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invited {
    /// The user.
    #[serde(flatten)]
    pub user: UserReport,
    /// It works once.
    pub url: String,
    /// The same link, by the gateway's other addresses.
    pub other_urls: Vec<String>,
}

fn invited(app: &Place, Invitation { user, code }: Invitation) -> Invited {
    let bases = app.gateway.public_urls();
    let mut urls = bases.iter().map(|base| format!("{base}/login#{}.{code}", user.name));
    Invited { url: urls.next().unwrap_or_default(), other_urls: urls.collect(), user }
}

async fn list(Extension(app): App) -> Json<Vec<UserReport>> {
    Json(app.gateway.household.users().iter().map(User::report).collect())
}

async fn add(Extension(app): App, Body(user): Body<NewUser>) -> JsonResult<Invited> {
    let household = app.gateway.household.clone();
    Ok(Json(invited(&app, finish(async move { household.add(user).await }).await?)))
}

async fn change(
    Extension(app): App,
    Segment(name): Segment,
    Body(terms): Body<TermsChange>,
) -> JsonResult<UserReport> {
    Ok(Json(finish(async move { app.gateway.household.change(&name, terms).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Removal {
    /// Whether to delete all that they have stored.
    #[serde(default)]
    erase: bool,
}

async fn remove(
    Extension(app): App,
    Segment(name): Segment,
    Options(Removal { erase }): Options<Removal>,
) -> JsonResult<UserReport> {
    Ok(Json(finish(async move { app.gateway.household.remove(&name, erase).await }).await?))
}

async fn reset(Extension(app): App, Segment(name): Segment) -> JsonResult<Invited> {
    let household = app.gateway.household.clone();
    Ok(Json(invited(&app, finish(async move { household.reset_password(&name).await }).await?)))
}

async fn clear_totp(Extension(app): App, Segment(name): Segment) -> JsonResult<UserReport> {
    Ok(Json(finish(async move { app.gateway.household.clear_totp(&name).await }).await?))
}

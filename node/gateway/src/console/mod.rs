//! The console's files, and its login. Its pages get all their data from `/api`.

mod login;
pub(crate) mod markdown;

use std::{borrow::Cow, collections::BTreeMap};

use axum::{
    Extension, Json,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub(crate) use login::refusal;
use rust_embed::Embed;

use crate::{
    app::{App, Place},
    extract::Segment,
    failure::Failure,
    guard::RouteAccess::Anyone,
    route_list::Routes,
    ticket::Ticket,
};

/// Nothing but the console's own files may run or load, and no text may become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
/// What the login page needs, and what a browser fetches by itself.
const OPEN: [&str; 5] = ["icon.svg", "login.js", "parts.css", "push-worker.js", "style.css"];

#[derive(Embed)]
#[folder = "console"]
struct Files;

/// The manual.
#[derive(Embed)]
#[folder = "guide"]
#[prefix = "guide/"]
struct Guide;

/// Each checks the login itself.
pub(crate) fn routes() -> Routes {
    Routes::new()
        .add("/", Anyone, get(front))
        .add("/login", Anyone, get(login_page).post(login::with_link))
        .add("/login/password", Anyone, get(login::ways).post(login::with_password))
        .add("/login/invitation", Anyone, post(login::accept))
        .add("/console/{*file}", Anyone, get(file))
}

pub(crate) fn require_enabled(app: &Place) -> Result<(), Failure> {
    let off = || {
        Failure::new(
            StatusCode::NOT_FOUND,
            "the console is off, since channels.web.enabled is false",
        )
    };
    app.host.config().values.channels.web.enabled.then_some(()).ok_or_else(off)
}

async fn login_page(Extension(app): App) -> Result<Response, Failure> {
    require_enabled(&app)?;
    serve("login.html", &HeaderMap::new())
}

async fn front(Extension(app): App, headers: HeaderMap) -> Result<Response, Failure> {
    if Ticket::of(&app.gateway, &headers).is_some_and(|ticket| ticket.opens_files()) {
        return serve("index.html", &headers);
    }
    Ok((StatusCode::UNAUTHORIZED, login_page(Extension(app)).await?).into_response())
}

async fn file(
    Extension(app): App,
    Segment(name): Segment,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    require_enabled(&app)?;
    let is_known = Ticket::of(&app.gateway, &headers).is_some_and(|ticket| ticket.opens_files());
    if !is_known && !OPEN.contains(&name.as_str()) {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "log in with `hansa web`"));
    }
    if name == "guide" { Ok(Json(contents()).into_response()) } else { serve(&name, &headers) }
}

/// The title of each page of the manual, by its file's name.
fn contents() -> BTreeMap<String, String> {
    let page = |name: Cow<'_, str>| {
        let text = String::from_utf8(Guide::get(&name)?.data.into()).ok()?;
        Some((name.strip_prefix("guide/")?.into(), text.lines().next()?.strip_prefix("# ")?.into()))
    };
    Guide::iter().filter_map(page).collect()
}

fn serve(name: &str, request: &HeaderMap) -> Result<Response, Failure> {
    let file = Files::get(name).or_else(|| Guide::get(name));
    let file =
        file.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "the console has no such file"))?;
    let tag = format!("\"{:.16}\"", hansa_protocol::Hash(file.metadata.sha256_hash()).to_string());
    let headers = [
        (header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype())),
        (header::CONTENT_SECURITY_POLICY, POLICY.into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::REFERRER_POLICY, "same-origin".into()),
        (header::CACHE_CONTROL, "private, no-cache".into()),
        (header::ETAG, tag.clone()),
    ];
    Ok(match request.get(header::IF_NONE_MATCH).is_some_and(|held| *held == tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.data).into_response(),
    })
}

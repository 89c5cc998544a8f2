//! `fetch_page`: a web page as text.

use hansa_models::Json;
use hansa_protocol::Principal;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{ToolContext, web::SiteList};
use crate::{Concurrency, Permissions, Risk, Safety, Tool, Trust};

pub(super) const NAME: &str = "fetch_page";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// An http or https address
    url: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let web = context.environment.web.clone();
    let needs = if web.peer_sites.is_empty() { Trust::Full } else { Trust::Safe };
    let trust = context.permissions.trust;
    let site_lists = site_lists(context);
    let tool = Tool::new(NAME, "Read a web page as text.", move |Arguments { url }, _| {
        let web = web.clone();
        let within = site_lists(&url);
        async move { web.fetch(&url, trust, &within).await }
    });
    let source = |arguments: &Value, _: &str| {
        Some(format!("a page on {:.100}", url_in(arguments)?.host_str()?))
    };
    let risk = |arguments: &Value| url_in(arguments).map_or(Risk::None, Risk::Fetch);
    Some(tool.with(needs, Concurrency::Reads).risking(risk).reading(source).giving_links())
}

/// `None` if the call will fail before anything is sent.
fn url_in(arguments: &Value) -> Option<Url> {
    arguments.text("/url").trim().parse().ok()
}

/// The lists that a fetch and each of its redirects must keep to.
fn site_lists(context: &ToolContext<'_>) -> impl Fn(&str) -> Vec<SiteList> + use<> {
    let Permissions { cause, exposure, canary, .. } = context.permissions;
    let Safety { allow, unattended, .. } = context.environment.safety.clone();
    let is_unattended =
        cause.grant.as_ref().is_some_and(|it| matches!(it.principal, Principal::Automation { .. }));
    let unattended = unattended.sites.filter(|_| is_unattended);
    let exposure = canary.is_some().then(|| exposure.clone());
    move |url| {
        // A made-up address on a listed site must not be a way to another site.
        let is_made_up = |url: Url| {
            exposure.as_ref().is_some_and(|it| it.source().is_some() && !it.was_given(&url))
                && allow.has_site_of(&url)
        };
        let listed = url.trim().parse().is_ok_and(is_made_up).then(|| allow.sites.clone());
        let lists =
            [("safety.unattended.sites", unattended.clone()), ("safety.allow.sites", listed)];
        lists.into_iter().filter_map(|(key, sites)| Some(SiteList { key, sites: sites? })).collect()
    }
}

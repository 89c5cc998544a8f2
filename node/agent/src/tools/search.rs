//! `search_web`, through SearXNG or Brave.

use hansa_models::{Json, root_cause};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;

use super::{html, web};
use crate::{Manner, Tool, Trust, text::one_line, tool::Output};

const BRAVE: &str = "https://api.search.brave.com/res/v1/web";
const RESULTS: usize = 8;

/// A search service.
#[derive(Clone)]
pub struct Search {
    url: Url,
    /// Brave's key; SearXNG has none.
    key: Option<String>,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

pub(super) fn tool(search: Search) -> Tool {
    let parameters = [("query", "string", "What to look for")];
    let tool =
        Tool::new("search_web", "Search the web.", &parameters, move |Arguments { query }, _| {
            search.clone().find(query)
        });
    tool.with(Trust::Full, Manner::Reads)
}

impl Search {
    /// A SearXNG instance.
    pub fn searxng(base: &str) -> Result<Self, String> {
        let base = base.trim().trim_end_matches('/').trim_end_matches("/search");
        let url = Url::parse(&format!("{base}/search"))
            .ok()
            .filter(|url| url.scheme().starts_with("http"));
        Ok(Self {
            url: url.ok_or("apiBaseUrl must be a URL that starts with http:// or https://")?,
            key: None,
        })
    }

    /// Brave's API.
    pub fn brave(base: Option<&str>, key: &str) -> Result<Self, String> {
        Ok(Self { key: Some(key.trim().into()), ..Self::searxng(base.unwrap_or(BRAVE))? })
    }

    async fn find(self, query: String) -> Output {
        let client = web::builder(&self.url).build().map_err(|error| root_cause(&error))?;
        let request = client
            .get(self.url.clone())
            .query(&[("q", query)])
            .header("accept", "application/json");
        let (request, list, snippet) = match &self.key {
            Some(key) => {
                (request.header("x-subscription-token", key), "/web/results", "/description")
            }
            None => (request.query(&[("format", "json")]), "/results", "/content"),
        };
        let response = request.send().await.map_err(|error| root_cause(&error))?;
        if self.key.is_none() && response.status() == StatusCode::FORBIDDEN {
            return Err(
                "SearXNG refused; its settings.yml must list json under search.formats".into()
            );
        }
        let reply: Value = serde_json::from_str(&web::body(response).await?)
            .map_err(|_| "the reply is not JSON; check web.search.apiBaseUrl")?;
        // Brave marks the matching words with tags.
        let plain = |text| one_line(&html::text(text, &self.url), 400);
        let hits = reply.items(list).iter().take(RESULTS).map(|hit| {
            format!(
                "{}\n{}\n{}",
                plain(hit.text("/title")),
                hit.text("/url"),
                plain(hit.text(snippet))
            )
        });
        let hits = hits.collect::<Vec<_>>().join("\n\n");
        Ok(if hits.is_empty() { "(nothing was found)".into() } else { hits })
    }
}

//! Searches the web, through SearXNG or Brave.

mod brave;
mod searxng;

use std::{sync::Arc, time::Duration};

use brave::Brave;
use hansa_models::root_cause;
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use super::web;
use crate::{text::one_line, tool::Output};

const BRAVE: &str = "https://api.search.brave.com/res/v1/web";
const RESULTS: usize = 8;
const SNIPPET_CHARS: usize = 400;
const PATIENCE: Duration = Duration::from_secs(60);

/// A search service.
#[derive(Clone)]
pub struct Search {
    url: Url,
    /// `None` for SearXNG.
    brave: Option<Arc<Brave>>,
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
            brave: None,
        })
    }

    /// Brave's API.
    pub fn brave(base: Option<&str>, key: &str) -> Result<Self, String> {
        let brave = Some(Brave::new(key.trim()).into());
        Ok(Self { brave, ..Self::searxng(base.unwrap_or(BRAVE))? })
    }

    pub(super) async fn find(self, query: String) -> Output {
        let client = web::builder(&self.url).timeout(PATIENCE).build();
        let client = client.map_err(|error| root_cause(&error))?;
        let request = || {
            let request = client.get(self.url.clone()).query(&[("q", &query)]);
            request.header("accept", "application/json")
        };
        let found = match &self.brave {
            Some(brave) => brave.find(request).await?,
            None => searxng::find(request()).await?,
        };
        Ok(if found.is_empty() { "(nothing was found)".into() } else { found.join("\n\n") })
    }
}

async fn send(request: RequestBuilder) -> Result<Response, String> {
    request.send().await.map_err(|error| root_cause(&error))
}

async fn json(response: Response) -> Result<Value, String> {
    serde_json::from_str(&web::body(response).await?)
        .map_err(|_| "the reply is not JSON; check web.search.apiBaseUrl".into())
}

/// One result, from plain text.
fn hit(title: &str, url: &str, snippet: &str) -> String {
    format!("{}\n{url}\n{}", one_line(title, SNIPPET_CHARS), one_line(snippet, SNIPPET_CHARS))
}

//! Brave's API, at the pace of the key's plan. The free one takes a request a second.

use std::time::Duration;

use hansa_models::Json;
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

use super::{RESULTS, hit, json, send};
use crate::{text::one_line, tools::html};

/// The shorter of a plan's two limits is per second.
const WINDOW: Duration = Duration::from_secs(1);
/// Another program may be using the same key.
const TRIES: u32 = 3;

pub(super) struct Brave {
    key: String,
    /// When the next request may go. Held during a request, since only its reply says when.
    next: Mutex<Instant>,
}

impl Brave {
    pub(super) fn new(key: &str) -> Self {
        Self { key: key.into(), next: Instant::now().into() }
    }

    pub(super) async fn find(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Vec<String>, String> {
        let mut tries = 0;
        loop {
            let response = self.send_in_turn(request()).await?;
            let status = response.status();
            let url = response.url().clone();
            let reply = json(response).await;
            if status.is_success() {
                return Ok(hits(&reply?, &url));
            }
            tries += 1;
            // The month's quota gives a 429 too, with another code.
            let reply = reply.unwrap_or_default();
            if reply.text("/error/code") != "RATE_LIMITED" || tries == TRIES {
                let said = one_line(reply.text("/error/detail"), 300);
                let said = if said.is_empty() { "it gave no reason" } else { &said };
                return Err(format!("Brave answered {status}: {said}"));
            }
        }
    }

    async fn send_in_turn(&self, request: RequestBuilder) -> Result<Response, String> {
        let mut next = self.next.lock().await;
        sleep_until(*next).await;
        let response = send(request.header("x-subscription-token", &self.key)).await?;
        // Such as "0, 1999": what is left of this second, and of this month.
        let left = response.headers().get("x-ratelimit-remaining");
        let is_spent = left.is_some_and(|left| left.as_bytes().starts_with(b"0"));
        if is_spent || response.status() == StatusCode::TOO_MANY_REQUESTS {
            *next = Instant::now() + WINDOW;
        }
        Ok(response)
    }
}

fn hits(reply: &Value, url: &Url) -> Vec<String> {
    // The matching words are marked, and entities are used. Any other `<` is text.
    let plain = |text: &str| {
        let unmarked = text.replace("<strong>", "").replace("</strong>", "");
        html::text(&unmarked.replace('<', "&lt;"), url)
    };
    let results = reply.items("/web/results").iter().take(RESULTS);
    let read = |item: &Value| {
        hit(&plain(item.text("/title")), item.text("/url"), &plain(item.text("/description")))
    };
    results.map(read).collect()
}

//! Timed, streamed chat completions from anything that speaks OpenAI's API.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::node::Node;

const AT_ONCE: usize = 64;

pub(crate) struct Way {
    http: reqwest::Client,
    url: String,
    key: String,
}

pub(crate) struct Timing {
    pub(crate) first_token: Duration,
    /// Through a peer, the end follows the payment.
    pub(crate) end: Duration,
    pub(crate) said: String,
}

/// Of many calls in turn.
pub(crate) struct Spread {
    pub(crate) first_token: Duration,
    pub(crate) median: Duration,
    pub(crate) p99: Duration,
}

impl Way {
    pub(crate) fn new(base: &str, key: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { http, url: format!("{base}/chat/completions"), key: key.into() }
    }

    pub(crate) fn through(node: &Node) -> Self {
        Self::new(&node.url("/v1"), node.token())
    }

    pub(crate) async fn is_up(&self) -> bool {
        self.http.get(&self.url).send().await.is_ok()
    }

    pub(crate) async fn call(&self, prompt: &str) -> Timing {
        self.converse(&[json!({ "role": "user", "content": prompt })]).await
    }

    pub(crate) async fn converse(&self, messages: &[Value]) -> Timing {
        let body = json!({ "model": "lab/m", "stream": true, "messages": messages });
        let (start, mut first, mut said) = (Instant::now(), None, String::new());
        let mut answer =
            self.http.post(&self.url).bearer_auth(&self.key).json(&body).send().await.unwrap();
        let has_text =
            |said: &str| said.split(r#""content":""#).skip(1).any(|s| !s.starts_with('"'));
        while let Some(chunk) = answer.chunk().await.unwrap() {
            said += &String::from_utf8_lossy(&chunk);
            first = first.or_else(|| has_text(&said).then(|| start.elapsed()));
        }
        let end = start.elapsed();
        assert!(said.contains("[DONE]"), "{said}");
        Timing { first_token: first.unwrap(), end, said }
    }

    pub(crate) async fn in_turn(&self, calls: usize) -> Spread {
        let mut all: Vec<_> = stream::iter(0..calls).then(|_| self.call("hello")).collect().await;
        all.sort_by_key(|timing| timing.first_token);
        let first_token = all[calls / 2].first_token;
        all.sort_by_key(|timing| timing.end);
        Spread { first_token, median: all[calls / 2].end, p99: all[calls * 99 / 100].end }
    }

    /// Calls a second, at 64 at once.
    pub(crate) async fn rate(&self, calls: usize) -> f64 {
        let start = Instant::now();
        stream::iter(0..calls).map(|_| self.call("hello")).buffer_unordered(AT_ONCE).count().await;
        calls as f64 / start.elapsed().as_secs_f64()
    }
}

pub(crate) fn median<T: PartialOrd>(mut values: Vec<T>) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values.swap_remove(values.len() / 2)
}

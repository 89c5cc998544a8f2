//! Pages and feeds that are watched.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::{comes_to_hold, host, set};
use crate::{
    automation::prompts,
    support::{assert_holds, serve, until},
};

/// One page with an ETag. An empty one is a fault of the server's.
pub(crate) struct Site {
    pub(crate) url: String,
    pub(crate) content: Arc<Mutex<String>>,
    statuses: Arc<Mutex<Vec<StatusCode>>>,
}

impl Site {
    pub(crate) async fn start(media_type: &'static str, first: String) -> Self {
        let (content, statuses) = (Arc::new(Mutex::new(first)), Arc::<Mutex<Vec<_>>>::default());
        let (served, seen) = (content.clone(), statuses.clone());
        let answer = async move |headers: HeaderMap| {
            let body = served.lock().clone();
            let tag = format!("\"{}\"", hansa_protocol::Hash::of(&body));
            let status = match headers.get("if-none-match") {
                _ if body.is_empty() => StatusCode::BAD_GATEWAY,
                Some(held) if *held == tag => StatusCode::NOT_MODIFIED,
                _ => StatusCode::OK,
            };
            seen.lock().push(status);
            (status, [("etag", tag.as_str()), ("content-type", media_type)], body).into_response()
        };
        Self { url: serve(Router::new().fallback(answer)).await, content, statuses }
    }
}

pub(crate) fn rss(titles: &[&str]) -> String {
    let item = |title: &&str| {
        format!(
            "<item><title>{title}</title><link>https://example.net/{}</link></item>",
            title.len()
        )
    };
    format!(
        r#"<?xml version="1.0"?><rss version="2.0"><channel><title>Town</title>{}</channel></rss>"#,
        titles.iter().map(item).collect::<String>()
    )
}

#[tokio::test]
async fn a_feed_starts_a_task_with_its_new_items_alone_and_asks_conditionally() {
    let site = Site::start("application/rss+xml", rss(&["Old news"])).await;
    let (model, mut node) = host(json!({})).await;
    node.fails(&["monitor", "add", "town", &site.url], "private address").await;
    assert_eq!(node.json(&["monitor", "list"]).await, json!([]));
    set(&node, "web.allow", json!(["127.0.0.1"])).await;
    node.ok(&["monitor", "add", "town", &site.url, "Tell me.", "--every", "1s"]).await;
    node.fails(&["monitor", "add", "town", &site.url], "already").await;
    until("it has looked again", async || site.statuses.lock().contains(&StatusCode::NOT_MODIFIED))
        .await;
    assert_eq!(model.calls(), 0);

    node.stop().await;
    *site.content.lock() = rss(&["Ferry &amp; bridge", "Old news"]);
    node.boot().await;
    comes_to_hold(&node, "test.log", "echo: Tell me.").await;
    site.content.lock().clear();
    node.fails(&["monitor", "check", "town"], "502").await;
    *site.content.lock() = rss(&["Old news", "Ferry &amp; bridge"]);
    assert_eq!(node.ok(&["monitor", "check", "town"]).await.trim(), "nothing has changed");
    let [prompt] = &prompts(&model)[..] else { panic!("{:?}", prompts(&model)) };
    assert!(prompt.contains("Ferry & bridge") && !prompt.contains("Old news"), "{prompt}");
    node.ok(&["monitor", "remove", "town"]).await;
    node.fails(&["monitor", "check", "town"], "no entry").await;
}

#[tokio::test]
async fn only_the_chosen_part_of_a_page_counts() {
    let page = |time, price| {
        format!("<p>It is {time}</p><div class=price><b>Price:</b> {price} &euro;</div>")
    };
    let site = Site::start("text/html", page("noon", 20)).await;
    let (model, node) = host(json!({ "web": { "allow": ["127.0.0.1"] } })).await;
    node.fails(
        &["monitor", "add", "bike", &site.url, "--selector", ".cost"],
        "no part of the page",
    )
    .await;
    node.ok(&["monitor", "add", "bike", &site.url, "--selector", ".price"]).await;
    *site.content.lock() = page("night", 20);
    assert!(node.json(&["monitor", "check", "bike"]).await["change"].is_null());
    *site.content.lock() = page("dawn", 15);
    assert_eq!(node.ok(&["monitor", "check", "bike"]).await.trim(), "+ Price: 15 €\n- Price: 20 €");
    until("a task has started", async || model.calls() == 1).await;
    assert_holds(&prompts(&model)[0], &["+ Price: 15 €"]);
}

#[tokio::test]
async fn a_server_that_does_not_answer_holds_up_no_other_monitor() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::start("text/html", "<p>Open</p>".into()).await;
    let (_model, node) = host(json!({ "web": { "allow": ["127.0.0.1"] } })).await;
    let url = format!("http://{}", silent.local_addr().unwrap());
    set(&node, "monitors.silent", json!({ "url": url })).await;
    let _unanswered = silent.accept().await.unwrap();
    node.ok(&["monitor", "add", "shop", &site.url]).await;
    let all = node.json(&["monitor", "list"]).await;
    // Its own look has not run out of time yet.
    assert!(all[0]["name"] == "silent" && all[0]["problem"].is_null(), "{all}");
}

//! Pages in other encodings, and what the search services say when they fail.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Json, Router, extract::Query, http::StatusCode, response::IntoResponse, routing::get};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    agents::desk,
    support::{assert_holds, node::Node, serve},
};

type Parameters = Query<HashMap<String, String>>;

async fn search(node: &Node, queries: &[&str]) -> String {
    let calls = queries.iter().map(|query| json!(["search_web", { "query": query }]));
    node.tools(json!([calls.collect::<Value>()])).await
}

#[tokio::test]
async fn a_page_is_decoded_as_its_content_type_says_even_if_it_never_ends() {
    let page = |kind, bytes: &'static [u8]| get(async move || ([("content-type", kind)], bytes));
    let endless = async || {
        let start = futures::stream::iter([b"<p>\xc4\xe3\xba\xc3".to_vec()]);
        let chunks = start.chain(futures::stream::repeat(vec![b' '; 65_536]));
        let chunks = chunks.map(Ok::<_, std::io::Error>);
        ([("content-type", "text/html; charset=gb2312")], axum::body::Body::from_stream(chunks))
    };
    let routes = Router::new()
        .route("/gbk", page("text/html; charset=GBK", b"<p>\xd6\xd0\xce\xc4"))
        .route("/sjis", page("text/plain;charset=\"Shift_JIS\"", b"\x93\xfa\x96\x7b\x8c\xea"))
        .route("/plain", page("text/html", "<p>été".as_bytes()))
        .route("/endless", get(endless));
    let url = serve(routes).await;
    let (_model, node) = desk(json!({ "web": { "allow": ["127.0.0.1"] } })).await;
    let fetch = |path| json!(["fetch_page", { "url": format!("{url}/{path}") }]);
    let step = ["gbk", "sjis", "plain", "endless"].map(fetch);
    let pages = node.tools(json!([step])).await;
    assert_eq!(pages, "中文\n日本語\nété\n你好\n");
}

#[tokio::test]
async fn searxng_keeps_its_snippets_whole_and_its_failures_are_named() {
    let answer = async |Query(parameters): Parameters| {
        let failed = json!([["google", "Suspended: CAPTCHA"], ["brave", "timeout"]]);
        let hit = json!({ "title": "Option<T>", "url": "http://a.test", "content": "a Vec<String> &amp; more" });
        let infobox = json!({ "infobox": "Cog", "id": "http://b.test", "content": "A ship." });
        Ok(Json(match parameters["q"].as_str() {
            "limited" => return Err((StatusCode::TOO_MANY_REQUESTS, "Too Many Requests")),
            "down" => json!({ "results": [], "unresponsive_engines": failed }),
            "some" => json!({ "results": [hit], "unresponsive_engines": failed }),
            "cog" => json!({ "results": [], "infoboxes": [infobox] }),
            _ => json!({ "results": [], "unresponsive_engines": [] }),
        }))
    };
    let url = serve(Router::new().route("/search", get(answer))).await;
    let searxng = json!({ "provider": "searxng", "apiBaseUrl": url });
    let (_model, node) = desk(json!({ "web": { "search": searxng } })).await;
    for (query, expected) in [
        ("limited", &["error: ", "limiter", "pass_ip"][..]),
        ("down", &["error: ", "google (Suspended: CAPTCHA), brave (timeout)"]),
        ("some", &["Option<T>\nhttp://a.test\na Vec<String> &amp; more", "engines failed: google"]),
        ("cog", &["Cog\nhttp://b.test\nA ship."]),
        ("nothing", &["(nothing was found)"]),
    ] {
        assert_holds(&search(&node, &[query]).await, expected);
    }
}

#[tokio::test]
async fn brave_is_asked_at_the_pace_of_its_plan_and_its_refusals_are_named() {
    // The first request is refused, as if another program had just used the key.
    let last = Arc::new(Mutex::new(None::<Instant>));
    let refused = Arc::new(Mutex::new(0));
    let count = refused.clone();
    let answer = async move |Query(parameters): Parameters| {
        let error = |code, detail| {
            let error = json!({ "error": { "code": code, "detail": detail } });
            (StatusCode::TOO_MANY_REQUESTS, Json(error)).into_response()
        };
        let mut last = last.lock();
        if parameters["q"] == "spent" {
            return error("QUOTA_LIMITED", "Request quota limit exceeded for plan.");
        } else if last.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(1) {
            *count.lock() += 1;
            return error("RATE_LIMITED", "Request rate limit exceeded for plan.");
        }
        *last = Some(Instant::now());
        let snippet = "<strong>Vec</strong>&lt;String&gt; isn&#x27;t Vec<u8>";
        let hit =
            json!({ "title": parameters["q"], "url": "http://a.test", "description": snippet });
        let found = json!({ "web": { "results": [hit] } });
        ([("x-ratelimit-remaining", "0, 1999")], Json(found)).into_response()
    };
    let url = serve(Router::new().route("/search", get(answer))).await;
    let brave = json!({ "provider": "brave", "apiBaseUrl": url, "apiKey": "k" });
    let (_model, node) = desk(json!({ "web": { "search": brave } })).await;
    let queries = ["one", "two", "three"];
    let hits = queries.map(|query| format!("{query}\nhttp://a.test\nVec<String> isn't Vec<u8>\n"));
    assert_eq!(search(&node, &queries).await, hits.concat());
    assert_eq!(*refused.lock(), 1);
    assert_holds(&search(&node, &["spent"]).await, &["429", "quota limit exceeded"]);
}

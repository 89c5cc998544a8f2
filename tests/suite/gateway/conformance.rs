//! Other people's suites: MCP's own, and schemathesis.

use axum::{Router, body::Body, extract::Request, response::Response};
use serde_json::json;
use tokio::{net::TcpListener, process::Command};

use super::clients::passes;
use crate::support::{lacks, node::Node, tools};

/// The suite cannot send a key, so this adds one, and changes nothing else.
async fn with_key(node: &Node) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (own, url) = (format!("http://{}/mcp", listener.local_addr().unwrap()), node.url("/mcp"));
    let (http, key) = (
        reqwest::Client::builder().no_proxy().build().unwrap(),
        node.key(&["suite", "--scope", "agents"]).await,
    );
    let pass_on = async move |request: Request| {
        let (head, body) = request.into_parts();
        let request = http.request(head.method, url).headers(head.headers).bearer_auth(key);
        let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
        Response::from(request.body(body).send().await.unwrap()).map(Body::new)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(pass_on)).into_future());
    own
}

/// The other scenarios are for features that the server does not declare, or call tools that only
/// the suite's own sample server has.
#[tokio::test]
async fn mcp() {
    let Some(bin) = tools::npm("conformance", "@modelcontextprotocol/conformance@0.1.16").await
    else {
        return;
    };
    let is_recent = Command::new("node")
        .args(["-e", "process.exit(+(parseInt(process.versions.node) < 22))"])
        .status()
        .await;
    if !is_recent.unwrap().success() {
        return lacks("node, at version 22 or later");
    }
    let node = Node::start("desk", json!({})).await;
    let url = with_key(&node).await;
    for scenario in ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"] {
        let mut suite = Command::new(bin.join("conformance"));
        let report = passes(
            suite.args(["server", "--url", &url, "--scenario", scenario]).current_dir(node.home()),
        )
        .await;
        assert!(report.contains("0 failed") && !report.contains("Passed: 0/"), "{report}");
    }
}

/// In a network of its own, since routes such as `join` dial whatever they are given.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn schemathesis_finds_no_server_error() {
    use super::clients::{beside, python, scripts};
    use crate::support::{model::ModelServer, pair};

    let Some(bin) = python().await.filter(|_| crate::namespaces::isolated()) else { return };
    let model = ModelServer::start().await;
    let (host, _peer) = pair(&model).await;
    host.ok(&["config", "set", "memory.embed.provider", "none"]).await;
    let mut fuzz = beside(&host, &bin, "schemathesis");
    fuzz.env("SCHEMATHESIS_HOOKS", scripts().join("fuzz_hooks.py"));
    fuzz.args([
        "run",
        &host.url("/api/openapi.json"),
        "-H",
        &format!("Authorization: Bearer {}", host.token()),
    ]);
    fuzz.args(["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]);
    fuzz.args([
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        &std::env::var("HANSA_EXAMPLES").unwrap_or("10".into()),
    ]);
    // None of these takes input: two would end the run, and the streams never end.
    fuzz.args([
        "--exclude-path-regex",
        "^/api/(stop|pause|events|topics|logs/follow)$",
        "--request-timeout",
        "60",
    ]);
    fuzz.args(["--suppress-health-check", "all"]);
    let report = passes(&mut fuzz).await;
    println!(
        "measured: {}",
        report.lines().find(|line| line.contains("generated")).unwrap().trim()
    );
}

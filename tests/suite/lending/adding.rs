//! `models add` tries each model before it saves it.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use super::following::listed;
use crate::support::{
    assert_has,
    canned::{Canned, claude_says, refuses, says},
    each,
    node::Node,
};

#[tokio::test]
async fn a_server_gives_all_its_models_but_those_that_fail() {
    let vector = Json(json!({ "data": [{ "embedding": [1] }] })).into_response();
    let replies = [
        says("hi"),
        refuses(400, "no chat"),
        vector,
        refuses(400, "broken"),
        refuses(400, "broken"),
    ];
    let server = Canned::start(replies).await.stating(listed("vllm", &["good", "bge", "bad"]));
    let node = Node::start("desk", json!({})).await;
    let tried = node.json(&["models", "add", server.url.trim_start_matches("http://")]).await;
    assert_eq!(each(&tried, "embedding"), json!([false, true, false]));
    assert!(tried[2]["problem"].as_str().unwrap().contains("broken"), "{tried}");
    let status = node.json(&["status"]).await;
    assert_has(
        &status,
        json!({ "/models": ["vllm/bge", "vllm/good"], "/default_model": "vllm/good" }),
    );
    node.ok(&["models", "remove", "good"]).await;
    assert_has(
        &node.json(&["status"]).await,
        json!({ "/models": ["vllm/bge"], "/default_model": null }),
    );
    node.fails(&["models", "remove", "good"], "this host has no model or group good").await;

    *server.facts.lock() = listed("vllm", &["good", "bad"]);
    assert_eq!(node.json(&["models", "add", &server.url]).await, json!([]));
    assert_eq!(node.json(&["config", "show", "models.vllm.except"]).await, json!(["bad", "good"]));
}

#[tokio::test]
async fn a_service_gives_the_models_that_are_named_and_its_key_stays_out_of_the_config() {
    let replies = [refuses(401, "bad key"), claude_says("hi", json!({ "input_tokens": 1 }))];
    let server = Canned::start(replies).await;
    let mut node = Node::new("desk", json!({})).await;
    node.env =
        vec![("ANTHROPIC_BASE_URL", server.url.clone()), ("ANTHROPIC_API_KEY", String::new())];
    let add = ["models", "add", "anthropic", "--model", "claude-4.5"];
    node.fails(&add, "set ANTHROPIC_API_KEY, or run `hansa secret set").await;
    node.env.push(("ANTHROPIC_API_KEY", "sk-hush".into()));
    node.fails(&add[..3], "--model ID").await;
    node.fails(&add, "no model answered, so nothing was saved").await;
    assert_eq!(node.json(&["config", "show", "models"]).await, json!({}));
    assert_eq!(node.ok(&add).await, "added anthropic/claude-4.5\n");
    let group = node.json(&["config", "show", "models.anthropic"]).await;
    assert_has(
        &group,
        json!({ "/apiKey": "${ANTHROPIC_API_KEY}", "/models/claude-4.5/id": "claude-4.5" }),
    );
    node.env.push(("OTHER_KEY", "sk-other".into()));
    node.fails(&[&add[..], &["--key-env", "OTHER_KEY"]].concat(), "has another key").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_url_the_usual_ports_are_looked_at() {
    if !crate::namespaces::isolated() {
        return;
    }
    let node = Node::new("desk", json!({})).await;
    node.fails(&["models", "add"], "no Ollama, llama.cpp, LM Studio or vLLM is running").await;
    for (port, owner) in
        [(1234, "organization_owner"), (8000, "vllm"), (8080, "some other program")]
    {
        let server = Canned::start_on(port, [says("hi"), says("hi")]).await;
        *server.facts.lock() = listed(owner, &["m"]);
    }
    for _ in 0..2 {
        assert_eq!(node.ok(&["models", "add"]).await, "added lmstudio/m\nadded vllm/m\n");
    }
}

//! `gateway.ollama`: the port that needs no key.

use reqwest::{Client, RequestBuilder};
use serde_json::json;

use super::{reply, said};
use crate::support::{
    assert_holds,
    model::ModelServer,
    node::{Node, free_port},
    until,
};

async fn is_open(port: u16) -> bool {
    tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
}

#[tokio::test]
async fn it_acts_as_its_key_keeps_the_guards_and_follows_the_config() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    let port = free_port();
    let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = |path: &str| format!("http://127.0.0.1:{port}{path}");
    let chat = || http.post(url("/api/chat")).json(&said("lab/m:latest", "hi"));
    let status = async |request: RequestBuilder| reply(request).await.0;
    node.ok(&["config", "set", "gateway.ollama.port", &port.to_string()]).await;
    assert!(!is_open(port).await);
    node.ok(&["config", "set", "gateway.ollama.key", "apps"]).await;
    until("the port opens", async || is_open(port).await).await;
    assert_holds(&reply(chat()).await.1.to_string(), &["hansa key create apps"]);

    node.key(&["apps"]).await;
    assert_holds(
        &chat().send().await.unwrap().text().await.unwrap(),
        &["echo: hi", "\"done\":true"],
    );
    assert_eq!(node.json(&["tasks", "list"]).await[0]["key"], "apps");
    assert_eq!(http.get(url("/")).send().await.unwrap().text().await.unwrap(), "Ollama is running");
    assert_eq!(status(http.get(url("/v1/models"))).await, 200);
    assert_eq!(status(chat().header("host", "evil.example")).await, 403);
    assert_eq!(status(chat().header("origin", "https://evil.example")).await, 403);
    assert_eq!(status(chat().json(&said("agent:main", "hi"))).await, 403);
    for path in ["/api/status", "/api/keys", "/metrics", "/login", "/v1/../api/status"] {
        assert_eq!(status(http.get(url(path)).bearer_auth(node.token())).await, 404, "{path}");
    }
    assert_eq!(status(node.bare(reqwest::Method::GET, "/ollama/api/tags")).await, 401);

    let taken = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let other = taken.local_addr().unwrap().port();
    node.ok(&["config", "set", "gateway.ollama.port", &other.to_string()]).await;
    let problems = async || node.json(&["status"]).await["problems"].clone();
    until("the first port closes", async || !is_open(port).await && problems().await != json!([]))
        .await;
    assert_holds(&problems().await.to_string(), &["gateway.ollama", "in use"]);
}

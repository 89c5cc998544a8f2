//! What a user adds to their owner's host: memory, threads, and time on each call.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    megabytes,
    support::{model::ModelServer, node::Node},
};

const USERS: u64 = 10;
const CALLS: usize = 1000;

/// Adds a user, and returns an API key of theirs.
async fn add(node: &Node, name: &str) -> String {
    let link = node.ok(&["user", "add", name]).await;
    let code = link.trim().rsplit('.').next();
    let typed = json!({ "name": name, "password": "three plain words", "code": code });
    let post = |path| node.bare(Method::POST, path).json(&typed).send();
    post("/login/invitation").await.unwrap();
    let login = post("/login/password").await.unwrap();
    let cookie = login.headers()["set-cookie"].clone();
    let proof = login.json::<Value>().await.unwrap()["proof"].take();
    let request =
        node.bare(Method::POST, "/api/keys").json(&json!({ "name": "bench", "rate": 1_000_000 }));
    let request = request.header("cookie", cookie).header("x-hansa-proof", proof.as_str().unwrap());
    request.send().await.unwrap().json::<Value>().await.unwrap()["key"].as_str().unwrap().into()
}

async fn median_call(node: &Node, key: &str) -> Duration {
    let body = json!({ "model": "lab/m", "messages": [{ "role": "user", "content": "hello" }], "stream": true });
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let start = Instant::now();
        let call = node.bare(Method::POST, "/v1/chat/completions").bearer_auth(key).json(&body);
        assert!(call.send().await.unwrap().text().await.unwrap().contains("\"stop\""));
        times.push(start.elapsed());
    }
    times.sort();
    times[CALLS / 2]
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let mut node = Node::start("home", model.config()).await;
    let owners = node.key(&["bench", "--rate", "1000000"]).await;
    let idle = |node: &Node| (megabytes(node.memory("RssAnon")), node.memory("Threads") / 1024);
    println!("no users: own memory and threads {:?}", idle(&node));
    println!("the owner's call: {:.2?}", median_call(&node, &owners).await);
    let mut key = String::new();
    for number in 0..USERS {
        key = add(&node, &format!("user{number}")).await;
    }
    node.while_stopped(|_| Ok(())).await;
    println!("{USERS} users: own memory and threads {:?}", idle(&node));
    println!("the owner's call: {:.2?}", median_call(&node, &owners).await);
    println!("a user's call: {:.2?}", median_call(&node, &key).await);
}

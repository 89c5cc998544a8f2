//! Which models a user has, and what they may spend.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Browser, home_server, refused};
use crate::support::{
    assert_has, assert_holds, books_agree, each,
    model::{COST, ModelServer},
    pair, providers, until,
};

fn short(model: &str) -> Value {
    json!({ "text": "hi", "model": model, "max_tokens": 5 })
}

#[tokio::test]
async fn a_user_thinks_on_a_peers_model_within_a_budget_that_outlasts_a_restart() {
    let model = ModelServer::start().await;
    let (gpu, mut node) = pair(&model).await;
    let ann = Browser::of_new(&node, "ann", &["--credits", "0.01", "--tools", ""]).await;
    // The longest answer would cost more than all of it.
    let answer = ann.post(&node, "/api/tasks", json!({ "text": "hi", "model": "lab/m@gpu" })).await;
    assert_has(
        &answer,
        json!({ "/text": "echo: hi", "/model": "lab/m", "/ran_on": "gpu", "/cost_micro": COST }),
    );
    assert_has(
        &ann.get(&node, "/api/usage").await[0],
        json!({ "/ran_on": "gpu", "/cost_micro": COST }),
    );
    let capped = json!({ "text": "hi", "max_cost_micro": 1 });
    assert_holds(&ann.post(&node, "/api/tasks", capped).await.to_string(), &["the task's limit"]);

    let answers = join_all((0..400).map(|_| ann.post(&node, "/api/tasks", short("lab/m")))).await;
    assert!(answers.iter().any(|it| {
        it["error"].as_str().is_some_and(|why| why.contains("your daily budget is 0.01 FC"))
    }));
    let spent = COST * (1 + answers.iter().filter(|it| it["status"] == "done").count() as u64);
    assert!(spent > COST && spent <= 10_000, "{spent}");
    // To the peer it is one host with one account.
    assert_eq!(books_agree(&node, &gpu).await, (spent, 0));
    assert!(!gpu.ok(&["tasks", "list", "--json"]).await.contains("ann\""));

    node.while_stopped(|_| Ok(())).await;
    assert_eq!(node.json(&["user", "list"]).await[0]["spent_micro"], spent);
    node.ok(&["user", "set", "ann", "--credits", "0"]).await;
    assert_eq!(ann.post(&node, "/api/tasks", short("lab/m")).await["error_kind"], "over-limit");
    assert_eq!(node.ok(&["ask", "hi"]).await.trim(), "echo: hi");
}

#[tokio::test]
async fn a_paid_model_needs_a_budget_in_money() {
    let model = ModelServer::start().await;
    let cost = json!({ "input": 1, "output": 1000 });
    let node = home_server(
        &model,
        json!({ "models": { "lab": { "models": { "paid": { "cost": cost } } } } }),
    )
    .await;
    let ann = Browser::of_new(&node, "ann", &["--tools", ""]).await;
    assert_eq!(ann.ask(&node, "hi").await["model"], "lab/m");
    let ask = async || ann.post(&node, "/api/tasks", short("lab/paid")).await;
    assert_eq!(each(&ann.get(&node, "/api/models").await, "name"), json!(["lab/m"]));
    node.ok(&["user", "set", "ann", "--money", "$0.012"]).await;
    assert_eq!(
        each(&json!([ask().await, ask().await, ask().await]), "status"),
        json!(["done", "done", "failed"])
    );
    assert_holds(&ask().await.to_string(), &["your daily budget in money is $0.012"]);
    assert_eq!(ann.get(&node, "/api/me").await["user"]["money_spent_micro"], 10_020);
    let (_, totals) = super::reply(node.api(Method::GET, "/api/usage/totals")).await;
    assert_eq!(totals["money_micro"], 10_020);
}

#[tokio::test]
async fn a_user_has_only_the_models_and_peers_that_the_owner_gives() {
    let (node, mut peers) = providers(2, 4).await;
    node.fails(&["user", "add", "ann", "--peers", "nobody"], "nobody").await;
    let ann = Browser::of_new(&node, "ann", &["--peers", "gpu-2"]).await;
    assert_eq!(each(&ann.get(&node, "/api/models").await, "host"), json!(["gpu-2"]));
    for _ in 0..4 {
        assert_eq!(ann.ask(&node, "hi").await["ran_on"], "gpu-2");
    }
    let ask = |task: Value| ann.request(&node, Method::POST, "/api/tasks").json(&task);
    refused(ask(short("lab/m@gpu-1")), 404, "no model lab/m@gpu-1; your models are lab/m").await;
    refused(ask(json!({ "text": "hi", "peer": "gpu-1" })), 409, "only the owner").await;
    assert_eq!(peers[0].0.calls(), 0);

    node.ok(&["user", "set", "ann", "--peers", "*"]).await;
    peers[1].1.stop().await;
    assert_eq!(ann.ask(&node, "hi").await["ran_on"], "gpu-1");
    peers[0].1.ok(&["unshare", "model", "lab/m"]).await;
    until("the offer goes", async || {
        ann.get(&node, "/api/models").await.as_array().unwrap().len() == 1
    })
    .await;
    node.ok(&["user", "set", "ann", "--models", "other/*"]).await;
    refused(ask(json!({ "text": "hi" })), 404, "the owner has given you no model").await;
}

#[tokio::test]
async fn a_users_memory_reaches_a_peers_model_only_if_they_allow_it() {
    let model = ModelServer::start().await;
    let (_gpu, node) = pair(&model).await;
    node.ok(&["config", "set", "memory.embed.provider", "none"]).await;
    let ann = Browser::of_new(&node, "ann", &[]).await;
    ann.post(&node, "/api/memory", json!({ "content": "the walrus is called zanzibar" })).await;
    let search = async || ann.tool(&node, "memory_search", json!({ "query": "walrus" })).await;
    assert!(
        !search().await.contains("zanzibar")
            && !model.last_request().to_string().contains("zanzibar")
    );
    ann.configure(&node, json!({ "memory": { "toPeerModels": true } })).await;
    assert_holds(&search().await, &["zanzibar"]);
}

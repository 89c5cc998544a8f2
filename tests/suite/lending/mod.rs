//! What makes it safe to leave sharing on: models that follow their servers, pauses, money and raises.

mod adding;
mod bedrock;
mod following;
#[cfg(target_os = "linux")]
mod machine;
mod money;
mod names;
mod pausing;
mod raises;

use serde_json::{Value, json};

use crate::support::{merged, model::ModelServer, node::Node, until};

/// A founder `gpu` with this config, which shares these models, and a member that has seen that.
pub(crate) async fn lending(config: Value, models: &[&str]) -> (Node, Node) {
    lend(Node::start("gpu", config).await, models).await
}

async fn lend(gpu: Node, models: &[&str]) -> (Node, Node) {
    gpu.ok(&["federation", "create", "friends"]).await;
    for model in models {
        gpu.ok(&["share", "model", model]).await;
    }
    let laptop = Node::start("laptop", json!({})).await;
    laptop.join(&gpu).await;
    laptop.sees_online("gpu", true).await;
    (gpu, laptop)
}

/// The group `name`, with the scripted model `m` and this entry.
fn group(server: &ModelServer, name: &str, entry: Value) -> Value {
    let group =
        merged(server.config()["models"]["lab"].clone(), json!({ "models": { "m": entry } }));
    json!({ "models": { name: group } })
}

/// Waits until `node` sees exactly these offers of `gpu`.
pub(crate) async fn sees_offers(node: &Node, offers: Value) {
    until(&format!("gpu offers {offers}"), async || node.peer("gpu").await["offers"] == offers)
        .await;
}

/// The host and the model that answered a task.
async fn answered_by(node: &Node, task: Value) -> String {
    let report = node.ask(merged(json!({ "text": "hello" }), task)).await;
    assert_eq!(report["status"], "done", "{report}");
    format!("{}@{}", report["model"].as_str().unwrap(), report["ran_on"].as_str().unwrap())
}

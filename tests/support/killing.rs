//! Two hosts that serve each other under load, and are killed at random moments.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    books_agree,
    model::{COST, ModelServer},
    node::Node,
    pair, until,
};

const CALLERS: usize = 4;

/// Keeps asking `peer` until the host is gone, and notes the tasks that were answered.
async fn call(request: reqwest::RequestBuilder, answered: Arc<Mutex<BTreeSet<String>>>) {
    while let Ok(reply) = request.try_clone().unwrap().send().await {
        let task: Value = reply.json().await.unwrap_or_default();
        if task["status"] == "done" {
            answered.lock().insert(task["task_id"].as_str().unwrap().into());
        }
    }
}

async fn tasks(node: &Node, status: &str) -> BTreeSet<String> {
    let tasks = node.json(&["tasks", "list", "--limit", "100000"]).await;
    let own = tasks.as_array().unwrap().iter().filter(|task| task["client"].is_null());
    let wanted = own.filter(|task| task["status"] == status);
    wanted.map(|task| task["task_id"].as_str().unwrap().into()).collect()
}

/// Returns how many tasks were paid for. Afterwards the books agree, every answer that a caller
/// got is paid for once, and nothing else is.
pub(crate) async fn survive(kills: u32) -> usize {
    let model = ModelServer::start().await;
    let mut nodes: [Node; 2] = pair(&model).await.into();
    nodes[1].ok(&["config", "set", "models", &model.config()["models"].to_string()]).await;
    nodes[1].ok(&["share", "model", "lab/m"]).await;
    nodes[0].sees("laptop", "model:lab/m").await;

    let (answered, mut callers) = (Arc::<Mutex<BTreeSet<_>>>::default(), JoinSet::new());
    let mut load = |node: &Node, peer: &str| {
        let task = json!({ "text": "long 2 10", "peer": peer });
        for _ in 0..CALLERS {
            callers.spawn(call(node.api(Method::POST, "/api/tasks").json(&task), answered.clone()));
        }
    };
    (0..2).for_each(|host| load(&nodes[host], &nodes[1 - host].name));
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..kills {
        // One kill in four may land while the last victim is still comparing its books.
        let calls = model.calls() + if random.random_ratio(1, 4) { 0 } else { 4 * CALLERS };
        until("the load is under way", async || model.calls() >= calls).await;
        tokio::time::sleep(Duration::from_micros(random.random_range(0..60_000))).await;
        let victim = random.random_range(0..2);
        nodes[victim].kill().await;
        nodes[victim].boot().await;
        load(&nodes[victim], &nodes[1 - victim].name);
    }
    callers.shutdown().await;

    for node in &nodes {
        until("no task is running", async || tasks(node, "running").await.is_empty()).await;
    }
    let totals: [u64; 2] = books_agree(&nodes[0], &nodes[1]).await.into();
    let mut paid_for = BTreeSet::new();
    for (node, total) in nodes.iter().zip(totals) {
        let entries = node.json(&["ledger", "list", "--limit", "100000"]).await;
        let own = entries.as_array().unwrap().iter().filter(|entry| entry["author"] == *node.name);
        assert!(own.clone().all(|entry| entry["kind"] == "payment" || entry["kind"] == "receipt"));
        let payments = own.filter(|entry| entry["kind"] == "payment");
        let ids: BTreeSet<String> =
            payments.map(|e| e["task_id"].as_str().unwrap().into()).collect();
        // Stopping the callers cancels their last tasks, which cost only what was written.
        let (done, cancelled) = (tasks(node, "done").await, tasks(node, "cancelled").await);
        assert!(done.is_subset(&ids) && ids.difference(&done).all(|id| cancelled.contains(id)));
        assert!(total >= done.len() as u64 * COST);
        paid_for.extend(ids);
    }
    assert!(!answered.lock().is_empty() && answered.lock().is_subset(&paid_for));
    paid_for.len()
}

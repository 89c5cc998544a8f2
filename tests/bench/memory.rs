//! Search among 10,000 and 100,000 entries, with an instant embedding model.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    megabytes,
    support::{merged, model::ModelServer, node::Node},
};

const SEARCHES: usize = 200;

/// Words from 20,000, the n-th about 1/n as common as the first, as in English without its 20
/// commonest, which a search leaves out.
fn words(count: usize, random: &mut StdRng) -> String {
    (0..count).map(|_| format!("w{:.0} ", 20.0 * 1000_f64.powf(random.random()))).collect()
}

pub(crate) async fn run() {
    let (model, mut random, mut held) = (ModelServer::start().await, StdRng::seed_from_u64(1), 0);
    let memory = json!({ "maxEntries": 100_000, "embed": { "provider": "lab", "model": "m" } });
    let node = Node::start("desk", merged(model.config(), json!({ "memory": memory }))).await;
    let post = async |path: &str, body: Value| {
        let reply = node.api(Method::POST, path).json(&body).send().await.unwrap();
        reply.error_for_status().unwrap().json::<Value>().await.unwrap()
    };
    for size in [10_000, 100_000] {
        for _ in (std::mem::replace(&mut held, size)..size).step_by(1000) {
            let entries: Value =
                (0..1000).map(|_| json!({ "content": words(25, &mut random) })).collect();
            post("/api/memory/import", json!({ "entries": entries })).await;
        }
        while node.json(&["memory", "status"]).await["unembedded"] != 0 {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let mut times = Vec::new();
        for _ in 0..SEARCHES {
            let (search, start) = (json!({ "query": words(5, &mut random) }), Instant::now());
            assert_eq!(
                post("/api/memory/search", search).await["hits"].as_array().unwrap().len(),
                10
            );
            times.push(start.elapsed());
        }
        let first = times[0];
        times.sort();
        let (median, slow, memory) =
            (times[SEARCHES / 2], times[SEARCHES * 95 / 100], megabytes(node.memory("VmRSS")));
        println!(
            "a search of {size} entries: {median:.1?} (95th percentile {slow:.1?}, first {first:.0?}), memory {memory}"
        );
    }
}

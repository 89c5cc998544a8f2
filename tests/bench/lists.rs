//! The first and a deep page of each list, among 10,000 and 100,000 rows.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    forger::Forger,
    support::{
        history::{History, RARE},
        model::ModelServer,
        node::Node,
    },
};

const TIMES: usize = 21;
const PAGE: u32 = 50;

async fn median<T>(call: impl AsyncFn() -> T) -> Duration {
    let mut times = Vec::new();
    for _ in 0..TIMES {
        let start = Instant::now();
        call().await;
        times.push(start.elapsed());
    }
    times.sort();
    times[TIMES / 2]
}

fn print(list: &str, first: Duration, deep: Duration) {
    println!("  {list:<44} first {first:>8.1?}, deep {deep:>8.1?}");
}

/// The deep page follows the first `depth` rows.
async fn time(history: &History, list: &str, depth: u32) {
    let (_, cursor) = history.page(&format!("/api/{list}&limit={depth}")).await;
    let first = format!("/api/{list}&limit={PAGE}");
    let deep = cursor.map_or(first.clone(), |cursor| format!("{first}&before={cursor}"));
    let first = median(async || history.page(&first).await).await;
    print(list.trim_end_matches('?'), first, median(async || history.page(&deep).await).await);
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let mut history = History::start(&model).await;
    let mut desk = Node::start("desk", json!({})).await;
    desk.join(&history.host).await;
    let mut forger = Forger::new(&history.host, &desk, 365).await;
    desk.stop().await;
    history.laptop.stop().await;
    let mut held = 0;
    for size in [10_000, 100_000] {
        history.host.stop().await;
        history.fill(held + 1..=size);
        forger.grow(&history.host, u64::from(size - held) / 2);
        held = size;
        history.host.boot().await;
        println!("{size} rows in each table");
        let depth = size / 10 * 9;
        for list in [
            "tasks?",
            "sessions?",
            "session?name=long",
            "audit?",
            "runs?",
            "memory?",
            "ledger?",
            "ledger?peer=desk",
            "usage?days=2000",
        ] {
            time(&history, list, depth).await;
        }
        // These filters pass only the oldest rows.
        let (oldest, _) = history.page(&format!("/api/ledger?before={RARE}&limit=1")).await;
        let early = format!("ledger?until={}", oldest[0]["at"].as_str().unwrap());
        for list in [
            "session?name=short-1",
            "audit?peer=laptop",
            "runs?trigger=schedule:rare",
            "memory?partition=rare",
            "ledger?peer=laptop",
            &early,
        ] {
            time(&history, list, RARE / 2).await;
        }
        let a2a = async |params| median(async || history.a2a_page(&params).await).await;
        let deep = json!({ "pageToken": format!("a{:023x}", size - depth) });
        print("ListTasks", a2a(json!({})).await, a2a(deep).await);
        let deep = json!({ "contextId": "rare", "pageToken": format!("a{:023x}", RARE / 2) });
        print("ListTasks of a context", a2a(json!({ "contextId": "rare" })).await, a2a(deep).await);
        let batch = async |after: u32| {
            let path = format!("{}?after={after}", history.batch_rows);
            median(async || history.page(&path).await).await
        };
        print("a batch's rows", batch(0).await, batch(depth).await);
    }
}

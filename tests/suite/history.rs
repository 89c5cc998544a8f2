//! Each answer is stored once, and a task can be deleted from every place that holds its text.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    agents::desk,
    support::{
        agent_pair, assert_holds, books_agree, each,
        model::{COST, ModelServer, calls},
        node::Node,
        pair, until,
    },
};

const MARKER: &str = "zanzibar";

/// The bytes of the database that are in use.
fn stored_bytes(node: &Node) -> u64 {
    let db = rusqlite::Connection::open(node.path("hansa.db")).unwrap();
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.query_row(sql, [], |row| row.get(0)).unwrap()
}

fn files(node: &Node) -> Vec<u8> {
    ["hansa.db", "hansa.db-wal"]
        .iter()
        .flat_map(|file| fs::read(node.path(file)).unwrap_or_default())
        .collect()
}

fn holds_marker(node: &Node) -> bool {
    files(node).windows(MARKER.len()).any(|bytes| bytes == MARKER.as_bytes())
}

fn id(task: &Value) -> &str {
    task["task_id"].as_str().unwrap()
}

#[tokio::test]
async fn a_paid_answer_is_stored_once_and_outlasts_its_session() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    client.sees("gpu", "model:lab/m").await;
    let prompt = "long 40 0";
    let answer = "aé€😀".repeat(4000);
    let call = json!({ "model": "lab/m", "messages": [{ "role": "user", "content": prompt }] });
    let before = stored_bytes(&client);
    for _ in 0..10 {
        let reply =
            client.api(Method::POST, "/v1/chat/completions").json(&call).send().await.unwrap();
        assert!(reply.status().is_success());
    }
    let each_call = (stored_bytes(&client) - before) / 10;
    assert!((40_000..50_000).contains(&each_call), "{each_call}");
    let call = client.json(&["tasks", "list"]).await[0].clone();
    assert_eq!(client.json(&["tasks", "show", id(&call)]).await["text"], answer);

    for agent in ["main", "main@gpu"] {
        let before = stored_bytes(&client);
        let task = client.ask(json!({ "text": prompt, "agent": agent, "session": "s" })).await;
        let added = stored_bytes(&client) - before;
        assert!((36_000..60_000).contains(&added), "{agent}: {added}");
        for _ in 0..2 {
            let shown = client.json(&["tasks", "show", id(&task)]).await;
            assert!(shown["text"] == answer && shown["prompt"] == prompt, "{agent}");
            client.run(&["sessions", "clear", "s"]).await;
        }
        assert_eq!(client.json(&["sessions", "list"]).await, json!([]));
    }
}

#[tokio::test]
async fn a_deleted_task_leaves_no_text_frees_its_space_and_keeps_the_books() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let kept = client.ask(json!({ "text": "hello", "session": "s" })).await;
    // The first deletion writes the whole file anew, and later ones do not.
    for round in 1..=2 {
        let write = json!([[["write_file", { "path": "a", "content": MARKER.repeat(20_000) }]]]);
        let task = client.ask(json!({ "text": calls(write), "session": "t" })).await;
        let short = client.ask(json!({ "text": MARKER, "session": "s" })).await;
        assert!(holds_marker(&client));
        let size = files(&client).len();
        assert_eq!(
            client.ok(&["tasks", "delete", &format!("{:.8}", id(&task))]).await,
            "deleted 1 task\n"
        );
        client.ok(&["tasks", "delete", id(&short)]).await;
        client.fails(&["tasks", "show", id(&short)], "deleted").await;
        provider.fails(&["tasks", "delete", id(&short)], "no prompt or answer").await;
        assert!(!holds_marker(&client), "round {round}");
        assert!(files(&client).len() + 400_000 < size, "round {round}");
    }
    assert_eq!(each(&client.json(&["tasks", "list"]).await, "task_id"), json!([id(&kept)]));
    assert_eq!(
        each(&client.json(&["sessions", "show", "s"]).await, "content"),
        json!(["hello", "echo: hello"])
    );
    let audit = client.json(&["audit"]).await;
    assert_eq!((&audit[0]["tool"], &audit[0]["arguments"]), (&json!("write_file"), &json!("")));
    let (paid, _) = books_agree(&client, &provider).await;
    assert!(paid >= 7 * COST);
    client.ok(&["ledger", "verify"]).await;
    client.ok(&["ask", "--session", "s", "again"]).await;
}

#[tokio::test]
async fn deleting_by_date_reaches_runs_batches_summaries_and_served_tasks_but_nothing_in_use() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    client.ok(&["ask", MARKER]).await;
    provider.ok(&["ask", "--session", "s", MARKER]).await;
    let compact = provider.api(Method::POST, "/api/session/compact");
    assert!(
        compact
            .json(&json!({ "text": "", "session": "s" }))
            .send()
            .await
            .unwrap()
            .status()
            .is_success()
    );
    provider.put("flow.yaml", format!("steps: [{{id: a, prompt: {MARKER}}}]"));
    provider.put("rows.txt", MARKER);
    provider.ok(&["workflow", "run", provider.path("flow.yaml").to_str().unwrap()]).await;
    provider.ok(&["batch", provider.path("rows.txt").to_str().unwrap()]).await;
    let earlier = provider.ask(json!({ "text": "hello", "session": "busy" })).await;
    let held = tokio::spawn(provider.ask(json!({ "text": "hold", "session": "busy" })));
    model.holds(1).await;

    let running = provider.json(&["tasks", "list"]).await[0].clone();
    provider.fails(&["tasks", "delete", id(&running)], "still running").await;
    provider.fails(&["tasks", "delete", id(&earlier)], "under way").await;
    let none = provider.json(&["tasks", "delete", "--before", "2020-01-01"]).await;
    assert_eq!(none, json!({ "tasks": 0, "in_use": 0 }));
    let all = provider.json(&["tasks", "delete", "--before", "2999-01-01"]).await;
    assert_eq!(all, json!({ "tasks": 4, "in_use": 2 }));
    assert!(!holds_marker(&provider));
    model.release();
    assert_eq!(held.await.unwrap()["status"], "done");
    assert_eq!(provider.json(&["workflow", "list"]).await[0]["status"], "done");
    assert_holds(
        &provider.ok(&["batch", provider.path("rows.txt").to_str().unwrap()]).await,
        &[MARKER],
    );
}

#[tokio::test]
async fn a_key_does_not_get_its_budget_back() {
    let (_provider, mut client) = pair(&ModelServer::start().await).await;
    let key = client.key(&["editor"]).await;
    let call = json!({ "model": "lab/m", "messages": [{ "role": "user", "content": "hi" }] });
    client
        .bare(Method::POST, "/v1/chat/completions")
        .bearer_auth(key)
        .json(&call)
        .send()
        .await
        .unwrap();
    client.ok(&["tasks", "delete", "--before", "2999-01-01"]).await;
    client.while_stopped(|_| Ok(())).await;
    assert_eq!(client.json(&["tasks", "list"]).await, json!([]));
    assert_eq!(client.json(&["key", "list"]).await[0]["spent_micro"], COST);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn old_tasks_go_only_once_keep_days_is_set() {
    use crate::wrong_clock;

    let (_model, mut node) = desk(json!({})).await;
    wrong_clock::install(&mut node);
    for (days_ago, prompt) in [(10, MARKER), (2, "recent"), (0, "today")] {
        node.stop().await;
        wrong_clock::shift(&node, -24 * days_ago);
        node.boot().await;
        node.ok(&["ask", prompt]).await;
    }
    let prompts = async || each(&node.json(&["tasks", "list"]).await, "prompt");
    assert_eq!(prompts().await, json!(["today", "recent", MARKER]));
    node.ok(&["config", "set", "history.keepDays", "3"]).await;
    until("the oldest is gone", async || !holds_marker(&node)).await;
    assert_eq!(prompts().await, json!(["today", "recent"]));

    node.stop().await;
    wrong_clock::shift(&node, 400 * 24);
    node.boot().await;
    until("it is applied", async || node.ok(&["logs"]).await.contains("days_behind=399")).await;
    assert_eq!(each(&node.json(&["tasks", "list"]).await, "prompt"), json!(["today", "recent"]));
}

#[tokio::test]
async fn a_task_whose_order_may_still_bring_text_is_in_use() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    let held = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    provider.kill().await;
    let task = client.json(&["tasks", "list"]).await[0].clone();
    client.ok(&["tasks", "cancel", id(&task)]).await;
    held.await.unwrap();
    client.fails(&["tasks", "delete", id(&task)], "an order that is under way").await;
    provider.boot().await;
    until("the order has closed", async || {
        client.run(&["tasks", "delete", id(&task)]).await.status.success()
    })
    .await;
}

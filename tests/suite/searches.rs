//! Searching the lists, and hearing that they have changed.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    gateway::{read_until, reply},
    support::{
        each,
        model::{COST, ModelServer},
        node::Node,
        pair, until,
    },
};

async fn found(node: &Node, query: &str) -> Value {
    let (status, tasks) = reply(node.api(Method::GET, &format!("/api/tasks?{query}"))).await;
    assert_eq!(status, 200, "{query}: {tasks}");
    each(&tasks, "task_id")
}

async fn id_of(node: &Node, text: &str) -> String {
    node.ask(json!({ "text": text })).await["task_id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_task_is_found_by_its_words_names_and_status_on_both_sides() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let long = id_of(&client, &format!("{} Öresund 渡轮时间表", "far ".repeat(200))).await;
    let cut = id_of(&client, "cut").await;
    let held = client.json(&["ask", "--detach", "hold"]).await["task_id"].clone();
    model.holds(1).await;
    for (query, expected) in [
        ("find=öRES+far", json!([long])),
        ("find=时间", json!([long])),
        ("find=fa", json!([])),
        ("find=€", json!([])),
        ("find=öresund+cut", json!([])),
        (&format!("find={long:.10}"), json!([long])),
        ("find=gpu&status=done", json!([long])),
        ("find=%22far%22*+(NOT", json!([])),
        ("status=failed", json!([cut])),
        ("status=running", json!([held])),
        ("find=hold&status=running", json!([held])),
    ] {
        assert_eq!(found(&client, query).await, expected, "{query}");
    }
    assert_eq!(found(&provider, "find=laptop&status=failed").await, json!([cut]));
    assert_eq!(found(&provider, "status=running").await, json!([held]));

    model.release();
    client.ok(&["tasks", "wait", held.as_str().unwrap()]).await;
    assert_eq!(found(&client, "find=second+half&status=done").await, json!([held]));
    assert_eq!(found(&provider, "find=laptop&status=done").await, json!([held, long]));
    assert_eq!(found(&provider, "find=öresund").await, json!([]));
    let too_long = format!("/api/tasks?find={}", "a".repeat(201));
    assert_eq!(reply(client.api(Method::GET, &too_long)).await.0, 400);
}

#[tokio::test]
async fn an_answer_that_comes_after_its_task_was_given_up_is_found() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    let held = client.json(&["ask", "--detach", "hold"]).await["task_id"].clone();
    model.holds(1).await;
    client.kill().await;
    let give_up = "UPDATE tasks SET running = 0, report = json_set(report, '$.status', 'failed')";
    rusqlite::Connection::open(client.path("hansa.db")).unwrap().execute(give_up, []).unwrap();
    client.boot().await;
    assert_eq!(found(&client, "status=failed").await, json!([held]));
    model.release();
    until("it is paid for", async || provider.account("laptop").await["received_micro"] == COST)
        .await;
    assert_eq!(found(&client, "find=second+half&status=done").await, json!([held]));
}

#[tokio::test]
async fn a_deleted_task_leaves_no_word_and_the_next_in_its_row_is_found() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    id_of(&node, "stays").await;
    // So many words that the index is written anew in several steps.
    let words = Vec::from_iter((0..200_000).map(|number| format!("w{:x}", number * 7919)));
    node.ask(json!({ "text": "hi", "session": "long" })).await;
    let long = "UPDATE tasks SET long_texts = json_object('prompt', ?) WHERE session = 'long'";
    rusqlite::Connection::open(node.path("hansa.db"))
        .unwrap()
        .execute(long, [words.join(" ")])
        .unwrap();
    let gone = id_of(&node, "zanzibar").await;
    assert_eq!(found(&node, "find=zanzibar").await, json!([gone]));
    node.ok(&["tasks", "delete", &gone]).await;
    let file = std::fs::read(node.path("hansa.db")).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("anzibar"));
    let next = id_of(&node, "madagascar").await;
    assert_eq!(found(&node, "find=madagascar").await, json!([next]));
    assert_eq!(found(&node, "find=zanzibar").await, json!([]));
}

#[tokio::test]
async fn each_change_is_told_by_its_topic_and_the_stream_ends_with_the_host() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    let mut topics = provider.api(Method::GET, "/api/topics").send().await.unwrap();
    for (command, topic) in [
        (&["key", "create", "editor"][..], "keys"),
        (&["schedule", "add", "news", "--cron", "0 8 29 2 *", "Any news?"], "runs"),
        (&["trust", "laptop", "safe"], "peers"),
        (&["ask", "hi"], "sessions"),
        (&["reload"], "config"),
    ] {
        provider.ok(command).await;
        read_until(&mut topics, topic).await;
    }
    client.ok(&["ask", "hi"]).await;
    read_until(&mut topics, "ledger").await;
    provider.stop().await;
    topics.text().await.unwrap();
}

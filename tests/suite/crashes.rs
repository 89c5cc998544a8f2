//! `kill -9` and damage: the books come out the same on both sides.

use std::{
    fs,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::json;

use crate::support::{
    books_agree, killing,
    model::{COST, ModelServer},
    node::Node,
    pair, until,
};

/// Starts a task whose caller may be cut off.
fn fire(node: &Node, task: &serde_json::Value) -> tokio::task::JoinHandle<()> {
    let request = node.api(Method::POST, "/api/tasks").json(task);
    tokio::spawn(async { drop(request.send().await) })
}

async fn newest_task(node: &Node) -> serde_json::Value {
    node.json(&["tasks", "list"]).await[0].clone()
}

#[tokio::test]
async fn a_killed_client_collects_the_result_pays_once_and_keeps_the_turn() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    fire(&client, &json!({ "text": "hold", "session": "s" }));
    model.holds(1).await;
    client.kill().await;
    model.release();
    until("the provider has the result", async || newest_task(&provider).await["status"] == "done")
        .await;
    let stored =
        [provider.path("hansa.db"), provider.path("hansa.db-wal")].map(|f| fs::read(f).unwrap());
    assert!(!stored.concat().windows(11).any(|part| part == b"second half"), "it is kept sealed");

    client.boot().await;
    until("the task is done", async || newest_task(&client).await["status"] == "done").await;
    assert_eq!(newest_task(&client).await["text"], "first half, second half");
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
    assert_eq!(model.calls(), 1);
    client.ok(&["ask", "next", "--session", "s"]).await;
    assert_eq!(model.last_conversation(), ["hold", "first half, second half", "next"]);
}

#[tokio::test]
async fn a_killed_provider_charges_nothing_and_does_not_run_the_task_again() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    client.ok(&["ask", "before"]).await;
    let asking = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    provider.kill().await;
    provider.boot().await;
    let task = asking.await.unwrap();
    assert!(task["error"].as_str().unwrap().contains("stopped while the task ran"), "{task}");
    assert_eq!(newest_task(&provider).await["status"], "interrupted");
    assert_eq!(model.calls(), 2);
    client.ok(&["ask", "after"]).await;
    assert_eq!(books_agree(&client, &provider).await, (2 * COST, 0));
}

#[tokio::test]
async fn the_books_agree_after_either_side_is_killed_under_load() {
    assert!(killing::survive(10).await > 0);
}

#[tokio::test]
async fn members_are_dialled_again_after_both_restart_and_a_damaged_peer_book_is_rebuilt() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    client.ok(&["ask", "hello"]).await;
    books_agree(&client, &provider).await;
    provider.stop().await;
    client.stop().await;
    client.boot().await;
    assert_eq!(client.peer("gpu").await["offers"], json!(["model:lab/m"]), "from the peer book");
    assert_eq!(client.settled_with(&provider).await, Some((COST, 0)));
    client.stop().await;

    for node in [&mut client, &mut provider] {
        for file in ["peers/conf", "peers/db"] {
            fs::write(node.path(file), [0xa5; 5000]).unwrap();
        }
        node.boot().await;
        assert!(node.path("peers.damaged").exists());
    }
    client.sees("gpu", "model:lab/m").await;
    client.ok(&["ask", "hello"]).await;
    assert_eq!(books_agree(&client, &provider).await, (2 * COST, 0));
}

#[tokio::test]
async fn a_member_killed_just_after_joining_meets_the_others_while_its_inviter_is_away() {
    // The kill usually comes before sled's flush. The second round makes sure of it.
    for loses_peer_book in [false, true] {
        let (mut inviter, other) = pair(&ModelServer::start().await).await;
        inviter.sees_online("laptop", true).await;
        let mut joiner = Node::start("joiner", json!({})).await;
        joiner.join(&inviter).await;
        joiner.sees_online("gpu", true).await;
        other.sees_online("joiner", true).await;
        joiner.kill().await;
        inviter.kill().await;
        if loses_peer_book {
            fs::remove_dir_all(joiner.path("peers")).unwrap();
        }
        joiner.boot().await;
        let started = Instant::now();
        joiner.sees_online("laptop", true).await;
        assert!(started.elapsed() < Duration::from_secs(5), "it took {:?}", started.elapsed());
        joiner.ok(&["credits", "give", "laptop", "1"]).await;
        assert_eq!(books_agree(&joiner, &other).await, (1_000_000, 0));
    }
}

#[tokio::test]
async fn verify_names_an_entry_that_was_altered_or_removed_on_disk() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for _ in 0..3 {
        client.ok(&["ask", "hello"]).await;
    }
    books_agree(&client, &provider).await;
    let altered =
        "UPDATE entries SET body = unhex(hex(body) || '00') WHERE seq = 2 AND kind = 'payment'";
    let removed = "DELETE FROM entries WHERE seq = 2 AND kind = 'receipt'";
    for (node, damage, fault) in [
        (&client, altered, "entry 2 from laptop to gpu: the body does not match its signed hash"),
        (&provider, removed, "entry 2 from gpu to laptop: it is number 3, where 2 comes next"),
    ] {
        let db = rusqlite::Connection::open(node.path("hansa.db")).unwrap();
        assert_eq!(db.execute(damage, []).unwrap(), 1);
        let output = node.run(&["ledger", "verify"]).await;
        assert_eq!(output.status.code(), Some(1));
        assert!(crate::support::node::text(&output.stdout).contains(fault), "{output:?}");
    }
}

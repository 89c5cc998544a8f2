//! The main job: a task runs on a peer, and both hosts keep the same books.

use futures::future::join_all;
use hansa_protocol::Hash;
use serde_json::{Value, json};

use crate::support::{
    books_agree, merged,
    model::{COST, ModelServer},
    node::{Node, free_port, text},
    pair, until,
};

const ALLOWANCE: u64 = 1_000_000_000;

#[tokio::test]
async fn a_host_with_no_model_is_answered_by_its_peer_and_pays_the_receipt() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let task = client.json(&["ask", "hello"]).await;
    let facts = ["status", "text", "ran_on", "cost_micro"].map(|field| task[field].clone());
    assert_eq!(json!(facts), json!(["done", "echo: hello", "gpu", COST]));

    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
    assert_eq!(client.json(&["credits"]).await["balance_micro"], ALLOWANCE - COST);
    assert_eq!(provider.json(&["credits"]).await["balance_micro"], ALLOWANCE + COST);
    let id = task["task_id"].as_str().unwrap();
    let entries = client.json(&["ledger", "show", id]).await;
    assert_eq!(provider.json(&["ledger", "show", &format!("{id:.8}")]).await, entries);
    assert_eq!(entries[0]["receipt"]["result_hash"], Hash::of("echo: hello").to_string());
    assert_eq!((&entries[1]["kind"], &entries[1]["author"]), (&json!("payment"), &json!("laptop")));
    assert_eq!(client.json(&["tasks", "show", id]).await, task);
    assert_eq!(provider.json(&["tasks", "show", id]).await["client"], "laptop");

    let said = text(&client.run(&["ask", "hello"]).await.stderr);
    assert!(said.contains("ran on gpu (lab/m)") && said.contains("cost 0.00003 FC"), "{said}");
}

#[tokio::test]
async fn a_third_host_sees_the_first_two_and_uses_both() {
    let model = ModelServer::start().await;
    let (first, second) = pair(&model).await;
    second.ok(&["config", "set", "models", &model.config()["models"].to_string()]).await;
    second.ok(&["share", "agent", "main", "--price", "2,10"]).await;
    // It speaks only TCP, where the others choose QUIC.
    let tcp =
        json!({ "federation": { "listen": [format!("/ip4/127.0.0.1/tcp/{}", free_port())] } });
    let third = Node::start("third", tcp).await;
    third.join(&first).await;
    third.sees("gpu", "model:lab/m").await;
    third.sees("laptop", "agent:main").await;
    second.sees_online("third", true).await;

    assert_eq!(third.json(&["ask", "a", "--model", "lab/m"]).await["ran_on"], "gpu");
    assert_eq!(third.json(&["ask", "b", "--peer", "lap"]).await["ran_on"], "laptop");
    assert_eq!(books_agree(&third, &first).await, (COST, 0));
    assert_eq!(books_agree(&third, &second).await, (2 * 10 + 10 * 5, 0));
}

#[tokio::test]
async fn a_shared_agent_keeps_each_peers_session_apart_from_its_owners() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.ok(&["share", "agent", "main", "--free"]).await;
    client.sees("gpu", "agent:main").await;
    provider.ok(&["ask", "private", "--session", "s"]).await;
    for words in ["one", "two"] {
        let task = client.json(&["ask", words, "--agent", "main@gpu", "--session", "s"]).await;
        assert_eq!(task["cost_micro"], 0);
    }
    assert_eq!(model.last_conversation(), ["one", "echo: one", "two"]);
    assert_eq!(books_agree(&client, &provider).await, (0, 0));
    let entries = client.json(&["ledger", "list"]).await;
    assert_eq!(entries.as_array().unwrap().len(), 4, "free work still has receipts");
}

#[tokio::test]
async fn nothing_is_offered_until_it_is_shared_or_after_it_is_unshared() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.fails(&["share", "model", "lab/typo"], "it has lab/m").await;
    client.fails(&["share", "agent", "main"], "has no model on this host").await;
    client.fails(&["ask", "hi", "--agent", "other"], "nor a peer has the agent other").await;
    provider.ok(&["unshare", "model", "lab/m"]).await;
    until("the offer goes", async || client.peer("gpu").await["offers"] == json!([])).await;
    client.fails(&["ask", "hi"], "no peer shares one").await;
    assert_eq!(model.calls(), 0);
}

#[tokio::test]
async fn two_hundred_turns_in_one_session() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for turn in 0..200 {
        let task = client.ask(json!({ "text": format!("turn {turn}"), "session": "long" })).await;
        assert_eq!(task["text"], format!("echo: turn {turn}"), "{task}");
    }
    assert_eq!(model.last_conversation().len(), 2 * 200 - 1);
    assert_eq!(books_agree(&client, &provider).await, (200 * COST, 0));
}

#[tokio::test]
async fn sixty_four_tasks_each_way_queue_for_slots_and_leave_equal_and_opposite_books() {
    let model = ModelServer::start().await;
    let (a, b) = pair(&model).await;
    b.ok(&["config", "set", "models", &model.config()["models"].to_string()]).await;
    b.ok(&["share", "model", "lab/m", "--price", "2,8"]).await;
    a.sees("laptop", "model:lab/m").await;

    let burst = |from: &Node, to: &str| {
        let tasks = (0..64).map(|_| from.ask(json!({ "text": "hold", "peer": to })));
        tokio::spawn(join_all(tasks.collect::<Vec<_>>()))
    };
    let bursts = [burst(&a, "laptop"), burst(&b, "gpu")];
    for node in [&a, &b] {
        let all_in_hand = async || {
            let tasks = node.json(&["tasks", "list", "--limit", "500"]).await;
            tasks.as_array().unwrap().len() == 128
        };
        until("all are placed and accepted", all_in_hand).await;
    }
    model.holds(2 * 16).await;
    assert_eq!(model.calls(), 2 * 16, "the rest wait for a slot");
    until("no slot is free", async || b.peer("gpu").await["link"]["free_slots"] == 0).await;
    model.release();
    let tasks: Vec<Value> = join_all(bursts).await.into_iter().flat_map(Result::unwrap).collect();
    assert!(tasks.iter().all(|task| task["text"] == "first half, second half"), "{tasks:?}");
    assert_eq!(books_agree(&a, &b).await, (64 * 2 * COST, 64 * COST));
}

#[tokio::test]
async fn large_requests_and_results_arrive_whole() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let task = client.ask(json!({ "text": "long 3000 0" })).await;
    assert!(task["text"] == "aé€😀".repeat(300_000), "{}", task["error"]);
    let task = client.ask(json!({ "text": "x".repeat(3_000_000) })).await;
    assert_eq!(task["status"], "done", "{}", task["error"]);
    assert_eq!(model.last_conversation()[0].len(), 3_000_000);
    let refused = client.ask(json!({ "text": "x".repeat(9_000_000) })).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("8 MiB"));
    assert_eq!(books_agree(&client, &provider).await, (2 * COST, 0));
}

#[tokio::test]
async fn limits_refuse_a_task_unrun_and_name_themselves() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    // Without tools, a request is short enough for these small caps.
    client.ok(&["config", "set", "agents", "[{ id: 'main', tools: { deny: ['*'] } }]"]).await;
    client.fails(&["ask", "hi", "--max-credits", "0.000001"], "does not cover the input").await;
    client.ok(&["config", "set", "federation.economy.spend.maxDaily", "0.01"]).await;
    client.fails(&["ask", "hi"], "spend.maxDaily is 0.01 FC").await;
    provider.ok(&["config", "set", "federation.economy.earn.maxDailyPerPeer", "0.001"]).await;
    client
        .fails(&["ask", "hi", "--max-credits", "0.002"], "earn.maxDailyPerPeer is 0.001 FC")
        .await;
    assert_eq!(model.calls(), 0);

    client.ok(&["ask", "hi", "--max-credits", "0.001"]).await;
    assert!(model.seen.lock().requests[0]["max_tokens"].as_u64().unwrap() < 250);
    client.fails(&["ask", "hi", "--max-credits", "0.001"], "of which 0.00003 FC is used").await;
}

#[tokio::test]
async fn ipv6_carries_a_task() {
    if std::net::UdpSocket::bind("[::1]:0").is_err() {
        return crate::support::lacks("IPv6 on loopback");
    }
    let model = ModelServer::start().await;
    let v6 = json!({ "federation": { "listen": ["/ip6/::1/udp/0/quic-v1"] } });
    let provider = Node::start("gpu", merged(model.config(), v6.clone())).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    let client = Node::start("laptop", v6).await;
    client.join(&provider).await;
    assert_eq!(client.json(&["ask", "hello"]).await["ran_on"], "gpu");
    assert!(client.peer("gpu").await["link"]["address"].as_str().unwrap().starts_with("/ip6/::1/"));
}

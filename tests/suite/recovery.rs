//! Old copies, lost stores, twins, forks and full disks.

use std::fs;

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::{Node, text},
    pair, until,
};

fn copy(node: &Node, from: &str, to: &str) -> std::io::Result<()> {
    fs::copy(node.path(from), node.path(to)).map(drop)
}

async fn ask(client: &Node, tasks: u64) {
    for _ in 0..tasks {
        client.sees_online("gpu", true).await;
        client.ok(&["ask", "hello"]).await;
    }
}

#[tokio::test]
async fn a_host_restored_from_an_old_copy_fetches_what_it_lost_and_goes_on() {
    let model = ModelServer::start().await;
    let mut nodes: [Node; 2] = pair(&model).await.into();
    for (restored, tasks) in [(0, 8), (1, 16)] {
        ask(&nodes[1], 3).await;
        nodes[restored].while_stopped(|node| copy(node, "hansa.db", "old.db")).await;
        ask(&nodes[1], 4).await;
        books_agree(&nodes[1], &nodes[0]).await;
        nodes[restored].while_stopped(|node| copy(node, "old.db", "hansa.db")).await;
        ask(&nodes[1], 1).await;
        assert_eq!(books_agree(&nodes[1], &nodes[0]).await, (tasks * COST, 0));
        assert_eq!(nodes[restored].json(&["ledger", "list"]).await[0]["seq"], tasks);
    }
}

/// A new home with nothing of the old but its key.
async fn with_key_of(old: &Node) -> Node {
    let mut node = Node::new(&old.name, json!({})).await;
    fs::copy(old.path("host.key"), node.path("host.key")).unwrap();
    node.boot().await;
    node
}

#[tokio::test]
async fn a_host_left_with_its_key_and_one_address_gets_its_books_back() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    let other = Node::start("other", json!({})).await;
    other.join(&provider).await;
    ask(&client, 3).await;
    books_agree(&client, &provider).await;
    client.stop().await;

    let address = format!("127.0.0.1:{}", other.port);
    Node::start("stranger", json!({})).await.fails(&["rejoin", &address], "not a member").await;
    let client = with_key_of(&client).await;
    client.fails(&["rejoin"], "name a member's address").await;
    client.ok(&["rejoin", &address]).await;
    ask(&client, 1).await;
    assert_eq!(books_agree(&client, &provider).await, (4 * COST, 0));
}

#[tokio::test]
async fn a_host_that_finds_its_key_running_elsewhere_stops_signing_and_says_so() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    ask(&client, 1).await;
    let twin = with_key_of(&client).await;
    twin.ok(&["rejoin", &format!("127.0.0.1:{}", provider.port)]).await;
    let says_so = async || twin.ok(&["status"]).await.contains("running elsewhere");
    until("the twin says so", says_so).await;
    twin.fails(&["ask", "hello"], "running elsewhere").await;
    twin.fails(&["credits", "give", "gpu", "1"], "running elsewhere").await;
    ask(&client, 1).await;
    assert_eq!(books_agree(&client, &provider).await, (2 * COST, 0));
}

#[tokio::test]
async fn a_fork_freezes_one_account_with_its_evidence_until_both_owners_resolve_it() {
    let model = ModelServer::start().await;
    let mut nodes: [Node; 2] = pair(&model).await.into();
    for node in &mut nodes {
        node.while_stopped(|node| copy(node, "hansa.db", "empty.db")).await;
    }
    ask(&nodes[1], 3).await;
    books_agree(&nodes[0], &nodes[1]).await;
    nodes[0].stop().await;
    copy(&nodes[0], "hansa.db", "long.db").and(copy(&nodes[0], "empty.db", "hansa.db")).unwrap();
    nodes[1].while_stopped(|node| copy(node, "empty.db", "hansa.db")).await;
    nodes[0].boot().await;
    ask(&nodes[1], 1).await;
    nodes[0].while_stopped(|node| copy(node, "long.db", "hansa.db")).await;

    let [provider, client] = &nodes;
    for (node, peer) in [(provider, "laptop"), (client, "gpu")] {
        until("it is frozen", async || node.account(peer).await["state"] == "frozen").await;
        let statement = node.ok(&["credits"]).await;
        assert!(statement.contains("signed entry") && statement.contains("credits resolve"));
    }
    client.fails(&["ask", "hello"], "frozen").await;
    let export = provider.path("export").display().to_string();
    provider.ok(&["ledger", "export", &export]).await;
    assert!(text(&client.run(&["ledger", "verify", &export]).await.stdout).contains("frozen"));
    let other = Node::start("other", json!({})).await;
    other.join(provider).await;
    ask(&other, 1).await;
    other.fails(&["credits", "resolve", "gpu"], "not frozen").await;

    assert_eq!(client.json(&["credits", "resolve", "gpu"]).await["amount_micro"], 3 * COST);
    assert!(client.ok(&["credits"]).await.contains("gpu must run"));
    client.fails(&["ask", "hello"], "frozen").await;
    provider.ok(&["credits", "resolve", "laptop"]).await;
    books_agree(client, provider).await;
    ask(client, 1).await;
    assert_eq!(books_agree(client, provider).await, (4 * COST, 0));
    assert_eq!(client.account("gpu").await["forks"][0]["resolved"], true);
}

#[tokio::test]
async fn a_damaged_store_is_reported_and_kept() {
    let model = ModelServer::start().await;
    let (_provider, mut client) = pair(&model).await;
    client.stop().await;
    let whole = fs::read(client.path("hansa.db")).unwrap();
    for damaged in [vec![], vec![0xa5; 9000], whole[..whole.len() / 2].into()] {
        fs::write(client.path("hansa.db"), &damaged).unwrap();
        client.fails(&["start"], "damaged").await;
        let doctor = client.run(&["doctor"]).await;
        assert!(!doctor.status.success() && text(&doctor.stdout).contains("is damaged"));
        assert!(fs::read(client.path("hansa.db")).unwrap() == damaged);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_new_work_says_why_and_signs_nothing() {
    use crate::namespaces::{SmallDisk, isolated};

    if !isolated() {
        return;
    }
    let model = ModelServer::start().await;
    let mut nodes: [Node; 2] = pair(&model).await.into();
    let mut tasks = 0;
    for full in 0..2 {
        nodes[full].stop().await;
        let disk = SmallDisk::under(nodes[full].home());
        nodes[full].boot().await;
        ask(&nodes[1], 1).await;
        books_agree(&nodes[1], &nodes[0]).await;

        let (calls, entries) = (model.calls(), nodes[1].json(&["ledger", "list"]).await);
        disk.fill();
        nodes[1].fails(&["ask", "hello"], "disk is full").await;
        // By now the failed write has closed the link, and the cause must still be named.
        nodes[1].fails(&["ask", "hello"], "disk is full").await;
        assert!(nodes[full].ok(&["status"]).await.contains("disk is full"));
        assert_eq!(nodes[1].json(&["ledger", "list"]).await, entries);
        // A provider starts its model while it writes the order that finds the disk full.
        assert!(model.calls() <= calls + usize::from(full == 0));

        disk.free();
        until("work goes on", async || nodes[1].run(&["ask", "hello"]).await.status.success())
            .await;
        tasks += 2;
        assert_eq!(books_agree(&nodes[1], &nodes[0]).await, (tasks * COST, 0));
        assert_eq!(nodes[full].json(&["status"]).await["problems"], json!([]));
    }
}

#[tokio::test]
async fn a_founder_that_lost_its_database_is_sent_to_rejoin_and_keeps_its_recovery_key() {
    let (mut founder, _member) = pair(&ModelServer::start().await).await;
    let key = fs::read(founder.path("recovery.key")).unwrap();
    founder.while_stopped(|node| fs::remove_file(node.path("hansa.db"))).await;
    founder.fails(&["credits"], "hansa rejoin").await;
    founder.fails(&["federation", "create", "again"], "move it somewhere safe").await;
    assert_eq!(fs::read(founder.path("recovery.key")).unwrap(), key);
}

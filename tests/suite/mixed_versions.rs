//! The real 0.1.0 program, in one federation with this one.

use std::fs;

use serde_json::Value;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::{HANSA, Node},
    until,
};

/// A host of each version, of which the first founded the federation and invited the second. Each
/// shares its model and its agent.
async fn federation(model: &ModelServer, old_founds: bool) -> Option<[Node; 2]> {
    let old = Node::start_0_1_0("old", model.config()).await?;
    let new = Node::start("new", model.config()).await;
    let [founder, member] = if old_founds { [old, new] } else { [new, old] };
    founder.ok(&["federation", "create", "friends"]).await;
    member.join(&founder).await;
    for (node, other) in [(&founder, &member), (&member, &founder)] {
        node.ok(&["share", "model", "lab/m"]).await;
        node.ok(&["share", "agent", "main"]).await;
        other.sees(&node.name, "agent:main").await;
        let version = if node.name == "old" { "0.1.0" } else { env!("CARGO_PKG_VERSION") };
        assert_eq!(other.peer(&node.name).await["version"], version);
    }
    Some([founder, member])
}

/// Cancels a call while the model holds it, once the client has `text`. Returns what it cost.
async fn cancel(
    model: &ModelServer,
    client: &Node,
    provider: &Node,
    prompt: &str,
    text: &str,
) -> u64 {
    let (before, _) = books_agree(client, provider).await;
    let there = format!("lab/m@{}", provider.name);
    let mut asking = client.command(&["ask", prompt, "--model", &there]).spawn().unwrap();
    model.holds(1).await;
    let mut heard = vec![0; text.len()];
    let stdout = asking.stdout.as_mut().unwrap();
    tokio::io::AsyncReadExt::read_exact(stdout, &mut heard).await.unwrap();
    assert_eq!(heard, text.as_bytes());
    let id = client.json(&["tasks", "list"]).await[0]["task_id"].clone();
    let task = client.json(&["tasks", "cancel", id.as_str().unwrap()]).await;
    assert_eq!(task["status"], "cancelled");
    model.holds(0).await;
    books_agree(client, provider).await.0 - before
}

async fn trades(model: &ModelServer, client: &Node, provider: &Node) {
    let (before, _) = books_agree(client, provider).await;
    for (flag, name) in [("--model", "lab/m"), ("--agent", "main")] {
        let task = client.json(&["ask", "hello", flag, &format!("{name}@{}", provider.name)]).await;
        assert_eq!(task["text"], "echo: hello");
        assert_eq!(task["ran_on"], *provider.name);
    }
    assert_eq!(books_agree(client, provider).await.0, before + 2 * COST);

    assert!(cancel(model, client, provider, "hold", "first").await > 0);
    let before_any_text = cancel(model, client, provider, "stall", "").await;
    let within_a_tool_call = cancel(model, client, provider, "draft aloud", "busy").await;
    if provider.name == "new" {
        assert!(before_any_text > 0);
        assert!(within_a_tool_call >= before_any_text + 4 * 1000);
    } else {
        assert_eq!(before_any_text, 0, "0.1.0 bills no call that wrote no text");
    }
}

async fn invites_serves_pays_and_revokes(old_founds: bool) {
    let model = ModelServer::start().await;
    let Some([founder, member]) = federation(&model, old_founds).await else { return };
    trades(&model, &member, &founder).await;
    trades(&model, &founder, &member).await;
    let totals = books_agree(&member, &founder).await;

    founder.ok(&["revoke", &member.name]).await;
    let role = async || member.json(&["status"]).await["federation"]["role"].clone();
    until("the member knows that it is revoked", async || role().await == "revoked").await;
    founder.sees_online(&member.name, false).await;
    assert_eq!(books_agree(&member, &founder).await, totals);
    for node in [&founder, &member] {
        let entries = node.json(&["ledger", "list"]).await;
        let entries = entries.as_array().unwrap();
        let count = |kind| entries.iter().filter(|entry: &&Value| entry["kind"] == kind).count();
        assert_eq!([count("receipt"), count("payment"), entries.len()], [9, 9, 18]);
    }
}

#[tokio::test]
async fn the_old_release_invites_serves_pays_and_revokes_this_one() {
    invites_serves_pays_and_revokes(true).await;
}

#[tokio::test]
async fn this_release_invites_serves_pays_and_revokes_the_old_one() {
    invites_serves_pays_and_revokes(false).await;
}

#[tokio::test]
async fn an_upgraded_host_keeps_its_books_and_saves_the_addresses_that_only_sled_had() {
    let model = ModelServer::start().await;
    let Some([mut upgraded, mut other]) = federation(&model, true).await else { return };
    other.ok(&["ask", "hello", "--model", "lab/m@old"]).await;
    books_agree(&other, &upgraded).await;
    other.stop().await;
    upgraded.stop().await;
    upgraded.program = HANSA.into();
    upgraded.boot().await;
    upgraded.while_stopped(|node| fs::remove_dir_all(node.path("peers"))).await;
    assert_eq!(upgraded.peer("new").await["version"], env!("CARGO_PKG_VERSION"), "from its card");

    other.boot().await;
    other.sees("old", "model:lab/m").await;
    other.ok(&["ask", "hello", "--model", "lab/m@old"]).await;
    assert_eq!(books_agree(&other, &upgraded).await, (2 * COST, 0));
}

#[tokio::test]
async fn a_backup_that_0_1_0_made_restores_whole() {
    let model = ModelServer::start().await;
    let Some([mut old, new]) = federation(&model, true).await else { return };
    old.env.push(("HANSA_PASSPHRASE", "correct horse".into()));
    old.ok(&["ask", "hello", "--session", "s", "--model", "lab/m@new"]).await;
    old.ok(&["memory", "add", "Herring is dear."]).await;
    books_agree(&old, &new).await;
    let file = new.path("old.backup").display().to_string();
    old.ok(&["backup", &file]).await;
    old.stop().await;

    old.program = HANSA.into();
    fs::remove_dir_all(old.home()).unwrap();
    old.ok(&["restore", &file]).await;
    old.boot().await;
    assert_eq!(books_agree(&old, &new).await, (COST, 0));
    assert_eq!(old.json(&["sessions", "show", "s"]).await[1]["content"], "echo: hello");
    assert_eq!(old.json(&["memory", "search", "herring"]).await[0]["content"], "Herring is dear.");
}

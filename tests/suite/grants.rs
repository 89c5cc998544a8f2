//! Every task, session and audit row names its principal, whose trust level can be lowered.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    agents::desk,
    support::{
        agent_pair, assert_holds,
        model::{ModelServer, calls},
        node::Node,
        pair, until,
    },
};

/// A prompt whose agent tries to write a file, which takes the level `safe`.
pub(crate) fn try_to_write() -> String {
    calls(json!([[["write_file", { "path": "a", "content": "x" }]]]))
}

/// Checks the newest task, session and tool call.
pub(crate) async fn assert_newest_has(node: &Node, principal: Value, trust: &str) {
    for list in [&["tasks", "list"][..], &["sessions", "list"], &["audit"]] {
        let found = node.json(list).await[0]["grant"].take();
        assert_eq!((&found["principal"], &found["trust"]), (&principal, &json!(trust)), "{list:?}");
    }
    let outcome = if ["safe", "full"].contains(&trust) { "done" } else { "denied" };
    assert_eq!(node.json(&["audit"]).await[0]["outcome"], outcome);
}

async fn ask_with(node: &Node, key: &str, agent: &str, text: &str) -> String {
    let call = json!({ "model": format!("agent:{agent}"), "messages": [{ "role": "user", "content": text }] });
    let request = node.bare(Method::POST, "/v1/chat/completions").bearer_auth(key).json(&call);
    request.send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn the_owner_a_key_and_a_schedule_each_have_their_own_level() {
    let (_model, node) = desk(json!({})).await;
    let prompt = try_to_write();
    node.ok(&["ask", &prompt]).await;
    assert_newest_has(&node, json!({ "kind": "owner" }), "full").await;

    for (name, flags, trust) in
        [("usual", &[][..], "full"), ("low", &["--trust", "Read-Only"], "read-only")]
    {
        let key = node.key(&[&[name, "--scope", "agents"], flags].concat()).await;
        ask_with(&node, &key, "main", &prompt).await;
        assert_newest_has(&node, json!({ "kind": "key", "name": name }), trust).await;

        node.ok(&[&["schedule", "add", name, &prompt, "--cron", "@yearly"], flags].concat()).await;
        node.ok(&["schedule", "run", name]).await;
        assert_newest_has(
            &node,
            json!({ "kind": "automation", "name": format!("schedule:{name}") }),
            trust,
        )
        .await;
    }
    assert_holds(&node.ok(&["audit"]).await, &["schedule:low", "key low", "you"]);
    node.fails(&["key", "create", "editor", "--trust", "safe"], "scope agents").await;
}

#[tokio::test]
async fn a_peer_is_named_by_its_node_id_and_a_lower_level_cannot_borrow_this_hosts() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    client.ok(&["ask", &try_to_write()]).await;
    let principal = json!({ "kind": "peer", "node_id": client.json(&["status"]).await["node_id"] });
    let grant = json!({ "principal": principal, "trust": "read-only" });
    assert_eq!(provider.json(&["audit"]).await[0]["grant"], grant);
    assert_eq!(provider.json(&["sessions", "list"]).await[0]["grant"], grant);
    assert_eq!(provider.json(&["tasks", "list"]).await[0]["grant"], grant);

    let calls = model.calls();
    let key = client.key(&["low", "--scope", "agents", "--trust", "safe"]).await;
    assert_holds(&ask_with(&client, &key, "main@gpu", "hello").await, &["trust level full"]);
    assert_holds(&ask_with(&client, &key, "main", "hello").await, &["error"]);
    assert_eq!(model.calls(), calls);
}

#[tokio::test]
async fn a_task_keeps_its_level_through_a_restart() {
    let model = ModelServer::start().await;
    let (_provider, mut client) = pair(&model).await;
    let prompt = format!("hold {}", try_to_write());
    client.ok(&["schedule", "add", "low", &prompt, "--cron", "@yearly", "--trust", "none"]).await;
    client.ok(&["schedule", "run", "low", "--detach"]).await;
    model.holds(1).await;
    client.kill().await;
    client.boot().await;
    model.release();
    until("the task ends", async || client.json(&["tasks", "list"]).await[0]["status"] == "done")
        .await;
    let grant = client.json(&["sessions", "list"]).await[0]["grant"].clone();
    assert_eq!(
        grant,
        json!({ "principal": { "kind": "automation", "name": "schedule:low" }, "trust": "none" })
    );
    assert!(!client.path("workspace/a").exists());
}

#[tokio::test]
async fn a_command_at_safe_still_waits_and_a_task_at_none_saves_no_file() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    let prompt = calls(json!([[["bash", { "command": "true" }]]]));
    node.ok(&["schedule", "add", "low", &prompt, "--cron", "@yearly", "--trust", "safe"]).await;
    node.ok(&["schedule", "run", "low", "--detach"]).await;
    assert_eq!(crate::oversight::waiting_call(&node).await["tool"], "bash");

    let key = node.key(&["bot", "--scope", "agents", "--trust", "none"]).await;
    let file =
        json!({ "filename": "a.bin", "file_data": "data:application/octet-stream;base64,AAEC" });
    let content = json!([{ "type": "text", "text": "hi" }, { "type": "file", "file": file }]);
    let call =
        json!({ "model": "agent:main", "messages": [{ "role": "user", "content": content }] });
    let reply = node.bare(Method::POST, "/v1/chat/completions").bearer_auth(key).json(&call).send();
    assert_holds(&reply.await.unwrap().text().await.unwrap(), &["no tool could open it"]);
    assert!(!node.path("workspace/inbox").exists());
}

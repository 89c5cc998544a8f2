//! Denials, approvals, the pause and secrets.

use std::fs;

use serde_json::{Value, json};

use crate::{
    agents::desk,
    support::{
        agent_pair, assert_holds, each,
        model::{ModelServer, calls},
        node::{Node, text},
        until,
    },
};

pub(crate) async fn waiting_call(node: &Node) -> Value {
    until("a call waits", async || node.json(&["approvals"]).await[0].is_object()).await;
    node.json(&["approvals"]).await[0].clone()
}

#[tokio::test]
async fn a_call_runs_only_if_it_is_not_denied_and_someone_approves_it() {
    let tools = json!({ "deny": ["BASH", "mesh_*", "shell"], "approval": ["writeFile"] });
    let (model, node) = desk(json!({ "agents": [{ "id": "main", "tools": tools }] })).await;
    assert_holds(&node.tools(json!([[["bash", { "command": "true" }]]])).await, &["tools.deny"]);
    assert!(!model.last_tools().iter().any(|tool| tool == "bash" || tool.starts_with("mesh")));

    assert_holds(&node.json(&["config", "check"]).await.to_string(), &["no tool is called"]);
    let write = |file: &str| json!([[["write_file", { "path": file, "content": "x" }]]]);
    for (verdict, runs) in [("deny", false), ("approve", true)] {
        let task = tokio::spawn(node.ask(json!({ "text": calls(write(verdict)) })));
        let call = waiting_call(&node).await;
        assert_holds(call["arguments"].as_str().unwrap(), &[verdict]);
        node.ok(&[verdict, call["id"].as_str().unwrap()]).await;
        task.await.unwrap();
        assert_eq!(node.path("workspace").join(verdict).exists(), runs);
        node.fails(&["approve", call["id"].as_str().unwrap()], "no call with the id").await;
    }
    node.ok(&["config", "set", "defaults.limits.approvalSeconds", "1"]).await;
    assert_holds(&node.tools(write("unseen")).await, &["nobody approved it within 1 s"]);
    assert!(!node.path("workspace/unseen").exists());
    assert_eq!(
        each(&node.json(&["audit"]).await, "outcome"),
        json!(["denied", "done", "denied", "denied"])
    );
}

#[tokio::test]
async fn a_pause_stops_own_and_peers_tasks_and_lasts_until_resume() {
    let model = ModelServer::start().await;
    let (mut provider, client) = agent_pair(&model, json!({})).await;
    let tasks = [&provider, &client].map(|node| tokio::spawn(node.ask(json!({ "text": "hold" }))));
    model.holds(2).await;
    provider.ok(&["pause"]).await;
    for task in tasks {
        assert_eq!(task.await.unwrap()["status"], "cancelled");
    }
    model.holds(0).await;
    provider.while_stopped(|_| Ok(())).await;
    provider.fails(&["ask", "hello"], "hansa resume").await;
    assert!(!client.run(&["ask", "hello"]).await.status.success());
    provider.ok(&["resume"]).await;
    client.sees("gpu", "agent:main").await;
    assert_eq!(client.ok(&["ask", "hello"]).await, "echo: hello\n");
}

#[tokio::test]
async fn a_secret_reaches_its_server_and_nothing_else() {
    const SECRET: &str = "sk-sealed-4711";
    let model = ModelServer::start().await;
    let config = json!({ "models": { "lab": { "apiKey": "${secret:lab}" } }, "agents": [{ "id": "main", "tools": { "approval": [] } }] });
    let mut node = Node::new("desk", crate::support::merged(model.config(), config)).await;
    node.env = vec![("SOME_TOKEN", "from-the-shell".into()), ("HANSA_LOG", "hansa=trace".into())];
    node.boot().await;
    node.fails(&["ask", "hello"], "hansa secret set lab").await;
    node.ok(&["secret", "set", "lab", SECRET]).await;
    assert_eq!(node.json(&["secret", "list"]).await, json!([{ "name": "lab" }]));

    node.put("workspace/leak", SECRET);
    let steps = json!([[["read_file", { "path": "leak" }], ["bash", { "command": "env; cat ../host.key" }]]]);
    let results = node.ok(&["ask", &format!("{SECRET} {}", calls(steps))]).await;
    let key = fs::read_to_string(node.path("host.key")).unwrap();
    assert!(
        results.contains("PATH=")
            && !results.contains("from-the-shell")
            && !results.contains(key.trim())
    );
    assert_eq!(model.last_request()["authorization"], format!("Bearer {SECRET}"));
    let refused = text(&node.run(&["ask", "refuse"]).await.stderr);
    let stored = ["secrets", "test.log", "hansa.db", "hansa.db-wal"]
        .map(|file| text(&fs::read(node.path(file)).unwrap()));
    for place in
        [model.last_request()["messages"].to_string(), results, refused].iter().chain(&stored)
    {
        assert!(!place.contains(SECRET), "{place:.2000}");
    }

    node.ok(&["secret", "delete", "lab"]).await;
    node.fails(&["ask", "hello"], "there is no secret lab").await;
    node.fails(&["secret", "set", "a b", SECRET], "a secret's name").await;
    node.put("secrets", "hansa-secrets-1 AAAA");
    node.fails(&["secret", "set", "lab", SECRET], "it is damaged").await;
}

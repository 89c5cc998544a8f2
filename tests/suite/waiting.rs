//! A task that is quiet says what it waits for, and on which host.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    agents::desk,
    support::{
        assert_holds,
        model::{ModelServer, calls},
        node::Node,
        pair, until,
    },
};

async fn newest_waits_for(node: &Node, wait: Value) {
    until(&format!("the task waits for {wait}"), async || {
        node.json(&["tasks", "list"]).await[0]["waiting"] == wait
    })
    .await;
}

#[tokio::test]
async fn ask_and_tasks_name_the_model_and_its_host() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    let mut command = client.command(&["ask", "--session", "s", "hold"]);
    let mut asking = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(asking.stderr.take().unwrap()).lines();
    while said.next_line().await.unwrap().unwrap() != "waiting for the model lab/m on gpu" {}
    assert_holds(
        &client.ok(&["tasks", "list"]).await,
        &["running, waiting for the model lab/m on gpu"],
    );

    let second = tokio::spawn(client.ask(json!({ "text": "hello", "session": "s" })));
    newest_waits_for(
        &client,
        json!({ "what": "an earlier task of its session", "host": "laptop" }),
    )
    .await;
    model.release();
    assert_eq!(second.await.unwrap()["waiting"], Value::Null);
    let answer = asking.wait_with_output().await.unwrap().stdout;
    assert_eq!(answer.iter().filter(|byte| **byte == b'\n').count(), 1);

    provider.stop().await;
    client.sees_online("gpu", false).await;
    client.fails(&["ask", "hello"], "waiting for a peer that can take the task").await;
}

#[tokio::test]
async fn a_task_waits_for_an_approval_and_then_for_its_tool() {
    let (_model, node) = desk(json!({ "agents": [{ "id": "main" }] })).await;
    let command = "until [ -e go ]; do sleep 0.05; done";
    let task = tokio::spawn(
        node.ask(json!({ "text": calls(json!([[["bash", { "command": command }]]])) })),
    );
    newest_waits_for(&node, json!({ "what": "the owner's approval of bash", "host": "desk" }))
        .await;
    node.ok(&["approve", node.json(&["approvals"]).await[0]["id"].as_str().unwrap()]).await;
    newest_waits_for(&node, json!({ "what": "the tool bash", "host": "desk" })).await;
    node.put("workspace/go", "");
    assert_eq!(task.await.unwrap()["status"], "done");
}

//! Mail, calendars, documents, the browser, monitors and outputs, each against a real server.

mod briefing;
mod browser;
mod calendars;
mod documents;
mod forms;
mod knowing;
mod logins;
mod mail;
mod mail_rules;
pub(crate) mod monitors;
mod outputs;
pub(crate) mod servers;
mod storage;

use serde_json::{Value, json};

use crate::support::{
    merged,
    model::{ModelServer, calls},
    node::Node,
    until,
};

/// A host in Oslo with `lab/m`, whose memory searches words alone.
fn usual(model: &ModelServer, config: Value) -> Value {
    let usual = json!({ "defaults": { "timezone": "Europe/Oslo" }, "memory": { "embed": { "provider": "none" } } });
    merged(merged(model.config(), usual), config)
}

async fn host(config: Value) -> (ModelServer, Node) {
    let model = ModelServer::start().await;
    let node = Node::start("home", usual(&model, config)).await;
    (model, node)
}

/// All that the tools of `steps` said, none of which may wait for approval.
async fn said(node: &Node, session: Option<&str>, steps: Value) -> String {
    let asking = node.ask(json!({ "text": calls(steps), "session": session }));
    let task = tokio::time::timeout(crate::support::PATIENCE, asking).await.expect("no call waits");
    task["text"].as_str().unwrap_or_else(|| panic!("{task}")).into()
}

async fn tool(node: &Node, name: &str, arguments: Value) -> String {
    said(node, None, json!([[[name, arguments]]])).await
}

/// The same for steps of which one must wait. It gets the `verdict`: `approve` or `deny`.
async fn decided(node: &Node, verdict: &str, session: Option<&str>, steps: Value) -> String {
    let deciding = async {
        until("a call waits", async || node.json(&["approvals"]).await != json!([])).await;
        let waiting = node.json(&["approvals"]).await;
        node.ok(&[verdict, waiting[0]["id"].as_str().unwrap()]).await;
    };
    tokio::join!(said(node, session, steps), deciding).0
}

async fn approved(node: &Node, name: &str, arguments: Value) -> String {
    decided(node, "approve", None, json!([[[name, arguments]]])).await
}

pub(crate) async fn set(node: &Node, key: &str, value: Value) {
    node.ok(&["config", "set", key, &value.to_string()]).await;
}

/// Empty if it is not there.
fn read(node: &Node, file: &str) -> String {
    std::fs::read_to_string(node.path(file)).unwrap_or_default()
}

async fn comes_to_hold(node: &Node, file: &str, text: &str) -> String {
    until(&format!("{file} holds {text:?}"), async || read(node, file).contains(text)).await;
    read(node, file)
}

#[track_caller]
fn line_with<'a>(text: &'a str, part: &str) -> &'a str {
    text.lines()
        .find(|line| line.contains(part))
        .unwrap_or_else(|| panic!("no {part:?} in:\n{text}"))
}

//! A build without the cargo features names the one that a setting or a file needs.

use std::fs;

use serde_json::json;

use crate::support::{
    assert_holds, merged,
    model::ModelServer,
    node::{Node, text},
};

#[tokio::test]
async fn an_agent_that_needs_a_feature_does_not_run_as_a_plain_one() {
    let model = ModelServer::start().await;
    let agents = json!([
        { "id": "main" },
        { "id": "intake", "flow": "intake.json" },
        { "id": "coder", "backend": { "kind": "opencode" } },
    ]);
    let node = Node::start("home", merged(model.config(), json!({ "agents": agents }))).await;
    node.fails(&["ask", "--agent", "intake", "Hello"], "lacks the feature `flows`").await;
    node.fails(&["ask", "--agent", "coder", "Hello"], "lacks the feature `backends`").await;
    assert_eq!(model.calls(), 0);
    node.ok(&["ask", "Hello"]).await;
    let report = text(&node.run(&["doctor"]).await.stdout);
    assert_holds(&report, &["agents.1.flow", "agents.2.backend"]);
}

#[tokio::test]
async fn a_bucket_is_not_taken_for_a_folder_nor_a_document_for_text() {
    let mut node = Node::start("home", json!({})).await;
    node.env.push(("HANSA_PASSPHRASE", "a long enough passphrase".into()));
    node.fails(&["backup", "s3://family/home.hansa"], "lacks the feature `assistant`").await;
    let nightly = ["schedule", "add", "nightly", "--cron", "0 3 * * *", "--backup", "s3://family"];
    node.fails(&nightly, "lacks the feature `assistant`").await;
    node.put("letter.pdf", "%PDF-1.7");
    let letter = node.path("letter.pdf");
    node.fails(&["memory", "import", letter.to_str().unwrap()], "lacks the feature `documents`")
        .await;
}

#[tokio::test]
async fn the_keys_of_a_missing_feature_are_refused() {
    let node = Node::new("home", json!({})).await;
    for (config, key) in [
        (json!({ "mail": {} }), "mail"),
        (json!({ "channels": { "slack": {} } }), "channels.slack"),
    ] {
        fs::write(node.path("hansa.json5"), config.to_string()).unwrap();
        node.fails(&["start"], key).await;
    }
}

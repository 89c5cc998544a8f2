//! Tasks that outlive their caller and their connection.

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::text,
    pair, until,
};

#[tokio::test]
async fn a_detached_task_is_collected_after_both_hosts_have_restarted() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    let id = client.ok(&["ask", "hold", "--detach"]).await.trim().to_owned();
    client.stop().await;
    model.holds(1).await;
    model.release();
    let status = async || provider.json(&["tasks", "show", &id]).await["status"] == "done";
    until("the provider has the result", status).await;
    provider.kill().await;

    client.boot().await;
    let waiting = client.command(&["tasks", "wait", &id]).spawn().unwrap();
    provider.boot().await;
    let output = waiting.wait_with_output().await.unwrap();
    assert_eq!(
        (output.status.code(), text(&output.stdout)),
        (Some(0), "first half, second half\n".into())
    );
    assert!(text(&output.stderr).contains("ran on gpu"));
    assert_eq!(client.json(&["tasks", "wait", &id]).await["cost_micro"], COST);
    assert_eq!((books_agree(&client, &provider).await, model.calls()), ((COST, 0), 1));
}

#[tokio::test]
async fn cancelling_stops_the_model_and_costs_only_what_was_written() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for (round, node) in [(1, &client), (2, &provider)] {
        let task = node.json(&["ask", "hold", "--detach"]).await;
        assert_eq!(task["status"], "running");
        let id = task["task_id"].as_str().unwrap();
        model.holds(1).await;
        let task = node.json(&["tasks", "cancel", id]).await;
        assert_eq!((&task["status"], &task["text"]), (&json!("cancelled"), &json!("first half, ")));
        assert_eq!(task["usage"]["output_tokens"], 3);
        until("the model is hung up on", async || model.seen.lock().dropped == round).await;
        node.fails(&["tasks", "wait", id], "cancelled").await;
    }
    let cost = client.json(&["tasks", "list"]).await[0]["cost_micro"].as_u64().unwrap();
    assert!(cost > 0 && books_agree(&client, &provider).await == (cost, 0));
}

#[tokio::test]
async fn a_task_that_is_refused_is_not_detached() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.ok(&["config", "set", "federation.economy.earn.maxPerTask", "0.001"]).await;
    client.fails(&["ask", "hello", "--detach"], "earn.maxPerTask is 0.001 FC").await;
}

#[tokio::test]
async fn only_its_client_can_wait_for_a_task_or_cancel_it() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let id = client.ok(&["ask", "hold", "--detach"]).await;
    for command in ["wait", "cancel"] {
        provider.fails(&["tasks", command, id.trim()], "is laptop's").await;
    }
    model.release();
    client.ok(&["tasks", "wait", id.trim()]).await;
    client.fails(&["tasks", "cancel", id.trim()], "has already ended").await;
}

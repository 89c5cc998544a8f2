//! Agents that find each other, delegate and broadcast, on one host and across two.

use serde_json::{Value, json};

use crate::{
    agents::desk,
    oversight::waiting_call,
    support::{
        agent_pair, assert_holds, books_agree, each,
        model::{COST, ModelServer, calls},
        node::Node,
    },
};

fn delegate(to: &str, task: &str) -> Value {
    json!(["mesh_delegate", { "to": to, "task": task }])
}

async fn discover(node: &Node, capability: &str) -> Value {
    let found = node.tools(json!([[["mesh_discover", { "capability": capability }]]])).await;
    each(&serde_json::from_str(&found).unwrap(), "to")
}

#[tokio::test]
async fn roles_accepts_and_visibility_decide_who_is_found_asked_and_told() {
    let agent = |id: &str, mesh: Value| json!({ "id": id, "mesh": mesh });
    let agents = json!([
        agent("main", json!({})),
        agent("hand", json!({ "role": "worker", "accepts": ["task"] })),
        agent(
            "books",
            json!({ "role": "specialist", "capabilities": ["finance"], "accepts": ["query"] })
        ),
        agent("scribe", json!({ "role": "observer" })),
        agent("diary", json!({ "visibility": "private" })),
    ]);
    let (model, node) = desk(json!({ "agents": agents })).await;
    assert_eq!(discover(&node, "").await, json!(["main", "hand"]));
    assert_eq!(discover(&node, "Finance").await, json!(["books"]));

    let write = calls(json!([[["write_file", { "path": "a", "content": "" }]]]));
    let onwards = calls(json!([[delegate("main", "x")]]));
    for (to, task, result) in [
        ("hand", &write, "wrote 0 bytes"),
        ("hand", &onwards, "no such tool"),
        ("books", &write, "this task has read-only"),
        ("scribe", &write, "takes no tasks"),
        ("diary", &write, "no agent diary"),
    ] {
        assert_holds(&node.tools(json!([[delegate(to, task)]])).await, &[result]);
    }
    let told = node
        .tools(json!([[["mesh_broadcast", { "topic": "tide", "payload": { "at": 6 } }]]]))
        .await;
    assert_eq!(told, "{\"heard_by\":[\"scribe\"]}\n");
    node.ok(&["ask", "--agent", "scribe", "news?"]).await;
    assert_holds(&model.last_system_prompt(), &["main on tide"]);
}

#[tokio::test]
async fn subagents_run_side_by_side_in_fresh_sessions_with_a_timeout_and_a_shape() {
    let (model, node) = desk(json!({})).await;
    let task = tokio::spawn(node.ask(
        json!({ "text": calls(json!([[delegate("main", "hold"), delegate("main", "hold")]])) }),
    ));
    model.holds(2).await;
    assert_eq!(model.last_conversation(), ["hold"]);
    let late = json!(["mesh_delegate", { "to": "main", "task": "hold", "timeout": 0.2 }]);
    assert_holds(&node.tools(json!([[late]])).await, &["had not finished at the timeout"]);
    model.release();
    let task = task.await.unwrap();
    assert_eq!(task["text"], "first half, second half\nfirst half, second half");
    assert_eq!(task["usage"]["input_tokens"], 40);

    node.put("workspace/data", "```json\n{ \"a\": 1 }\n```");
    let shaped = |task: &str| json!(["mesh_delegate", { "to": "main", "task": task, "expectsStructuredResult": true }]);
    let read = calls(json!([[["read_file", { "path": "data" }]]]));
    assert_holds(
        &node.tools(json!([[shaped(&read), shaped("prose")]])).await,
        &["{\"a\":1}\n", "is not JSON"],
    );
}

#[tokio::test]
async fn a_ring_is_stopped_by_depth_and_a_fan_by_the_count_of_subtasks() {
    let agent = |id: &str, next: &str| json!({ "id": id, "persona": { "instructions": format!("next={next}") } });
    let config = json!({ "agents": [agent("a", "b"), agent("b", "a")], "defaults": { "limits": { "subtasks": 5 } } });
    let (model, node) = desk(config).await;
    assert_holds(&node.ok(&["ask", "ring"]).await, &["defaults.limits.depth is 3"]);
    assert_eq!(model.calls(), 2 * 4);
    let fan = node.tools(json!([vec![delegate("b", "x"); 7]])).await;
    assert_eq!((fan.matches("echo: x").count(), fan.matches("subtasks is 5").count()), (5, 2));
}

#[tokio::test]
async fn delegation_reaches_a_peers_agent_within_one_budget_and_with_consent() {
    let (model, own_model) = (ModelServer::start().await, ModelServer::start().await);
    let agents = json!([{ "id": "main", "mesh": { "capabilities": ["finance"] } }]);
    let (provider, client) = agent_pair(&model, json!({ "agents": agents })).await;
    client.ok(&["config", "set", "models", &own_model.config()["models"].to_string()]).await;
    assert_eq!(discover(&client, "finance").await, json!(["main@gpu"]));
    let once = calls(json!([[delegate("main@gpu", "sum it")]]));
    let task = client.json(&["ask", &once]).await;
    assert_eq!(
        json!([task["text"], task["ran_on"], task["cost_micro"]]),
        json!(["echo: sum it", "laptop", COST])
    );

    // The subagent's orders count against its parent's limit.
    let many = calls(json!(vec![json!([delegate("main@gpu", "x")]); 15]));
    client.ok(&["config", "set", "defaults.limits.credits", "0.0002"]).await;
    provider.ok(&["config", "set", "models.lab.models.m.tools", "false"]).await;
    let task = client.json(&["ask", &calls(json!([[delegate("main", &many)]]))]).await;
    let cost = task["cost_micro"].as_u64().unwrap();
    assert!((COST..=200).contains(&cost), "{task}");
    assert_eq!(books_agree(&client, &provider).await, (COST + cost, 0));

    client.ok(&["config", "set", "federation.routing", "explicit"]).await;
    assert_holds(&client.ok(&["ask", &once]).await, &["federation.routing is explicit"]);
    client.ok(&["config", "set", "federation.routing", "ask"]).await;
    let task = tokio::spawn(client.ask(json!({ "text": once })));
    let call = waiting_call(&client).await;
    assert_holds(call["arguments"].as_str().unwrap(), &["main@gpu", "sum it"]);
    client.ok(&["approve", call["id"].as_str().unwrap()]).await;
    assert_eq!(task.await.unwrap()["text"], "echo: sum it");
}

//! flowstore's own routes.

use reqwest::Method;
use serde_json::{Value, json};

use super::Restaurant;
use crate::support::{assert_has, assert_holds, each, merged, node::Node};

#[tokio::test]
async fn a_sent_spec_runs_and_reaches_only_the_capabilities_that_are_opened_to_it() {
    let restaurant = Restaurant::start().await;
    let open = json!({ "flows": { "capabilities": { "find_table": { "forSentSpecs": true } } } });
    let node =
        Node::start("desk", merged(merged(restaurant.model(), restaurant.agent()), open)).await;
    let post = async |key: &str, route: &str, body: Value| {
        let request = node.bare(Method::POST, &format!("/api/chat/{route}")).bearer_auth(key);
        let reply = request.json(&body).send().await.unwrap();
        (reply.status().as_u16(), reply.json::<Value>().await.unwrap())
    };
    let key = node.key(&["editor", "--scope", "agents"]).await;
    let names = ["find_table", "book_table", "own", "mocked"];
    let url = format!("{}/do/own", restaurant.url);
    let capabilities = names.map(|it| json!({ "id": it, "name": it, "kind": "function", "outputs": ["reference"], "url": url }));
    let exit = json!({ "id": "x", "goto": "END", "actions": names.map(|it| json!({ "capability_id": it })) });
    let flow = json!({ "id": "a", "type": "happy", "scripts": [{ "id": "s", "text": "Hello {{NAME}}" }], "exit_paths": [exit] });
    let agent = json!({ "$schema": "UX4://agent/v0", "id": "t", "entry_flow_id": "a", "capabilities": capabilities });
    let new = json!({
        "spec": { "agent": agent, "flows": [flow] }, "model": "gemini-2.5-flash", "api_key": "unused",
        "context_vars": { "name": "Sam" }, "mock_returns": { "mocked": { "reference": 7 } },
    });
    let (_, opened) = post(&key, "session", new.clone()).await;
    assert_eq!(each(&opened["events"], "type"), json!(["session_started", "flow_entered"]));
    let turn = json!({ "session_id": opened["session_id"], "user_text": "Hi" });
    assert_eq!(post(node.token(), "turn", turn.clone()).await.0, 404);

    let (_, answered) = post(&key, "turn", turn.clone()).await;
    assert_has(
        &answered,
        json!({ "/agent_text": "Hello Sam", "/ended": true, "/events/0/session_id": opened["session_id"] }),
    );
    let of_type = |kind: &str| {
        Value::from_iter(
            answered["events"].as_array().unwrap().iter().filter(|it| it["type"] == kind).cloned(),
        )
    };
    assert_eq!(each(&of_type("variable_set"), "value"), json!(["R-17", 7]));
    assert_holds(
        &each(&of_type("capability_returned"), "error").to_string(),
        &["set for book_table", "set for own"],
    );
    assert_eq!(restaurant.called(), ["find"]);

    assert_eq!(post(&key, "turn", turn.clone()).await.0, 409);
    assert_eq!(post(&key, "end", turn.clone()).await, (200, json!({ "ok": true })));
    assert_eq!(post(&key, "turn", turn).await.0, 404);
    let (status, refusal) = post(
        &key,
        "session",
        merged(new, json!({ "spec": { "agent": { "entry_flow_id": "b" } } })),
    )
    .await;
    assert_eq!(
        (status, &refusal["error"]["message"]),
        (400, &json!("entry_flow_id: there is no flow b"))
    );
}

#[tokio::test]
async fn one_caller_cannot_take_every_session() {
    let restaurant = Restaurant::start().await;
    let node = Node::start("desk", restaurant.model()).await;
    let agent = json!({ "$schema": "UX4://agent/v0", "id": "t", "entry_flow_id": "a" });
    let new = json!({ "spec": { "agent": agent, "flows": [{ "id": "a", "type": "happy" }] } });
    let open = async |key: &str| {
        let request = node.bare(Method::POST, "/api/chat/session").bearer_auth(key);
        request.json(&new).send().await.unwrap().status().as_u16()
    };
    let key = node.key(&["editor", "--scope", "agents"]).await;
    for _ in 0..32 {
        assert_eq!(open(&key).await, 200);
    }
    assert_eq!((open(&key).await, open(node.token()).await), (409, 200));
}

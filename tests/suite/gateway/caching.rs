//! Prompt caching, from a client's marks to the count that it gets back.

use serde_json::{Value, json};

use super::{CHAT, post, said};
use crate::support::{
    assert_has,
    canned::{Canned, claude_says, events, says},
    node::Node,
};

const MESSAGES: &str = "/v1/messages";

fn mark() -> Value {
    json!({ "type": "ephemeral" })
}

fn marked(text: &str) -> Value {
    json!({ "type": "text", "text": text, "cache_control": mark() })
}

fn conversation() -> Value {
    let call = json!({ "type": "tool_use", "id": "t", "name": "look", "input": {} });
    // A client believes in no more cached tokens than it sent bytes.
    let seen = "a cat, ".repeat(200);
    let result = json!({ "type": "tool_result", "tool_use_id": "t", "content": seen, "cache_control": mark() });
    let label = json!({ "type": "text", "text": "x-anthropic-billing-header: cc_version=2;" });
    json!({
        "model": "api/m",
        "tools": [{ "name": "look", "input_schema": {}, "cache_control": mark() }],
        "system": [label, marked("Rules."), { "type": "text", "text": "Today." }],
        "messages": [
            { "role": "user", "content": [marked("Look.")] },
            { "role": "assistant", "content": [call] },
            { "role": "user", "content": [result] },
        ],
    })
}

#[tokio::test]
async fn every_mark_reaches_claude_and_a_peer_learns_only_of_its_own_hits() {
    let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90 });
    let server = Canned::start([(); 4].map(|()| claude_says("ok", usage.clone()))).await;
    let (client, host) = server.behind_a_peer("anthropic").await;
    let other = Node::start("other", json!({})).await;
    other.join(&host).await;
    other.sees("gpu", "model:api/m").await;
    let callers = [
        (&host, [10, 900, 90]),
        (&client, [1000, 0, 0]),
        (&client, [100, 900, 0]),
        (&other, [1000, 0, 0]),
    ];
    for (number, (node, counts)) in callers.into_iter().enumerate() {
        let told = &post(node, MESSAGES, &conversation()).await.1["usage"];
        let names = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        assert_eq!(json!(names.map(|name| &told[name])), json!(counts), "call {number}");
        let mut expected = conversation();
        expected["system"].as_array_mut().unwrap().remove(0);
        for field in ["tools", "system", "messages"] {
            assert_eq!(server.request(number)[field], expected[field]);
        }
    }
}

#[tokio::test]
async fn another_server_gets_plain_text_and_its_count_is_reported_in_each_face() {
    let usage = json!({ "prompt_tokens": 50, "completion_tokens": 1, "prompt_tokens_details": { "cached_tokens": 40 } });
    let counted = || {
        events(
            json!([{ "choices": [{ "delta": { "content": "ok" }, "finish_reason": "stop" }], "usage": usage }]),
        )
    };
    let server = Canned::start([says("ok"), counted(), counted()]).await;
    let node = Node::start("desk", server.config("openai-compat")).await;
    post(&node, MESSAGES, &conversation()).await;
    assert!(!server.request(0).to_string().contains("cache"), "{}", server.request(0));
    assert_eq!(server.request(0)["messages"][0]["content"], "Rules.\n\nToday.");
    assert_has(
        &post(&node, CHAT, &said("api/m", "hi")).await.1,
        json!({ "/usage/prompt_tokens_details/cached_tokens": 40 }),
    );
    let response =
        post(&node, "/v1/responses", &json!({ "model": "api/m", "input": "hi" })).await.1;
    assert_has(&response, json!({ "/usage/input_tokens_details/cached_tokens": 40 }));
}

#[tokio::test]
async fn an_agent_marks_its_prompt_and_each_step_starts_as_the_last_one_did() {
    let call = |id: &str| {
        let block = json!({ "type": "tool_use", "id": id, "name": "list_files", "input": {} });
        let usage = json!({ "input_tokens": 0, "cache_creation_input_tokens": 500 });
        events(
            json!([{ "index": 0, "content_block": block }, { "delta": { "stop_reason": "tool_use" }, "usage": usage }]),
        )
    };
    let last = claude_says("ok", json!({ "input_tokens": 20, "cache_read_input_tokens": 500 }));
    let server = Canned::start([call("a"), call("b"), last]).await;
    let (client, _host) = server.behind_a_peer("anthropic").await;
    assert_eq!(client.json(&["ask", "go"]).await["cached_tokens"], 500);
    let mut requests = [1, 2].map(|number| server.request(number));
    assert_has(
        &requests[1],
        json!({ "/system/0/cache_control": mark(), "/messages/4/content/0/cache_control": mark() }),
    );
    requests[0]["messages"][2]["content"][0]
        .as_object_mut()
        .unwrap()
        .remove("cache_control")
        .unwrap();
    requests[1]["messages"].as_array_mut().unwrap().truncate(3);
    for field in ["tools", "system", "messages"] {
        assert_eq!(requests[0][field], requests[1][field]);
    }
}

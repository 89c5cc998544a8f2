//! Amazon Bedrock. AWS's own SDK must send what Hansa sends, and read the stream that Hansa reads.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    gateway::{CHAT, post, said},
    support::{
        assert_has,
        canned::Canned,
        merged,
        node::{Node, text},
        tools,
    },
};

const MODEL: &str =
    "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-v1:0";

fn stream(events: &Value) -> Response {
    let mut bytes = Vec::new();
    for (kind, payload) in events.as_array().unwrap().iter().flat_map(|it| it.as_object().unwrap())
    {
        let class = if kind.ends_with("Exception") { "exception" } else { "event" };
        let header = |name: String, value: &str| {
            Header::new(name, HeaderValue::String(value.to_owned().into()))
        };
        let message = Message::new(payload.to_string())
            .add_header(header(":message-type".into(), class))
            .add_header(header(format!(":{class}-type"), kind))
            .add_header(header(":content-type".into(), "application/json"));
        write_message_to(&message, &mut bytes).unwrap();
    }
    bytes.into_response()
}

fn delta(index: u32, delta: Value) -> Value {
    json!({ "contentBlockDelta": { "delta": delta, "contentBlockIndex": index } })
}

async fn host(server: &Canned) -> Node {
    let entry =
        json!({ "models": { "api": { "retries": 1, "models": { "m": { "id": MODEL } } } } });
    Node::start("desk", merged(server.config("bedrock"), entry)).await
}

#[tokio::test]
async fn a_turn_with_tools_an_image_and_reasoning_is_what_boto3_would_send_and_read() {
    let usage = json!({ "inputTokens": 7, "outputTokens": 5, "totalTokens": 42, "cacheReadInputTokens": 30 });
    let events = json!([
        { "messageStart": { "role": "assistant" } },
        delta(0, json!({ "reasoningContent": { "text": "hmm" } })),
        delta(0, json!({ "reasoningContent": { "signature": "signed" } })),
        delta(1, json!({ "text": "Looking." })),
        { "contentBlockStart": { "start": { "toolUse": { "toolUseId": "t1", "name": "look" } }, "contentBlockIndex": 2 } },
        delta(2, json!({ "toolUse": { "input": "{\"at\":" } })),
        delta(2, json!({ "toolUse": { "input": "\"sky\"}" } })),
        { "contentBlockStop": { "contentBlockIndex": 2 } },
        { "messageStop": { "stopReason": "tool_use" } },
        { "metadata": { "usage": usage, "metrics": { "latencyMs": 1 } } },
    ]);
    let server = Canned::start([(); 3].map(|()| stream(&events))).await;
    let node = host(&server).await;
    let image =
        json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,aGk=" } });
    let mut request = json!({
        "model": "api/m", "temperature": 0.5, "stop": "END", "reasoning_effort": "low", "tool_choice": "required",
        "tools": [{ "type": "function", "function": { "name": "look", "parameters": { "type": "object" } } }],
        "messages": [
            { "role": "system", "content": [{ "type": "text", "text": "Rules.", "cache_control": { "type": "ephemeral" } }] },
            { "role": "user", "content": [{ "type": "text", "text": "What is it?" }, image] },
        ],
    });
    let (_, answer) = post(&node, CHAT, &request).await;
    assert_has(
        &answer,
        json!({
            "/choices/0/message/content": "Looking.",
            "/choices/0/message/tool_calls/0/function/arguments": r#"{"at":"sky"}"#,
            "/usage/prompt_tokens": 37,
            "/usage/prompt_tokens_details/cached_tokens": 30,
        }),
    );
    let result = json!({ "role": "tool", "tool_call_id": "t1", "content": "blue" });
    request["messages"]
        .as_array_mut()
        .unwrap()
        .extend([answer["choices"][0]["message"].clone(), result]);
    post(&node, CHAT, &request).await;
    let mut ours = server.request(1);
    assert_has(
        &ours,
        json!({
            "/headers/authorization": "Bearer sk-hush-hush",
            "/system/1/cachePoint/type": "default",
            "/messages/1/content/0/reasoningContent/reasoningText": { "text": "hmm", "signature": "signed" },
            "/messages/2/content/0/toolResult/toolUseId": "t1",
            "/toolConfig/toolChoice": { "any": {} },
        }),
    );

    let Some(bin) = tools::python("boto3", &["boto3==1.45.9"]).await else { return };
    let [path, _] = ["path", "headers"].map(|name| ours.as_object_mut().unwrap().remove(name));
    let mut boto3 = Command::new(bin.join("python"));
    boto3.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/bedrock.py")).args([
        &server.url,
        MODEL,
        &ours.to_string(),
    ]);
    // It sends a Bedrock API key only over HTTPS, so here it signs instead.
    boto3.env_clear().envs([
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let output = boto3.output().await.unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), events);
    let mut theirs = server.request(2);
    let [their_path, _] =
        ["path", "headers"].map(|name| theirs.as_object_mut().unwrap().remove(name));
    assert_eq!((their_path, theirs), (path, ours));
}

#[tokio::test]
async fn throttling_in_the_stream_is_retried_and_other_faults_are_said() {
    let server = Canned::start([
        stream(&json!([{ "throttlingException": { "message": "slow down" } }])),
        stream(&json!([delta(0, json!({ "text": "hi" })), { "messageStop": { "stopReason": "end_turn" } }])),
        stream(&json!([{ "messageStop": { "stopReason": "guardrail_intervened" } }])),
        stream(&json!([{ "validationException": { "message": "Input is too long for requested model." } }])),
        "data: not an event stream, but long enough to have a prelude".into_response(),
    ])
    .await;
    let node = host(&server).await;
    assert_eq!(node.ok(&["ask", "hi"]).await, "hi\n");
    node.fails(&["ask", "hi"], "guardrail_intervened").await;
    assert_eq!(
        post(&node, CHAT, &said("api/m", "hi")).await.1["error"]["code"],
        "context_length_exceeded"
    );
    node.fails(&["ask", "hi"], "the answer broke off").await;
}

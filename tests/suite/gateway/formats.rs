//! What each face's settings become at each kind of provider, across a peer.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{CHAT, post, said};
use crate::support::{
    assert_has, assert_holds,
    canned::{Canned, deltas, events, says},
    merged,
    node::Node,
};

const IMAGE: &str = "data:image/png;base64,iVBORw0K";

/// A client whose peer shares `api/m` from a canned server.
async fn behind(
    provider: &str,
    replies: impl IntoIterator<Item = Response>,
) -> (Canned, Node, Node) {
    let server = Canned::start(replies).await;
    let (client, host) = server.behind_a_peer(provider).await;
    (server, client, host)
}

fn schema() -> Value {
    json!({ "type": "object", "required": ["city"] })
}

/// A request of OpenAI's with an image, a forced tool, a schema, an effort and sampling.
fn demanding() -> Value {
    let parts = json!([{ "type": "text", "text": "Where?" }, { "type": "image_url", "image_url": { "url": IMAGE } }]);
    json!({
        "model": "api/m", "messages": [{ "role": "user", "content": parts }], "max_tokens": 99,
        "tools": [{ "type": "function", "function": { "name": "weather", "parameters": schema() } }],
        "tool_choice": "required", "reasoning_effort": "low", "temperature": 0.25, "stop": "END",
        "response_format": { "type": "json_schema", "json_schema": { "name": "answer", "schema": schema(), "strict": true } },
    })
}

#[tokio::test]
async fn all_three_faces_send_a_compatible_server_the_same() {
    let (server, client, _host) = behind("openai-compat", ["a", "b", "c"].map(says)).await;
    let source = json!({ "type": "base64", "media_type": "image/png", "data": "iVBORw0K" });
    let blocks = json!([{ "type": "text", "text": "Where?", "cache_control": {} }, { "type": "image", "source": source }]);
    let messages = json!({
        "model": "api/m", "messages": [{ "role": "user", "content": blocks }], "max_tokens": 99,
        "tools": [{ "name": "weather", "input_schema": schema() }], "tool_choice": { "type": "any" },
        "thinking": { "type": "enabled", "budget_tokens": 1024 }, "temperature": 0.25, "stop_sequences": ["END"],
        "output_config": { "format": { "type": "json_schema", "schema": schema() } }, "metadata": { "user_id": "u" },
    });
    let parts = json!([{ "type": "input_text", "text": "Where?" }, { "type": "input_image", "image_url": IMAGE }]);
    let responses = json!({
        "model": "api/m", "input": [{ "role": "user", "content": parts }], "max_output_tokens": 99,
        "tools": [{ "type": "function", "name": "weather", "parameters": schema() }], "tool_choice": "required",
        "reasoning": { "effort": "low" }, "temperature": 0.25,
        "text": { "format": { "type": "json_schema", "name": "answer", "schema": schema(), "strict": true } },
    });
    let chat = merged(demanding(), json!({ "mirostat": 2 }));
    for (number, (path, body)) in
        [(CHAT, chat), ("/v1/messages", messages), ("/v1/responses", responses)].iter().enumerate()
    {
        let (status, answer) = post(&client, path, body).await;
        assert_eq!(status, 200, "{answer}");
        for field in [
            "messages",
            "max_tokens",
            "tools",
            "tool_choice",
            "reasoning_effort",
            "temperature",
            "response_format",
        ] {
            assert_eq!(server.request(number)[field], demanding()[field], "{path}");
        }
    }
    assert_eq!(
        (&server.request(0)["mirostat"], &server.request(1)["stop"]),
        (&json!(2), &json!(["END"]))
    );
}

#[tokio::test]
async fn anthropic_gets_its_settings_and_its_signed_thinking_back() {
    let calling = || {
        events(json!([
            { "index": 0, "content_block": { "type": "thinking", "thinking": "" } },
            { "index": 0, "delta": { "type": "thinking_delta", "thinking": "hm" } },
            { "index": 0, "delta": { "type": "signature_delta", "signature": "sig" } },
            { "index": 1, "content_block": { "type": "tool_use", "id": "t1", "name": "weather" } },
            { "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 5 } },
        ]))
    };
    let (server, client, _host) =
        behind("anthropic", std::iter::repeat_with(calling).take(3)).await;
    assert_eq!(
        post(&client, CHAT, &merged(demanding(), json!({ "parallel_tool_calls": false }))).await.0,
        200
    );
    assert_has(
        &server.request(0),
        json!({
            "/tool_choice": { "type": "any", "disable_parallel_tool_use": true }, "/tools/0/input_schema": schema(),
            "/output_config": { "format": { "type": "json_schema", "schema": schema() }, "effort": "low" },
            "/thinking/type": "adaptive", "/stop_sequences": ["END"], "/messages/0/content/1/source/data": "iVBORw0K",
        }),
    );
    let (status, refusal) =
        post(&client, CHAT, &merged(demanding(), json!({ "grammar": "root" }))).await;
    assert_eq!(status, 400);
    assert_holds(&refusal.to_string(), &["no setting", "grammar"]);

    let thinking = json!({ "type": "enabled", "budget_tokens": 2000 });
    let mut request = merged(said("api/m", "Rain?"), json!({ "thinking": thinking }));
    let (_, answer) = post(&client, "/v1/messages", &request).await;
    let result = json!([{ "type": "tool_result", "tool_use_id": "t1", "content": "yes" }]);
    let more = [
        json!({ "role": "assistant", "content": answer["content"] }),
        json!({ "role": "user", "content": result }),
    ];
    request["messages"].as_array_mut().unwrap().extend(more);
    post(&client, "/v1/messages", &request).await;
    assert_has(
        &server.request(2),
        json!({
            "/thinking": thinking, "/messages/2/content": result, "/messages/1/content/1/id": "t1",
            "/messages/1/content/0": { "type": "thinking", "thinking": "hm", "signature": "sig" },
        }),
    );
}

#[tokio::test]
async fn google_gets_its_settings_and_its_signature_back() {
    let part =
        json!({ "functionCall": { "name": "weather", "args": {} }, "thoughtSignature": "sig" });
    let calling = || {
        events(
            json!([{ "candidates": [{ "content": { "parts": [part] }, "finishReason": "STOP" }] }]),
        )
    };
    let (server, client, _host) = behind("google", std::iter::repeat_with(calling).take(3)).await;
    assert_eq!(post(&client, CHAT, &demanding()).await.0, 200);
    assert_has(
        &server.request(0),
        json!({
            "/toolConfig/functionCallingConfig/mode": "ANY", "/generationConfig/responseJsonSchema": schema(),
            "/generationConfig/thinkingConfig/thinkingBudget": 1024, "/generationConfig/temperature": 0.25,
        }),
    );
    let (_, answer) =
        post(&client, "/v1/responses", &json!({ "model": "api/m", "input": "Rain?" })).await;
    let [kept, call] = [0, 1].map(|item| &answer["output"][item]);
    let result =
        json!({ "type": "function_call_output", "call_id": call["call_id"], "output": "yes" });
    let input = json!([{ "role": "user", "content": "Rain?" }, kept, call, result]);
    post(&client, "/v1/responses", &json!({ "model": "api/m", "input": input })).await;
    assert_has(&server.request(2), json!({ "/contents/1/parts/0/thoughtSignature": "sig" }));
}

#[tokio::test]
async fn ollama_gets_its_settings_or_names_the_one_that_it_lacks() {
    let cut_short =
        json!({ "message": { "content": "Os" }, "done": true, "done_reason": "length" });
    let (server, client, _host) = behind("ollama", [cut_short.to_string().into_response()]).await;
    let (status, refusal) = post(&client, CHAT, &demanding()).await;
    assert_eq!(status, 400);
    assert_holds(&refusal.to_string(), &["tool_choice"]);
    let (_, answer) =
        post(&client, CHAT, &merged(demanding(), json!({ "tool_choice": "auto" }))).await;
    assert_eq!(answer["choices"][0]["finish_reason"], "length");
    assert_has(
        &server.request(0),
        json!({ "/format": schema(), "/think": "low", "/options/temperature": 0.25 }),
    );
}

#[tokio::test]
async fn only_what_may_succeed_later_is_marked_for_a_retry() {
    let faults = [StatusCode::BAD_REQUEST, StatusCode::INTERNAL_SERVER_ERROR];
    let (_server, client, mut host) =
        behind("openai-compat", faults.repeat(2).iter().map(|fault| fault.into_response())).await;
    let outcome = async |path: &str, more: Value| {
        let request = client.api(Method::POST, path).json(&merged(said("api/m", "hi"), more));
        let response = request.send().await.unwrap();
        let head =
            format!("{} {:?}", response.status().as_u16(), response.headers()["x-should-retry"]);
        format!("{head} {}", response.json::<Value>().await.unwrap()["error"]["type"])
            .replace('"', "")
    };
    assert_eq!(outcome(CHAT, json!({})).await, "400 false invalid_request_error");
    assert_eq!(outcome(CHAT, json!({ "stream": true })).await, "502 true server_error");
    assert_eq!(outcome("/v1/messages", json!({})).await, "400 false invalid_request_error");
    assert_eq!(outcome("/v1/messages", json!({})).await, "502 true api_error");
    for setting in [json!({ "n": 2 }), json!({ "top_logprobs": 2 })] {
        assert_eq!(outcome(CHAT, setting).await, "400 false invalid_request_error");
    }
    host.ok(&["config", "set", "federation.economy.earn.maxDaily", "0"]).await;
    assert_eq!(outcome("/v1/messages", json!({})).await, "402 false billing_error");
    host.stop().await;
    client.sees_online("gpu", false).await;
    assert_eq!(outcome(CHAT, json!({})).await, "503 true server_error");
    assert_eq!(outcome("/v1/messages", json!({})).await, "529 true overloaded_error");
}

#[tokio::test]
async fn secrets_stay_home_and_broken_arguments_reach_no_client() {
    let call =
        |id| json!({ "index": id, "function": { "name": "weather", "arguments": "{\"a\":" } });
    let filtered = events(json!([{ "choices": [{ "finish_reason": "content_filter" }] }]));
    let (server, client, _host) =
        behind("openai-compat", [deltas(json!([{ "tool_calls": [call(0), call(1)] }])), filtered])
            .await;
    client.ok(&["secret", "set", "db", "open-sesame"]).await;
    let earlier = json!([{ "id": "1", "function": { "name": "bash", "arguments": "{\"command\":\"db open-sesame\"}" } }]);
    let messages = json!([{ "role": "assistant", "tool_calls": earlier }, { "role": "tool", "content": "open-sesame" }]);
    let request = json!({ "model": "api/m", "messages": messages, "parallel_tool_calls": false, "service_tier": "auto" });
    let (status, failure) = post(&client, CHAT, &request).await;
    assert_eq!(status, 502);
    assert_holds(&failure.to_string(), &["weather", "arguments that are a JSON object"]);
    assert_eq!(server.request(0).to_string().matches("[secret]").count(), 2);
    assert_eq!(post(&client, CHAT, &request).await.0, 400);
}

//! What real servers and proxies stream, and what they refuse.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::{
    gateway::{CHAT, post, said},
    support::{
        assert_has, assert_holds,
        canned::{Canned, claude_says, deltas, events, refuses, says},
        each, merged,
        node::{Node, text},
    },
};

async fn host(provider: &str, replies: impl IntoIterator<Item = Response>) -> (Canned, Node) {
    let server = Canned::start(replies).await;
    let node = Node::start("desk", server.config(provider)).await;
    node.put("workspace/a.txt", "seven");
    (server, node)
}

async fn answer(node: &Node, settings: Value) -> Value {
    let (status, answer) = post(node, CHAT, &merged(said("api/m", "hi"), settings)).await;
    assert_eq!(status, 200, "{answer}");
    answer
}

fn read_call() -> Value {
    json!([{ "id": "c1", "function": { "name": "read_file", "arguments": { "path": "a.txt" } } }])
}

fn gemini_says(text: &str) -> Response {
    let candidate = json!({ "content": { "parts": [{ "text": text }] }, "finishReason": "STOP" });
    events(json!([{ "candidates": [candidate] }]))
}

#[tokio::test]
async fn text_and_reasoning_are_kept_whole_and_apart_in_every_shape() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] });
    let details = json!([{ "type": "reasoning.text", "text": "hm" }]);
    let end = json!({ "content": "safe to eat." });
    let shapes = [
        json!([{ "content": [thinking, { "type": "text", "text": "Not " }] }, end]),
        json!([{ "content": "<thi" }, { "content": "nk>hm</th" }, { "content": "ink>\n\nNot " }, end]),
        json!([{ "reasoning_content": "", "reasoning": "hm" }, { "content": "Not " }, end]),
        json!([{ "reasoning_details": details }, { "content": { "text": "Not " } }, end]),
        json!([{ "reasoning_text": "hm", "images": [{ "url": "x" }] }, { "content": "Not " }, end]),
    ];
    let (_server, node) = host("openai-compat", shapes.clone().map(deltas)).await;
    for shape in shapes {
        let answer = answer(&node, json!({})).await;
        let message = json!({ "role": "assistant", "content": "Not safe to eat.", "reasoning_content": "hm" });
        assert_eq!(answer["choices"][0]["message"], message, "{shape}");
        let is_noted = answer["hansa"]["adapted"].to_string().contains("the answer's images");
        assert_eq!(is_noted, shape.to_string().contains("images"), "{answer}");
    }
}

#[tokio::test]
async fn a_call_that_the_server_left_as_text_runs_if_its_tool_was_offered() {
    let call = r#"{"name":"read_file","arguments":{"path":"a.txt"}}"#;
    let other = r#"{"name":"Ada","arguments":{}}"#;
    let (server, node) = host("openai-compat", [call, "Seven.", other].map(says)).await;
    let output = node.run(&["ask", "go"]).await;
    assert_eq!(text(&output.stdout), "Seven.\n");
    assert_holds(&text(&output.stderr), &["did not parse its tool call"]);
    assert_eq!(server.request(1)["messages"][3]["content"], "seven");
    assert_eq!(node.ok(&["ask", "go"]).await.trim(), other);
}

#[tokio::test]
async fn a_limit_that_leaves_the_prompt_no_room_is_lowered() {
    let too_long = "This model's maximum context length is 8192 tokens. However, you requested \
                    8300 tokens (300 in the messages, 8000 in the completion).";
    let server = Canned::start([says("a"), refuses(400, too_long), says("b")]).await;
    let entry = json!({ "models": { "api": { "models": { "m": { "contextWindow": 8192 } } } } });
    let node = Node::start("desk", merged(server.config("openai-compat"), entry)).await;
    answer(&node, json!({})).await;
    assert_eq!(server.request(0)["max_tokens"], 8120);
    let long = merged(said("api/m", &"word ".repeat(300)), json!({ "max_tokens": 8000 }));
    assert_holds(&answer(&node, long).await["hansa"].to_string(), &["max_tokens was lowered"]);
    assert_eq!(server.request(2)["max_tokens"], 7620);
}

#[tokio::test]
async fn a_server_on_this_machine_is_never_called_through_a_proxy() {
    let proxy = Canned::start([says("from the proxy")]).await;
    let server = Canned::start([says("direct")]).await;
    let mut node = Node::new("desk", server.config("openai-compat")).await;
    node.env =
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, proxy.url.clone())).into();
    node.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name, String::new())));
    node.boot().await;
    assert_eq!(node.ok(&["ask", "go"]).await, "direct\n");
}

#[tokio::test]
async fn a_session_goes_on_when_claude_refuses_thinking_from_another_prompt() {
    let thinking_call = events(json!([
        { "index": 0, "content_block": { "type": "thinking", "thinking": "hm", "signature": "sig" } },
        { "index": 1, "content_block": { "type": "tool_use", "id": "t1", "name": "read_file", "input": { "path": "a.txt" } } },
        { "delta": { "stop_reason": "tool_use" } },
    ]));
    let bound = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound \
                 to a different conversation.";
    let answers = ["Seven.", "Again."].map(|text| claude_says(text, json!({})));
    let (server, node) =
        host("anthropic", [thinking_call, refuses(400, bound)].into_iter().chain(answers)).await;
    for expected in ["Seven.\n", "Again.\n"] {
        assert_eq!(node.ok(&["ask", "--session", "s", "go"]).await, expected);
    }
    let has_thinking =
        [1, 2, 3].map(|number| server.request(number).to_string().contains("\"sig\""));
    assert_eq!(has_thinking, [true, false, false]);
}

#[tokio::test]
async fn an_agent_runs_on_a_model_that_openai_serves_only_as_responses() {
    let refusal = "Function tools with reasoning_effort are not supported for m in \
                   /v1/chat/completions. To use function tools, use /v1/responses.";
    let usage = json!({ "input_tokens": 10, "output_tokens": 5, "input_tokens_details": { "cached_tokens": 4 } });
    let end = json!({ "type": "response.completed", "response": { "usage": usage } });
    let call = json!({ "type": "function_call", "call_id": "c1", "name": "read_file", "arguments": "{\"path\":\"a.txt\"}" });
    let calling = events(json!([
        { "type": "response.output_item.done", "output_index": 0, "item": { "type": "reasoning", "encrypted_content": "sealed" } },
        { "type": "response.function_call_arguments.delta", "output_index": 1, "delta": call["arguments"] },
        { "type": "response.output_item.done", "output_index": 1, "item": call },
        end,
    ]));
    let answering =
        events(json!([{ "type": "response.output_text.delta", "delta": "Seven." }, end]));
    let (server, node) = host("openai", [refuses(400, refusal), calling, answering]).await;
    let task = node.json(&["ask", "go"]).await;
    assert_has(&task, json!({ "/text": "Seven.", "/usage/input_tokens": 20, "/cached_tokens": 8 }));
    assert_eq!(
        each(&json!(*server.requests.lock()), "path"),
        json!(["/chat/completions", "/responses", "/responses"])
    );
    assert_has(
        &server.request(2),
        json!({
            "/store": false, "/tools/0/name": "read_file", "/tools/0/strict": false,
            "/input/2/encrypted_content": "sealed", "/input/3": call,
            "/input/4": { "type": "function_call_output", "call_id": "c1", "output": "seven" },
        }),
    );
}

#[tokio::test]
async fn each_claude_gets_the_kind_of_thinking_that_it_says_it_takes() {
    let able = |names: &[&str], all: &[&str]| -> Value {
        let each = all.iter().map(|name| (*name, json!({ "supported": names.contains(name) })));
        each.chain([("supported", json!(!names.is_empty()))]).collect()
    };
    let old = (["enabled", "disabled"].as_slice(), [].as_slice());
    let new = (["adaptive"].as_slice(), ["low", "medium", "high"].as_slice());
    let budget = json!({ "type": "enabled", "budget_tokens": 2000 });
    for ((types, efforts), asked, thinking, effort) in [
        (
            old,
            json!({ "reasoning_effort": "low" }),
            json!({ "type": "enabled", "budget_tokens": 1024 }),
            None,
        ),
        (new, json!({ "thinking": budget }), json!({ "type": "adaptive" }), Some("low")),
        (new, json!({ "reasoning_effort": "none" }), json!({ "type": "adaptive" }), Some("low")),
        (new, json!({ "reasoning_effort": "max" }), json!({ "type": "adaptive" }), Some("high")),
    ] {
        let capabilities = json!({
            "thinking": { "supported": true, "types": able(types, &["adaptive", "enabled", "disabled"]) },
            "effort": able(efforts, &["low", "medium", "high", "max"]),
        });
        let (server, node) = host("anthropic", [claude_says("ok", json!({}))]).await;
        let server = server.stating(json!({ "/v1/models/m": { "capabilities": capabilities } }));
        assert_holds(&answer(&node, asked).await["hansa"].to_string(), &["became"]);
        assert_has(
            &server.request(0),
            json!({ "/thinking": thinking, "/output_config/effort": effort }),
        );
    }
}

#[tokio::test]
async fn a_setting_that_a_service_refuses_gives_way_to_the_nearest_that_it_takes() {
    let claude = || claude_says("ok", json!({}));
    let effort = |effort: &str| json!({ "reasoning_effort": effort });
    let cases = [
        (
            "anthropic",
            effort("low"),
            "adaptive thinking is not supported on this model",
            claude(),
            json!({ "/thinking/budget_tokens": 1024, "/output_config": null }),
        ),
        (
            "anthropic",
            effort("none"),
            "\"thinking.type.disabled\" is not supported for this model.",
            claude(),
            json!({ "/thinking/type": "adaptive", "/output_config/effort": "low" }),
        ),
        (
            "anthropic",
            json!({ "temperature": 0 }),
            "`temperature` is deprecated for this model.",
            claude(),
            json!({ "/temperature": null }),
        ),
        (
            "google",
            effort("none"),
            "Budget 0 is invalid. This model only works in thinking mode.",
            gemini_says("ok"),
            json!({ "/generationConfig/thinkingConfig/thinkingBudget": 1024 }),
        ),
        (
            "openai",
            effort("xhigh"),
            "Unsupported value: 'reasoning_effort' does not support 'xhigh' with this model.",
            says("ok"),
            json!({ "/reasoning_effort": "high" }),
        ),
        (
            "openai",
            effort("high"),
            "Unrecognized request argument supplied: reasoning_effort",
            says("ok"),
            json!({ "/reasoning_effort": null }),
        ),
    ];
    for (provider, asked, refusal, reply, sent) in cases {
        let (server, node) = host(provider, [refuses(400, refusal), reply]).await;
        assert_ne!(answer(&node, asked).await["hansa"]["adapted"], json!([]), "{refusal}");
        assert_has(&server.request(1), sent);
    }
}

#[tokio::test]
async fn a_call_that_has_lost_its_signature_goes_to_gemini_with_googles_stand_in() {
    let (server, node) = host("google", [gemini_says("ok")]).await;
    let messages = json!([
        { "role": "user", "content": "go" }, { "role": "assistant", "tool_calls": read_call() },
        { "role": "tool", "tool_call_id": "c1", "content": "seven" },
    ]);
    answer(&node, json!({ "messages": messages })).await;
    assert_has(
        &server.request(0),
        json!({ "/contents/1/parts/0/thoughtSignature": "skip_thought_signature_validator" }),
    );
}

#[tokio::test]
async fn deepseek_and_openrouter_get_their_reasoning_back() {
    let piece = |more: Value| json!({ "reasoning_details": [merged(json!({ "type": "reasoning.text", "index": 0 }), more)] });
    let pieces =
        [json!({ "text": "h" }), json!({ "text": "m" }), json!({ "signature": "sig" })].map(piece);
    let lacking = "The `reasoning_content` in the thinking mode must be passed back to the API.";
    let replies = [
        deltas(json!([pieces[0], pieces[1], pieces[2], { "tool_calls": read_call() }])),
        deltas(json!([{ "reasoning_content": "so" }, { "content": "Seven." }])),
        refuses(400, lacking),
        says("Again."),
    ];
    let (server, node) = host("openai-compat", replies).await;
    for expected in ["Seven.\n", "Again.\n"] {
        assert_eq!(node.ok(&["ask", "--session", "s", "go"]).await, expected);
    }
    let whole = json!([{ "type": "reasoning.text", "index": 0, "text": "hm", "signature": "sig" }]);
    assert_has(&server.request(1), json!({ "/messages/2/reasoning_details": whole }));
    assert_has(
        &server.request(3),
        json!({ "/messages/2/reasoning_content": " ", "/messages/4/reasoning_content": "so" }),
    );
}

#[tokio::test]
async fn an_error_keeps_its_services_words_and_is_tried_again_only_if_that_can_help() {
    let refusal =
        json!({ "stop_reason": "refusal", "stop_details": { "explanation": "Not that." } });
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let started = json!({ "delta": { "type": "text_delta", "text": "Half" } });
    let replies =
        [json!([{ "delta": refusal }]), json!([started, overloaded]), json!([overloaded])]
            .map(events);
    let (server, node) =
        host("anthropic", replies.into_iter().chain([claude_says("ok", json!({}))])).await;
    node.fails(&["ask", "go"], "refusal Not that.").await;
    node.fails(&["ask", "go"], "Overloaded").await;
    assert_eq!(server.requests.lock().len(), 2);
    assert_eq!(node.ok(&["ask", "go"]).await, "ok\n");

    let error = |status: StatusCode, error: Value| {
        (status, Json(json!({ "error": error }))).into_response()
    };
    let quota = json!({ "message": "Quota exceeded", "details": [{}, { "retryDelay": "0.25s" }] });
    let (_server, node) =
        host("google", [error(StatusCode::TOO_MANY_REQUESTS, quota), gemini_says("ok")]).await;
    assert_holds(
        &text(&node.run(&["ask", "go"]).await.stderr),
        &["Quota exceeded; trying again in 250.0ms"],
    );

    let upstream = json!({ "message": "Provider returned error", "metadata": { "raw": "the schema has no type" } });
    let (_server, node) = host("openai-compat", [error(StatusCode::BAD_REQUEST, upstream)]).await;
    node.fails(&["ask", "go"], "Provider returned error: the schema has no type").await;
}

#[tokio::test]
async fn a_call_reaches_a_client_whole_or_its_loss_is_told() {
    let piece = |id: &str, name: &str, arguments: &str| json!({ "tool_calls": [{ "index": 0, "id": id, "function": { "name": name, "arguments": arguments } }] });
    let chunk = |choice: Value| json!({ "choices": [choice] });
    let header = chunk(json!({ "delta": piece("c", "read_file", "") }));
    let replies = [
        deltas(json!([piece("c", "read_", ""), piece("", "file", "{\"a\""), piece("", "", ":1}")])),
        events(json!([chunk(
            json!({ "delta": {}, "message": { "content": "whole" }, "finish_reason": "stop" })
        )])),
        events(json!([header, chunk(json!({ "finish_reason": "length" }))])),
        deltas(json!([piece("c", "", "{}")])),
        format!("data: {header}\n\ndata: [DONE]\n\n").into_response(),
    ];
    let (_server, node) = host("openai-compat", replies).await;
    let joined = json!({ "name": "read_file", "arguments": "{\"a\":1}" });
    assert_has(
        &answer(&node, json!({})).await,
        json!({ "/choices/0/message/tool_calls/0/function": joined }),
    );
    assert_has(&answer(&node, json!({})).await, json!({ "/choices/0/message/content": "whole" }));
    assert_holds(
        &answer(&node, json!({})).await["hansa"].to_string(),
        &["tool calls: it was cut short"],
    );
    for words in ["lacks a name", "closed before the answer was finished"] {
        let (status, failure) = post(&node, CHAT, &said("api/m", "hi")).await;
        assert_eq!(status, 502);
        assert_holds(&failure.to_string(), &[words]);
    }
}

#[tokio::test]
async fn an_answer_that_a_filter_ends_counts_against_its_peer_with_all_that_the_model_read() {
    let filtered = events(json!([{ "choices": [{ "finish_reason": "content_filter" }] }]));
    let server = Canned::start([refuses(400, "no"), filtered]).await;
    let (client, provider) = server.behind_a_peer("openai-compat").await;
    let arguments = json!({ "chat_template_kwargs": { "notes": "x".repeat(3986) } });
    for unbilled in [json!(null), json!(1000)] {
        assert_eq!(
            post(&client, CHAT, &merged(said("api/m", "hi"), arguments.clone())).await.0,
            400
        );
        assert_eq!(provider.json(&["credits"]).await["unbilled_micro"]["laptop"], unbilled);
    }
}

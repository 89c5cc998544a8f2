//! Each provider's wire format, the faults of real servers, retries and fallbacks.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::support::{
    assert_holds, books_agree,
    canned::{Canned, deltas, events, says},
    each, merged,
    model::{COST, ModelServer},
    node::{Node, free_port, text},
    pair, until,
};

const PNG: &[u8] = b"\x89PNG\r\n";
const PNG_BASE64: &str = "iVBORw0K";

impl Canned {
    /// A task with an image, in which the model reads `a.txt`. Returns its text and its counts.
    async fn round_trip(&self, provider: &str) -> Value {
        let node = Node::start("desk", self.config(provider)).await;
        node.put("workspace/a.txt", "seven");
        node.put("dot.png", PNG);
        let task =
            node.json(&["ask", "Look.", "--file", node.path("dot.png").to_str().unwrap()]).await;
        let usage = &task["usage"];
        json!([
            task["text"],
            usage["input_tokens"],
            usage["output_tokens"],
            usage["reasoning_tokens"],
            usage["estimated"]
        ])
    }
}

fn busy(seconds: &str) -> Response {
    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)], "slow down").into_response()
}

#[tokio::test]
async fn openai() {
    let call = json!([
        { "tool_calls": [{ "index": 0, "id": "c1", "function": { "name": "read_file", "arguments": "{\"pa" } }] },
        { "tool_calls": [{ "index": 0, "function": { "arguments": "th\":\"a.txt\"}" } }] },
    ]);
    let server = Canned::start([deltas(call), says("Seven.")]).await;
    assert_eq!(server.round_trip("openai").await, json!(["Seven.", 20, 10, 0, false]));
    let request = server.request(1);
    assert_eq!(request["headers"]["authorization"], "Bearer sk-hush-hush");
    assert_eq!(
        (&request["max_completion_tokens"], &request["max_tokens"]),
        (&json!(8192), &Value::Null)
    );
    assert_eq!(
        request["messages"][1]["content"][1]["image_url"]["url"],
        format!("data:image/png;base64,{PNG_BASE64}")
    );
    assert_eq!(
        request["messages"][3],
        json!({ "role": "tool", "content": "seven", "tool_call_id": "c1" })
    );
}

#[tokio::test]
async fn anthropic() {
    let start = json!({ "message": { "usage": { "input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 1 } } });
    let end =
        |reason| json!({ "delta": { "stop_reason": reason }, "usage": { "output_tokens": 5 } });
    let call = json!([
        start,
        { "index": 0, "content_block": { "type": "thinking", "thinking": "" } },
        { "index": 0, "delta": { "type": "thinking_delta", "thinking": "hm" } },
        { "index": 0, "delta": { "type": "signature_delta", "signature": "sig" } },
        { "index": 1, "content_block": { "type": "tool_use", "id": "t1", "name": "read_file", "input": {} } },
        { "index": 1, "delta": { "type": "input_json_delta", "partial_json": "{\"path\":" } },
        { "type": "ping" },
        { "index": 1, "delta": { "type": "input_json_delta", "partial_json": "\"a.txt\"}" } },
        end("tool_use"),
    ]);
    let answer =
        json!([start, { "delta": { "type": "text_delta", "text": "Seven." } }, end("end_turn")]);
    let server = Canned::start([events(call), events(answer)]).await;
    assert_eq!(server.round_trip("anthropic").await, json!(["Seven.", 20, 10, 1, false]));
    let request = server.request(1);
    assert_eq!(
        (&request["path"], &request["headers"]["x-api-key"]),
        (&json!("/v1/messages"), &json!("sk-hush-hush"))
    );
    assert_eq!(request["tools"][0]["input_schema"]["required"], json!(["path"]));
    assert_eq!(request["messages"][0]["content"][1]["source"]["data"], PNG_BASE64);
    let called = json!([
        { "type": "thinking", "thinking": "hm", "signature": "sig" },
        { "type": "tool_use", "id": "t1", "name": "read_file", "input": { "path": "a.txt" } },
    ]);
    assert_eq!(request["messages"][1]["content"], called);
    assert_eq!(
        request["messages"][2]["content"],
        json!([{ "type": "tool_result", "tool_use_id": "t1", "content": "seven", "cache_control": { "type": "ephemeral" } }])
    );
}

#[tokio::test]
async fn google() {
    let chunk = |part: Value| {
        let usage =
            json!({ "promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2 });
        events(
            json!([{ "candidates": [{ "content": { "parts": [part] }, "finishReason": "STOP" }], "usageMetadata": usage }]),
        )
    };
    let call = json!({ "functionCall": { "name": "read_file", "args": { "path": "a.txt" } }, "thoughtSignature": "sig" });
    let server = Canned::start([chunk(call), chunk(json!({ "text": "Seven." }))]).await;
    assert_eq!(server.round_trip("google").await, json!(["Seven.", 20, 10, 4, false]));
    let request = server.request(1);
    assert_eq!(request["path"], "/v1beta/models/m:streamGenerateContent?alt=sse");
    assert_eq!(request["headers"]["x-goog-api-key"], "sk-hush-hush");
    assert_eq!(request["contents"][0]["parts"][1]["inlineData"]["data"], PNG_BASE64);
    assert_eq!(request["contents"][1]["parts"][0]["thoughtSignature"], "sig");
    let result = &request["contents"][2]["parts"][0]["functionResponse"];
    assert_eq!(
        (&result["name"], &result["response"]["output"]),
        (&json!("read_file"), &json!("seven"))
    );
}

#[tokio::test]
async fn ollama() {
    let lines = |message: Value| {
        let done = json!({ "done": true, "prompt_eval_count": 10, "eval_count": 5 });
        format!("{}\n{done}\n", json!({ "message": message })).into_response()
    };
    let call = json!({ "tool_calls": [{ "function": { "name": "read_file", "arguments": { "path": "a.txt" } } }] });
    let server = Canned::start([lines(call), lines(json!({ "content": "Seven." }))]).await;
    assert_eq!(server.round_trip("ollama").await, json!(["Seven.", 20, 10, 0, false]));
    let request = server.request(1);
    assert_eq!(
        (&request["path"], &request["options"]["num_ctx"]),
        (&json!("/api/chat"), &json!(16384))
    );
    assert_eq!(request["messages"][1]["images"], json!([PNG_BASE64]));
    assert_eq!(request["messages"][3]["tool_name"], "read_file");
}

#[tokio::test]
async fn two_calls_stay_two_whatever_their_indexes_ids_and_arguments_look_like() {
    let read = |file: &str| json!({ "name": "read_file", "arguments": json!({ "path": file }).to_string() });
    let as_object = |file: &str| json!({ "name": "read_file", "arguments": { "path": file } });
    let forms = [
        json!([{ "index": 0, "id": "x", "function": read("a") }, { "index": 0, "id": "y", "function": read("b") }]),
        json!([{ "id": "x", "function": read("a") }, { "id": "y", "function": read("b") }]),
        json!([{ "index": 0, "function": read("a") }, { "index": 1, "function": read("b") }]),
        json!([{ "function": as_object("a") }, { "function": as_object("b") }]),
    ];
    let replies = forms.iter().flat_map(|form| {
        [deltas(json!([{ "tool_calls": [form[0]] }, { "tool_calls": [form[1]] }])), says("ok")]
    });
    let server = Canned::start(replies).await;
    let node = Node::start("desk", server.config("openai-compat")).await;
    node.put("workspace/a", "first");
    node.put("workspace/b", "second");
    for number in 0..forms.len() {
        node.ok(&["ask", "go"]).await;
        let messages = server.request(2 * number + 1)["messages"].clone();
        let (ids, results) =
            (each(&messages[2]["tool_calls"], "id"), json!([messages[3], messages[4]]));
        assert_eq!(
            (each(&results, "tool_call_id"), each(&results, "content")),
            (ids.clone(), json!(["first", "second"]))
        );
        assert!(ids[0] != ids[1] && ids[0] != "", "{ids}");
    }
}

#[tokio::test]
async fn through_a_peer_reasoning_goes_back_with_its_call_and_half_a_call_never_runs() {
    let write = json!([{ "id": "x", "function": { "name": "write_file", "arguments": { "path": "a", "content": "" } } }]);
    let cut = events(json!([{ "choices": [{ "delta": { "tool_calls": write } }] }]));
    let fields = ["reasoning_content", "reasoning"];
    let whole = fields
        .map(|field| [deltas(json!([{ field: "think" }, { "tool_calls": write }])), says("Done.")]);
    let server = Canned::start([cut].into_iter().chain(whole.into_iter().flatten())).await;
    let provider = Node::start("gpu", server.config("openai-compat")).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "api/m"]).await;
    let client = Node::start("laptop", json!({})).await;
    client.join(&provider).await;

    client.fails(&["ask", "go"], "closed before the answer was finished").await;
    assert!(!client.path("workspace/a").exists());
    for (number, field) in fields.into_iter().enumerate() {
        assert_eq!(client.ok(&["ask", "go"]).await, "Done.\n");
        assert_eq!(server.request(2 * number + 2)["messages"][2][field], "think");
    }
    assert!(client.path("workspace/a").exists() && !provider.path("workspace/a").exists());
    assert_eq!(books_agree(&client, &provider).await, (4 * COST, 0));
}

#[tokio::test]
async fn a_busy_server_is_waited_for_and_a_silent_one_times_out_while_others_go_on() {
    let (server, model) =
        (Canned::start([busy("0.2"), says("Here.")]).await, ModelServer::start().await);
    let node = Node::start("desk", merged(model.config(), server.config("openai-compat"))).await;
    let output = node.run(&["ask", "go"]).await;
    assert_eq!(text(&output.stdout), "Here.\n");
    assert_holds(&text(&output.stderr), &["429", "trying again in 200.0ms"]);

    let stuck = tokio::spawn(node.ask(json!({ "text": "go" })));
    until("the server has the request", async || server.requests.lock().len() == 3).await;
    assert_eq!(node.ok(&["ask", "--model", "lab/m", "hello"]).await, "echo: hello\n");
    node.ok(&["config", "set", "models.api.timeoutSeconds", "1"]).await;
    node.fails(&["ask", "go"], "timed out").await;
    assert!(!stuck.is_finished());
}

#[tokio::test]
async fn a_fallback_chain_ends_at_a_peer_unless_the_task_names_its_model() {
    let (server, model) =
        (Canned::start([busy("3600"), busy("3600")]).await, ModelServer::start().await);
    let (provider, client) = pair(&model).await;
    let down = json!({ "provider": "ollama", "apiBaseUrl": format!("http://127.0.0.1:{}", free_port()), "models": { "m": {} } });
    let models = json!({ "api": server.config("openai-compat")["models"]["api"], "down": down });
    let defaults = json!({ "model": "api/m", "fallback": ["fast", "no/such", "lab/m"], "tiers": { "fast": "down/m" } });
    client.ok(&["config", "set", "models", &models.to_string()]).await;
    client.ok(&["config", "set", "defaults", &defaults.to_string()]).await;

    let output = client.run(&["ask", "hello"]).await;
    assert_holds(
        &text(&output.stderr),
        &["falling back to down/m", "falling back to lab/m on gpu", "ran on gpu (lab/m)"],
    );
    client.fails(&["ask", "--model", "api/m", "hello"], "slow down").await;
    client.fails(&["ask", "--model", "fast", "hello"], "cannot be reached").await;
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));

    let models = client.json(&["models"]).await;
    assert_eq!(
        (each(&models, "host"), &models[1]["tiers"]),
        (json!(["laptop", "laptop", "gpu"]), &json!(["fast"]))
    );
    client.ok(&["config", "set", "federation.routing", "explicit"]).await;
    client.ok(&["config", "set", "defaults.model", "fast"]).await;
    client.fails(&["ask", "hello"], "federation.routing is explicit").await;
}

#[tokio::test]
async fn embeddings_come_in_each_format_that_has_them() {
    for (provider, path, reply) in [
        ("openai", "/embeddings", json!({ "data": [{ "index": 0, "embedding": [0.6, 0.8] }] })),
        ("ollama", "/api/embed", json!({ "embeddings": [[0.6, 0.8]] })),
        (
            "google",
            "/v1beta/models/m:batchEmbedContents",
            json!({ "embeddings": [{ "values": [0.6, 0.8] }] }),
        ),
    ] {
        let server = Canned::start([(); 3].map(|()| Json(reply.clone()).into_response())).await;
        let memory = json!({ "memory": { "embed": { "provider": "api", "model": "m" } } });
        let node = Node::start("desk", merged(server.config(provider), memory)).await;
        node.ok(&["memory", "add", "tide"]).await;
        assert_eq!(node.json(&["memory", "search", "other"]).await[0]["content"], "tide");
        assert_eq!(server.request(0)["path"], path);
    }
}

#[tokio::test]
async fn usage_is_summed_by_what_is_asked_and_outlives_a_restart() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    for _ in 0..2 {
        client.ok(&["ask", "hello"]).await;
    }
    provider.ok(&["ask", "uncounted"]).await;
    let spent = client.json(&["usage"]).await[0].clone();
    let expected = json!({ "agent": "main", "model": "lab/m", "ran_on": "gpu", "calls": 2, "input_tokens": 20, "cost_micro": 2 * COST });
    assert_eq!(merged(spent.clone(), expected), spent);
    provider.while_stopped(|_| Ok(())).await;
    let by_peer = provider.json(&["usage", "--by", "peer"]).await;
    assert_eq!(
        (each(&by_peer, "client"), each(&by_peer, "estimated")),
        (json!([null, "laptop"]), json!([true, false]))
    );
    assert_eq!(each(&provider.json(&["usage", "--by", "day,model"]).await, "calls"), json!([3]));
}

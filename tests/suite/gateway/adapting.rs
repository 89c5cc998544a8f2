//! What a client only offers or prefers is adapted and noted. What the answer needs is an error.

use axum::response::{IntoResponse, Response};
use reqwest::Method;
use serde_json::{Value, json};

use super::{CHAT, post, said};
use crate::support::{
    assert_has, assert_holds, books_agree,
    canned::{Canned, claude_says, deltas, events, refuses, says},
    each, merged,
    model::ModelServer,
    node::Node,
};

const MESSAGES: &str = "/v1/messages";
const RESPONSES: &str = "/v1/responses";

fn ollama_says() -> Response {
    json!({ "message": { "content": "ok" }, "done": true }).to_string().into_response()
}

async fn ollama_with(capabilities: Value, replies: usize) -> Canned {
    let server = Canned::start(std::iter::repeat_with(ollama_says).take(replies)).await;
    server.stating(json!({ "/api/show": { "capabilities": capabilities } }))
}

/// The notes of a call that must succeed, which its task must hold too.
async fn adapted(node: &Node, path: &str, request: &Value) -> String {
    let (status, answer) = post(node, path, request).await;
    assert_eq!(status, 200, "{answer}");
    let task = node.json(&["tasks", "show", answer["hansa"]["task_id"].as_str().unwrap()]).await;
    assert_eq!(*task.get("adapted").unwrap_or(&json!([])), answer["hansa"]["adapted"]);
    answer["hansa"]["adapted"].to_string()
}

async fn refused(node: &Node, path: &str, request: &Value) -> String {
    let (status, answer) = post(node, path, request).await;
    assert_eq!(status, 400, "{answer}");
    answer["error"]["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_call_comes_back_in_the_form_that_its_tool_was_declared_in() {
    let long = "n".repeat(60);
    let tools = json!([
        { "type": "namespace", "name": "files", "tools": [{ "type": "function", "name": "read" }] },
        { "type": "namespace", "name": long, "tools": [{ "type": "function", "name": "one" }, { "type": "function", "name": "once" }] },
        { "type": "custom", "name": "patch", "format": { "type": "grammar", "definition": "start: x" } },
        { "type": "tool_search", "execution": "client" },
        { "type": "web_search" },
    ]);
    let call =
        |name: &str, arguments| json!({ "function": { "name": name, "arguments": arguments } });
    let calls = [
        call("files__read", json!({})),
        call("patch", json!({ "input": "x" })),
        call("tool_search", json!({ "query": "q" })),
    ];
    let server = Canned::start([deltas(json!([{ "tool_calls": calls }])), says("ok")]).await;
    let (client, _host) = server.behind_a_peer("openai-compat").await;
    let mut request = json!({ "model": "api/m", "input": "go", "tools": tools });
    let (_, answer) = post(&client, RESPONSES, &request).await;
    assert_has(
        &answer,
        json!({
            "/output/0/type": "function_call", "/output/0/namespace": "files", "/output/0/name": "read",
            "/output/1/type": "custom_tool_call", "/output/1/input": "x",
            "/output/2/type": "tool_search_call", "/output/2/arguments": { "query": "q" },
            "/hansa/adapted": ["left out the tool web_search: only OpenAI can run that"],
        }),
    );
    let names = each(&each(&server.request(0)["tools"], "function"), "name");
    assert!(names[1] != names[2] && names[1].as_str().unwrap().len() == 64, "{names}");

    request["input"] = answer["output"].clone();
    adapted(&client, RESPONSES, &request).await;
    let sent = each(&server.request(1)["messages"][0]["tool_calls"], "function");
    assert_eq!(each(&sent, "name"), json!(["files__read", "patch", "tool_search"]));
    request["tool_choice"] = json!({ "type": "web_search" });
    assert_holds(&refused(&client, RESPONSES, &request).await, &["tool_choice", "web_search"]);
}

#[tokio::test]
async fn an_effort_becomes_the_nearest_that_the_model_has_or_none() {
    let asking = |effort: &str| {
        let settings =
            json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": effort } });
        merged(said("api/m", "hi"), settings)
    };
    let server = ollama_with(json!(["completion"]), 1).await;
    let (client, _host) = server.behind_a_peer("ollama").await;
    assert_holds(&adapted(&client, MESSAGES, &asking("high")).await, &["left out thinking"]);
    assert_has(&server.request(0), json!({ "/think": null, "/truncate": false, "/shift": false }));

    let server = ollama_with(json!(["thinking"]), 4).await;
    let (client, _host) = server.behind_a_peer("ollama").await;
    let efforts = [("minimal", "low"), ("medium", "medium"), ("xhigh", "high"), ("max", "high")];
    for (number, (asked, sent)) in efforts.into_iter().enumerate() {
        assert_eq!(adapted(&client, MESSAGES, &asking(asked)).await == "[]", asked == sent);
        assert_eq!(server.request(number)["think"], sent);
    }
}

#[tokio::test]
async fn tools_and_images_that_a_model_lacks_are_left_out_unless_the_answer_needs_them() {
    let server = ollama_with(json!(["completion"]), 1).await;
    let (client, host) = server.behind_a_peer("ollama").await;
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "iVBORw0K" } });
    let messages = json!([
        { "role": "user", "content": "Look." },
        { "role": "assistant", "content": [{ "type": "tool_use", "id": "t", "name": "look", "input": {} }] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "t", "content": [{ "type": "text", "text": "a cat" }, image] }] },
    ]);
    let request = json!({ "model": "api/m", "messages": messages, "tools": [{ "name": "look", "input_schema": {} }] });
    let forced = merged(request.clone(), json!({ "tool_choice": { "type": "any" } }));
    assert_holds(&refused(&client, MESSAGES, &forced).await, &["cannot call tools"]);
    let shown = json!({ "model": "api/m", "messages": [{ "role": "user", "content": [image] }] });
    assert_holds(&refused(&client, MESSAGES, &shown).await, &["cannot read an image"]);
    assert_eq!(books_agree(&client, &host).await, (0, 0));

    assert_holds(
        &adapted(&client, MESSAGES, &request).await,
        &["left out tools", "left out an image"],
    );
    let sent = server.request(0);
    assert_has(&sent, json!({ "/tools": null, "/messages/1/content": "[called look {}]" }));
    assert_holds(&sent["messages"].to_string(), &["a cat", "an image was left out"]);
}

#[tokio::test]
async fn a_late_system_message_is_kept_and_a_templates_refusal_is_never_one_to_retry() {
    let no_system = || refuses(500, "Error: Jinja Exception: System role not supported");
    let server = Canned::start([says("ok"), no_system(), says("ok"), no_system()]).await;
    let (client, _host) = server.behind_a_peer("openai-compat").await;
    let turns = [("developer", "Be brief."), ("user", "hi"), ("system", "In French.")];
    let messages = turns.map(|(role, content)| json!({ "role": role, "content": content }));
    let request = json!({ "model": "api/m", "messages": messages });
    assert_holds(&adapted(&client, CHAT, &request).await, &["was sent as the user's"]);
    let fitted = json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "content": "hi\n\nIn French." }]);
    assert_eq!(server.request(0)["messages"], fitted);
    adapted(&client, CHAT, &request).await;
    assert_eq!(
        server.request(2)["messages"],
        json!([{ "role": "user", "content": "Be brief.\n\nhi\n\nIn French." }])
    );
    assert_holds(
        &refused(&client, CHAT, &said("api/m", "hi")).await,
        &["System role not supported"],
    );
}

#[tokio::test]
async fn claude_gets_the_pdf_that_a_tool_returned_and_not_a_tool_of_its_own() {
    let server = Canned::start([claude_says("ok", json!({}))]).await;
    let (client, _host) = server.behind_a_peer("anthropic").await;
    let pdf = json!({ "type": "document", "source": { "type": "base64", "media_type": "application/pdf", "data": "JVBERg==" } });
    let result = json!({ "type": "tool_result", "tool_use_id": "t", "content": [pdf] });
    let search = json!({ "type": "web_search_20250305", "name": "web_search" });
    let mut request = json!({ "model": "api/m", "messages": [{ "role": "user", "content": [result] }], "tools": [search], "speed": "fast" });
    assert_holds(
        &adapted(&client, MESSAGES, &request).await,
        &["the tool web_search_20250305", "left out speed"],
    );
    assert_has(
        &server.request(0),
        json!({ "/messages/0/content/1": pdf, "/tools": null, "/speed": null }),
    );
    request["tool_choice"] = json!({ "type": "tool", "name": "web_search" });
    assert_holds(&refused(&client, MESSAGES, &request).await, &["tool_choice", "web_search"]);
}

#[tokio::test]
async fn what_hansa_cannot_read_names_the_clients_setting_to_change() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    let reference =
        json!({ "model": "lab/m", "input": [{ "type": "item_reference", "id": "item_1" }] });
    assert_holds(&refused(&node, RESPONSES, &reference).await, &["openai: { store: false }"]);
    let tokens = json!({ "model": "lab/m", "input": [[9906, 1917]] });
    assert_holds(
        &refused(&node, "/v1/embeddings", &tokens).await,
        &["check_embedding_ctx_length=False"],
    );
}

#[tokio::test]
async fn a_full_context_is_named_as_each_client_expects_even_after_its_stream_has_begun() {
    let full = "the request exceeds the available context size";
    let late = events(
        json!([{ "choices": [{ "delta": { "content": "Half" } }] }, { "error": { "message": full } }]),
    );
    let server = Canned::start([late, refuses(400, full)]).await;
    let (client, _host) = server.behind_a_peer("openai-compat").await;
    let request = json!({ "model": "api/m", "input": "go", "stream": true });
    let stream = client.api(Method::POST, RESPONSES).json(&request).send().await.unwrap();
    assert_holds(
        &stream.text().await.unwrap(),
        &["response.failed", "\"code\":\"context_length_exceeded\""],
    );
    assert!(
        refused(&client, MESSAGES, &said("api/m", "go")).await.starts_with("prompt is too long")
    );
}

#[tokio::test]
async fn a_provider_on_0_1_0_is_sent_nothing_that_it_would_refuse() {
    let server = ollama_with(json!([]), 2).await;
    let Some(old) = Node::start_0_1_0("gpu", server.config("ollama")).await else { return };
    old.ok(&["federation", "create", "friends"]).await;
    old.ok(&["share", "model", "api/m"]).await;
    let client = Node::start("laptop", json!({})).await;
    client.join(&old).await;
    client.sees("gpu", "model:api/m").await;
    assert_eq!(client.ok(&["ask", "hi"]).await, "ok\n");
    let pdf = json!({ "type": "document", "source": { "type": "base64", "media_type": "application/pdf", "data": "JVBERg==" } });
    let result = json!({ "type": "tool_result", "tool_use_id": "t", "content": [pdf], "cache_control": { "type": "ephemeral" } });
    let request =
        json!({ "model": "api/m", "messages": [{ "role": "user", "content": [result] }] });
    assert_holds(&adapted(&client, MESSAGES, &request).await, &["cache_control", "a document"]);
    let completion = json!({ "model": "api/m", "prompt": "def " });
    assert_holds(&refused(&client, "/v1/completions", &completion).await, &["Hansa 0.1"]);
}

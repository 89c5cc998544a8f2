//! Continuing plain text, on each kind of server, across a peer.

use axum::response::IntoResponse;
use serde_json::json;

use super::post;
use crate::support::{
    assert_has, assert_holds,
    canned::{Canned, events},
};

#[tokio::test]
async fn the_text_around_a_gap_reaches_each_server_on_the_route_that_reads_it() {
    let text = "<think> is a tag";
    let llama_cpp = json!({ "/models": { "data": [{ "id": "m", "owned_by": "llamacpp" }] } });
    let cases = [
        (
            "openai-compat",
            json!({}),
            events(json!([{ "choices": [{ "text": text, "finish_reason": "length" }] }])),
            json!({ "/path": "/completions", "/prompt": "a = ", "/suffix": ";", "/max_tokens": 16, "/messages": null }),
        ),
        (
            "openai-compat",
            llama_cpp,
            events(json!([{ "content": text, "stop": true, "stop_type": "limit" }])),
            json!({ "/path": "/infill", "/input_prefix": "a = ", "/input_suffix": ";", "/n_predict": 16, "/stop": ["\n"] }),
        ),
        (
            "ollama",
            json!({}),
            json!({ "response": text, "done": true, "done_reason": "length" })
                .to_string()
                .into_response(),
            json!({ "/path": "/api/generate", "/prompt": "a = ", "/suffix": ";", "/raw": false, "/options/stop": ["\n"] }),
        ),
    ];
    let request = json!({ "model": "api/m", "prompt": ["a = "], "suffix": ";", "stop": "\n" });
    for (provider, facts, reply, sent) in cases {
        let server = Canned::start([reply]).await.stating(facts);
        let (client, _host) = server.behind_a_peer(provider).await;
        let (_, answer) = post(&client, "/v1/completions", &request).await;
        assert_has(
            &answer,
            json!({ "/choices/0/text": text, "/choices/0/finish_reason": "length" }),
        );
        assert_has(&server.request(0), sent);
    }
    let server = Canned::start([]).await;
    let (client, _host) = server.behind_a_peer("anthropic").await;
    let (status, refusal) = post(&client, "/v1/completions", &request).await;
    assert_eq!(status, 400);
    assert_holds(&refusal.to_string(), &["cannot continue plain text"]);
}

//! What servers say of their models, as a host and its peers then list it.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    canned::Canned,
    merged,
    node::{Node, free_port},
    until,
};

fn shown(capabilities: Value, parameters: &str) -> Value {
    let info = json!({ "general.architecture": "qwen3", "qwen3.context_length": 262_144 });
    json!({ "/api/show": { "capabilities": capabilities, "model_info": info, "parameters": parameters } })
}

fn abilities(model: &Value) -> Value {
    ["context_window", "max_tokens", "tools", "thinking", "images"]
        .iter()
        .map(|it| model[it].clone())
        .collect()
}

#[tokio::test]
async fn each_kind_of_server_is_asked_and_the_config_overrides_it() {
    let listed = |entry: Value| json!({ "/models": { "data": [{ "id": "other" }, merged(json!({ "id": "m" }), entry)] } });
    let openrouter = json!({
        "context_length": 200_000, "top_provider": { "max_completion_tokens": 4000 },
        "supported_parameters": ["reasoning"], "architecture": { "input_modalities": ["text", "image"] },
    });
    let claude = json!({ "max_input_tokens": 1_000_000, "max_tokens": 64_000, "capabilities": { "image_input": { "supported": true } } });
    let gemini =
        json!({ "inputTokenLimit": 1_048_576, "outputTokenLimit": 2048, "thinking": true });
    for (provider, facts, expected) in [
        ("openai-compat", json!({}), json!([32_768, 8192, true, false, false])),
        (
            "openai-compat",
            listed(json!({ "max_model_len": 4096 })),
            json!([4096, 4096, true, false, false]),
        ),
        ("openai-compat", listed(openrouter), json!([200_000, 4000, false, true, true])),
        (
            "ollama",
            shown(json!(["tools", "thinking"]), ""),
            json!([16_384, 8192, true, true, false]),
        ),
        (
            "ollama",
            shown(json!(["vision"]), "num_ctx    65536"),
            json!([65_536, 8192, false, false, true]),
        ),
        (
            "anthropic",
            json!({ "/v1/models/m": claude }),
            json!([1_000_000, 8192, true, false, true]),
        ),
        (
            "google",
            json!({ "/v1beta/models/m": gemini }),
            json!([1_048_576, 2048, true, true, false]),
        ),
    ] {
        let server = Canned::start([]).await.stating(facts);
        let node = Node::start("desk", server.config(provider)).await;
        assert_eq!(abilities(&node.json(&["models"]).await[0]), expected, "{provider}");
        let entry =
            "{ contextWindow: 999, maxTokens: 9, tools: true, thinking: false, images: true }";
        node.ok(&["config", "set", "models.api.models.m", entry]).await;
        assert_eq!(abilities(&node.json(&["models"]).await[0]), json!([999, 9, true, false, true]));
    }
}

#[tokio::test]
async fn the_card_follows_once_the_server_has_the_model_and_again_after_a_reload() {
    let server = Canned::start([]).await;
    let (laptop, gpu) = server.behind_a_peer("ollama").await;
    let sees = async |expected: Value| {
        until("the peer sees the change", async || {
            abilities(&laptop.json(&["models"]).await[0]) == expected
        })
        .await;
    };
    *server.facts.lock() = shown(json!(["vision"]), "num_ctx 8192");
    sees(json!([8192, 8192, false, false, true])).await;
    *server.facts.lock() = shown(json!(["tools", "thinking"]), "num_ctx 4096");
    gpu.ok(&["reload"]).await;
    sees(json!([4096, 4096, true, true, false])).await;
}

#[tokio::test]
async fn ollama_is_looked_for_at_ollama_host() {
    let server = Canned::start([]).await.stating(shown(json!([]), "num_ctx 1234"));
    let port = server.url.rsplit(':').next().unwrap();
    let group = |more| merged(json!({ "provider": "ollama", "models": { "m": {} } }), more);
    let elsewhere = group(json!({ "apiBaseUrl": format!("http://127.0.0.1:{}", free_port()) }));
    let mut node =
        Node::new("desk", json!({ "models": { "a": group(json!({})), "b": elsewhere } })).await;
    node.env = vec![("OLLAMA_HOST", format!("0.0.0.0:{port}"))];
    node.boot().await;
    assert_has(
        &node.json(&["models"]).await,
        json!({ "/0/context_window": 1234, "/1/context_window": 16_384 }),
    );
}

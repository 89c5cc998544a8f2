//! The real small models, with their files laid out in the other ways that Hugging Face has.

use std::{fs, os::unix::fs::symlink, path::Path};

use axum::{Router, extract, http::StatusCode, routing::get};
use hansa_models::{Caller, Capacity, ChatRequest, Embedded, Encoder, Message, Model};
use hansa_protocol::Hash;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    embedded::{MODEL, capital_of, config},
    support::{assert_holds, merged, node::Node, serve},
};

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const CAPACITY: Capacity = Capacity { max_tokens: 24, context_window: 2048, tools: false };
/// SmolLM2's template, spread over lines as a file's usually is.
const TEMPLATE: &str = "\
{% for message in messages %}
    {% if message.role == 'ipython' %}
        {{- raise_exception('no tools here') }}
    {% elif loop.first and message.role != 'system' %}
<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>
    {% endif %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
";

/// A folder with a model's own files, whose small ones may be changed.
async fn copy_of(id: &str) -> TempDir {
    let cached = Embedded::new(id.into(), CAPACITY).fetch(&Caller::unheard()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    for file in ["tokenizer.json", "model.safetensors"] {
        symlink(cached.join(file), folder.path().join(file)).unwrap();
    }
    for file in ["config.json", "tokenizer_config.json"] {
        fs::write(folder.path().join(file), fs::read(cached.join(file)).unwrap()).unwrap();
    }
    folder
}

/// Writes `change` over a JSON file, and takes out the keys that it makes null.
fn edit(file: &Path, change: Value) {
    let mut value = merged(serde_json::from_slice(&fs::read(file).unwrap()).unwrap(), change);
    value.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    fs::write(file, value.to_string()).unwrap();
}

fn set_modules(folder: &Path, last: &str, pooling: Value) {
    let module = |path, class| json!({ "path": path, "type": format!("sentence_transformers.models.{class}") });
    let modules =
        json!([module("", "Transformer"), module("1_Pooling", "Pooling"), module("2", last)]);
    fs::write(folder.join("modules.json"), modules.to_string()).unwrap();
    fs::create_dir_all(folder.join("1_Pooling")).unwrap();
    fs::write(folder.join("1_Pooling/config.json"), pooling.to_string()).unwrap();
}

/// A host with an empty cache, whose hub has `folder` as the repository `test/model`.
async fn downloading(folder: &Path, config: Value) -> Node {
    let folder = folder.to_owned();
    let file = async move |extract::Path((_, file)): extract::Path<(String, String)>| {
        let headers =
            [("x-repo-commit", "1".repeat(40)), ("etag", format!("\"{}\"", Hash::of(&file)))];
        match fs::read(folder.join(file)) {
            Ok(bytes) => (StatusCode::OK, headers, bytes),
            Err(_) => (StatusCode::NOT_FOUND, headers, Vec::new()),
        }
    };
    let hub = serve(Router::new().route("/test/model/resolve/{revision}/{*file}", get(file))).await;
    let mut node = Node::new("desk", config).await;
    let cache = node.path("cache").display().to_string();
    node.env.extend([
        ("HF_ENDPOINT", hub),
        ("HF_HUB_CACHE", cache),
        ("NO_PROXY", "127.0.0.1".into()),
    ]);
    node.boot().await;
    node
}

#[tokio::test]
async fn a_model_saved_by_transformers_5_answers_as_the_original_does() {
    let folder = copy_of(MODEL).await;
    let rope = json!({ "rope_theta": 100_000, "rope_type": "default" });
    let moved = json!({ "rope_theta": null, "rope_parameters": rope, "head_dim": 64 });
    edit(&folder.path().join("config.json"), moved);
    edit(&folder.path().join("tokenizer_config.json"), json!({ "chat_template": null }));
    fs::write(folder.path().join("chat_template.jinja"), TEMPLATE).unwrap();

    let original = capital_of("France", &Node::start("desk", config(MODEL)).await).await;
    let saved = capital_of("France", &downloading(folder.path(), config("test/model")).await).await;
    assert_holds(&saved["choices"].to_string(), &["Paris"]);
    assert_eq!(saved["choices"], original["choices"]);
    assert_eq!(saved["usage"], original["usage"]);

    let model = Embedded::new(folder.path().display().to_string(), CAPACITY);
    let request = ChatRequest::new(vec![Message::new("ipython", "42")], 1);
    let refusal = model.complete(request, &Caller::unheard()).await.unwrap_err();
    assert_holds(&refusal.reason, &["chat template", "no tools here"]);
}

#[tokio::test]
async fn a_language_model_that_would_be_run_wrongly_is_refused_by_name() {
    let llama3 = json!({ "rope_type": "llama3", "factor": 32.0 });
    for (file, change, expected) in [
        (
            "config.json",
            json!({ "rope_parameters": llama3 }),
            "rope_parameters.rope_type is \"llama3\"",
        ),
        ("config.json", json!({ "rope_scaling": { "type": "linear" } }), "rope_scaling.type is"),
        (
            "config.json",
            json!({ "model_type": "gpt2", "hidden_size": null }),
            "model_type is \"gpt2\"",
        ),
        ("config.json", json!({ "attention_bias": true }), "attention_bias is true"),
        ("config.json", json!({ "hidden_act": "gelu" }), "hidden_act is"),
        ("config.json", json!({ "head_dim": 128 }), "head_dim is 128; only 64"),
        ("tokenizer_config.json", json!({ "chat_template": null }), "chat_template.jinja"),
    ] {
        let folder = copy_of(MODEL).await;
        edit(&folder.path().join(file), change);
        let model = Embedded::new(folder.path().display().to_string(), CAPACITY);
        let request = ChatRequest::new(vec![Message::new("user", "hi")], 1);
        let refusal = model.complete(request, &Caller::unheard()).await.unwrap_err();
        assert_holds(&refusal.reason, &[expected]);
    }
}

/// The vector is the first token's, from ONNX Runtime on MiniLM's ONNX copy. Its cosine with the
/// mean of the tokens is 0.68.
#[tokio::test]
async fn an_embedding_model_is_pooled_by_its_first_token_if_it_says_so() {
    let (text, theirs): (String, Vec<f32>) =
        serde_json::from_str(include_str!("data/first-token-vector.json")).unwrap();
    let cosine = |ours: &[f32]| ours.iter().zip(&theirs).map(|(a, b)| a * b).sum::<f32>();
    let folder = copy_of(MINILM).await;
    let flags = json!({ "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false });
    for (pooling, expected) in [
        (json!({ "pooling_mode": "mean" }), 0.68),
        (json!({ "pooling_mode": "cls" }), 1.0),
        (flags, 1.0),
    ] {
        set_modules(folder.path(), "Normalize", pooling);
        let encoder = Encoder::new(folder.path().display().to_string(), 256);
        let (vectors, _) =
            encoder.embed(std::slice::from_ref(&text), &Caller::unheard()).await.unwrap();
        assert!((cosine(&vectors[0]) - expected).abs() < 0.001, "{}", cosine(&vectors[0]));
    }

    let models = json!({ "e": { "id": "test/model", "embedding": true } });
    let config = json!({ "models": { "local": { "provider": "embedded", "models": models } } });
    let node = downloading(folder.path(), config).await;
    let request = node
        .api(Method::POST, "/v1/embeddings")
        .json(&json!({ "model": "local/e", "input": text }));
    let reply: Value = request.send().await.unwrap().json().await.unwrap();
    let ours: Result<Vec<f32>, _> = serde_json::from_value(reply["data"][0]["embedding"].clone());
    assert!(ours.is_ok_and(|ours| cosine(&ours) > 0.999), "{reply}");
}

#[tokio::test]
async fn an_embedding_model_that_would_be_run_wrongly_is_refused_by_name() {
    for (last, mode, model_type, expected) in [
        ("Normalize", json!("lasttoken"), "bert", "it pools by lasttoken"),
        ("Normalize", json!(["cls", "mean"]), "bert", "it pools by cls and mean"),
        ("Dense", json!("cls"), "bert", "models.Dense is not supported"),
        ("Normalize", json!("mean"), "xlm-roberta", "model_type is \"xlm-roberta\""),
    ] {
        let folder = copy_of(MINILM).await;
        set_modules(folder.path(), last, json!({ "pooling_mode": mode }));
        edit(&folder.path().join("config.json"), json!({ "model_type": model_type }));
        let encoder = Encoder::new(folder.path().display().to_string(), 256);
        let refusal = encoder.embed(&[], &Caller::unheard()).await.unwrap_err();
        assert_holds(&refusal.reason, &[expected]);
    }
}

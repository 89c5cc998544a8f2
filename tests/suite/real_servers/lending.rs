//! Offers that follow a real Ollama and a real llama.cpp. The lines that start with `measured` are
//! for the docs.

use std::{fs, path::PathBuf, time::Instant};

use axum::{
    Router,
    extract::Path,
    http::{
        HeaderMap, StatusCode,
        header::{LOCATION, RANGE},
    },
    routing::get,
};
use serde_json::json;
use tokio::process::Command;

use super::{Ollama, PLAIN_MODELFILE, QUICK, Server, download};
use crate::{
    gateway::{CHAT, post, said},
    lending::{lending, sees_offers},
    support::{
        assert_holds, each, has,
        node::{Node, free_port, text},
        serve, until,
    },
};

/// Serves an Ollama's own model `smol` as a registry does, under any name.
pub(super) async fn registry(models: PathBuf) -> String {
    let manifest =
        fs::read(models.join("manifests/registry.ollama.ai/library/smol/latest")).unwrap();
    let blob = async move |Path((_, digest)): Path<(String, String)>, headers: HeaderMap| {
        let mut bytes = fs::read(models.join("blobs").join(digest.replace(':', "-"))).unwrap();
        if let Some(range) = headers.get(RANGE) {
            let (first, last) =
                range.to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
            bytes = bytes[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
        }
        (StatusCode::OK, [(LOCATION, format!("/v2/library/smol/blobs/{digest}"))], bytes)
    };
    let routes = Router::new().route("/v2/library/{name}/manifests/{tag}", get(async || manifest));
    serve(routes.route("/v2/library/{name}/blobs/{digest}", get(blob))).await
}

#[tokio::test]
async fn offers_follow_a_real_ollama_and_two_names_for_one_digest_fail_over() {
    if !has("ollama") {
        return;
    }
    let first = Ollama::start(&download(QUICK).await, PLAIN_MODELFILE).await;
    let (gpu, laptop) = lending(json!({ "defaults": { "maxTokens": 20 } }), &[]).await;
    assert_eq!(gpu.ok(&["models", "add", &first.server.url]).await, "added ollama/smol\n");
    assert!(!first.run(&["ps"]).await.contains("smol"), "its trial left it loaded");
    let hint = text(&gpu.run(&["share", "model", "ollama/*"]).await.stderr);
    assert_holds(&hint, &["--price 0.017,0.067 would fit"]);

    first.run(&["cp", "smol", "tiny:135m"]).await;
    let added = Instant::now();
    laptop.sees("gpu", "model:ollama/tiny:135m").await;
    println!("measured: a new model is on offer after {:.1?}", added.elapsed());
    assert_eq!(post(&laptop, CHAT, &said("tiny", "What is the capital of France?")).await.0, 200);
    until("the card says that it is loaded", async || {
        each(&laptop.json(&["models"]).await, "loaded") == json!([true, true])
    })
    .await;
    gpu.ok(&["share", "pause"]).await;
    until("it is unloaded", async || first.run(&["ps"]).await.lines().count() == 1).await;
    gpu.ok(&["share", "resume"]).await;
    first.run(&["rm", "tiny:135m"]).await;
    sees_offers(&laptop, json!(["model:ollama/smol"])).await;

    let home = tempfile::tempdir().unwrap();
    let port = free_port();
    let mut serving = Command::new("ollama");
    serving
        .arg("serve")
        .env("HOME", home.path())
        .env("OLLAMA_HOST", format!("127.0.0.1:{port}"))
        .env("OLLAMA_NO_CLOUD", "1");
    let second = Server::start(serving, port, "/").await;
    let attic = Node::start("attic", json!({})).await;
    attic.join(&gpu).await;
    attic.ok(&["models", "add", &second.url, "--name", "box"]).await;
    attic.ok(&["share", "model", "box/*", "--price", "2,8"]).await;
    let source = registry(first.home.path().join(".ollama/models")).await;
    attic
        .fails(
            &["models", "pull", &format!("{source}/missing/model"), "--insecure"],
            "file does not exist",
        )
        .await;
    let name = format!("{source}/library/other");
    let pulled = attic.json(&["models", "pull", &name, "--insecure"]).await["name"]
        .as_str()
        .unwrap()
        .to_owned();
    laptop.sees("attic", &format!("model:{pulled}")).await;

    drop(first);
    let stopped = Instant::now();
    let answer =
        laptop.ask(json!({ "text": "hello", "model": "ollama/smol", "max_tokens": 5 })).await;
    assert_eq!(
        (&answer["ran_on"], &answer["model"]),
        (&json!("attic"), &json!(pulled)),
        "{answer}"
    );
    sees_offers(&laptop, json!([])).await;
    println!(
        "measured: a stopped server's offers are gone after at most {:.1?}",
        stopped.elapsed()
    );
    laptop.fails(&["ask", "hello", "--peer", "gpu"], "cannot be reached").await;
}

#[tokio::test]
async fn llama_cpp_is_added_by_its_file_and_as_a_router_is_unloaded_at_a_pause() {
    if !has("ollama") || !has("llama-server") {
        return;
    }
    let ollama = Ollama::start(&download(QUICK).await, PLAIN_MODELFILE).await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("Smol-Q8.gguf");
    fs::copy(&ollama.gguf, &file).unwrap();
    let (gpu, laptop) = lending(json!({ "defaults": { "maxTokens": 5 } }), &[]).await;
    let single = Server::llama_cpp(&file, &[]).await;
    assert_eq!(gpu.ok(&["models", "add", &single.url]).await, "added llamacpp/Smol-Q8\n");

    let port = free_port();
    let mut command = Command::new("llama-server");
    command.arg("--models-dir").arg(folder.path()).args([
        "--port",
        &port.to_string(),
        "--threads",
        "1",
    ]);
    command.args(["--override-kv", "tokenizer.ggml.pre=str:smollm"]).env("HOME", folder.path());
    let router = Server::start(command, port, "/health").await;
    assert_eq!(gpu.ok(&["models", "add", &router.url]).await, "added llamacpp-2/Smol-Q8\n");
    gpu.ok(&["share", "model", "llamacpp-2/*"]).await;
    laptop.sees("gpu", "model:llamacpp-2/Smol-Q8").await;
    assert_eq!(post(&laptop, CHAT, &said("smol-q8", "hello")).await.0, 200);
    let is_loaded = async |loaded: bool| gpu.json(&["models"]).await[0]["loaded"] == loaded;
    until("it is loaded", async || is_loaded(true).await).await;
    gpu.ok(&["share", "pause"]).await;
    until("it is unloaded", async || is_loaded(false).await).await;
}

//! Spot checks of a real model, between Ollama and llama.cpp.

use std::path::{Path, PathBuf};

use serde_json::json;
use tokio::process::Command;

use super::{CALLS_TOOLS, Ollama, QUICK, Server, download};
use crate::{
    coding_tools::printed,
    gateway::{CHAT, post, said},
    support::{
        assert_has, has, merged,
        node::{Node, free_port},
    },
};

/// It lays a prompt out as llama.cpp's `chatml` does.
pub(super) const CHATML_MODELFILE: &str = r#"FROM .
PARAMETER num_thread 1
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
"#;

impl Ollama {
    /// Makes the model `name` from the file `imported`, and returns its file. Ollama's import does not
    /// know how SmolLM2 splits words, so this names that, as published files do.
    pub(super) async fn publish(
        &self,
        name: &str,
        imported: &Path,
        kind: &str,
        modelfile: &str,
    ) -> PathBuf {
        let file = self.home.path().join(format!("{name}.gguf"));
        let mut quantize = Command::new("llama-quantize");
        quantize.args(["--override-kv", "tokenizer.ggml.pre=str:smollm"]).args([imported, &file]);
        printed(&quantize.arg(kind).output().await.unwrap());
        let modelfile = modelfile.replace("FROM .", &format!("FROM {}", file.display()));
        self.create(&[name], None, &modelfile).await;
        file
    }

    /// Returns a file with the weights of `model`, unquantised.
    pub(super) async fn import(&self, model: &str) -> PathBuf {
        self.create(&[model], Some(&download(model).await), "FROM .").await
    }
}

/// With its own sampler.
pub(super) async fn llama_cpp(gguf: &Path, args: &[&str]) -> Server {
    let port = free_port();
    let mut command = Command::new("llama-server");
    command.arg("--model").arg(gguf).args([
        "--port",
        &port.to_string(),
        "--chat-template",
        "chatml",
    ]);
    command.args(["--threads", "1", "--ctx-size", "2048", "--poll", "0"]).args(args);
    Server::start(command, port, "/health").await
}

#[tokio::test]
async fn ollama_and_llama_cpp_pass_each_other_and_a_smaller_model_is_caught() {
    if !has("ollama") || !has("llama-server") {
        return;
    }
    let ollama = Ollama::start(&download(CALLS_TOOLS).await, CHATML_MODELFILE).await;
    let small =
        ollama.publish("small", &ollama.import(QUICK).await, "Q8_0", CHATML_MODELFILE).await;
    let medium = ollama.publish("smol", &ollama.gguf, "COPY", CHATML_MODELFILE).await;
    let (small, llama) = (llama_cpp(&small, &[]).await, llama_cpp(&medium, &[]).await);
    let entry = json!({ "contextWindow": 2048, "maxTokens": 20, "tools": true });
    let stated = merged(entry.clone(), json!({ "digest": "360m", "tools": false }));
    let cheat = Node::start(
        "cheat",
        json!({ "models": { "small": small.group("openai-compat", stated.clone()) } }),
    )
    .await;
    let gpu =
        Node::start("gpu", json!({ "models": { "llama": llama.group("openai-compat", entry) } }))
            .await;
    let laptop = Node::start(
        "laptop",
        json!({ "models": { "own": ollama.server.group("ollama", stated) } }),
    )
    .await;
    gpu.ok(&["federation", "create", "friends"]).await;
    laptop.join(&gpu).await;
    gpu.ok(&["share", "model", "llama/smol"]).await;
    laptop.ok(&["share", "model", "own/smol"]).await;
    laptop.sees("gpu", "model:llama/smol").await;
    gpu.sees("laptop", "model:own/smol").await;

    // llama.cpp refuses OpenAI's way to ask in a stream with tools.
    let tools = json!([{ "type": "function", "function": { "name": "ring", "parameters": { "type": "object" } } }]);
    let request = |model, number| {
        let prompt = format!("Write a story about {number} foxes.");
        merged(said(model, &prompt), json!({ "tools": tools, "temperature": 0, "logprobs": true }))
    };
    let pairs =
        [(&laptop, "llama/smol", "llama.cpp", "8.5-bit"), (&gpu, "own/smol", "ollama", "Q8_0")];
    for (client, model, engine, quantization) in pairs {
        let (_, answer) = post(client, CHAT, &request(model, 2)).await;
        assert!(answer["choices"][0]["logprobs"]["content"][10]["logprob"].is_f64(), "{answer}");
        let report = &client.json(&["spotcheck", "--now"]).await[0];
        assert_has(
            report,
            json!({ "/verdict": "passing", "/checked": 1, "/engine": engine, "/quantization": quantization }),
        );
        assert!(report["digest"].is_string(), "{report}");
    }

    cheat.join(&gpu).await;
    cheat.ok(&["share", "model", "small/smol"]).await;
    laptop.sees("cheat", "model:small/smol").await;
    for number in 2..8 {
        assert_eq!(post(&laptop, CHAT, &request("small/smol@cheat", number)).await.0, 200);
        laptop.ok(&["spotcheck", "--now"]).await;
    }
    assert_has(
        &laptop.json(&["spotcheck", "cheat"]).await,
        json!({ "/0/verdict": "failed", "/0/checked": 6 }),
    );
}

//! A real model on a real Ollama and a real llama.cpp, for real clients on a peer.
//! The first run downloads 1 GB.

mod lending;
mod spot_check_table;
mod spot_checks;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use axum::{Json, Router, routing};
use hansa_models::{Caller, Capacity, Embedded};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{
    coding_tools::{Workbench, printed},
    console::in_chromium,
    gateway::{CHAT, clients, post, said},
    namespaces::isolated,
    support::{
        assert_has, assert_holds, books_agree,
        canned::refuses,
        each, has, merged,
        node::{Node, free_port},
        serve, until,
    },
};

const CALLS_TOOLS: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
/// Small enough to read a coding tool's prompt in a minute.
const QUICK: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Left to itself, so small a model rambles to its limit, and Claude Code asks it to go on.
const ONE_SENTENCE: &str = r#"root ::= [A-Za-z ]{1,35} ".""#;
/// Ollama takes no grammar, so this starts the answer and stops it early.
const PLAIN_MODELFILE: &str = r#"FROM .
PARAMETER top_k 1
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
PARAMETER stop .
PARAMETER stop ,
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
The capital of France is"""
"#;
/// Like Qwen's, it takes a system message only first.
const STRICT_TEMPLATE: &str = "{% for m in messages %}{% if m.role == 'system' and not loop.first %}\
    {{ raise_exception('System message must be at the beginning.') }}{% endif %}\
    <|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n";

/// A model server, which ends with its runners when this is dropped.
struct Server {
    url: String,
    process: Child,
}

impl Server {
    async fn start(mut command: Command, port: u16, health: &str) -> Self {
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        let server =
            Self { url: format!("http://127.0.0.1:{port}"), process: command.spawn().unwrap() };
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        until("the model server is ready", async || {
            let reply = http.get(format!("{}{health}", server.url)).send().await;
            reply.is_ok_and(|reply| reply.status().is_success())
        })
        .await;
        server
    }

    async fn llama_cpp(gguf: &Path, args: &[&str]) -> Self {
        let port = free_port();
        let mut command = Command::new("llama-server");
        command.arg("--model").arg(gguf).args(["--port", &port.to_string(), "--threads", "1"]);
        command.args(["--override-kv", "tokenizer.ggml.pre=str:smollm", "--top-k", "1"]).args(args);
        Self::start(command, port, "/health").await
    }

    fn group(&self, provider: &str, entry: Value) -> Value {
        let models = json!({ "smol": merged(json!({ "maxTokens": 40 }), entry) });
        json!({ "provider": provider, "apiBaseUrl": format!("{}/v1", self.url), "models": models })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let id = self.process.id().unwrap().try_into().unwrap();
        let group = rustix::process::Pid::from_raw(id).unwrap();
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    }
}

/// An Ollama that has the model `smol`.
struct Ollama {
    server: Server,
    /// The model's file, which llama.cpp reads too.
    gguf: PathBuf,
    home: TempDir,
}

async fn download(model: &str) -> PathBuf {
    let capacity = Capacity { max_tokens: 0, context_window: 0, tools: false };
    Embedded::new(model.into(), capacity).fetch(&Caller::unheard()).await.unwrap()
}

impl Ollama {
    async fn start(weights: &Path, modelfile: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port();
        let mut command = Command::new("ollama");
        command.arg("serve").env("HOME", home.path()).env("OLLAMA_NO_CLOUD", "1");
        command.env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
        let mut ollama =
            Self { server: Server::start(command, port, "/").await, gguf: PathBuf::new(), home };
        ollama.gguf = ollama.create(&["smol", "-q", "q8_0"], Some(weights), modelfile).await;
        ollama
    }

    /// Makes the model that `args` name, from the folder `weights` if there is one. Returns its file.
    async fn create(&self, args: &[&str], weights: Option<&Path>, modelfile: &str) -> PathBuf {
        let folder = tempfile::tempdir().unwrap();
        for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        {
            weights
                .iter()
                .for_each(|from| _ = fs::copy(from.join(file), folder.path().join(file)).unwrap());
        }
        let path = folder.path().join("Modelfile");
        fs::write(&path, modelfile).unwrap();
        self.run(&[&["create", "--file", path.to_str().unwrap()], args].concat()).await;
        let shown = self.run(&["show", args[0], "--modelfile"]).await;
        shown.lines().find_map(|line| line.strip_prefix("FROM ")).unwrap().into()
    }

    async fn run(&self, args: &[&str]) -> String {
        let mut command = Command::new("ollama");
        command.args(args).env("HOME", self.home.path()).env("OLLAMA_HOST", &self.server.url);
        printed(&command.output().await.unwrap())
    }
}

/// A laptop, and its peer, which shares each of these groups' model.
async fn sharing(groups: Value) -> (Node, Node) {
    let gpu = Node::start("gpu", json!({ "models": groups })).await;
    gpu.ok(&["federation", "create", "friends"]).await;
    for group in groups.as_object().unwrap().keys() {
        gpu.ok(&["share", "model", &format!("{group}/smol")]).await;
    }
    let laptop = Node::start("laptop", json!({})).await;
    laptop.join(&gpu).await;
    laptop.sees_online("gpu", true).await;
    (laptop, gpu)
}

/// Stands in front of a server, and refuses chat as OpenAI does for its newest models.
async fn only_responses(server: String) -> String {
    let forward = async move |Json(request): Json<Value>| {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let reply = http.post(format!("{server}/v1/responses")).json(&request).send().await;
        reply.unwrap().text().await.unwrap()
    };
    let routes = Router::new().route("/responses", routing::post(forward));
    serve(routes.fallback(async || refuses(400, "To use function tools, use /v1/responses."))).await
}

/// So small a model chooses well only among few tools.
async fn give_a_note_to_read(node: &Node) {
    let deny =
        "write_file edit_file list_files search_files bash fetch_page mesh_* memory_* use_skill";
    let agents = json!([{ "id": "main", "tools": { "deny": Vec::from_iter(deny.split(' ')) } }]);
    node.ok(&["config", "set", "agents", &agents.to_string()]).await;
    node.put("workspace/notes.txt", "The password is walrus.");
}

#[tokio::test]
async fn a_real_ollama_is_set_up_and_calls_a_tool_in_chromium() {
    if !has("ollama") {
        return;
    }
    let ollama = Ollama::start(&download(CALLS_TOOLS).await, include_str!("data/Modelfile")).await;
    let registry = lending::registry(ollama.home.path().join(".ollama/models")).await;
    let node = Node::start("desk", json!({ "defaults": { "maxTokens": 40 } })).await;
    give_a_note_to_read(&node).await;
    let env = [("OLLAMA_URL", ollama.server.url.as_str()), ("REGISTRY", &registry)];
    in_chromium("a_real_ollama_from_set_up_to_a_tool_call", &node, &env).await;
}

#[tokio::test]
async fn a_user_has_a_real_ollama_call_a_tool_and_searches_memory_by_meaning() {
    if !has("ollama") {
        return;
    }
    let ollama = Ollama::start(&download(CALLS_TOOLS).await, include_str!("data/Modelfile")).await;
    let node = Node::start("home", json!({})).await;
    node.ok(&["models", "add", &ollama.server.url]).await;
    let ann = crate::users::Browser::of_new(&node, "ann", &["--tools", "read_file"]).await;
    let folder = node.json(&["user", "list"]).await[0]["folder"].take();
    node.put(
        &format!("{}/workspace/notes.txt", folder.as_str().unwrap()),
        "The password is walrus.",
    );
    let task = json!({ "text": "Read the file notes.txt", "max_tokens": 40, "sampling": { "temperature": 0 } });
    let report = ann.post(&node, "/api/tasks", task).await;
    assert!(report["text"].as_str().unwrap().contains("walrus"), "{report}");

    for content in ["The boiler was serviced in May.", "My daughter cannot eat peanuts."] {
        ann.post(&node, "/api/memory", json!({ "content": content })).await;
    }
    until("it is found by its meaning", async || {
        let found =
            ann.post(&node, "/api/memory/search", json!({ "query": "food allergies" })).await;
        found["hits"][0]["content"] == "My daughter cannot eat peanuts."
    })
    .await;
}

#[tokio::test]
async fn a_real_model_completes_a_tool_call_in_each_format() {
    if !has("ollama") {
        return;
    }
    let ollama = Ollama::start(&download(CALLS_TOOLS).await, include_str!("data/Modelfile")).await;
    let formats = ["openai", "anthropic", "ollama", "responses"];
    let group =
        |provider| (provider, ollama.server.group(provider, json!({ "contextWindow": 4096 })));
    let mut groups: Value = formats.map(group).into_iter().collect();
    groups["responses"]["provider"] = json!("openai");
    groups["responses"]["apiBaseUrl"] = json!(only_responses(ollama.server.url.clone()).await);
    let (laptop, gpu) = sharing(groups).await;
    give_a_note_to_read(&gpu).await;
    for format in formats {
        let task = json!({ "text": "Read the file notes.txt", "model": format!("{format}/smol") });
        assert_holds(&gpu.ask(task).await.to_string(), &["walrus", "\"estimated\":false"]);
    }
    assert_eq!(
        each(&gpu.json(&["audit"]).await, "outcome"),
        json!(["done", "done", "done", "done"])
    );
    clients::pytest(&laptop, "test_real_model.py").await;
}

#[tokio::test]
async fn each_server_says_what_its_model_can_do_and_a_long_prompt_is_an_error_that_costs_nothing() {
    if !has("ollama") || !has("llama-server") {
        return;
    }
    let ollama = Ollama::start(&download(QUICK).await, PLAIN_MODELFILE).await;
    let llama =
        Server::llama_cpp(&ollama.gguf, &["-c", "2048", "--chat-template", STRICT_TEMPLATE]).await;
    let small = json!({ "contextWindow": 1024 });
    let (laptop, gpu) = sharing(json!({
        "compatible": ollama.server.group("openai-compat", small.clone()),
        "llama": llama.group("openai-compat", json!({})),
        "ollama": ollama.server.group("ollama", json!({})),
        "small": ollama.server.group("ollama", small),
    }))
    .await;
    let models = laptop.json(&["models"]).await;
    assert_eq!(each(&models, "context_window"), json!([1024, 2048, 8192, 1024]));
    assert_eq!(each(&models, "tools"), json!([false, false, false, false]));
    for model in ["compatible/smol", "llama/smol", "small/smol"] {
        let (_, refusal) = post(&laptop, CHAT, &said(model, &"word ".repeat(2400))).await;
        assert_has(&refusal, json!({ "/error/code": "context_length_exceeded" }));
    }
    let gap = json!({ "model": "llama/smol", "prompt": "a = ", "suffix": ";" });
    assert_holds(
        &post(&laptop, "/v1/completions", &gap).await.1.to_string(),
        &["Infill is not supported"],
    );
    assert_eq!(books_agree(&laptop, &gpu).await, (0, 0));

    let turns =
        [("system", "Be brief."), ("user", "Hello."), ("system", "Name the capital of France.")];
    let messages = turns.map(|(role, content)| json!({ "role": role, "content": content }));
    let request = json!({ "model": "llama/smol", "messages": messages });
    let mut cached = Vec::new();
    for _ in 0..2 {
        let (_, answer) = post(&laptop, CHAT, &request).await;
        assert_holds(&answer["choices"].to_string(), &["Paris"]);
        cached.push(answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap());
    }
    assert!(cached[0] == 0 && cached[1] > 20, "{cached:?}");
}

/// Claude Code, Codex and the Python clients each get an answer from the server that `start` makes.
async fn real_clients_are_answered(start: impl AsyncFnOnce(&Ollama) -> (Value, Option<Server>)) {
    let Some(claude) = Workbench::new("claude").await else { return };
    let Some(codex) = Workbench::new("codex").await else { return };
    if !has("ollama") || !has("llama-server") || clients::python().await.is_none() {
        return;
    }
    let weights = download(QUICK).await;
    if !isolated() {
        return;
    }
    let ollama = Ollama::start(&weights, PLAIN_MODELFILE).await;
    let (group, _server) = start(&ollama).await;
    let (laptop, gpu) =
        sharing(json!({ "real": merged(group, json!({ "timeoutSeconds": 900 })) })).await;
    clients::pytest(&laptop, "test_real_server.py").await;
    let question = "What is the capital of France?";
    for (bench, args) in
        [(claude, vec!["-p", question]), (codex, vec!["exec", "--skip-git-repo-check", question])]
    {
        let answer = printed(&bench.launch(&laptop, &[], &args).await);
        let id = laptop.json(&["tasks", "list"]).await[0]["task_id"].clone();
        let task = laptop.json(&["tasks", "show", id.as_str().unwrap()]).await;
        assert!(
            !answer.trim().is_empty() && task["usage"]["input_tokens"].as_u64() > Some(2000),
            "{task}"
        );
        assert_has(
            &task,
            json!({ "/status": "done", "/ran_on": "gpu", "/usage/estimated": false }),
        );
        assert_eq!(answer.trim(), task["text"].as_str().unwrap().trim());
        assert_holds(&task["adapted"].to_string(), &["left out tools"]);
    }
    assert!(books_agree(&laptop, &gpu).await.0 > 4000);
}

#[tokio::test]
async fn real_clients_get_an_answer_from_a_peers_ollama() {
    real_clients_are_answered(async |ollama| (ollama.server.group("ollama", json!({})), None))
        .await;
}

#[tokio::test]
async fn real_clients_get_an_answer_from_a_peers_llama_cpp() {
    real_clients_are_answered(async |ollama| {
        let server = Server::llama_cpp(&ollama.gguf, &["--grammar", ONE_SENTENCE]).await;
        (server.group("openai-compat", json!({})), Some(server))
    })
    .await;
}

#[tokio::test]
async fn conversations_keep_their_slots_on_llama_cpp_and_further_calls_wait_outside_it() {
    if !has("ollama") || !has("llama-server") {
        return;
    }
    let ollama = Ollama::start(&download(QUICK).await, PLAIN_MODELFILE).await;
    let flags = ["--parallel", "2", "--ctx-size", "4096", "--chat-template", "chatml"];
    let server = Server::llama_cpp(&ollama.gguf, &flags).await;
    let (laptop, _gpu) = sharing(json!({ "lab": server.group("openai-compat", json!({})) })).await;
    let user = |text: String| json!({ "role": "user", "content": text });
    let call = async |messages: &[Value]| -> Value {
        let body = json!({ "model": "lab/smol", "max_tokens": 4, "messages": messages });
        let request = laptop.api(reqwest::Method::POST, "/v1/chat/completions").json(&body);
        request.send().await.unwrap().json().await.unwrap()
    };

    let mut talks = ["The sky is blue. ", "Water is wet. "].map(|line| vec![user(line.repeat(80))]);
    for turn in 0..3 {
        for messages in &mut talks {
            let answer = call(messages).await;
            let cached = answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64();
            assert!(turn == 0 || cached > Some(200), "{answer}");
            messages.extend([answer["choices"][0]["message"].clone(), user("And?".into())]);
        }
    }

    let ask = |number: u8| format!("Count to {number}. {}", "Take care. ".repeat(60));
    let asks = [1, 2, 3].map(|number| {
        let asking = laptop.command(&["ask", &ask(number), "--model", "lab/smol"]).spawn().unwrap();
        asking.wait_with_output()
    });
    let outputs = futures::future::try_join_all(asks).await.unwrap();
    let said: String =
        outputs.iter().map(|output| String::from_utf8_lossy(&output.stderr)).collect();
    assert!(outputs.iter().all(|output| output.status.success()), "{said}");
    assert_holds(&said, &["all the model's slots (2) are busy"]);
}

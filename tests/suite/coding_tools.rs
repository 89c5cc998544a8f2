//! The real Claude Code, Codex, opencode and aider, started by `hansa launch` on a peer's model.
//! They call their makers, so each test runs in a network namespace with no way out.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::Arc,
    time::Duration,
};

use axum::{Json, Router, routing::post};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    namespaces::isolated,
    support::{
        assert_holds, books_agree,
        canned::{deltas, says},
        each,
        model::ModelServer,
        node::{HANSA, Node, text},
        pair, serve, tools, until,
    },
};

const SCRIPT: &str = "echo hello > ran.txt\n";
const CONTEXT: u32 = 65_536;

/// An installed tool, a scratch home for it, and a project that holds `greet.sh`.
pub(crate) struct Workbench {
    tool: &'static str,
    bin: PathBuf,
    home: TempDir,
}

impl Workbench {
    pub(crate) async fn new(tool: &'static str) -> Option<Self> {
        let bin = match tool {
            "claude" => tools::npm(tool, "@anthropic-ai/claude-code@2.1.358").await,
            "codex" => tools::npm(tool, "@openai/codex@0.177.3").await,
            "opencode" => tools::npm(tool, "opencode-ai@1.19.5").await,
            "gemini" => tools::npm(tool, "@google/gemini-cli@0.72.0").await,
            _ => tools::python(tool, &["aider-chat==0.86.2"]).await,
        };
        let bench = Self { tool, bin: bin?, home: tempfile::tempdir().unwrap() };
        fs::create_dir(bench.file("")).unwrap();
        fs::write(bench.file("greet.sh"), SCRIPT).unwrap();
        Some(bench)
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.home.path().join("project").join(name)
    }

    /// The variables with which the tool is found, and keeps to its scratch home.
    pub(crate) fn env(&self) -> BTreeMap<&'static str, String> {
        let path = format!("{}:{}", self.bin.display(), std::env::var("PATH").unwrap());
        [("PATH", path), ("HOME", self.home.path().display().to_string())].into()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env());
        command.env("PWD", self.file("")).current_dir(self.file(""));
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// `options` are Hansa's, and `args` the tool's.
    pub(crate) async fn launch(&self, host: &Node, options: &[&str], args: &[&str]) -> Output {
        let mut hansa = self.command(HANSA);
        hansa.arg("--home").arg(host.home()).args(["launch", self.tool]).args(options);
        finished(hansa.arg("--").args(args)).await
    }
}

/// A real model reads a tool's prompt for minutes.
async fn finished(command: &mut Command) -> Output {
    tokio::time::timeout(Duration::from_secs(900), command.output()).await.unwrap().unwrap()
}

#[track_caller]
pub(crate) fn printed(output: &Output) -> String {
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}

/// A laptop, and a peer whose model `lab/m` takes these steps and then says "All done". A step is
/// a tool and its arguments, or else text.
pub(crate) struct Federation {
    pub(crate) laptop: Node,
    pub(crate) gpu: Node,
    pub(crate) requests: Arc<Mutex<Vec<Value>>>,
}

impl Federation {
    pub(crate) async fn scripted(name: &str, steps: Value) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let answer = async move |Json(request): Json<Value>| {
            let messages = request["messages"].as_array().unwrap();
            let done = messages.iter().filter(|message| message["role"] == "tool").count();
            let has_tools = request["tools"].is_array();
            seen.lock().push(request);
            match &steps[done] {
                Value::String(text) => says(text),
                Value::Array(call) if has_tools => {
                    let function = json!({ "name": call[0], "arguments": call[1].to_string() });
                    deltas(json!([{ "tool_calls": [{ "index": 0, "function": function }] }]))
                }
                _ => says("All done"),
            }
        };
        let url = serve(Router::new().route("/chat/completions", post(answer))).await;
        let models = json!({ name: { "contextWindow": CONTEXT } });
        let lab = json!({ "provider": "openai-compat", "apiBaseUrl": url, "models": models });
        let gpu = Node::start("gpu", json!({ "models": { "lab": lab } })).await;
        gpu.ok(&["federation", "create", "friends"]).await;
        gpu.ok(&["share", "model", &format!("lab/{name}")]).await;
        let laptop = Node::start("laptop", json!({})).await;
        laptop.join(&gpu).await;
        laptop.sees("gpu", &format!("model:lab/{name}")).await;
        Self { laptop, gpu, requests }
    }

    /// The model was shown the file, its change ran, each call was paid for, and the key is gone.
    async fn assert_work_is_done(&self, bench: &Workbench, output: &Output) {
        let said = printed(output);
        let requests = json!(*self.requests.lock());
        let calls = requests.as_array().unwrap().len() as u64;
        let last = requests.as_array().unwrap().last().unwrap()["messages"].to_string();
        let ran = fs::read_to_string(bench.file("ran.txt"));
        assert_eq!(
            ran.ok().as_deref(),
            Some("goodbye\n"),
            "{said}{}",
            last.rsplit_once("greet").unwrap().1
        );
        assert_holds(&requests.to_string(), &["echo hello > ran.txt"]);
        assert_eq!(books_agree(&self.laptop, &self.gpu).await, (calls * 30, 0));
        assert_eq!(self.laptop.json(&["key", "list"]).await, json!([]));
        let task = &self.laptop.json(&["tasks", "list"]).await[0];
        assert_holds(task["key"].as_str().unwrap(), &["launch-", bench.tool]);
    }
}

#[tokio::test]
async fn claude_code_reads_edits_and_runs_a_file_and_goes_on_past_a_pdf_and_a_tool_search() {
    let Some(bench) = Workbench::new("claude").await.filter(|_| isolated()) else { return };
    fs::write(bench.file("plan.pdf"), "%PDF-1.4\n%%EOF\n").unwrap();
    let file = bench.file("greet.sh");
    let steps = json!([
        ["Read", { "file_path": bench.file("plan.pdf") }],
        ["ToolSearch", { "query": "select:WebFetch" }],
        ["Read", { "file_path": file }],
        ["Edit", { "file_path": file, "old_string": "hello", "new_string": "goodbye" }],
        ["Bash", { "command": "sh greet.sh" }],
    ]);
    let hosts = Federation::scripted("m", steps).await;
    let args = ["-p", "Say goodbye.", "--output-format=json", "--allowedTools=Read,Edit,Bash"];
    let output = bench.launch(&hosts.laptop, &[], &args).await;
    hosts.assert_work_is_done(&bench, &output).await;
    let result: Value = serde_json::from_str(&printed(&output)).unwrap();
    assert_eq!(result["result"], "All done");
    assert_eq!(result["modelUsage"]["lab/m"]["contextWindow"], CONTEXT);
    let last = hosts.requests.lock().last().unwrap().to_string();
    assert_holds(&last, &["a document was left out", "can now call the tool WebFetch"]);
    assert!(!bench.home.path().join(".claude/settings.json").exists());

    // Given only an address and a key, it asks for its maker's model.
    let mut claude = bench.command("claude");
    claude.env("ANTHROPIC_BASE_URL", hosts.laptop.url(""));
    claude.env("ANTHROPIC_AUTH_TOKEN", hosts.laptop.key(&["plain"]).await);
    assert_holds(&printed(&finished(claude.args(["-p", "Again."])).await), &["All done"]);
    let task = &hosts.laptop.json(&["tasks", "list"]).await[0];
    assert_holds(&task["adapted"].to_string(), &["lab/m answered in place of claude-"]);
}

const CODEX: [&str; 4] =
    ["exec", "--skip-git-repo-check", "--sandbox=workspace-write", "Say goodbye."];

#[tokio::test]
async fn codex_reads_edits_and_runs_a_file_and_calls_a_tool_in_a_namespace() {
    let Some(bench) = Workbench::new("codex").await.filter(|_| isolated()) else { return };
    let steps = json!([
        ["goals__get_goal", {}],
        ["exec_command", { "cmd": "cat greet.sh" }],
        ["exec_command", { "cmd": "sed -i s/hello/goodbye/ greet.sh" }],
        ["exec_command", { "cmd": "sh greet.sh" }],
    ]);
    let hosts = Federation::scripted("m", steps).await;
    let output = bench.launch(&hosts.laptop, &["--model", "lab/m@gpu"], &CODEX).await;
    hosts.assert_work_is_done(&bench, &output).await;
    let messages = hosts.requests.lock()[1]["messages"].as_array().unwrap().clone();
    assert_holds(messages.last().unwrap()["content"].as_str().unwrap(), &["\"goal\":null"]);
    let task = &hosts.laptop.json(&["tasks", "list"]).await[0];
    assert_holds(&task["adapted"].to_string(), &["left out the tool web_search"]);
}

/// Codex chooses its tools by the model's name.
#[tokio::test]
async fn codex_searches_for_a_tool_and_applies_a_patch_as_plain_text() {
    let Some(bench) = Workbench::new("codex").await.filter(|_| isolated()) else { return };
    let patch = "*** Begin Patch\n*** Update File: greet.sh\n@@\n-echo hello > ran.txt\n\
                 +echo goodbye > ran.txt\n*** End Patch\n";
    let steps = json!([
        ["tool_search", { "query": "get the goal" }],
        ["exec_command", { "cmd": "cat greet.sh" }],
        ["apply_patch", { "input": patch }],
        ["exec_command", { "cmd": "sh greet.sh" }],
    ]);
    let hosts = Federation::scripted("gpt-5.5", steps).await;
    let output = bench.launch(&hosts.laptop, &[], &CODEX).await;
    hosts.assert_work_is_done(&bench, &output).await;
    let offers_goal = |request: &Value| request["tools"].to_string().contains("goals__get_goal");
    assert_eq!(
        Vec::from_iter(hosts.requests.lock().iter().take(2).map(offers_goal)),
        [false, true]
    );
}

#[tokio::test]
async fn opencode_reads_edits_and_runs_a_file() {
    let Some(bench) = Workbench::new("opencode").await.filter(|_| isolated()) else { return };
    let file = bench.file("greet.sh");
    let steps = json!([
        ["read", { "filePath": file }],
        ["edit", { "filePath": file, "oldString": "hello", "newString": "goodbye" }],
        ["bash", { "command": "sh greet.sh" }],
    ]);
    let hosts = Federation::scripted("m", steps).await;
    let output = bench.launch(&hosts.laptop, &[], &["run", "Say goodbye."]).await;
    hosts.assert_work_is_done(&bench, &output).await;
}

#[tokio::test]
async fn aider_reads_edits_and_runs_a_file() {
    let Some(bench) = Workbench::new("aider").await.filter(|_| isolated()) else { return };
    let hosts =
        Federation::scripted("m", json!(["greet.sh\n```\necho goodbye > ran.txt\n```"])).await;
    let args =
        ["greet.sh", "-m", "Say goodbye.", "--yes-always", "--auto-test", "--test-cmd=sh greet.sh"];
    let output = bench.launch(&hosts.laptop, &[], &args).await;
    hosts.assert_work_is_done(&bench, &output).await;
    assert!(!printed(&output).contains("Unknown context window"), "{}", printed(&output));
}

/// A folder with a program `codex` that runs `script`, as the start of `PATH`.
fn path_with_stand_in(folder: &Path, script: &str) -> String {
    fs::write(folder.join("codex"), format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(folder.join("codex"), fs::Permissions::from_mode(0o755)).unwrap();
    format!("{}:/usr/bin:/bin", folder.display())
}

#[tokio::test]
async fn a_launch_ends_as_its_program_does_and_leaves_no_key() {
    let model = ModelServer::start().await;
    let (_gpu, mut laptop) = pair(&model).await;
    laptop.env = vec![("PATH", laptop.home().display().to_string())];
    laptop.fails(&["launch", "codex"], "codex is not on PATH").await;
    laptop.fails(&["launch", "codex", "--model", "lab/other"], "no model lab/other").await;
    laptop.fails(&["launch", "continue"], "--print").await;

    let script = r#"case "$*" in *wait) echo $$ > "$0.pid"; exec sleep 60;; *) exit 7;; esac"#;
    laptop.env = vec![("PATH", path_with_stand_in(laptop.home(), script))];
    assert_eq!(laptop.run(&["launch", "codex"]).await.status.code(), Some(7));
    let keys = async || each(&laptop.json(&["key", "list"]).await, "name");
    for (signal, keys_left) in [(Signal::TERM, 0), (Signal::KILL, 1)] {
        let mut launch = laptop.command(&["launch", "codex", "--", "wait"]).spawn().unwrap();
        let pid = || fs::read_to_string(laptop.path("codex.pid")).unwrap_or_default();
        until("the program runs", async || !pid().is_empty()).await;
        let program = Some(pid().trim().parse().unwrap()).filter(|_| signal == Signal::KILL);
        for id in launch.id().into_iter().chain(program) {
            kill_process(Pid::from_raw(id.try_into().unwrap()).unwrap(), signal).unwrap();
        }
        assert!(!launch.wait().await.unwrap().success());
        assert_eq!(keys().await.as_array().unwrap().len(), keys_left);
        fs::remove_file(laptop.path("codex.pid")).unwrap();
    }
    laptop.run(&["launch", "codex"]).await;
    assert_eq!(keys().await, json!([]));
}

#[tokio::test]
async fn printed_settings_run_in_a_shell_whatever_a_peer_calls_its_model() {
    let name = "m';touch${IFS}owned;'$(id)";
    let hosts = Federation::scripted(name, json!([])).await;
    let laptop = &hosts.laptop;
    let mut shell = Command::new("sh");
    shell.env("PATH", path_with_stand_in(laptop.home(), r#"printf '%s\n' "$HANSA_KEY" "$2""#));
    let script = laptop.ok(&["launch", "codex", "--print"]).await;
    let said = printed(&finished(shell.current_dir(laptop.home()).args(["-ec", &script])).await);
    let (key, model) = said.trim().split_once('\n').unwrap();
    assert_eq!(model, format!("model=\"lab/{name}\""));
    let listing = laptop.bare(reqwest::Method::GET, "/v1/models").bearer_auth(key);
    assert_eq!(listing.send().await.unwrap().status(), 200);

    let settings = laptop.json(&["launch", "open-webui", "--print"]).await;
    assert_eq!(settings["env"]["OPENAI_API_BASE_URL"], laptop.url("/v1"));
    assert_holds(
        &laptop.ok(&["launch", "continue", "--print"]).await,
        &["\"contextLength\":65536"],
    );
    laptop.ok(&["launch", "codex", "--print"]).await;
    let names = each(&laptop.json(&["key", "list"]).await, "name");
    assert_eq!(names, json!(["codex", "codex-2", "continue", "open-webui"]));
}

//! The loop and the built-in tools, on one host.

use std::{fs, os::unix::fs::symlink};

use axum::{Json, Router, extract::RawQuery, http::HeaderMap, response::Html, routing::get};
use serde_json::{Value, json};

use crate::support::{
    assert_holds, books_agree, each, merged,
    model::{COST, ModelServer, calls},
    node::Node,
    pair, until,
};

/// A host whose agent needs no approval.
pub(crate) async fn desk(config: Value) -> (ModelServer, Node) {
    let model = ModelServer::start().await;
    let agents = json!({ "agents": [{ "id": "main", "tools": { "approval": [] } }] });
    let node = Node::start("desk", merged(merged(model.config(), agents), config)).await;
    (model, node)
}

#[tokio::test]
async fn an_agent_writes_edits_finds_and_reads_files_and_runs_commands() {
    let (_model, node) = desk(json!({})).await;
    let results = node
        .tools(json!([
            [["write_file", { "path": "a/b.txt", "content": "one\ntwo\n" }], ["edit_file", { "path": "a/b.txt", "old": "two", "new": "Zwei" }]],
            [["list_files", { "recursive": true }], ["search_files", { "pattern": "zw" }], ["read_file", { "path": "a/b.txt", "limit": 1 }]],
            [["bash", { "command": "wc -l a/b.txt; exit 3" }], ["read_file", {"path": 7}], ["fly", {}]],
        ]))
        .await;
    let expected = [
        "a/b.txt (9 bytes)",
        "a/b.txt:2: Zwei",
        "exit status: 3\n2 a/b.txt",
        "arguments are wrong",
        "no such tool",
    ];
    assert_holds(&results, &expected);
    let audit = node.json(&["audit", "--limit", "4"]).await;
    assert_eq!(each(&audit, "outcome"), json!(["denied", "failed", "failed", "done"]));
}

#[tokio::test]
async fn file_tools_stay_in_the_workspace_links_included() {
    let (_model, node) = desk(json!({})).await;
    node.put("outside/note", "private");
    symlink(node.path("outside"), node.path("workspace/absolute")).unwrap();
    symlink("../outside/note", node.path("workspace/relative")).unwrap();
    symlink("../outside/new", node.path("workspace/dangling")).unwrap();
    let absolute = node.path("outside/note").display().to_string();
    for path in ["../outside/note", &absolute, "absolute/note", "relative", "dangling"] {
        let tools = ["read_file", "write_file", "edit_file", "list_files", "search_files"];
        let arguments =
            json!({ "path": path, "content": "x", "old": "private", "new": "x", "pattern": "." });
        let results = node.tools(json!([tools.map(|tool| json!([tool, arguments]))])).await;
        assert_eq!(
            results.lines().filter(|line| line.starts_with("error: ")).count(),
            5,
            "{results}"
        );
    }
    assert_eq!(node.tools(json!([[["search_files", { "pattern": "priv" }]]])).await, "(nothing)\n");
    assert_eq!(fs::read_to_string(node.path("outside/note")).unwrap(), "private");
    assert!(!node.path("outside/new").exists());

    node.ok(&["config", "set", "defaults.workspace", ".."]).await;
    assert_holds(
        &node.tools(json!([[["list_files", { "path": null }]]])).await,
        &["holds the host's home"],
    );
}

#[tokio::test]
async fn steps_time_and_output_are_bounded() {
    let limits = json!({ "steps": 4, "toolSeconds": 1, "outputBytes": 200 });
    let (model, node) = desk(json!({ "defaults": { "limits": limits } })).await;
    node.fails(&["ask", "repeat"], "defaults.limits.steps is 4").await;
    assert_eq!(model.calls(), 4);

    let flood = node.tools(json!([[["bash", { "command": "seq 100000" }]]])).await;
    assert!(
        flood.len() < 300 && flood.contains("bytes left out") && flood.contains("100000"),
        "{flood}"
    );
    let stuck = json!([[["bash", { "command": "sleep 600 & echo $! > pid; echo so far; wait" }]]]);
    assert_holds(&node.tools(stuck.clone()).await, &["defaults.limits.toolSeconds is 1", "so far"]);
    let pid = fs::read_to_string(node.path("workspace/pid")).unwrap();
    let is_gone = async || {
        !fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| !line.is_empty())
    };
    until("the command's child has ended", is_gone).await;
    node.ok(&["config", "set", "defaults.limits.seconds", "1"]).await;
    node.fails(&["ask", &calls(stuck)], "defaults.limits.seconds is 1").await;
}

#[tokio::test]
async fn pages_are_fetched_side_by_side_and_only_where_allowed_and_searches_are_read() {
    let both = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let page = async move || {
        both.wait().await;
        Html("<script>no</script><h1>Cogs</h1><p>A <a href='/ship'>ship</a>")
    };
    let search = async |RawQuery(query): RawQuery, headers: HeaderMap| {
        let key = headers.contains_key("x-subscription-token");
        let hits = json!([{ "title": query, "url": "http://a.test", "content": "by searxng", "description": format!("<strong>key</strong> {key}") }]);
        Json(json!({ "results": hits, "web": { "results": hits } }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/", get(page)).route("/search", get(search)))
            .into_future(),
    );
    let (_model, node) =
        desk(json!({ "web": { "search": { "provider": "searxng", "apiBaseUrl": url } } })).await;

    let fetch = json!([[["fetch_page", { "url": url }], ["fetch_page", { "url": url }]]]);
    assert_holds(&node.tools(fetch.clone()).await, &["not in web.allow"]);
    node.ok(&["config", "set", "web.allow", "['127.0.0.1']"]).await;
    let pages = node.tools(fetch).await;
    assert!(pages.matches("Cogs").count() == 2 && !pages.contains("no"), "{pages}");

    let find = json!([[["search_web", { "query": "a&b c" }]]]);
    assert_holds(&node.tools(find.clone()).await, &["q=a%26b+c&format=json", "by searxng"]);
    let brave = json!({ "provider": "brave", "apiBaseUrl": url, "apiKey": "k" });
    node.ok(&["config", "set", "web.search", &brave.to_string()]).await;
    assert_holds(&node.tools(find).await, &["key true"]);
}

#[tokio::test]
async fn a_persona_and_attached_files_reach_the_model() {
    let persona = json!({ "language": "nb-NO", "instructions": "Be brief.", "outputDir": "made" });
    let agents = json!([{ "id": "main" }, { "id": "clerk", "name": "Kari", "persona": persona, "workspace": "desk" }]);
    let (model, node) = desk(json!({ "agents": agents })).await;
    node.put("note.txt", "\u{feff}the tide");
    node.put("blob.bin", [0, 159]);
    let [note, blob] = ["note.txt", "blob.bin"].map(|file| node.path(file).display().to_string());
    let task =
        node.json(&["ask", "--agent", "clerk", "Read.", "--file", &note, "--file", &blob]).await;
    assert_holds(
        &model.last_system_prompt(),
        &["You are Kari", "nb-NO", "Be brief.", "folder made"],
    );
    let saved = format!("inbox/{:.8}/blob.bin", task["task_id"].as_str().unwrap());
    assert_holds(&model.last_conversation()[0], &["<file>\nthe tide\n</file>", &saved]);
    assert_eq!(fs::read(node.path("desk").join(saved)).unwrap(), [0, 159]);

    node.put("big", vec![b'x'; (4 << 20) + 1]);
    node.fails(&["ask", "x", "--file", node.path("big").to_str().unwrap()], "limit of 4 MiB").await;
    let escaping = json!({ "text": "x", "files": [{ "name": "../x", "base64": "" }] });
    assert_holds(&node.ask(escaping).await.to_string(), &["not a plain, relative file name"]);
}

#[tokio::test]
async fn agents_are_listed_and_reloaded_and_agentflyers_commands_work() {
    let (_model, node) = desk(json!({})).await;
    let config = fs::read_to_string(node.path("hansa.json5")).unwrap();
    node.put("hansa.json5", config.replace("\"main\"", "\"aide\""));
    assert_eq!(each(&node.json(&["agent", "list"]).await, "id"), json!(["main"]));
    node.ok(&["agent", "reload"]).await;
    assert_eq!(
        node.ok(&["message", "send", "--agent", "aide", "--message", "hi"]).await,
        "echo: hi\n"
    );
    node.ok(&["federation", "create", "friends"]).await;
    for alias in [
        "reload",
        "gateway status",
        "federation status",
        "federation peers",
        "federation trust",
        "gateway stop",
    ] {
        assert_ne!(node.ok(&alias.split(' ').collect::<Vec<_>>()).await, "");
    }
}

#[tokio::test]
async fn a_turn_on_a_peers_model_goes_on_after_a_crash_and_no_tool_runs_twice() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    client.ok(&["config", "set", "agents", "[{ id: 'main', tools: { approval: [] } }]"]).await;
    let append =
        |word: &str| json!([["bash", { "command": format!("echo {word} >> log; echo {word}") }]]);
    let task =
        client.json(&["ask", "--detach", &calls(json!([append("hold"), append("after")]))]).await;
    model.holds(1).await;
    client.kill().await;
    model.release();
    client.boot().await;
    let task = client.json(&["tasks", "wait", task["task_id"].as_str().unwrap()]).await;
    assert_eq!((&task["text"], &task["cost_micro"]), (&json!("hold\n\nafter\n"), &json!(3 * COST)));
    assert_eq!(fs::read_to_string(client.path("workspace/log")).unwrap(), "hold\nafter\n");
    assert_eq!(books_agree(&client, &provider).await, (3 * COST, 0));
}

//! The owner's conversations, over `/api` and in `chat`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    chat::piped,
    gateway::{post, read_until, reply},
    support::{
        assert_has, assert_holds, each, merged,
        model::{ModelServer, calls},
        node::Node,
    },
    terminal::Terminal,
};

async fn get(node: &Node, path: &str) -> Value {
    reply(node.api(Method::GET, path)).await.1
}

async fn start(node: &Node, session: &str, ask: Value) -> String {
    let ask = merged(ask, json!({ "session": session }));
    let (_, started) = post(node, "/api/conversation/turns", &ask).await;
    started["task_id"].as_str().unwrap_or_else(|| panic!("{started}")).into()
}

async fn events(node: &Node, task: &str) -> reqwest::Response {
    node.api(Method::GET, &format!("/api/tasks/{task}/events")).send().await.unwrap()
}

async fn say(node: &Node, session: &str, text: &str) -> String {
    let task = start(node, session, json!({ "text": text })).await;
    assert_holds(&events(node, &task).await.text().await.unwrap(), &[r#""type":"finished""#]);
    task
}

#[tokio::test]
async fn a_turn_goes_on_without_its_reader_and_is_kept_as_it_was_shown() {
    let model = ModelServer::start().await;
    let mut node = Node::start("desk", model.config()).await;
    let files = json!([{ "name": "tides.txt", "base64": "c2l4" }]);
    let held =
        start(&node, "trip", json!({ "text": "hold on", "model": "lab/m", "files": files })).await;
    read_until(&mut events(&node, &held).await, "first half").await;
    let mut late = events(&node, &held).await;
    read_until(&mut late, "first half").await;
    let again = json!({ "text": "afresh", "session": "trip", "replaces": held });
    assert_eq!(post(&node, "/api/tasks", &again).await.0, 409);
    assert_eq!(reply(node.api(Method::DELETE, "/api/conversation?name=trip")).await.0, 409);
    model.release();
    assert_holds(&late.text().await.unwrap(), &["second half", r#""status":"done""#]);
    for text in ["cut", "ponder", &calls(json!([[["list_files", {}]]]))] {
        say(&node, "trip", text).await;
    }

    node.while_stopped(|_| Ok(())).await;
    assert_has(
        &get(&node, "/api/conversation/turns?name=trip").await,
        json!({
            "/0/task/prompt": "hold on", "/0/files": ["tides.txt"], "/0/to/model": "lab/m",
            "/1/task/status": "failed", "/1/asides/0/text": "The sum is", "/1/to/model": "lab/m",
            "/2/asides/0/type": "reasoning",
            "/3/steps/0/tool": "list_files", "/3/steps/1/type": "result",
        }),
    );
    let title = json!({ "name": "trip", "title": "Trip" });
    reply(node.api(Method::PATCH, "/api/conversation").json(&title)).await;
    let nowhere = merged(again.clone(), json!({ "model": "no/such" }));
    assert_ne!(post(&node, "/api/tasks", &nowhere).await.0, 200);
    assert_has(&get(&node, "/api/conversations").await, json!({ "/0/turns": 4 }));
    assert_eq!(post(&node, "/api/tasks", &again).await.0, 200);
    assert_has(
        &get(&node, "/api/conversations").await,
        json!({ "/0/turns": 1, "/0/title": "Trip" }),
    );
    let [prompt] = &model.last_conversation()[..] else { panic!("earlier turns are left") };
    assert_holds(prompt, &["afresh", "tides.txt"]);
    assert_eq!(node.json(&["tasks", "show", &held]).await["text"], "first half, second half");
    assert_eq!(reply(node.api(Method::DELETE, "/api/conversation?name=trip")).await.1["tasks"], 5);
}

#[tokio::test]
async fn a_search_reads_whole_texts_and_a_deletion_leaves_none() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    say(&node, "a", &format!("The  ferry\n{} ÖRESUND", "x".repeat(300))).await;
    say(&node, "a", "timetable").await;
    say(&node, "b", "timetable").await;
    node.ok(&["ask", "a timetable in no session"]).await;
    let found =
        async |query: &str| each(&get(&node, &format!("/api/conversations?{query}")).await, "name");
    assert_eq!(found("find=Timetable").await, json!(["b", "a"]));
    assert_eq!(found("find=timetable+öresund").await, json!(["a"]));
    assert_eq!(found("find=timetable&limit=1&before=3").await, json!(["a"]));
    assert_holds(
        get(&node, "/api/conversation?name=a").await["title"].as_str().unwrap(),
        &["The ferry x"],
    );
    let title = json!({ "name": "b", "title": " Trains " });
    assert_eq!(
        reply(node.api(Method::PATCH, "/api/conversation").json(&title)).await.1["title"],
        "Trains"
    );
    assert_eq!(found("find=train").await, json!(["b"]));

    assert_eq!(reply(node.api(Method::DELETE, "/api/conversation?name=a")).await.1["tasks"], 2);
    assert!(
        !String::from_utf8_lossy(&std::fs::read(node.path("hansa.db")).unwrap()).contains("ferry")
    );
    node.ok(&["sessions", "clear", "b"]).await;
    assert_eq!(found("").await, json!([]));
}

#[tokio::test]
async fn chat_finds_a_conversation_attaches_a_file_and_asks_again() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    node.put("my tides.txt", "six o'clock");
    let path = node.path("my tides.txt");
    piped(&node, &["chat", "--session", "trip"], "one\n/title The ferry\n").await;
    let lines = format!("/sessions\n/sessions FERRY\n/file '{}'\ntwo\n/retry\n", path.display());
    assert_holds(&piped(&node, &["chat"], &lines).await, &["trip", "The ferry"]);
    let seen = model.last_conversation();
    assert_eq!((model.calls(), seen.len(), seen[0].as_str()), (3, 3, "one"));
    assert_holds(&seen[2], &["two", "six o'clock"]);
}

#[tokio::test]
async fn chat_completes_names_and_works_in_the_current_folder() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tides.txt"), "six o'clock").unwrap();
    let mut command = node.command(&["chat", "--folder", "."]);
    command.current_dir(folder.path());
    let mut terminal = Terminal::run(command);
    terminal.answers("> ", "/mod\t la\t\r").await;
    terminal.shows("model lab/m").await;
    terminal.answers("> ", "/file nope\r").await;
    terminal.answers("> ", "/file ti\t\r").await;
    terminal.shows("tides.txt goes with").await;
    let steps = json!([[["write_file", { "path": "made.txt", "content": "here" }]]]);
    terminal.answers("> ", &format!("{}\r", calls(steps))).await;
    terminal.shows("ran on desk").await;
    assert_eq!(std::fs::read_to_string(folder.path().join("made.txt")).unwrap(), "here");
    assert!(!node.path("workspace/made.txt").exists());
    let home = ["hi", "--folder", node.home().to_str().unwrap()];
    for command in [&["ask"][..], &["schedule", "add", "daily", "--cron", "@daily"]] {
        node.fails(&[command, &home].concat(), "holds its key").await;
    }
}

#[tokio::test]
async fn a_commands_output_is_told_without_its_secrets() {
    let model = ModelServer::start().await;
    let config = json!({ "agents": [{ "id": "main", "tools": { "approval": [] } }], "gateway": { "auth": { "token": "open-sesame-1234" } } });
    let node = Node::start("desk", merged(model.config(), config)).await;
    let command =
        r"printf 'ready\nopen-ses'; until [ -e go ]; do sleep 0.05; done; printf 'ame-1234 is it'";
    let task =
        start(&node, "a", json!({ "text": calls(json!([[["bash", { "command": command }]]])) }))
            .await;
    let mut heard = events(&node, &task).await;
    read_until(&mut heard, r#""type":"output""#).await;
    node.put("workspace/go", "");
    assert_holds(&heard.text().await.unwrap(), &[r#"{"type":"output","text":"[secret] is it\n"}"#]);
}

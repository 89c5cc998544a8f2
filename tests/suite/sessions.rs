//! Sessions: turns in order, summaries, and the commands that read and clear them.

use serde_json::{Value, json};

use crate::{
    agents::desk,
    oversight::waiting_call,
    support::{assert_holds, each, model::calls, until},
    terminal::Terminal,
};

#[tokio::test]
async fn a_full_context_is_summarised_and_no_call_is_split_from_its_result() {
    let models = json!({ "lab": { "models": { "m": { "contextWindow": 4000, "maxTokens": 100 }, "small": {} } } });
    let (model, node) =
        desk(json!({ "models": models, "defaults": { "tiers": { "fast": "lab/small" } } })).await;
    node.put("workspace/page", "word ".repeat(200));
    let read = json!(["read_file", { "path": "page" }]);
    for _ in 0..6 {
        node.ok(&["ask", "--session", "long", &calls(json!([[read, read], [read]]))]).await;
    }
    assert_holds(&model.last_system_prompt(), &["A summary of the conversation so far:\necho: "]);
    let requests = model.seen.lock().requests.clone();
    assert!(requests.iter().any(|request| request["model"] == "small"));
    for request in requests.iter().filter(|request| request["model"] == "scripted") {
        let messages = request["messages"].as_array().unwrap();
        let asked = messages.iter().flat_map(|message| message["tool_calls"].as_array()).flatten();
        let answered = messages.iter().filter_map(|message| message.get("tool_call_id"));
        assert!(asked.map(|call| &call["id"]).eq(answered), "{request}");
        assert!(request.to_string().len() < 4 * 4000);
    }
    // Prompt, two calls, their three results, and the answer: the store keeps all.
    assert_eq!(node.ok(&["sessions", "export", "long"]).await.lines().count(), 6 * 7);
}

#[tokio::test]
async fn a_session_takes_one_turn_at_a_time() {
    let (model, node) = desk(json!({})).await;
    let first = tokio::spawn(node.ask(json!({ "text": "hold", "session": "s" })));
    model.holds(1).await;
    let second = tokio::spawn(node.ask(json!({ "text": "next", "session": "s" })));
    until("both are running", async || node.json(&["tasks", "list"]).await[1].is_object()).await;
    model.release();
    assert_eq!(
        (&first.await.unwrap()["status"], &second.await.unwrap()["status"]),
        (&json!("done"), &json!("done"))
    );
    assert_eq!(model.last_conversation(), ["hold", "first half, second half", "next"]);
}

#[tokio::test]
async fn sessions_are_listed_shown_exported_and_cleared() {
    let (model, node) = desk(json!({ "agents": [{ "id": "main" }, { "id": "aide" }] })).await;
    for (agent, session) in [("main", "plans/a b"), ("main", "plans"), ("aide", "plans")] {
        node.ok(&["ask", "--agent", agent, "--session", session, "one\u{1b}[2J"]).await;
    }
    assert_eq!(
        each(&node.json(&["sessions", "list"]).await, "name"),
        json!(["plans", "plans", "plans/a b"])
    );
    assert_eq!(
        node.ok(&["sessions", "show", "plans/"]).await,
        "user:\n  one\\u{1b}[2J\n\nassistant:\n  echo: one\\u{1b}[2J\n"
    );
    let lines = node.ok(&["sessions", "show", "--jsonl", "plans/a b"]).await;
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    assert_eq!(first["content"], "one\u{1b}[2J");

    node.fails(&["sessions", "clear", "plans"], "--agent aide").await;
    node.ok(&["sessions", "clear", "plans", "--agent", "main"]).await;
    node.ok(&["ask", "--session", "plans", "two"]).await;
    assert_eq!(model.last_conversation(), ["two"]);
    node.fails(&["sessions", "show", "nothing"], "there is no session").await;
}

#[tokio::test]
async fn chat_renders_markdown_shows_tools_asks_for_approval_and_takes_commands() {
    let models = json!({ "lab": { "models": { "other": {} } } });
    let (model, node) = desk(
        json!({ "models": models, "agents": [{ "id": "main" }, { "id": "aide", "name": "Kari" }] }),
    )
    .await;
    let mut chat = Terminal::run(node.command(&["chat"]));
    for (typed, shown) in [
        ("**loud**", "\u{1b}[1mloud"),
        ("/compact", "summarised"),
        ("/usage", "this chat: 10 tokens in, 5 out"),
        ("/model nothing", "there is no model nothing"),
        ("/model lab/other", "model lab/other"),
        ("/agent aide", "agent aide"),
        ("/new", "session chat-"),
        ("/peers", "in no federation"),
        ("/credits", "in no federation"),
        ("/etc/hosts", "ran on desk (lab/other)"),
    ] {
        chat.answers("> ", &format!("{typed}\r")).await;
        chat.shows(shown).await;
    }
    assert_holds(&model.last_system_prompt(), &["Kari"]);
    for (verdict, shown) in [("n\r", "approval was denied"), ("y\r", "42")] {
        chat.answers("> ", &(calls(json!([[["bash", { "command": "expr 6 \\* 7" }]]])) + "\r"))
            .await;
        chat.shows("aide → bash").await;
        chat.answers("Run it? [y/N]", verdict).await;
        chat.shows(shown).await;
        chat.shows("ran on desk").await;
    }

    // What was typed ahead answers nothing, and a verdict from elsewhere ends the question.
    let steps =
        json!([[["read_file", { "path": "word" }]], [["bash", { "command": "touch ran" }]]]);
    node.put("workspace/word", "hold");
    chat.answers("> ", &(calls(steps) + "\r")).await;
    model.holds(1).await;
    chat.answers("read_file", "yes\r").await;
    chat.shows("yes").await;
    model.release();
    chat.shows("Run it?").await;
    node.ok(&["deny", waiting_call(&node).await["id"].as_str().unwrap()]).await;
    chat.shows("approval was denied").await;
    assert!(!node.path("workspace/ran").exists());
}

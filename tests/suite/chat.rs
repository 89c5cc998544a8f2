//! `chat`, in a terminal and from a pipe.

use std::process::Stdio;

use futures::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{
    support::{
        books_agree,
        model::ModelServer,
        node::{Node, text},
        pair, until,
    },
    terminal::Terminal,
};

pub(crate) async fn piped(node: &Node, args: &[&str], input: &str) -> String {
    let mut process = node.command(args).stdin(Stdio::piped()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = process.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

#[tokio::test]
async fn a_session_survives_a_restart_and_ask_starts_a_new_one() {
    let model = ModelServer::start().await;
    let mut node = Node::start("desk", model.config()).await;
    assert_eq!(piped(&node, &["chat"], "one\r\n\ntwo\n").await, "echo: one\necho: two\n");
    node.kill().await;
    node.boot().await;
    piped(&node, &["chat"], "three\n").await;
    assert_eq!(model.last_conversation(), ["one", "echo: one", "two", "echo: two", "three"]);
    piped(&node, &["ask", "-"], "four\nlines\n").await;
    assert_eq!(model.last_conversation(), ["four\nlines"]);
}

#[tokio::test]
async fn sixteen_chats_with_one_agent_run_side_by_side() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    let chat = async |number: u32| {
        piped(&node, &["chat", "--session", &number.to_string()], "hold\n").await
    };
    let all_at_once = async {
        model.holds(16).await;
        model.release();
    };
    let (answers, ()) = tokio::join!(join_all((0..16).map(chat)), all_at_once);
    assert_eq!(answers, ["first half, second half\n"; 16]);
}

#[tokio::test]
async fn ctrl_c_cancels_the_turn_on_the_peer_and_the_chat_goes_on_with_its_history() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let mut chat = Terminal::run(client.command(&["chat"]));
    chat.answers("> ", "hold\r").await;
    chat.shows("first half, ").await;
    chat.interrupt();
    chat.shows("cancelled · ran on gpu").await;
    until("the model is hung up on", async || model.seen.lock().dropped == 1).await;
    let task = client.json(&["tasks", "list"]).await[0].clone();
    assert_eq!((&task["status"], &task["text"]), (&json!("cancelled"), &json!("first half, ")));
    assert_eq!(books_agree(&client, &provider).await.0, task["cost_micro"]);

    // Up for the last line, Ctrl-A for its start.
    chat.answers("> ", "\u{1b}[A\u{1}do not \r").await;
    chat.shows("echo: do not hold").await;
    chat.answers("> ", "\u{4}").await;
    assert!(chat.process.wait().await.unwrap().success());
}

#[tokio::test]
async fn the_first_chat_offers_ollama_a_key_and_the_embedded_model() {
    let model = ModelServer::start().await;
    for (choice, saved) in [("1\n", "ollama/scripted"), ("2\n", "openai/scripted")] {
        let mut node = Node::new("desk", json!({})).await;
        node.env = vec![
            ("OLLAMA_HOST", model.url.replace("/v1", "")),
            ("OPENAI_BASE_URL", model.url.clone()),
            ("OPENAI_API_KEY", "sk-hush".into()),
        ];
        node.boot().await;
        node.fails(&["chat"], "Ollama, which is running").await;

        let mut chat = Terminal::run(node.command(&["chat"]));
        chat.shows("1. Ollama").await;
        chat.shows("2. openai, with the key in OPENAI_API_KEY").await;
        chat.answers("Which one?", choice).await;
        chat.answers("> ", "hello\r").await;
        chat.shows(&format!("ran on desk ({saved})")).await;
        assert!(!std::fs::read_to_string(node.path("hansa.json5")).unwrap().contains("hush"));
    }
    assert_eq!(model.last_request()["authorization"], "Bearer sk-hush");
}

#[tokio::test]
async fn in_a_terminal_ask_starts_the_host() {
    let model = ModelServer::start().await;
    let node = Node::new("desk", model.config()).await;
    let mut ask = Terminal::run(node.command(&["ask", "hello"]));
    let asked = ask.process.wait().await.unwrap();
    node.ok(&["stop"]).await;
    assert!(asked.success());
    ask.shows("echo: hello").await;
}

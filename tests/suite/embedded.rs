//! A real model, run in the provider's process. The first run downloads 270 MB.

use std::time::Duration;

use hansa_models::{Caller, Capacity, ChatRequest, Embedded, Message, Model};
use hansa_protocol::{Event, Finish, Usage};
use serde_json::{Value, json};

use crate::{
    gateway::{CHAT, post, said},
    support::{
        assert_holds, books_agree,
        node::{HANSA, Node, text},
    },
};

pub(crate) const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub(crate) fn config(id: &str) -> Value {
    let models = json!({ "smol": { "id": id, "maxTokens": 24 } });
    json!({ "models": { "local": { "provider": "embedded", "models": models } } })
}

/// It asks the model and no agent, whose prompt holds the time of day: that sways so small a model.
pub(crate) async fn capital_of(country: &str, node: &Node) -> Value {
    let question = format!("What is the capital of {country}?");
    post(node, CHAT, &said("local/smol", &question)).await.1
}

#[tokio::test]
async fn a_peer_answers_with_the_embedded_model_which_loads_only_then() {
    let provider = Node::start("gpu", config(MODEL)).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "local/smol"]).await;
    let client = Node::start("laptop", json!({})).await;
    client.join(&provider).await;
    // Its own memory, since the pages of a debug program can alone pass this.
    let is_loaded = || cfg!(target_os = "linux").then(|| provider.memory("RssAnon") > 100 << 20);
    assert_ne!(is_loaded(), Some(true));
    let task = client.ask(json!({ "text": "Hello" })).await;
    assert_eq!(task["status"], "done", "{task}");
    assert_ne!(is_loaded(), Some(false));
    assert_eq!((&task["ran_on"], &task["usage"]["estimated"]), (&json!("gpu"), &json!(false)));
    let tokens = |field: &str| task["usage"][field].as_u64().unwrap();
    let cost = tokens("input_tokens") + 4 * tokens("output_tokens");
    assert_eq!(books_agree(&client, &provider).await, (cost, 0));

    // Each of these starts from the cache that the one before left.
    for (country, capital) in [("France", "Paris"), ("Italy", "Rome"), ("France", "Paris")] {
        assert_holds(&capital_of(country, &client).await["choices"].to_string(), &[capital]);
    }
    let story = async |seed: u32| {
        let sampling = json!({ "temperature": 1.5, "seed": seed });
        client.ask(json!({ "text": "Tell a story.", "sampling": sampling, "max_tokens": 8 })).await
            ["text"]
            .clone()
    };
    assert_ne!(story(1).await, story(2).await);
    client.fails(&["ask", &"word ".repeat(3000)], "does not fit the model's context").await;
}

#[tokio::test]
async fn a_cancelled_call_counts_nothing_until_the_model_reads_and_then_all_its_input() {
    let capacity = Capacity { max_tokens: 64, context_window: 2048, tools: false };
    let model = Embedded::new(MODEL.into(), capacity);
    let request = |text: &str| ChatRequest::new(vec![Message::new("user", text)], 64);
    let cancelled_at = async |is_cue: fn(&Event) -> bool| {
        let caller = Caller::unheard();
        let watch = |event| {
            is_cue(&event).then(|| caller.cancel.cancel());
            None
        };
        let model = &model;
        let call = |own| async move { model.complete(request("Tell a story."), &own).await };
        let reply = caller.filtered(watch, call).await.unwrap();
        assert_eq!(reply.finish, Finish::Cancelled);
        reply
    };
    let is_loading =
        |event: &Event| matches!(event, Event::Notice { text } if text.starts_with("loading"));
    assert_eq!(cancelled_at(is_loading).await.usage, Usage::default());
    let begun = cancelled_at(|event| matches!(event, Event::Text { .. })).await;
    assert!(begun.usage.input_tokens > 4 && !begun.text.is_empty(), "{begun:?}");
    assert!(begun.usage.output_tokens >= begun.text.split_whitespace().count() as u64);

    // Nothing shows when reading starts, so the cancel comes later each time until it lands there.
    let long = " word".repeat(1500);
    let mut delay = Duration::from_millis(1);
    let usage = loop {
        let caller = Caller::unheard();
        let cancel = async {
            tokio::time::sleep(delay).await;
            caller.cancel.cancel();
        };
        let (reply, ()) = tokio::join!(model.complete(request(&long), &caller), cancel);
        match reply.unwrap().usage {
            usage if usage == Usage::default() => delay *= 2,
            usage => break usage,
        }
    };
    // The short prompt's own text was four tokens.
    assert_eq!(usage, Usage::counted(begun.usage.input_tokens - 4 + 1500, 0));
}

#[tokio::test]
async fn a_model_folder_that_is_missing_or_damaged_is_named() {
    let node = Node::start("desk", config("./model")).await;
    assert!(text(&node.run(&["config", "check"]).await.stderr).contains("does not exist"));
    node.fails(&["ask", "hello"], "config.json is missing").await;
    std::fs::create_dir(node.path("model")).unwrap();
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        std::fs::write(node.path("model").join(file), "{}").unwrap();
    }
    node.fails(&["ask", "hello"], "the model's config.json: missing field").await;
}

#[tokio::test]
async fn the_demo_answers_the_users_question_settles_it_and_cleans_up() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = tokio::process::Command::new(HANSA);
    demo.args(["demo", "--json", "--model", MODEL, "Name the capital of Japan in one word."]);
    let output = demo.env("TMPDIR", folder.path()).output().await.unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let shown: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(shown["task"]["text"].as_str().unwrap().contains("Tokyo"), "{shown}");
    let cost = &shown["task"]["cost_micro"];
    assert_eq!(shown["client"]["accounts"][0]["paid_micro"], *cost);
    assert_eq!(shown["provider"]["accounts"][0]["received_micro"], *cost);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

//! What model servers really do: break off, count nothing, count too much, and echo the key.

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::{Node, text},
    pair,
};

#[tokio::test]
async fn a_stream_that_breaks_off_is_an_error_and_costs_nothing() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for node in [&provider, &client] {
        node.fails(&["ask", "cut", "--session", "s"], "closed before the answer was finished")
            .await;
        node.ok(&["ask", "next", "--session", "s"]).await;
        assert_eq!(model.last_conversation(), ["next"], "half an answer is no part of the session");
    }
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
}

#[tokio::test]
async fn usage_is_counted_when_it_comes_last_and_estimated_when_it_never_does() {
    let model = ModelServer::start().await;
    let (_provider, client) = pair(&model).await;
    let counted = client.json(&["ask", "hello"]).await["usage"].clone();
    let exact = json!({ "input_tokens": 10, "output_tokens": 5, "reasoning_tokens": 0, "estimated": false });
    assert_eq!(counted, exact);
    assert_eq!(model.seen.lock().requests[0]["stream_options"]["include_usage"], true);

    let guessed = client.json(&["ask", "uncounted"]).await["usage"].clone();
    assert_eq!(guessed["estimated"], true);
    assert_eq!(guessed["output_tokens"], "echo: uncounted".len().div_ceil(4));
    assert!(text(&client.run(&["ask", "uncounted"]).await.stderr).contains("(estimated)"));
}

#[tokio::test]
async fn honest_answers_of_one_token_a_byte_in_chinese_or_code_are_paid_in_full() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let mut paid = 0;
    for prompt in ["dense 汉萨同盟是中世纪的商业联盟", "dense fn f(){x[0]^=!y<<1;}"] {
        let task = client.json(&["ask", prompt]).await;
        assert_eq!(task["usage"]["output_tokens"], "echo: ".len() + prompt.len());
        paid += task["cost_micro"].as_u64().unwrap();
    }
    assert_eq!(books_agree(&client, &provider).await, (paid, 0));
}

#[tokio::test]
async fn an_honest_provider_cuts_impossible_counts_down_and_is_paid() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let task = client.json(&["ask", "boast"]).await;
    assert!(task["usage"]["output_tokens"].as_u64().unwrap() < 30, "{task}");
    assert_eq!(books_agree(&client, &provider).await.0, task["cost_micro"]);
}

#[tokio::test]
async fn the_providers_key_never_reaches_a_peer() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.ok(&["config", "set", "models.lab.apiKey", "sk-hush"]).await;
    let said = text(&client.run(&["ask", "refuse"]).await.stderr);
    assert!(said.contains("401") && said.contains("[key]") && !said.contains("hush"), "{said}");
}

#[tokio::test]
async fn a_context_that_is_smaller_than_the_config_says_is_summarised_to_fit() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    for turn in 0..20 {
        node.ask(json!({ "text": format!("turn {turn}"), "session": "s" })).await;
    }
    assert_eq!(node.ok(&["ask", "cramped", "--session", "s"]).await, "echo: cramped\n");
    assert_eq!(model.last_conversation(), ["turn 19", "echo: turn 19", "cramped"]);
    assert!(model.last_system_prompt().contains("echo: user: turn 0"));
}

#[tokio::test]
async fn a_models_text_cannot_control_the_terminal() {
    let model = ModelServer::start().await;
    let (_provider, client) = pair(&model).await;
    let hostile = "\u{1b}[2J\u{9b}1m\u{202e}\u{7}";
    assert_eq!(client.json(&["ask", hostile]).await["text"], format!("echo: {hostile}"));
    for args in [&["ask", hostile][..], &["ask", hostile, "--json"], &["tasks", "list"]] {
        let shown = client.ok(args).await;
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7}']), "{shown:?}");
    }
}

#[tokio::test]
async fn streamed_reasoning_is_paid_for_and_an_empty_stream_is_an_error() {
    let model = ModelServer::start().await;
    let (_provider, client) = pair(&model).await;
    let task = client.json(&["ask", "ponder"]).await;
    assert_eq!((&task["text"], &task["cost_micro"]), (&json!("yes"), &json!(10 + 4 * 501)));
    client.fails(&["ask", "mute"], "it sent no answer").await;
}

#[tokio::test]
async fn doctor_doubts_an_unlisted_id_and_faults_a_model_that_nobody_has() {
    let model = ModelServer::start().await;
    let node = Node::start("desk", model.config()).await;
    assert!(node.ok(&["doctor"]).await.contains("model lab/m: it is ready"));
    node.ok(&["config", "set", "models.lab.models.m.id", "typo"]).await;
    assert!(node.ok(&["doctor"]).await.contains("lists no typo, only: scripted"));
    node.ok(&["config", "set", "defaults.model", "lab/gone"]).await;
    let output = node.run(&["doctor"]).await;
    assert!(!output.status.success() && text(&output.stdout).contains("has its model, lab/gone"));
}

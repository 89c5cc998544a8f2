//! Nobody gets work for nothing: it ends in a receipt, or counts against its client's daily limit.

use hansa_protocol::{
    Credits, TaskId,
    wire::{Books, FromClient, FromProvider, Message},
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rogue::{Rogue, Wire},
    support::{
        agent_pair, assert_holds, books_agree,
        canned::{Canned, deltas},
        each,
        model::{COST, ModelServer},
        node::Node,
        pair, until,
    },
};

const PER_PEER: &str = "federation.economy.earn.maxDailyPerPeer";

/// What the dearest peer has used of its daily limit, and what is held for it.
async fn daily_use(provider: &Node) -> [u64; 2] {
    let limit = provider.json(&["credits"]).await["limits"][1].clone();
    assert_eq!(limit["key"], "earn.maxDailyPerPeer");
    ["used_micro", "held_micro"].map(|field| limit[field].as_u64().unwrap())
}

async fn unbilled(provider: &Node) -> Value {
    provider.json(&["credits"]).await["unbilled_micro"].clone()
}

/// Orders, and reads the first of the answer.
async fn order(rogue: &Rogue, link: &mut Wire, text: &str) -> Result<TaskId, String> {
    let request = json!({ "messages": [{ "role": "user", "content": text }] }).to_string();
    link.send(rogue.order(&request, |order| order.cap = Credits(50))).await;
    link.until(|message| match message {
        Message::Provider(task, FromProvider::Output(_)) => Some(Ok(task)),
        Message::Provider(_, FromProvider::Ended(refusal)) => Some(Err(refusal.reason)),
        _ => None,
    })
    .await
}

async fn finished(link: &mut Wire) {
    link.until(|m| matches!(m, Message::Provider(_, FromProvider::Finished)).then_some(())).await;
}

/// A provider whose daily limit is two answers and not three, and a rogue that has joined it.
async fn with_rogue(model: &ModelServer) -> (Node, Rogue, Wire) {
    let provider = Node::start("gpu", model.config()).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    provider.ok(&["config", "set", PER_PEER, "0.0001"]).await;
    let (rogue, link) = Rogue::member(&provider.invite().await).await;
    (provider, rogue, link)
}

async fn owes_two_answers(provider: &Node, rogue: &mut Rogue) {
    // A host looks for receipts to waive on each new link.
    let mut link = rogue.link(Books::Ready).await;
    let refusal = order(rogue, &mut link, "more").await.unwrap_err();
    assert_holds(&refusal, &["earn.maxDailyPerPeer is 0.0001 FC, of which 0.00006 FC is used"]);
    assert_eq!(provider.account("rogue").await["due_micro"], 2 * COST);
    let entries = provider.json(&["ledger", "list"]).await;
    assert_eq!(each(&entries, "kind"), json!(["receipt", "receipt"]));
}

#[tokio::test]
async fn collecting_past_the_end_of_an_answer_neither_closes_its_deal_nor_waives_its_receipt() {
    let model = ModelServer::start().await;
    let (provider, mut rogue, mut link) = with_rogue(&model).await;
    let billed = order(&rogue, &mut link, "hi").await.unwrap();
    finished(&mut link).await;
    let running = order(&rogue, &mut link, "hold").await.unwrap();

    let mut link = rogue.link(Books::Ready).await;
    for task in [running, billed] {
        link.send(Message::Client(task, FromClient::Collect(u64::MAX))).await;
    }
    finished(&mut link).await;
    model.release();
    finished(&mut link).await;
    owes_two_answers(&provider, &mut rogue).await;
}

#[tokio::test]
async fn saying_that_the_account_is_frozen_neither_closes_a_deal_nor_waives_a_receipt() {
    let model = ModelServer::start().await;
    let (provider, mut rogue, mut link) = with_rogue(&model).await;
    order(&rogue, &mut link, "hi").await.unwrap();
    finished(&mut link).await;
    let unread = order(&rogue, &mut link, "hold").await.unwrap();
    let _silent = rogue.link(Books::Ready).await;
    model.release();
    until("the answer waits", async || daily_use(&provider).await == [COST, COST]).await;

    let _lying = rogue.link(Books::Frozen).await;
    until("it is frozen", async || provider.account("rogue").await["state"] == "frozen").await;
    let mut link = rogue.link(Books::Ready).await;
    link.send(Message::Client(unread, FromClient::Collect(0))).await;
    finished(&mut link).await;
    owes_two_answers(&provider, &mut rogue).await;
}

#[tokio::test]
async fn prompts_of_a_megabyte_that_are_hung_up_on_pay_for_their_input_and_what_was_written() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.ok(&["config", "set", "models.lab.models.m.contextWindow", "1000000"]).await;
    provider.ok(&["share", "model", "lab/m", "--price", "1,2"]).await;
    let has_new_card = async || client.peer("gpu").await["prices"].to_string().contains("2000000");
    until("the client has the new card", has_new_card).await;

    let mut total = 0;
    for script in ["stall", "stall", "draft silently", "draft silently", "draft aloud"] {
        let content = format!("{script} {}", "x".repeat(1_000_000));
        let messages = json!([{ "role": "user", "content": content }]);
        let body = json!({ "model": "lab/m", "messages": messages, "stream": true });
        let request = client.api(Method::POST, "/v1/chat/completions").json(&body);
        let calling = tokio::spawn(async move {
            let mut stream = request.send().await.unwrap();
            let mut read = Vec::new();
            while !read.windows(4).any(|word| word == b"busy") {
                read.extend(stream.chunk().await.unwrap().unwrap());
            }
            stream
        });
        model.holds(1).await;
        if script == "draft aloud" {
            drop(calling.await.unwrap());
        } else {
            calling.abort();
        }
        model.holds(0).await;

        let (paid, _) = books_agree(&client, &provider).await;
        let usage = provider.json(&["tasks", "list"]).await[0]["usage"].clone();
        let [input, output] =
            ["input_tokens", "output_tokens"].map(|it| usage[it].as_u64().unwrap());
        assert!((250_000..250_100).contains(&input), "{script}: {usage}");
        // Only text shows that the provider had read the tool call before it was cancelled.
        let least = if script == "draft aloud" { 1001 } else { 0 };
        let most = if script == "stall" { 0 } else { 1001 };
        assert!((least..=most).contains(&output), "{script}: {usage}");
        total += input + 2 * output;
        assert_eq!(paid, total);
    }
    assert_eq!(daily_use(&provider).await, [total, 0]);
    assert_eq!(unbilled(&provider).await, json!({}));
}

#[tokio::test]
async fn an_agents_late_failure_is_free_and_counts_against_the_daily_limit_across_a_restart() {
    let function = json!({ "name": "read_file", "arguments": r#"{"path":"missing"}"# });
    let step = || deltas(json!([{ "tool_calls": [{ "id": "a", "function": function }] }]));
    let refusal = axum::response::IntoResponse::into_response(axum::http::StatusCode::FORBIDDEN);
    let server = Canned::start([step(), step(), step(), refusal]).await;
    let (mut provider, client) =
        agent_pair(&ModelServer::start().await, server.config("openai-compat")).await;
    client.fails(&["ask", "hello"], "the model server at").await;
    assert_eq!(books_agree(&client, &provider).await, (0, 0));
    assert_holds(&provider.ok(&["credits"]).await, &["0.00009 FC of work for laptop ended"]);

    provider.kill().await;
    provider.boot().await;
    assert_eq!(unbilled(&provider).await, json!({ "laptop": 3 * COST }));
    assert_eq!(daily_use(&provider).await, [3 * COST, 0]);
    provider.ok(&["config", "set", PER_PEER, "0.01"]).await;
    provider.sees_online("laptop", true).await;
    let refusal = "earn.maxDailyPerPeer is 0.01 FC, of which 0.00009 FC is used";
    client.fails(&["ask", "hello", "--max-credits", "0.01"], refusal).await;
}

#[tokio::test]
async fn an_answer_that_breaks_off_counts_and_a_request_that_is_refused_does_not() {
    let model = ModelServer::start().await;
    let (provider, rogue, mut link) = with_rogue(&model).await;
    assert_holds(&order(&rogue, &mut link, "overflow").await.unwrap_err(), &["context size"]);
    assert_eq!(unbilled(&provider).await, json!({}));
    order(&rogue, &mut link, "cut").await.unwrap();
    link.until(|m| matches!(m, Message::Provider(_, FromProvider::Ended(_))).then_some(())).await;
    // 46 bytes in and 10 out, at four bytes a token.
    assert_eq!(unbilled(&provider).await, json!({ "rogue": 12 + 4 * 3 }));
}

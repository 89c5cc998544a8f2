//! Long conversations, large uploads and slow lines.

use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    namespaces::{Machine, WORLD, isolated, limit_uplink, uplink_bytes},
    support::{
        assert_holds, books_agree, merged,
        model::{COST, ModelServer},
        node::Node,
        noise, pair, providers, until,
    },
};

fn said(role: &str, content: impl Into<String>) -> Value {
    json!({ "role": role, "content": content.into() })
}

fn roomy(model: &ModelServer) -> Value {
    merged(
        model.config(),
        json!({ "models": { "lab": { "models": { "m": { "contextWindow": 8_000_000 } } } } }),
    )
}

/// A client behind an uplink of 5 Mbit/s, and two providers beyond it.
async fn behind_an_uplink(model: &ModelServer) -> (Node, Vec<(Machine, Node)>) {
    let listen = [format!("/ip4/{WORLD}/udp/4001/quic-v1")];
    let client = Node::start("laptop", json!({ "federation": { "listen": listen } })).await;
    client.ok(&["federation", "create", "friends"]).await;
    let mut all = Vec::new();
    for (name, address) in [("gpu-1", "198.51.100.2"), ("gpu-2", "198.51.100.3")] {
        let machine = Machine::public(address);
        let provider = machine.start(name, roomy(model)).await;
        provider.join(&client).await;
        provider.ok(&["share", "model", "lab/m"]).await;
        client.sees(name, "model:lab/m").await;
        all.push((machine, provider));
    }
    limit_uplink("5mbit");
    (client, all)
}

async fn paid(client: &Node, providers: &[(Machine, Node)]) -> u64 {
    let each = providers.iter().map(async |(_, provider)| books_agree(client, provider).await.0);
    join_all(each).await.into_iter().sum()
}

#[tokio::test]
async fn a_small_call_overtakes_two_uploads_and_each_is_paid_once() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (client, providers) = behind_an_uplink(&model).await;
    let upload = || tokio::spawn(client.chat(&[said("user", noise(4_000_000))]));
    let first = upload();
    until("the upload is under way", async || uplink_bytes() > 400_000).await;
    let second = upload();
    for provider in ["gpu-1", "gpu-2"] {
        let task = client.ask(json!({ "text": "hello", "model": format!("lab/m@{provider}") }));
        assert_eq!(task.await["text"], "echo: hello");
    }
    assert_eq!(model.calls(), 2, "an upload arrived first");
    first.await.unwrap();
    second.await.unwrap();
    assert_eq!((paid(&client, &providers).await, model.calls()), (4 * COST, 4));
}

#[tokio::test]
async fn a_conversation_sends_only_what_is_new_and_a_cancel_stops_an_upload() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (client, providers) = behind_an_uplink(&model).await;
    let mut messages = vec![said("user", noise(400_000))];
    client.chat(&messages).await;
    let before = uplink_bytes();
    for _ in 0..10 {
        messages.extend([said("assistant", "and?"), said("user", noise(2000))]);
        client.chat(&messages).await;
        assert_eq!(model.last_request()["messages"], json!(messages));
    }
    let sent = uplink_bytes() - before;
    assert!(sent < 100_000, "ten turns took {sent} bytes");

    let upload = tokio::spawn(client.chat(&[said("user", noise(4_000_000))]));
    until("the upload is under way", async || uplink_bytes() > before + 400_000).await;
    upload.abort();
    assert_eq!((paid(&client, &providers).await, model.calls()), (11 * COST, 11));
    assert!(uplink_bytes() < before + 2_000_000);
}

#[tokio::test]
async fn a_stream_waits_for_a_provider_that_falls_silent_although_another_could_take_it() {
    let (client, all) = providers(2, 4).await;
    let body = json!({ "model": "lab/m", "stream": true, "messages": [said("user", "hold")] });
    let call = client.api(Method::POST, "/v1/chat/completions").json(&body);
    let stream = call.send().await.unwrap();
    let (model, provider) = all.iter().find(|(model, _)| model.calls() == 1).unwrap();
    let pid = Pid::from_raw(provider.pid().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    // The silence is what is tested.
    tokio::time::sleep(Duration::from_secs(4)).await;
    kill_process(pid, Signal::CONT).unwrap();
    model.release();
    assert_holds(&stream.text().await.unwrap(), &["first half", "second half", "[DONE]"]);
    assert_eq!(books_agree(&client, provider).await, (COST, 0));
    assert_eq!(all.iter().map(|(model, _)| model.calls()).sum::<usize>(), 1);
}

/// On one thread, making the requests would hold up the model's server until its host gave it up.
#[tokio::test(flavor = "multi_thread")]
async fn many_large_requests_take_little_more_than_their_size_and_give_it_back() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    provider.ok(&["config", "set", "models", &roomy(&model)["models"].to_string()]).await;
    provider.while_stopped(|_| Ok(())).await;
    client.sees("gpu", "model:lab/m").await;
    let large = [said("user", noise(4_000_000))];
    let calls: Vec<_> = (0..24).map(|_| client.chat(&large)).collect();
    client.chat(&[said("user", noise(100_000))]).await;
    let [resident, own] = ["VmRSS", "RssAnon"].map(|figure| client.memory(figure));

    join_all(calls).await;
    // A debug build's own file is larger, so this is what the calls add to a host of 40 MB.
    let peak = client.memory("VmHWM") - resident;
    assert!(peak < 210_000_000, "they took {peak} bytes");
    until("the memory is given back", async || client.memory("RssAnon") < own + 40_000_000).await;
}

#[tokio::test]
async fn a_conversation_stays_with_the_peer_that_has_read_it() {
    let (client, all) = providers(2, 4).await;
    let ran_on = async |messages: &[Value]| client.chat(messages).await["hansa"]["ran_on"].clone();
    let mut messages = vec![said("user", "hello")];
    let first = ran_on(&messages).await;
    let (model, provider) = all.iter().find(|(_, provider)| first == provider.name).unwrap();
    let there = json!({ "text": "hold", "model": format!("lab/m@{}", provider.name) });
    let busy = tokio::spawn(client.ask(there));
    model.holds(1).await;
    for _ in 0..3 {
        messages.extend([said("assistant", "echo"), said("user", "more")]);
        assert_eq!(ran_on(&messages).await, first);
    }
    assert_ne!(ran_on(&[said("user", "another matter")]).await, first);
    model.release();
    busy.await.unwrap();
}

#[tokio::test]
async fn calls_that_share_a_system_prompt_go_to_one_peer_in_turn_and_to_both_at_once() {
    let (client, all) = providers(2, 4).await;
    let system = said("system", noise(2000));
    let ask = |text: &str| client.chat(&[system.clone(), said("user", text)]);
    for text in ["one", "two", "three"] {
        ask(text).await;
    }
    let [warm, cold] = [3, 0].map(|calls| &all.iter().find(|it| it.0.calls() == calls).unwrap().0);
    let first = tokio::spawn(ask("hold"));
    warm.holds(1).await;
    ask("four").await;
    assert_eq!(cold.calls(), 1);
    warm.release();
    first.await.unwrap();
}

#[tokio::test]
async fn a_server_gets_as_many_calls_as_it_has_slots_and_the_wait_is_no_silence() {
    let model = ModelServer::start().await;
    let lab = json!({ "timeoutSeconds": 2, "retries": 0, "models": { "m": { "slots": 2 } } });
    let host =
        Node::start("gpu", merged(model.config(), json!({ "models": { "lab": lab } }))).await;
    let ask = || host.chat(&[said("user", "long 30 3000")]);
    let calls = tokio::spawn(join_all([ask(), ask(), ask()]));
    until("two calls run", async || model.calls() >= 2).await;
    let tasks = async || host.json(&["tasks", "list"]).await.as_array().unwrap().len();
    until("the third has started", async || tasks().await == 3).await;
    assert_eq!(model.calls(), 2);
    calls.await.unwrap();
    assert_eq!(model.calls(), 3);
}

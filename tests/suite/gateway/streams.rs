//! Clients that hang up, read slowly, or lose their host.

use reqwest::Method;
use serde_json::json;

use super::{CHAT, post, read_until, said};
use crate::support::{
    agent_pair, books_agree, each, merged,
    model::{COST, ModelServer},
    pair, until,
};

#[tokio::test]
async fn hanging_up_on_any_face_stops_the_peers_model() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let (chat, responses) = (said("lab/m", "hold"), json!({ "model": "lab/m", "input": "hold" }));
    for (path, body) in [(CHAT, &chat), ("/v1/messages", &chat), ("/v1/responses", &responses)] {
        for stream in [true, false] {
            let request = client
                .api(Method::POST, path)
                .json(&merged(body.clone(), json!({ "stream": stream })));
            let reading = tokio::spawn(async { request.send().await?.text().await });
            model.holds(1).await;
            reading.abort();
            model.holds(0).await;
        }
    }
    books_agree(&client, &provider).await;
    assert_eq!(model.seen.lock().dropped, 6);
    assert_eq!(each(&client.json(&["tasks", "list"]).await, "status"), json!(vec!["cancelled"; 6]));
}

#[tokio::test]
async fn a_slow_reader_slows_the_peers_model_and_no_other_call() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let flood = merged(said("lab/m", "flood"), json!({ "stream": true }));
    let mut stream = client.api(Method::POST, CHAT).json(&flood).send().await.unwrap();
    let stalls = async || {
        until("the model waits for its reader", async || model.seen.lock().flooded.1).await;
        model.seen.lock().flooded.0
    };
    let first = stalls().await;
    assert!(first < 6 << 20, "{first}");
    assert_eq!(post(&client, CHAT, &said("lab/m", "hi")).await.0, 200);
    while model.seen.lock().flooded.0 < first + (512 << 10) {
        assert!(!read_until(&mut stream, "aaa").await.contains("error"));
    }
    drop(stream);
    until("the model is hung up on", async || model.seen.lock().dropped == 1).await;
    books_agree(&client, &provider).await;
}

#[tokio::test]
async fn a_call_is_collected_after_its_client_was_killed() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    let key = client.key(&["editor"]).await;
    let held = merged(said("lab/m", "hold"), json!({ "stream": true }));
    let stream = client.bare(Method::POST, CHAT).bearer_auth(key).json(&held).send().await.unwrap();
    client.kill().await;
    model.release();
    client.boot().await;
    let task = client
        .json(&["tasks", "wait", stream.headers()["x-hansa-task-id"].to_str().unwrap()])
        .await;
    assert_eq!((&task["text"], model.calls()), (&json!("first half, second half"), 1));
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
    assert_eq!(client.json(&["key", "list"]).await[0]["spent_micro"], COST);
}

#[tokio::test]
async fn a_peers_agent_gets_the_conversation_and_its_settings_but_shows_no_reasoning() {
    let model = ModelServer::start().await;
    let (_provider, client) = agent_pair(&model, json!({})).await;
    let mut request =
        merged(said("agent:main@gpu", "Oslo?"), json!({ "temperature": 0.25, "max_tokens": 77 }));
    request["messages"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({ "role": "system", "content": "Be brief." }));
    assert_eq!(post(&client, CHAT, &request).await.0, 200);
    let sent = model.last_request();
    assert_eq!((&sent["temperature"], &sent["max_tokens"]), (&json!(0.25), &json!(77)));
    assert!(model.last_conversation()[0].ends_with("[system]\nBe brief.\n\n[user]\nOslo?"));
    let (_, pondered) = post(&client, CHAT, &said("agent:main@gpu", "ponder")).await;
    assert_eq!(pondered["choices"][0]["message"], json!({ "role": "assistant", "content": "yes" }));
    let (status, refusal) = post(&client, CHAT, &merged(request, json!({ "stop": "x" }))).await;
    assert_eq!(
        (status, &refusal["error"]["message"]),
        (400, &json!("an agent cannot take the request: it has no setting \"stop\""))
    );
}

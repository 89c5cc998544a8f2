//! What a remote, settled call costs in time and memory.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;

use crate::{
    megabytes,
    support::{
        books_agree,
        model::{COST, ModelServer},
        node::Node,
        pair,
    },
    way::Way,
};

const IN_TURN: usize = 1000;
const AT_ONCE: usize = 64;
const EACH: usize = 100;

/// The median and the 99th percentile.
async fn timed(call: impl AsyncFn()) -> (Duration, Duration) {
    let mut times = Vec::new();
    for _ in 0..IN_TURN {
        let start = Instant::now();
        call().await;
        times.push(start.elapsed());
    }
    times.sort();
    (times[IN_TURN / 2], times[IN_TURN * 99 / 100])
}

/// With its tools, an agent's every request is some kilobytes longer.
pub(crate) async fn overhead(with_tools: bool) {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let [idle, own] = ["VmRSS", "RssAnon"]
        .map(|figure| megabytes(provider.memory(figure).max(client.memory(figure))));
    println!("an idle host, linked to one peer: {idle}, of which {own} is not the program's file");
    if !with_tools {
        client.ok(&["config", "set", "agents", "[{ id: 'main', tools: { deny: ['*'] } }]"]).await;
    }
    println!("an agent {} tools", if with_tools { "with" } else { "without" });

    let (http, url) = (reqwest::Client::new(), format!("{}/chat/completions", model.url));
    let direct = async || {
        let request = json!({ "messages": [{ "role": "user", "content": "hello" }] });
        let answer = http.post(&url).json(&request).send().await.unwrap().text().await.unwrap();
        assert!(answer.contains("echo: hello"));
    };
    // The reply comes once the payment is on the client's disk.
    let remote =
        async || assert_eq!(client.ask(json!({ "text": "hello" })).await["cost_micro"], COST);
    let ((direct, _), (median, p99)) = (timed(direct).await, timed(remote).await);
    println!("a direct call to an instant model: {direct:.2?} (median of {IN_TURN})");
    println!("a remote, settled call: {median:.2?} (99th percentile {p99:.2?})");
    println!("  added: {:.2?}", median - direct);

    let start = Instant::now();
    let caller = async |_| {
        for _ in 0..EACH {
            remote().await;
        }
    };
    join_all((0..AT_ONCE).map(caller)).await;
    let rate = (AT_ONCE * EACH) as f64 / start.elapsed().as_secs_f64();
    println!("{AT_ONCE} at once: {rate:.0} settled calls a second");
    let peak = provider.memory("VmHWM").max(client.memory("VmHWM"));
    println!("  peak memory of either host: {}", megabytes(peak));
    let calls = (IN_TURN + AT_ONCE * EACH) as u64;
    assert_eq!(books_agree(&client, &provider).await, (calls * COST, 0));
}

pub(crate) async fn failover() {
    let (model, spare_model) = (ModelServer::start().await, ModelServer::start().await);
    spare_model.release();
    let (mut provider, client) = pair(&model).await;
    let spare = Node::start("spare", spare_model.config()).await;
    spare.join(&provider).await;
    spare.ok(&["share", "model", "lab/m", "--price", "2,8"]).await;
    client.sees("spare", "model:lab/m").await;
    let asking = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    let start = Instant::now();
    provider.kill().await;
    assert_eq!(asking.await.unwrap()["ran_on"], "spare");
    println!("from kill -9 of a provider to the answer of the next: {:.2?}", start.elapsed());
}

/// The demo's model, with an answer long enough to time.
pub(crate) async fn embedded() {
    let models = json!({ "m": { "id": "HuggingFaceTB/SmolLM2-360M-Instruct", "maxTokens": 160 } });
    let config = json!({ "models": { "lab": { "provider": "embedded", "models": models } } });
    let host = Node::start("gpu", config).await;
    let long = format!("{} Is that sentence repeated?", "The sky is blue today. ".repeat(230));
    for (label, text) in
        [("first call", "Hello."), ("a story", "Tell a long story."), ("a full context", &long)]
    {
        let start = Instant::now();
        let usage = host.ask(json!({ "text": text })).await["usage"].clone();
        let (read, written) = (usage["input_tokens"].as_u64().unwrap(), &usage["output_tokens"]);
        let (time, peak) = (start.elapsed(), megabytes(host.memory("VmHWM")));
        println!("SmolLM2-360M, {label}: {read} tokens in, {written} out, {time:.1?}, peak {peak}");
    }
    let story = Way::through(&host).call("Tell a long story.").await;
    let pieces = story.said.matches(r#""content":"#).count();
    let rate = (pieces - 1) as f64 / (story.end - story.first_token).as_secs_f64();
    println!("SmolLM2-360M writes {rate:.1} tokens a second, over {pieces}");
    let messages = json!([{ "role": "user", "content": "Tell a long story." }]);
    for depth in [None, Some(5), None, Some(5)] {
        let body = json!({ "model": "lab/m", "messages": messages, "logprobs": depth.is_some(), "top_logprobs": depth });
        let start = Instant::now();
        let answer =
            host.api(reqwest::Method::POST, "/v1/chat/completions").json(&body).send().await;
        assert!(answer.unwrap().status().is_success());
        println!("the same story, with a trace of depth {depth:?}: {:.2?}", start.elapsed());
    }
}

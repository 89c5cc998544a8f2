//! The owner comes first: pauses, hours, and the queue for a model's slot.

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use super::{answered_by, group, lending, sees_offers};
use crate::support::{
    assert_holds, books_agree, each,
    model::{COST, ModelServer},
    node::Node,
    pair, until,
};

#[tokio::test]
async fn a_pause_lets_answers_finish_tells_peers_until_when_and_leaves_the_owner_alone() {
    let model = ModelServer::start().await;
    let (mut gpu, mut laptop) = pair(&model).await;
    laptop.env.push(("TZ", "UTC".into()));
    laptop.while_stopped(|_| Ok(())).await;
    let running = tokio::spawn(laptop.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    let paused = gpu.json(&["share", "pause", "--for", "1h"]).await;
    let end: Timestamp = paused["paused"]["until"].as_str().unwrap().parse().unwrap();
    let paused = format!("paused until {}", end.strftime("%H:%M"));
    sees_offers(&laptop, json!([])).await;
    model.release();
    assert_eq!(running.await.unwrap()["text"], "first half, second half");

    gpu.while_stopped(|_| Ok(())).await;
    laptop.sees_online("gpu", true).await;
    assert_holds(&laptop.ok(&["peers"]).await, &[&paused]);
    laptop.fails(&["ask", "hello"], &format!("gpu has model:lab/m, but is {paused}")).await;
    assert_eq!(answered_by(&gpu, json!({})).await, "lab/m@gpu");
    assert_holds(&gpu.ok(&["status"]).await, &["paused until"]);

    gpu.ok(&["share", "pause", "--for", "1s"]).await;
    laptop.sees("gpu", "model:lab/m").await;
    gpu.ok(&["pause"]).await;
    sees_offers(&laptop, json!([])).await;
    laptop.fails(&["ask", "hello"], "its owner has paused the host").await;
}

#[tokio::test]
async fn detached_and_scheduled_work_waits_for_a_pause_and_queued_calls_do_not() {
    let model = ModelServer::start().await;
    let (gpu, mut laptop) = pair(&model).await;
    gpu.ok(&["config", "set", "federation.maxConcurrentTasks", "1"]).await;
    laptop.ok(&["config", "set", "defaults.limits.seconds", "2"]).await;
    let running = tokio::spawn(laptop.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    let queued = tokio::spawn(laptop.ask(json!({ "text": "queued" })));
    until("it is queued", async || {
        gpu.json(&["tasks", "list"]).await.as_array().unwrap().len() == 2
    })
    .await;
    gpu.ok(&["share", "pause"]).await;
    assert_holds(queued.await.unwrap()["error"].as_str().unwrap(), &["gpu: paused"]);
    model.release();
    running.await.unwrap();

    laptop.ok(&["schedule", "add", "news", "--cron", "0 0 1 1 *", "scheduled"]).await;
    let mut scheduled = laptop.command(&["schedule", "run", "news"]).spawn().unwrap();
    let id = laptop.ok(&["ask", "detached", "--detach"]).await.trim().to_owned();
    let waits = async || laptop.json(&["tasks", "show", &id]).await["waiting"].to_string();
    until("it says why it waits", async || waits().await.contains("which is paused")).await;
    until("the run has begun", async || {
        each(&laptop.json(&["schedule", "history", "news"]).await, "status") == json!(["running"])
    })
    .await;
    scheduled.kill().await.unwrap();
    laptop.stop().await;
    assert_eq!(model.calls(), 1);

    gpu.ok(&["share", "resume"]).await;
    until("the detached task runs while its client is away", async || model.calls() == 2).await;
    laptop.boot().await;
    assert_eq!(laptop.ok(&["tasks", "wait", &id]).await, "echo: detached\n");
    until("the run is done", async || {
        each(&laptop.json(&["schedule", "history", "news"]).await, "status") == json!(["done"])
    })
    .await;
    assert_eq!(books_agree(&laptop, &gpu).await.0, 3 * COST);
}

#[tokio::test]
async fn outside_its_hours_a_host_says_when_it_opens() {
    let model = ModelServer::start().await;
    let mut gpu = Node::new("gpu", model.config()).await;
    gpu.env.push(("TZ", "UTC".into()));
    gpu.boot().await;
    let (gpu, laptop) = super::lend(gpu, &["lab/m"]).await;
    let hour = |offset: i32| (Timestamp::now() + offset.hours()).strftime("%H:00").to_string();
    let opens = hour(3);
    gpu.ok(&["config", "set", "federation.serve.hours", &format!("{opens}-{}", hour(5))]).await;
    sees_offers(&laptop, json!([])).await;
    assert_holds(
        laptop.peer("gpu").await["paused"]["until"].as_str().unwrap(),
        &[&format!("T{opens}:00Z")],
    );
    laptop.fails(&["ask", "hello"], "is outside its hours until").await;
    assert_holds(&gpu.ok(&["share", "resume"]).await, &["outside its hours"]);
    gpu.fails(&["config", "set", "federation.serve.hours", "9am-5pm"], "is not a span of hours")
        .await;
    let both = json!([format!("{opens}-{}", hour(5)), format!("mon-sun {}-{}", hour(-1), hour(2))]);
    gpu.ok(&["config", "set", "federation.serve.hours", &both.to_string()]).await;
    laptop.sees("gpu", "model:lab/m").await;
}

#[tokio::test]
async fn the_owners_call_goes_ahead_of_peers_that_wait_for_the_model() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = lending(group(&model, "lab", json!({ "slots": 1 })), &["lab/m"]).await;
    let mut asking = vec![laptop.command(&["ask", "hold"]).spawn().unwrap()];
    model.holds(1).await;
    for (node, text) in [(&laptop, "first peer"), (&laptop, "second peer"), (&gpu, "owner")] {
        let mut ask = node.command(&["ask", text]).spawn().unwrap();
        let mut notices = tokio::io::BufReader::new(ask.stderr.as_mut().unwrap());
        let mut said = String::new();
        while !said.contains("so the call waits") {
            assert_ne!(
                tokio::io::AsyncBufReadExt::read_line(&mut notices, &mut said).await.unwrap(),
                0
            );
        }
        asking.push(ask);
    }
    model.release();
    until("all have been served", async || model.calls() == 4).await;
    let asked = model.seen.lock().requests.clone();
    let order: Vec<_> = asked.iter().map(|it| it["messages"][1]["content"].clone()).collect();
    assert_eq!(order, ["hold", "owner", "first peer", "second peer"]);
}

#[tokio::test]
async fn detached_work_takes_its_fallback_before_it_waits_for_a_pause() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    let own = group(&model, "own", json!({ "id": "else" }))["models"].to_string();
    laptop.ok(&["config", "set", "models", &own]).await;
    laptop.ok(&["config", "set", "defaults.tiers.smart", r#"["lab/m@gpu", "own/m"]"#]).await;
    gpu.ok(&["share", "pause"]).await;
    sees_offers(&laptop, json!([])).await;
    let id = laptop.ok(&["ask", "detached", "--model", "smart", "--detach"]).await;
    assert_eq!(laptop.json(&["tasks", "wait", id.trim()]).await["model"], "own/m");
}

#[tokio::test]
async fn a_schedule_that_watches_a_pause_end_runs() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    laptop.ok(&["schedule", "add", "news", "--cron", "0 0 1 1 *", "scheduled"]).await;
    let history = async || each(&laptop.json(&["schedule", "history", "news"]).await, "status");
    for _ in 0..8 {
        gpu.ok(&["share", "pause"]).await;
        sees_offers(&laptop, json!([])).await;
        let mut run = laptop.command(&["schedule", "run", "news"]).spawn().unwrap();
        until("it waits", async || history().await.to_string().contains("running")).await;
        gpu.ok(&["share", "resume"]).await;
        run.wait().await.unwrap();
    }
    assert_eq!(history().await, json!(vec!["done"; 8]));
}

//! A host that is left switched on: its failures are logged, and a full disk, a wrong clock or a
//! restart leaves nothing stuck.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use hansa::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    assert_holds, books_agree,
    model::{COST, ModelServer},
    node::Node,
    pair, until,
};

fn warnings(node: &Node) -> Vec<String> {
    let log = fs::read_to_string(node.path("test.log")).unwrap();
    log.lines().filter(|line| line.contains("WARN")).map(Into::into).collect()
}

async fn runs(node: &Node, schedule: &str) -> Vec<Value> {
    let history = node.json(&["schedule", "history", schedule, "--limit", "1000"]).await;
    history.as_array().unwrap().clone()
}

#[tokio::test]
async fn a_failure_leaves_one_warning_on_each_host_with_its_task_and_its_cause() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    client.ok(&["ask", "hello"]).await;
    let task = client.ask(json!({ "text": "refuse" })).await;
    for node in [&client, &provider] {
        let [warning] = &warnings(node)[..] else { panic!("{:?}", warnings(node)) };
        assert_holds(warning, &[task["task_id"].as_str().unwrap(), "401", "bad key"]);
    }

    let output = ["--output", "telegram:1"];
    provider
        .ok(&[&["schedule", "add", "news", "hello", "--cron", "@yearly"], &output[..]].concat())
        .await;
    provider.run(&["schedule", "run", "news"]).await;
    until("the run's result is found undeliverable", async || warnings(&provider).len() == 2).await;
    let run = runs(&provider, "news").await[0]["run_id"].clone();
    assert_holds(&warnings(&provider)[1], &[run.as_str().unwrap(), "telegram"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_task_that_ends_on_a_full_disk_is_stored_once_there_is_room() {
    use crate::namespaces::{SmallDisk, isolated};

    if !isolated() {
        return;
    }
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    client.stop().await;
    let disk = SmallDisk::under(client.home());
    client.boot().await;
    client
        .ok(&[
            "config",
            "set",
            "models",
            &json!({ "own": model.config()["models"]["lab"] }).to_string(),
        ])
        .await;
    for (name, model) in [("here", "own/m"), ("there", "lab/m@gpu")] {
        client.ok(&["schedule", "add", name, "hold", "--cron", "@yearly", "--model", model]).await;
        let start = client.api(reqwest::Method::POST, &format!("/api/schedules/{name}/run"));
        assert!(start.send().await.unwrap().status().is_success());
    }
    model.holds(2).await;
    disk.fill();
    model.release();
    until("the disk is found full", async || client.ok(&["status"]).await.contains("disk is full"))
        .await;
    disk.free();

    for name in ["here", "there"] {
        until("the run ends", async || runs(&client, name).await[0]["status"] != "running").await;
    }
    let is_running =
        async || client.json(&["tasks", "list"]).await.to_string().contains("\"running\"");
    until("both tasks have ended", async || !is_running().await).await;
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
    let run = runs(&client, "there").await.remove(0);
    let shown = client.json(&["workflow", "show", run["run_id"].as_str().unwrap()]).await;
    assert_eq!(
        [&run["cost_micro"], &shown["cost_micro"], &shown["steps"][0]["cost_micro"]],
        [COST; 3]
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn schedules_go_on_after_a_clock_that_was_ahead_is_put_right() {
    use crate::wrong_clock;

    let model = ModelServer::start().await;
    let mut node = Node::new("desk", model.config()).await;
    wrong_clock::install(&mut node);
    node.boot().await;
    node.ok(&["schedule", "add", "tick", "hello", "--cron", "* * * * * *"]).await;
    let is_due_by = async |node: &Node, seconds_from_now| {
        let next = node.json(&["schedule", "list"]).await[0]["next_at"].clone();
        let limit = SystemTime::now() + Duration::from_secs(seconds_from_now);
        next.as_str().unwrap().parse::<Timestamp>().unwrap() <= limit.into()
    };
    for (hours, is_stopped) in [(30 * 24, false), (1, false), (30 * 24, true)] {
        wrong_clock::shift(&node, hours);
        until("the schedule follows the wrong clock", async || !is_due_by(&node, 60).await).await;
        if is_stopped {
            node.stop().await;
        }
        wrong_clock::shift(&node, 0);
        if is_stopped {
            node.boot().await;
        }
        until("the schedule is back", async || is_due_by(&node, 2).await).await;
        let calls = model.calls();
        until("it runs again", async || model.calls() > calls + 1).await;
    }
}

#[tokio::test]
async fn a_task_goes_on_after_a_restart_with_its_skill_its_file_and_its_sampling() {
    let model = ModelServer::start().await;
    let (_provider, mut client) = pair(&model).await;
    client.put_skill("tides", "name: tides\ndescription: Tides.");
    client.ok(&["reload"]).await;
    let file = json!({ "name": "notes.txt", "base64": "aGlnaCB3YXRlcg==" });
    let task = json!({
        "text": "hold call [[[\"list_files\", {}]]]", "skill": "tides", "files": [file],
        "sampling": { "temperature": 0.25 }, "max_tokens": 77,
    });
    let asking = tokio::spawn(client.api(reqwest::Method::POST, "/api/tasks").json(&task).send());
    model.holds(1).await;
    client.kill().await;
    assert!(asking.await.unwrap().is_err());
    model.release();
    client.boot().await;
    until("the second step is asked for", async || model.calls() == 2).await;
    let second = model.last_request();
    assert_holds(&second["messages"].to_string(), &["The way of tides.", "high water"]);
    assert_eq!((&second["temperature"], &second["max_tokens"]), (&json!(0.25), &json!(77)));
}

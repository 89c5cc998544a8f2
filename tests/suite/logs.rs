//! `hansa logs`, and the gateway's warnings about the requests that it refuses.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    time::timeout,
};

use crate::support::{
    PATIENCE, assert_holds,
    node::{Node, text},
    until,
};

const TASK: &str = "1a2b3c4d5e6f708192a3b4c5";
const OTHER_TASK: &str = "ffee3c4d5e6f708192a3b4c5";

async fn write_to_log(node: &Node, text: &str) {
    let request = node.api(Method::POST, "/api/channels/send");
    let response = request.json(&json!({ "to": "logs", "text": text })).send().await.unwrap();
    assert_eq!(response.status(), 200);
}

async fn lines_with(node: &Node, part: &str) -> Vec<String> {
    let log = node.ok(&["logs"]).await;
    log.lines().filter(|line| line.contains(part)).map(Into::into).collect()
}

struct Follower {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Follower {
    fn start(node: &Node, flags: &[&str]) -> Self {
        let mut process = node.command(&[&["logs", "--follow"], flags].concat()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    async fn next(&mut self) -> String {
        timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap().unwrap()
    }

    /// Stops the host, and returns what the follower said on standard error.
    async fn end(self, node: &mut Node) -> String {
        node.stop().await;
        let output = timeout(PATIENCE, self.process.wait_with_output()).await.unwrap().unwrap();
        assert!(output.status.success());
        text(&output.stderr)
    }
}

#[tokio::test]
async fn the_log_is_printed_oldest_first_and_can_be_narrowed_to_a_task() {
    let mut node = Node::new("desk", json!({})).await;
    node.fails(&["logs"], "no host is running").await;
    node.boot().await;
    write_to_log(&node, &format!("first task={TASK}")).await;
    write_to_log(&node, &format!("second task={OTHER_TASK}")).await;
    write_to_log(&node, "third `hansa tasks show 1a2b3c4d` has it").await;

    let all = lines_with(&node, "output").await;
    assert_eq!(all.len(), 3);
    assert_holds(&all[0], &["INFO", "first"]);
    assert_holds(&all[2], &["third"]);
    for id in [TASK, "1A2"] {
        assert_eq!(node.ok(&["logs", "--task", id]).await, format!("{}\n{}\n", all[0], all[2]));
    }
    let other = node.json(&["logs", "--task", "ffee"]).await;
    assert_eq!(other.as_array().unwrap().len(), 1);
    assert_eq!(other[0]["level"], "info");
    assert_holds(other[0]["text"].as_str().unwrap(), &["second"]);
    assert_eq!(node.json(&["logs", "--task", "3c4d"]).await, json!([]));
    assert_eq!(node.run(&["logs", "--task", "no id"]).await.status.code(), Some(2));
}

/// The host escapes most fields itself, so a stand-in sends what a message could hold.
#[tokio::test]
async fn text_in_the_log_cannot_drive_the_terminal_or_forge_a_line() {
    let hostile = "a\u{1b}[2J\u{9b}31m\u{202e}\r\nforged";
    let line = json!({ "seq": 1, "at": "2027-01-31T09:00:00Z", "level": "warn", "text": hostile });
    let event = format!("data: {line}\n\n");
    let routes = axum::Router::new()
        .route("/api/logs", axum::routing::get(async move || axum::Json([line])))
        .route("/api/logs/follow", axum::routing::get(async move || event));
    let node = Node::start("desk", json!({})).await;
    let contact = json!({ "url": crate::support::serve(routes).await, "token": "none" });
    node.put("host.json", contact.to_string());

    for flags in [&["logs"][..], &["logs", "--follow"]] {
        let shown = node.ok(flags).await;
        assert!(shown.ends_with("WARN   a\\u{1b}[2J\\u{9b}31m\\u{202e} forged\n"), "{shown:?}");
        assert_eq!(shown.lines().count(), 1);
        let json = node.ok(&[flags, &["--json"]].concat()).await;
        assert_holds(&json, &[r"a\u001b[2J\u009b31m\u202e\r\nforged"]);
    }
}

#[tokio::test]
async fn following_prints_new_lines_from_one_request_until_the_host_stops() {
    let mut node = Node::start("desk", json!({})).await;
    write_to_log(&node, &format!("before task={TASK}")).await;
    let mut follower = Follower::start(&node, &["--task", "1a2b", "--json"]);
    assert_holds(&follower.next().await, &["before"]);
    write_to_log(&node, &format!("unrelated task={OTHER_TASK}")).await;
    write_to_log(&node, &format!("after task={TASK}")).await;
    let line: Value = serde_json::from_str(&follower.next().await).unwrap();
    assert_holds(line["text"].as_str().unwrap(), &["after"]);

    // Three lines were written, so the follower has made one request.
    let metrics = node.api(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert_holds(&metrics, &["http_requests_total{face=\"api\",status=\"200\"} 4\n"]);
    assert_eq!(follower.end(&mut node).await, "the host has stopped\n");
}

#[tokio::test]
async fn a_follower_that_falls_behind_is_told_how_many_lines_it_missed() {
    let mut node = Node::start("desk", json!({})).await;
    let mut follower = Follower::start(&node, &["--json"]);
    let seq = |line: &str| serde_json::from_str::<Value>(line).unwrap()["seq"].as_u64().unwrap();
    assert_eq!(seq(&follower.next().await), 1);
    // Nothing is read meanwhile, and this is more than the sockets and the host can hold.
    let filler = "\"".repeat(1000);
    for _ in 0..5000 {
        write_to_log(&node, &filler).await;
    }
    write_to_log(&node, "the last").await;

    let mut line = String::new();
    let mut received = 1;
    while !line.contains("the last") {
        line = follower.next().await;
        received += 1;
    }
    let said = follower.end(&mut node).await;
    let counts = said.lines().filter_map(|line| {
        line.strip_prefix("warning: ")?.split_once(" lines were missed")?.0.parse::<u64>().ok()
    });
    let missed: u64 = counts.sum();
    assert!(missed > 0, "{said}");
    assert_eq!(received + missed, seq(&line));
}

#[tokio::test]
async fn a_stream_of_the_log_ends_when_its_key_is_revoked() {
    let node = Node::start("desk", json!({})).await;
    let key = node.key(&["reader", "--scope", "read"]).await;
    let stream = node.bare(Method::GET, "/api/logs/follow").bearer_auth(key).send().await.unwrap();
    assert_eq!(stream.status(), 200);
    node.ok(&["key", "revoke", "reader"]).await;
    assert_holds(&timeout(PATIENCE, stream.text()).await.unwrap().unwrap(), &["running"]);
}

#[tokio::test]
async fn a_refused_request_leaves_one_warning_with_no_key_in_it() {
    let node = Node::start("desk", json!({})).await;
    let key = node.key(&["editor"]).await;
    let requests = [
        node.bare(Method::GET, "/v1/models?key=in-the-query").bearer_auth("a-wrong-key"),
        node.bare(Method::POST, "/api/stop").bearer_auth(&key),
        // Keys pasted where a name belongs, which the reasons quote.
        node.api(Method::DELETE, &format!("/api/keys/{key}")),
        node.api(Method::GET, &format!("/api/tasks/{}", node.token())),
        node.bare(Method::POST, "/channels/qq/event"),
        node.api(Method::GET, "/api/status"),
    ];
    for request in requests {
        request.send().await.unwrap();
    }
    let refused = lines_with(&node, "a request was refused").await;
    assert_eq!(refused.len(), 5, "{refused:#?}");
    assert_holds(&refused[0], &["WARN", "status=401", "\"GET /v1/models\"", "the key is wrong"]);
    assert_holds(&refused[1], &["status=403", "POST /api/stop", "the key editor does not open"]);
    assert_holds(&refused[2], &["DELETE /api/keys/hansa-[hidden]"]);
    assert_holds(&refused[3], &["status=404", "GET /api/tasks/[secret]", "no task has the id"]);
    assert_holds(&refused[4], &["status=404", "POST /channels/qq/event", "Not Found"]);
    let printed = std::fs::read_to_string(node.path("test.log")).unwrap();
    let starts = [format!("{key:.16}"), format!("{:.16}", node.token())];
    for secret in ["in-the-query", "a-wrong-key", &starts[0], &starts[1]] {
        assert!(!printed.contains(secret) && !refused.concat().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_flood_of_refused_requests_is_counted_and_does_not_fill_the_log() {
    const SENT: usize = 1200;
    let node = Node::start("desk", json!({})).await;
    for _ in 0..SENT {
        assert_eq!(node.bare(Method::GET, "/api/status").send().await.unwrap().status(), 401);
    }
    until("every refusal is logged or counted", async || {
        let log = node.ok(&["logs"]).await;
        let counts = log.lines().filter_map(|line| line.split_once("than are logged count="));
        let counted: usize = counts.map(|(_, count)| count.parse::<usize>().unwrap()).sum();
        log.matches("a request was refused").count() + counted == SENT
    })
    .await;
    let log = node.ok(&["logs"]).await;
    assert!(log.lines().count() < 50, "{log}");
    assert_holds(&log, &["running"]);
}

//! Fifty real hosts on loopback.

use std::time::{Duration, Instant};

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    megabytes,
    support::{node::Node, until},
};

const HOSTS: usize = 50;
const IDLE: Duration = Duration::from_secs(30);

async fn membership(node: &Node) -> Value {
    let status = node.api(Method::GET, "/api/status").send().await.unwrap();
    status.json::<Value>().await.unwrap()["federation"].clone()
}

async fn all_have(nodes: &[Node], field: &str, count: usize) {
    for node in nodes {
        until("every host agrees", async || membership(node).await[field] == count).await;
    }
}

/// Bytes sent on loopback by the whole machine, IP headers included.
fn loopback_bytes() -> u64 {
    let counters = std::fs::read_to_string("/proc/net/dev").unwrap();
    let line = counters.lines().find_map(|line| line.trim().strip_prefix("lo:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub(crate) async fn run() {
    let mut nodes = Vec::new();
    for number in 0..HOSTS {
        nodes.push(Node::start(&format!("host-{number:02}"), json!({})).await);
    }
    nodes[0].ok(&["federation", "create", "crowd"]).await;
    let start = Instant::now();
    for node in &nodes[1..] {
        node.join(&nodes[0]).await;
    }
    let last = Instant::now();
    all_have(&nodes, "online", HOSTS - 1).await;
    println!("{HOSTS} hosts join in turn and all link with all: {:.1?}", start.elapsed());
    println!("  of which after the last join returned: {:.2?}", last.elapsed());

    // Long enough for the connections that lost a race to be swept away.
    tokio::time::sleep(IDLE / 2).await;
    let before = loopback_bytes();
    tokio::time::sleep(IDLE).await;
    let sent = (loopback_bytes() - before) / IDLE.as_secs() / HOSTS as u64;
    println!("idle traffic: {sent} bytes a second sent by each host, over {} links", HOSTS - 1);
    let mut memory: Vec<_> = nodes.iter().map(|node| node.memory("VmRSS")).collect();
    memory.sort_unstable();
    let (median, most) = (megabytes(memory[HOSTS / 2]), megabytes(memory[HOSTS - 1]));
    println!("memory of a host: {median} (median), {most} (most)");
    let own = nodes.iter().map(|node| node.memory("RssAnon")).max().unwrap();
    println!("  of which not the program's file: {} (most)", megabytes(own));

    join_all(nodes.iter_mut().map(Node::kill)).await;
    let start = Instant::now();
    join_all(nodes.iter_mut().map(Node::boot)).await;
    all_have(&nodes, "online", HOSTS - 1).await;
    println!("all are killed, start at once, and link with all again: {:.1?}", start.elapsed());

    tokio::time::sleep(IDLE / 2).await;
    let start = Instant::now();
    nodes[0].ok(&["revoke", &nodes[HOSTS - 1].name]).await;
    all_have(&nodes[..HOSTS - 1], "peers", HOSTS - 2).await;
    println!("a revocation reaches every member: {:.2?}", start.elapsed());
}

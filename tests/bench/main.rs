//! Benchmarks on real hosts. `cargo bench` runs all; name one to run it alone:
//! `cargo bench -- calls`, `failover`, `gateway`, `model`, `crowd`, `million`, `skills`, `memory`,
//! `lists`, `batch`, `console`, `proxy`, `litellm`, `uplink`, `sizes`, `users` or `kills`.
#![cfg(test)]

mod batch;
mod calls;
mod console;
mod crowd;
mod floor;
mod forger;
mod gateway;
mod lists;
mod memory;
mod million;
mod proxy;
mod sizes;
mod skills;
mod slow_line;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod uplink;
mod users;
mod way;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str| named.is_empty() || named.iter().any(|word| word == name);
    if wanted("calls") {
        calls::overhead(false).await;
        calls::overhead(true).await;
    }
    if wanted("failover") {
        calls::failover().await;
    }
    if wanted("gateway") {
        gateway::run().await;
    }
    if wanted("model") {
        calls::embedded().await;
    }
    if wanted("users") {
        users::run().await;
    }
    if wanted("console") {
        console::run().await;
    }
    if wanted("proxy") {
        proxy::run().await;
    }
    if wanted("litellm") {
        proxy::run_litellm().await;
    }
    if wanted("uplink") {
        uplink::run().await;
    }
    if wanted("sizes") {
        sizes::run().await;
    }
    if wanted("crowd") {
        crowd::run().await;
    }
    if wanted("million") {
        million::run().await;
    }
    if wanted("skills") {
        skills::run().await;
    }
    if wanted("memory") {
        memory::run().await;
    }
    if wanted("lists") {
        lists::run().await;
    }
    if wanted("batch") {
        batch::run().await;
    }
    if wanted("kills") {
        let paid = support::killing::survive(200).await;
        println!("after 200 kill -9 under load, the books agree on {paid} paid tasks");
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

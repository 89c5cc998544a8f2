//! Hosts that move, sit behind NAT, or are cut off. The lines that start with `measured` are for
//! the docs; no test depends on a time.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Instant};

use serde_json::{Value, json};

use crate::{
    console::in_chromium,
    namespaces::{Machine, WORLD, isolated},
    support::{
        books_agree, merged,
        model::{COST, ModelServer},
        node::{HANSA, Node},
        noise, released, until,
    },
};

async fn federate(provider: &Node, client: &Node) {
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    client.join(provider).await;
    client.sees("gpu", "model:lab/m").await;
}

async fn link(client: &Node) -> Value {
    client.peer("gpu").await["link"].clone()
}

#[tokio::test]
async fn two_members_whose_addresses_both_changed_meet_by_mdns() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (a, b) = (Machine::public("10.0.0.2"), Machine::public("10.0.0.3"));
    let mdns = json!({ "federation": { "discovery": { "mdns": true } } });
    let mut provider = a.start("gpu", merged(model.config(), mdns.clone())).await;
    let mut client = b.start("laptop", mdns).await;
    federate(&provider, &client).await;
    let advertised = provider.json(&["status"]).await["federation"]["addresses"].clone();
    assert_eq!(advertised, json!(["/ip4/10.0.0.2/tcp/19790", "/ip4/10.0.0.2/udp/19790/quic-v1"]));

    for (subnet, restart) in [(1, false), (2, true)] {
        if restart {
            provider.kill().await;
            client.kill().await;
        }
        a.set_address(&format!("10.0.{subnet}.2"));
        b.set_address(&format!("10.0.{subnet}.3"));
        let moved = Instant::now();
        if restart {
            provider.boot().await;
            client.boot().await;
        }
        let at_new_address = format!("/ip4/10.0.{subnet}.2/");
        let met = async || link(&client).await["address"].to_string().contains(&at_new_address);
        until("they meet", met).await;
        println!("measured: met by mDNS after {:.1?} (restarted: {restart})", moved.elapsed());
    }
}

/// A public founder, and `gpu` and `laptop` behind separate NATs. `gpu` invites `laptop`.
async fn across_nats(model: &ModelServer, random_ports: bool) -> (Vec<Machine>, [Node; 3]) {
    with_programs(model, random_ports, HANSA.as_ref(), HANSA.as_ref()).await
}

async fn with_programs(
    model: &ModelServer,
    random_ports: bool,
    of_relay: &Path,
    of_ends: &Path,
) -> (Vec<Machine>, [Node; 3]) {
    let public = Machine::public("198.51.100.2");
    let (router_a, a) = Machine::behind_nat("198.51.100.3", 1, random_ports);
    let (router_b, b) = Machine::behind_nat("198.51.100.4", 2, random_ports);
    let relay = public.start_program(of_relay, "server", json!({})).await;
    let provider = a.start_program(of_ends, "gpu", model.config()).await;
    let client = b.start_program(of_ends, "laptop", json!({})).await;
    relay.ok(&["federation", "create", "friends"]).await;
    provider.join(&relay).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    relay.ok(&["promote", "gpu"]).await;
    until("gpu is an admin with a relay", async || {
        let membership = provider.json(&["status"]).await["federation"].clone();
        membership["role"] == "admin" && membership["addresses"].to_string().contains("p2p-circuit")
    })
    .await;
    client.join(&provider).await;
    client.sees("gpu", "model:lab/m").await;
    (vec![public, router_a, a, router_b, b], [relay, provider, client])
}

async fn five_megabytes_through_a_relay(millis: u32) {
    let model = ModelServer::start_on(WORLD).await;
    let (_machines, [_relay, provider, client]) = across_nats(&model, true).await;
    let started = Instant::now();
    let output = client.command(&["ask", &format!("long 5000 {millis}"), "--json"]).output().await;
    let task: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert!(task["text"] == "aé€😀".repeat(500_000), "{}", task["error"]);
    println!("measured: 5 MB through a relay in {:.1?}", started.elapsed());
    assert_eq!(link(&client).await["relayed"], true);
    let log = fs::read_to_string(client.path("test.log")).unwrap();
    assert!(!log.lines().any(|l| l.contains("link ended") && !l.contains("replaces")), "{log}");
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
}

#[tokio::test]
async fn hosts_behind_separate_nats_join_and_work_through_a_third_member() {
    if isolated() {
        five_megabytes_through_a_relay(0).await;
    }
}

async fn relays(of_relay: &Path, of_ends: &Path) {
    let model = ModelServer::start_on(WORLD).await;
    let (_machines, [_relay, provider, client]) =
        with_programs(&model, true, of_relay, of_ends).await;
    assert_eq!(client.json(&["ask", &noise(20_000)]).await["ran_on"], "gpu");
    assert_eq!(link(&client).await["relayed"], true);
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
}

#[tokio::test]
async fn the_old_release_relays_for_this_one() {
    if let Some(old) = released::program().await.filter(|_| isolated()) {
        relays(&old, HANSA.as_ref()).await;
    }
}

#[tokio::test]
async fn this_release_relays_for_the_old_one() {
    if let Some(old) = released::program().await.filter(|_| isolated()) {
        relays(HANSA.as_ref(), &old).await;
    }
}

#[tokio::test]
#[ignore = "takes three minutes"]
async fn a_relayed_task_lasts_three_minutes() {
    if isolated() {
        five_megabytes_through_a_relay(180_000).await;
    }
}

#[tokio::test]
async fn a_relayed_link_and_its_work_show_in_chromium() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (_machines, [_relay, provider, client]) = across_nats(&model, true).await;
    if in_chromium("a_relayed_link_carries_work", &client, &[]).await {
        assert!(books_agree(&client, &provider).await.0 >= COST);
    }
}

#[tokio::test]
async fn a_punched_connection_outlives_its_relay() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (_machines, [mut relay, provider, client]) = across_nats(&model, false).await;
    until("a hole is punched", async || link(&client).await["relayed"] == false).await;
    relay.stop().await;
    client.sees_online("server", false).await;
    assert_eq!(client.json(&["ask", "hello"]).await["ran_on"], "gpu");
    assert!(link(&client).await["address"].as_str().unwrap().starts_with("/ip4/198.51.100.3/udp/"));
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
}

#[tokio::test]
async fn a_partition_heals_by_itself_and_leaves_no_hold() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (a, b) = (Machine::public("198.51.100.2"), Machine::public("198.51.100.3"));
    let (provider, client) =
        (a.start("gpu", model.config()).await, b.start("laptop", json!({})).await);
    federate(&provider, &client).await;
    let asking = client.command(&["ask", "hold"]).spawn().unwrap();
    model.holds(1).await;
    b.set_reachable(false);
    model.release();
    assert_eq!(asking.wait_with_output().await.unwrap().status.code(), Some(1));
    assert_ne!(client.json(&["credits"]).await["held_micro"], 0);
    client.sees_online("gpu", false).await;
    provider.sees_online("laptop", false).await;

    b.set_reachable(true);
    let healed = Instant::now();
    client.sees_online("gpu", true).await;
    println!("measured: linked again {:.1?} after the partition healed", healed.elapsed());
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
    assert_eq!(client.json(&["tasks", "list"]).await[0]["text"], "first half, second half");
}

#[tokio::test]
async fn a_member_is_found_through_tailscales_list_of_machines() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let (a, b) = (Machine::public("10.0.0.2"), Machine::public("10.0.0.3"));
    let (mut provider, mut client) =
        (a.start("gpu", model.config()).await, b.start("laptop", json!({})).await);
    federate(&provider, &client).await;
    provider.stop().await;
    client.stop().await;
    a.set_address("100.64.0.2");
    b.set_address("100.64.0.3");

    let status =
        json!({ "BackendState": "Running", "Peer": { "k": { "TailscaleIPs": ["100.64.0.2"] } } });
    fs::write(client.path("tailscale"), format!("#!/bin/sh\necho '{status}'")).unwrap();
    fs::set_permissions(client.path("tailscale"), fs::Permissions::from_mode(0o700)).unwrap();
    let path = format!("{}:{}", client.home().display(), std::env::var("PATH").unwrap());
    client.env.push(("PATH", path));
    client.ok(&["config", "set", "federation.discovery.tailscale", "true"]).await;
    provider.boot().await;
    client.boot().await;
    client.sees_online("gpu", true).await;
    assert!(client.ok(&["doctor"]).await.contains("discovery tailscale: it last gave 2 addresses"));
}

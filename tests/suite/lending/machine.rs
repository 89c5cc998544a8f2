//! The battery, the GPU, sleep and waking. The hardware is made up, in the test's own namespaces.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::{answered_by, lend, sees_offers};
use crate::{
    namespaces::{Machine, WORLD, isolated, run},
    support::{
        PATIENCE, assert_holds, merged,
        model::ModelServer,
        node::{Node, text},
        until,
    },
};

fn serving(model: &ModelServer, serve: Value) -> Value {
    merged(model.config(), json!({ "federation": { "serve": serve } }))
}

/// A host whose `PATH` has one more program.
async fn with_program(config: Value, name: &str, script: &str) -> (Node, Node) {
    let mut gpu = Node::new("gpu", config).await;
    let file = format!("bin/{name}");
    gpu.put(&file, format!("#!/bin/sh\ncd '{}'\n{script}\n", gpu.home().display()));
    fs::set_permissions(gpu.path(&file), fs::Permissions::from_mode(0o755)).unwrap();
    gpu.env.push((
        "PATH",
        format!("{}:{}", gpu.path("bin").display(), std::env::var("PATH").unwrap()),
    ));
    gpu.boot().await;
    lend(gpu, &["lab/m"]).await
}

#[tokio::test]
async fn on_battery_a_host_stops_serving_until_it_is_plugged_in() {
    if !isolated() {
        return;
    }
    let battery = "/sys/class/power_supply/BAT0";
    run(&[], &format!("mount -t tmpfs tmpfs /sys/class; mkdir -p {battery}"));
    let model = ModelServer::start().await;
    let (_gpu, laptop) =
        super::lending(serving(&model, json!({ "onBattery": false })), &["lab/m"]).await;
    laptop.sees("gpu", "model:lab/m").await;
    fs::write(format!("{battery}/status"), "Discharging\n").unwrap();
    sees_offers(&laptop, json!([])).await;
    laptop.fails(&["ask", "hello"], "but is on battery").await;
    fs::write(format!("{battery}/status"), "Charging\n").unwrap();
    laptop.sees("gpu", "model:lab/m").await;
}

#[tokio::test]
async fn a_game_on_the_gpu_stops_the_serving() {
    let model = ModelServer::start().await;
    let config = serving(&model, json!({ "whenBusy": false }));
    let (gpu, laptop) =
        with_program(config, "nvidia-smi", "touch asked; echo '0 4242 C+G 97 40 - - - - game.exe'")
            .await;
    until("the host is busy", async || {
        laptop.peer("gpu").await["paused"]["reason"] == "busy with other work"
    })
    .await;
    assert!(gpu.path("asked").exists());
    gpu.ok(&["config", "set", "federation.serve.whenBusy", "true"]).await;
    laptop.sees("gpu", "model:lab/m").await;
}

#[tokio::test]
async fn a_peers_task_holds_a_lock_against_sleep_that_ends_with_the_host() {
    let model = ModelServer::start().await;
    let script = r#"echo "$@" >locked; shift 3; "$@"; rm locked"#;
    let (mut gpu, laptop) = with_program(model.config(), "systemd-inhibit", script).await;
    answered_by(&gpu, json!({})).await;
    assert!(!gpu.path("locked").exists());
    answered_by(&laptop, json!({})).await;
    until("the lock is held", async || {
        fs::read_to_string(gpu.path("locked")).is_ok_and(|it| it.contains("idle:sleep"))
    })
    .await;
    gpu.kill().await;
    until("the lock is gone", async || !gpu.path("locked").exists()).await;
}

#[tokio::test]
async fn a_member_on_its_lan_wakes_a_host_for_a_laptop_that_is_elsewhere() {
    if !isolated() {
        return;
    }
    let model = ModelServer::start_on(WORLD).await;
    let home = [Machine::public("10.0.0.2"), Machine::public("10.0.0.3")];
    let away = Machine::public("10.9.0.2");
    for machine in home.iter().chain([&away]) {
        machine.run("ip route add default dev eth0");
    }
    run(&[], "ip address add 10.0.0.1/24 dev wan; ip address add 10.9.0.1/24 dev wan");
    // The kernel's own list of interfaces is that of the namespace which mounted it.
    let mut gpu = home[0].start("gpu", serving(&model, json!({ "wakeOnLan": true }))).await;
    gpu.stop().await;
    home[0].run("ip link set eth0 address 02:00:00:00:00:2a");
    gpu.wrapper.extend(
        ["unshare", "--mount", "sh", "-c", r#"mount -t sysfs sysfs /sys && exec "$@""#, "sh"]
            .map(String::from),
    );
    gpu.boot().await;
    gpu.ok(&["federation", "create", "friends"]).await;
    gpu.ok(&["share", "model", "lab/m"]).await;
    let mut server = home[1].start("server", json!({})).await;
    let laptop = away.start("laptop", json!({})).await;
    server.join(&gpu).await;
    laptop.join(&gpu).await;
    laptop.sees_online("server", true).await;
    gpu.stop().await;
    laptop.sees_online("gpu", false).await;
    assert_holds(&laptop.ok(&["peers"]).await, &["can be woken"]);

    let lan = UdpSocket::bind("10.0.0.255:9").await.unwrap();
    let asking = laptop.command(&["ask", "hello"]).spawn().unwrap();
    let mut packet = [0; 200];
    let (length, from) =
        tokio::time::timeout(PATIENCE, lan.recv_from(&mut packet)).await.unwrap().unwrap();
    assert_eq!(from.ip().to_string(), "10.0.0.3");
    assert_eq!(packet[..length], [vec![0xff; 6], [2, 0, 0, 0, 0, 42].repeat(16)].concat());
    gpu.boot().await;
    let output = asking.wait_with_output().await.unwrap();
    assert_eq!(text(&output.stdout), "echo: hello\n");
    assert_holds(&text(&output.stderr), &["server has sent it a wake-up packet"]);

    gpu.stop().await;
    server.stop().await;
    laptop.sees_online("gpu", false).await;
    laptop.fails(&["ask", "hello"], "no member that is online is on its LAN").await;
}

//! What goes wrong during the day.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::sleep;

use super::Friends;
use crate::namespaces::run;

#[derive(Debug, Default)]
pub(super) struct Faults {
    kills: u32,
    partitions: u32,
}

/// Holds what the host at `port` sends to 2 Mbit/s.
fn slow_down(port: u16) {
    run(
        &[],
        "tc qdisc add dev lo root handle 1: htb; tc class add dev lo parent 1: classid 1:1 htb rate 2mbit",
    );
    run(
        &[],
        "nft 'add table ip faults; add chain ip faults slow { type filter hook postrouting priority 0; }'",
    );
    run(&[], &format!("nft 'add rule ip faults slow udp sport {port} meta priority set 1:1'"));
}

async fn cut_off(port: u16, time: Duration) {
    run(&[], "nft 'add chain ip faults cut { type filter hook input priority 0; }'");
    run(
        &[],
        &format!(
            "nft 'add rule ip faults cut udp sport {port} drop; add rule ip faults cut udp dport {port} drop'"
        ),
    );
    sleep(time).await;
    run(&[], "nft flush chain ip faults cut");
}

pub(super) async fn cause(friends: &Friends) -> Faults {
    slow_down(friends.laptop.read().await.port);
    let mut random = StdRng::seed_from_u64(1);
    let mut faults = Faults::default();
    while friends.goes_on_after(Duration::from_millis(random.random_range(10_000..60_000))).await {
        let victim = friends.hosts()[random.random_range(0..3)];
        if friends.start.elapsed() < friends.length / 2 && random.random_ratio(2, 3) {
            let mut victim = victim.write().await;
            victim.kill().await;
            victim.boot().await;
            faults.kills += 1;
        } else {
            let port = victim.read().await.port;
            cut_off(port, Duration::from_millis(random.random_range(1_000..30_000))).await;
            faults.partitions += 1;
        }
    }
    faults
}

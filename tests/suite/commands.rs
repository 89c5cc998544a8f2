//! Commands that print or take too much. The sandbox's own tests try each quota at a small size.

use serde_json::json;

use crate::{
    agents::desk,
    namespaces::{SmallDisk, isolated},
    support::{
        agent_pair, assert_holds, books_agree, has,
        model::{ModelServer, calls},
    },
};

#[tokio::test]
async fn the_model_sees_the_last_line_of_a_long_output_and_memory_stays_bounded() {
    let (_model, node) = desk(json!({})).await;
    let mut peaks = Vec::new();
    for bytes in [1_100_000, 200_000_000] {
        let command =
            format!("echo start; yes ok | head -c {bytes}; echo 3 tests FAILED >&2; exit 1");
        let result = node.tools(json!([[["bash", { "command": command }]]])).await;
        let size = format!("[it printed {} bytes]\nstart\n", bytes + 21);
        assert_holds(&result, &["exit status: 1", &size, "bytes left out"]);
        assert!(result.trim_end().ends_with("3 tests FAILED") && result.len() < 31_000);
        peaks.push(node.memory("VmHWM"));
    }
    assert!(peaks[1] < peaks[0] + (32 << 20), "{peaks:?}");
}

#[tokio::test]
async fn a_peers_command_leaves_room_on_the_disk_and_the_host_goes_on() {
    if !has("bwrap") || !isolated() {
        return;
    }
    let model = ModelServer::start().await;
    let config = json!({ "federation": { "economy": { "peerToolPolicy": "safe" } } });
    let (mut provider, client) = agent_pair(&model, config).await;
    provider.stop().await;
    let _disk = SmallDisk::under(provider.home());
    provider.boot().await;
    client.sees("gpu", "agent:main").await;
    let run = async |command: &str| {
        let prompt = calls(json!([[["bash", { "command": command }]]]));
        client.ok(&["ask", "--session", "s", &prompt]).await
    };

    let full = "the disk is at its quota: the host keeps 2 MiB free";
    assert_holds(&run("cat /dev/zero > big").await, &["error: ", full]);
    assert_holds(&run("cat /dev/zero > second").await, &["error: ", full]);
    assert_eq!(provider.json(&["status"]).await["problems"], json!([]));
    assert_eq!(run("rm big second; echo gone").await.trim(), "gone");

    // Each file is within the kernel's limit, so only the host's watch stops these.
    let many = "for n in {1..200}; do head -c 64K /dev/zero > $n; sleep 0.02; done";
    assert_holds(&run(many).await, &["it was stopped", full]);
    assert_eq!(provider.json(&["status"]).await["problems"], json!([]));
    assert!(books_agree(&client, &provider).await.0 > 0);
}

#[tokio::test]
async fn a_bubblewrap_that_cannot_limit_tmp_still_confines_commands_and_doctor_says_so() {
    use std::os::unix::fs::PermissionsExt;

    if !has("bwrap") {
        return;
    }
    let model = ModelServer::start().await;
    let (mut provider, client) = agent_pair(&model, json!({})).await;
    let old = "#!/bin/sh\ncase \"$*\" in *--size*) echo 'bwrap: Unknown option --size' >&2; exit 1;; esac\n\
               PATH=${PATH#*:} exec bwrap \"$@\"\n";
    provider.put("bin/bwrap", old);
    std::fs::set_permissions(provider.path("bin/bwrap"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", provider.path("bin").display(), std::env::var("PATH").unwrap());
    provider.env = vec![("PATH", path)];
    provider.while_stopped(|_| Ok(())).await;
    provider.ok(&["trust", "laptop", "safe"]).await;
    client.sees("gpu", "agent:main").await;
    assert_eq!(
        client.tools(json!([[["bash", { "command": "uname -n" }]]])).await.trim(),
        "sandbox"
    );
    assert_holds(&provider.ok(&["doctor"]).await, &["too old to limit /tmp"]);
}

//! Tailscale discovery, against a stand-in program that prints status documents.
#![cfg(test)]

use std::{fs, os::unix::fs::PermissionsExt};

use futures::StreamExt;
use hansa_discovery::{Report, tailscale};

async fn look(script: &str) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("tailscale");
    fs::write(&program, format!("#!/bin/sh\n[ \"$*\" = 'status --json' ] || exit 2\n{script}"))
        .unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    tailscale(program, 7).next().await.unwrap()
}

// One test, because a script that another thread holds open for writing cannot be run.
#[tokio::test]
async fn each_kind_of_status_gives_its_addresses_or_its_reason() {
    let running = look(
        r#"echo '{ "BackendState": "Running", "Self": null, "NewField": [1], "Peer": {
            "a": { "DNSName": "asleep.tail.ts.net.", "TailscaleIPs": ["100.64.0.3"], "Online": false },
            "b": { "DNSName": "gpu.tail.ts.net.", "TailscaleIPs": ["100.64.0.2", "fd7a::2"],
                   "Online": true, "Active": false },
            "c": { "DNSName": "se-1.mullvad.ts.net.", "TailscaleIPs": ["100.64.0.9"], "Online": true },
            "d": { "DNSName": null, "TailscaleIPs": null }
        } }'"#,
    );
    let Report { candidates, problem, .. } = running.await;
    let addresses: Vec<_> = candidates.iter().map(|found| found.address.to_string()).collect();
    let expected = ["2/udp/7/quic-v1", "2/tcp/7", "3/udp/7/quic-v1", "3/tcp/7"];
    assert_eq!(addresses, expected.map(|end| format!("/ip4/100.64.0.{end}")));
    assert_eq!(problem, None);

    let alone = look(
        r#"[ "$TAILSCALE_BE_CLI" = 1 ] || exec echo 'The Tailscale GUI failed to start'
           echo '{ "BackendState": "Running", "Peer": null }'"#,
    )
    .await;
    assert_eq!((alone.candidates, alone.problem), (vec![], None));

    for (script, reason) in [
        (r#"echo '{ "BackendState": "NeedsLogin", "Peer": null }'"#, "its state is NeedsLogin"),
        ("echo 'The Tailscale CLI failed to start'", "did not print a status"),
        ("exec sleep 600", "gave no answer in 5 s"),
    ] {
        let problem = look(script).await.problem.unwrap();
        assert!(problem.contains(reason), "{problem}");
    }
    let missing = tailscale("/nonexistent/tailscale".into(), 7).next().await.unwrap();
    assert!(missing.problem.unwrap().contains("could not be run"));
}

//! What a peer's task may touch at each trust level.

use std::fs;

use serde_json::json;

use crate::support::{
    agent_pair, assert_holds, books_agree, each, has,
    model::{COST, ModelServer, calls},
    node::Node,
};

#[tokio::test]
async fn each_level_has_its_tools_and_the_audit_names_the_peer() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    let reading = ["read_file", "list_files", "search_files", "use_skill"];
    let safe =
        ["read_file", "write_file", "edit_file", "list_files", "search_files", "bash", "use_skill"];
    let write = json!([[["write_file", { "path": "a", "content": "x" }]]]);
    for (level, tools, result) in [
        ("default", &reading[..], "needs the trust level safe, and this task has read-only"),
        ("none", &[], "this task has none"),
        ("safe", &safe, "wrote 1 bytes"),
    ] {
        provider.ok(&["trust", "laptop", level]).await;
        assert_holds(&client.tools(write.clone()).await, &[result]);
        assert_eq!(model.last_tools(), tools);
    }
    let audit = provider.json(&["audit", "--peer", "laptop"]).await;
    assert_eq!(
        (each(&audit, "outcome"), &audit[0]["peer"]),
        (json!(["done", "denied", "denied"]), &json!("laptop"))
    );
    assert_eq!(books_agree(&client, &provider).await, (6 * COST, 0));

    let warned = provider.run(&["trust", "laptop", "full"]).await.stderr;
    assert_holds(&String::from_utf8(warned).unwrap(), &["equals a shell as you"]);
    let onwards = json!([[["mesh_delegate", { "to": "main@laptop", "task": "x" }]]]);
    assert_holds(&client.tools(onwards).await, &["never passed on"]);
    let running = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    provider.ok(&["trust", "laptop", "safe"]).await;
    assert_eq!(running.await.unwrap()["status"], "cancelled");
}

#[tokio::test]
async fn at_safe_commands_work_and_no_tool_sees_the_home_another_peer_or_the_network() {
    if !has("bwrap") {
        return;
    }
    let model = ModelServer::start().await;
    let (provider, client) =
        agent_pair(&model, json!({ "federation": { "economy": { "peerToolPolicy": "safe" } } }))
            .await;
    let other = Node::start("server", json!({})).await;
    other.join(&provider).await;
    let theirs = calls(json!([[["bash", { "command": "echo MARKER | tee theirs" }]]]));
    assert_eq!(other.ok(&["ask", "--session", "s", &theirs]).await, "MARKER\n");
    provider.put("workspace/own", "MARKER");
    let guests = fs::read_dir(provider.path("guests")).unwrap().next().unwrap().unwrap().path();
    let theirs = fs::read_dir(guests).unwrap().next().unwrap().unwrap().path().join("theirs");
    assert!(theirs.exists());

    let files = ["hansa.json5", "host.key", "host.json", "hansa.db", "workspace/own"]
        .map(|file| provider.path(file));
    for path in files.iter().chain([&theirs]) {
        let upwards = format!("../../../{}", path.strip_prefix(provider.home()).unwrap().display());
        let (path, pid) = (path.display(), provider.pid());
        let steps = json!([[
            ["bash", { "command": format!("ln -s {path} link; cat link {upwards} /proc/{pid}/root{path} 2>/dev/null | wc -c") }],
            ["read_file", { "path": "link" }], ["read_file", { "path": upwards }], ["read_file", { "path": path.to_string() }],
            ["search_files", { "pattern": ".", "path": "link" }], ["list_files", { "path": ".." }],
            ["fetch_page", { "url": format!("file://{path}") }],
        ]]);
        let results = client.tools(steps).await;
        assert!(results.starts_with("0\n") && results.matches("error: ").count() == 6, "{results}");
    }
    let gateway = provider.url("").replace("http://", "/dev/tcp/").replace(':', "/");
    let command = format!("cat theirs; echo > {gateway}; touch /usr/x; env | grep -c CARGO");
    let results = client
        .ok(&["ask", "--session", "s", &calls(json!([[["bash", { "command": command }]]]))])
        .await;
    assert_holds(
        &results,
        &["theirs: No such file", "Connection refused", "Read-only file system", "\n0"],
    );
    assert!(!model.last_request().to_string().contains("MARKER"));

    provider.put("workspace/open/note", "north");
    let _socket =
        std::os::unix::net::UnixListener::bind(provider.path("workspace/open/door")).unwrap();
    provider.ok(&["share", "folder", provider.path("workspace/open").to_str().unwrap()]).await;
    let knock = r#"cat - /shared/open/note; perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0)
                   && connect(S, pack_sockaddr_un("/shared/open/door")) or print $!'"#;
    assert_eq!(
        client.tools(json!([[["bash", { "command": knock }]]])).await,
        "northPermission denied\n"
    );
}

#[tokio::test]
async fn with_no_sandbox_safe_runs_no_command_and_says_why() {
    let model = ModelServer::start().await;
    let (mut provider, client) = agent_pair(&model, json!({})).await;
    provider.env = vec![("PATH", provider.path("empty").display().to_string())];
    provider.while_stopped(|_| Ok(())).await;
    provider.ok(&["trust", "laptop", "safe"]).await;
    client.sees("gpu", "agent:main").await;
    assert_holds(
        &client.tools(json!([[["bash", { "command": "echo ran" }]]])).await,
        &["there is no sandbox"],
    );
    assert_holds(&provider.ok(&["doctor"]).await, &["install bubblewrap"]);
}

#[tokio::test]
async fn a_shared_folder_can_be_read_by_those_it_is_shared_with_until_it_is_unshared() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    provider.ok(&["trust", "laptop", "safe"]).await;
    provider.put("workspace/maps/oslo", "north");
    let folder = provider.path("workspace/maps").display().to_string();
    let path = json!({ "path": "/shared/maps/oslo", "content": "south" });
    let steps = json!([[["write_file", path], ["read_file", path]]]);

    provider.ok(&["share", "folder", &folder, "--with", "gpu"]).await;
    assert!(!client.tools(steps.clone()).await.contains("north"));
    provider.ok(&["share", "folder", &folder]).await;
    assert_holds(&client.tools(steps.clone()).await, &["can only be read", "north"]);
    provider.ok(&["unshare", "folder", &folder]).await;
    assert!(!client.tools(steps).await.contains("north"));
    for home in [provider.home(), provider.home().parent().unwrap(), &provider.path("peers")] {
        provider.fails(&["share", "folder", home.to_str().unwrap()], "holds its key").await;
    }
}

#[tokio::test]
async fn files_go_to_a_peers_agent_and_its_output_comes_back_within_the_limit() {
    if !has("bwrap") {
        return;
    }
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, json!({})).await;
    provider.ok(&["trust", "laptop", "safe"]).await;
    client.put("in.bin", [0, 255, 30]);
    let command = "mkdir -p output/a; cp inbox/*/in.bin output/a/; ln -s /usr/bin/env output/link; \
                   head -c 5000000 /dev/zero > output/big; touch scratch; printf 'a\\036b'";
    let prompt = calls(json!([[["bash", { "command": command }]]]));
    let task =
        client.json(&["ask", &prompt, "--file", client.path("in.bin").to_str().unwrap()]).await;
    let id = task["task_id"].as_str().unwrap();
    let saved = client.path(&format!("workspace/output/{id:.8}/a/in.bin"));
    assert_eq!((&task["files"], fs::read(&saved).unwrap()), (&json!([saved]), vec![0, 255, 30]));
    assert!(
        task["text"].as_str().unwrap().starts_with("ab\n[1 of its files stayed behind"),
        "{task}"
    );

    provider.ok(&["sessions", "clear", id, "--peer", "laptop"]).await;
    let guest = fs::read_dir(provider.path("guests")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_dir(guest).unwrap().count(), 0);
}

#[tokio::test]
async fn a_peers_agent_stops_at_the_cap() {
    let model = ModelServer::start().await;
    let (provider, client) =
        agent_pair(&model, json!({ "defaults": { "limits": { "steps": 1000 } } })).await;
    let task = client.json(&["ask", "--max-credits", "0.002", "repeat"]).await;
    assert!((2..2000 / COST).contains(&(model.calls() as u64)), "{}", model.calls());
    assert_eq!(task["cost_micro"], model.calls() as u64 * COST);
    assert_eq!(books_agree(&client, &provider).await.0, task["cost_micro"]);
    provider.ok(&["config", "set", "defaults.limits.steps", "2"]).await;
    client.fails(&["ask", "repeat"], "on the peer, the agent was stopped").await;
}

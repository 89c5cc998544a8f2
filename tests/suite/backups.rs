//! `backup` and `restore`.

use std::fs;

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::{Node, listen_on},
    pair,
};

const PASSPHRASE: &str = "HANSA_PASSPHRASE";

fn contents(node: &Node) -> Vec<(std::ffi::OsString, Option<Vec<u8>>)> {
    let files = fs::read_dir(node.home()).unwrap().map(Result::unwrap);
    let mut files: Vec<_> =
        files.map(|file| (file.file_name(), fs::read(file.path()).ok())).collect();
    files.sort();
    files
}

#[tokio::test]
async fn a_backup_of_a_running_host_restores_elsewhere_and_catches_up() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    provider.env.push((PASSPHRASE, "correct horse".into()));
    let file = client.path("gpu.backup").display().to_string();
    provider.invite().await;
    fs::write(provider.path("workspace/notes"), "kept").unwrap();
    let _socket =
        std::os::unix::net::UnixListener::bind(provider.path("workspace/socket")).unwrap();
    let within = provider.path("workspace/backup").display().to_string();
    provider.fails(&["backup", &within], "cannot go there").await;
    for task in 1..=7 {
        client.ok(&["ask", "hello"]).await;
        if task == 3 {
            provider.ok(&["backup", &file]).await;
        }
    }
    provider.fails(&["backup", &file], "exists").await;
    provider.fails(&["restore", &file, "--force"], "is running").await;
    let (sealed, key) = (fs::read(&file).unwrap(), fs::read(provider.path("host.key")).unwrap());
    assert!(!sealed.windows(16).any(|part| part == &key[..16] || part == b"SQLite format 3\0"));
    books_agree(&client, &provider).await;
    provider.stop().await;

    let mut restored = Node::new("gpu", json!({})).await;
    restored.env.clone_from(&provider.env);
    let earlier_key = fs::read(restored.path("host.key")).unwrap();
    let aside = restored.json(&["restore", &file, "--force"]).await["set_aside"].clone();
    assert_eq!(fs::read(format!("{}/host.key", aside.as_str().unwrap())).unwrap(), earlier_key);
    assert_eq!(fs::read_to_string(restored.path("workspace/notes")).unwrap(), "kept");
    // No member knows its new port, so it must know theirs.
    let port = listen_on(restored.port).to_string();
    restored.ok(&["config", "set", "federation.listen", &port]).await;
    restored.boot().await;
    client.sees_online("gpu", true).await;
    client.ok(&["ask", "the eighth"]).await;
    assert_eq!(books_agree(&client, &restored).await, (8 * COST, 0));
    assert_eq!(restored.json(&["ledger", "list"]).await[0]["seq"], 8);
    assert_eq!(restored.json(&["invite", "list"]).await, json!([]), "open invites are void");
}

#[tokio::test]
async fn a_backup_finds_the_federation_though_its_peer_book_was_never_flushed() {
    let (mut founder, member) = pair(&ModelServer::start().await).await;
    founder.env.push((PASSPHRASE, "correct horse".into()));
    founder.sees_online("laptop", true).await;
    let file = member.path("gpu.backup").display().to_string();
    fs::remove_dir_all(founder.path("peers")).unwrap();
    founder.ok(&["backup", &file]).await;
    founder.kill().await;

    let mut restored = Node::new("gpu", json!({})).await;
    restored.env.clone_from(&founder.env);
    restored.ok(&["restore", &file, "--force"]).await;
    restored
        .ok(&["config", "set", "federation.listen", &listen_on(restored.port).to_string()])
        .await;
    restored.boot().await;
    restored.sees_online("laptop", true).await;
    member.ok(&["ask", "hello"]).await;
    assert_eq!(books_agree(&member, &restored).await, (COST, 0));
}

#[tokio::test]
async fn a_refused_restore_says_why_and_changes_nothing() {
    let (mut source, mut target) =
        (Node::start("a", json!({})).await, Node::new("b", json!({})).await);
    let [file, cut, junk] =
        ["whole", "cut", "name"].map(|name| source.path(name).display().to_string());
    source.fails(&["backup", &file], PASSPHRASE).await;
    source.env.push((PASSPHRASE, "right".into()));
    source.ok(&["backup", &file]).await;
    fs::write(&cut, fs::read(&file).unwrap().split_last().unwrap().1).unwrap();

    let before = contents(&target);
    for (passphrase, args, cause) in [
        ("right", &["restore", &file][..], "already holds host.key"),
        ("wrong", &["restore", &file, "--force"], "passphrase is wrong"),
        ("right", &["restore", &cut, "--force"], "cut short"),
        ("right", &["restore", &junk, "--force"], "not a Hansa backup"),
    ] {
        target.env = vec![(PASSPHRASE, passphrase.into())];
        target.fails(args, cause).await;
        assert!(contents(&target) == before);
    }
    fs::remove_dir_all(target.home()).unwrap();
    target.fails(&["restore", &cut], "cut short").await;
    assert!(!target.home().exists());
    assert_eq!(target.json(&["restore", &file]).await["name"], "a");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_home_is_backed_up_to_another_disk_and_every_change_says_why_it_fails() {
    use crate::namespaces::{SmallDisk, isolated};

    if !isolated() {
        return;
    }
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    provider.stop().await;
    let disk = SmallDisk::under(provider.home());
    provider.env.push((PASSPHRASE, "correct horse".into()));
    provider.boot().await;
    provider.ok(&["ask", "remember me"]).await;
    let files = ["running", "stopped"].map(|name| client.path(name).display().to_string());

    disk.fill();
    provider.ok(&["backup", &files[0]]).await;
    for command in [
        &["key", "create", "k"][..],
        &["memory", "add", "x"],
        &["invite"],
        &["unshare", "model", "lab/m"],
    ] {
        provider.fails(command, "disk is full").await;
    }
    for command in [
        &["config", "set", "heartbeat.enabled", "false"][..],
        &["backup", provider.path("b").to_str().unwrap()],
    ] {
        provider.fails(command, "No space left").await;
    }
    disk.free();
    provider.stop().await;
    disk.fill();
    provider.ok(&["backup", &files[1]]).await;
    provider.fails(&["start"], "disk is full").await;

    for file in files {
        let mut restored = Node::new("spare", json!({})).await;
        restored.env.push((PASSPHRASE, "correct horse".into()));
        restored.ok(&["restore", &file, "--force"]).await;
        restored.boot().await;
        assert_eq!(restored.json(&["tasks", "list"]).await[0]["text"], "echo: remember me");
    }
}

//! Other releases. Each home in `data/homes` was made by one, must open whole, and is never changed.

mod making;

use std::{
    fs,
    path::{Path, PathBuf},
};

use futures::StreamExt;
use libp2p::{StreamProtocol, SwarmBuilder, swarm::SwarmEvent};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rogue::Rogue,
    support::{
        assert_holds,
        node::{Node, listen_on, text},
    },
};

fn homes() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/data/homes")
}

/// The JSON of a command, or of a route.
async fn said(node: &Node, command: &str) -> Value {
    if command.starts_with('/') {
        return node.api(Method::GET, command).send().await.unwrap().json().await.unwrap();
    }
    node.json(&Vec::from_iter(command.split(' '))).await
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_files(&entry.path(), &to.join(entry.file_name())),
            false => {
                fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap()
            }
        }
    }
}

async fn copy_of(home: &Path) -> Node {
    let node = Node::new("copy", json!({})).await;
    copy_files(home, node.home());
    node.ok(&["config", "set", "federation.listen", &listen_on(node.port).to_string()]).await;
    node
}

/// A later release may add fields.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(key, old)| holds(&new[key], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

#[tokio::test]
async fn every_released_home_opens_whole() {
    for home in fs::read_dir(homes()).unwrap().map(|entry| entry.unwrap().path()) {
        let mut node = copy_of(&home).await;
        node.boot().await;
        let then: Value =
            serde_json::from_slice(&fs::read(home.join("said.json")).unwrap()).unwrap();
        for (command, old) in then.as_object().unwrap() {
            let new = said(&node, command).await;
            assert!(holds(&new, old), "{command}: {new} was {old}");
        }
        if home.ends_with("0.1.0") {
            assert_eq!(node.json(&["credits"]).await["balance_micro"], 1_001_999_940);
        }
        assert_eq!(
            node.json(&["memory", "search", "herring"]).await[0]["content"],
            "Herring is dear."
        );
    }
}

#[tokio::test]
async fn a_home_from_a_newer_version_is_refused_and_left_as_it_is() {
    for newer in [
        "UPDATE schemas SET version = 99 WHERE name = 'logins'",
        "INSERT INTO schemas VALUES ('later', 1)",
    ] {
        let node = copy_of(&homes().join("0.1.0")).await;
        rusqlite::Connection::open(node.path("hansa.db")).unwrap().execute_batch(newer).unwrap();
        let files = || {
            ["hansa.db", "hansa.json5", "host.key", "name", "secrets"]
                .map(|file| fs::read(node.path(file)).unwrap())
        };
        let before = files();
        node.fails(&["start"], "from a newer Hansa").await;
        assert_holds(
            &text(&node.command(&["doctor"]).output().await.unwrap().stdout),
            &["from a newer Hansa"],
        );
        assert!(files() == before);
    }
}

#[tokio::test]
async fn a_peer_from_a_newer_version_is_named_as_such() {
    let node = Node::start("old", json!({})).await;
    let builder = SwarmBuilder::with_new_identity().with_tokio().with_quic();
    let mut newer = builder.with_behaviour(|_| libp2p_stream::Behaviour::new()).unwrap().build();
    let _door = newer.behaviour().new_control().accept(StreamProtocol::new("/hansa/door/2"));
    newer.listen_on("/ip4/127.0.0.1/udp/0/quic-v1".parse().unwrap()).unwrap();
    let SwarmEvent::NewListenAddr { address, .. } = newer.select_next_some().await else {
        panic!()
    };
    tokio::spawn(newer.count());
    node.fails(&["rejoin", &address.to_string()], "if it runs a newer Hansa, upgrade").await;

    node.ok(&["federation", "create", "friends"]).await;
    let (_rogue, mut link) = Rogue::member(&node.invite().await).await;
    let unknown_message = 200;
    link.send_raw(1, &[unknown_message]).await;
    assert!(link.goodbye().await.contains("from a newer Hansa"));
}

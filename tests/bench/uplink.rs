//! A coding agent's traffic over a home's line, through Hansa and as plain HTTP.

use std::{
    cell::OnceCell,
    fs,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use futures::future::join_all;
use reqwest::Url;
use serde_json::{Value, json};

use crate::{
    megabytes, slow_line,
    support::{
        model::ModelServer,
        node::{Node, free_port, listen_on},
        noise, pair,
    },
    way::{Way, median},
};

const TURNS: usize = 200;
const BYTES_PER_TURN: usize = 1900;
/// The first token is timed on so many of the last turns.
const TIMED_TURNS: usize = 9;
const UPLOAD_BYTES: usize = 4_000_000;

async fn roomy_pair(model: &ModelServer) -> (Node, Node) {
    let (provider, client) = pair(model).await;
    provider.ok(&["config", "set", "models.lab.models.m.contextWindow", "8000000"]).await;
    (provider, client)
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = roomy_pair(&model).await;
    // On new ports, the slow line is the only way that either knows.
    for node in [&mut provider, &mut client] {
        node.stop().await;
        node.port = free_port();
        node.ok(&["config", "set", "federation.listen", &listen_on(node.port).to_string()]).await;
    }
    let (port, sent) = slow_line::udp_to(provider.port);
    client
        .ok(&["config", "set", "federation.peers", &json!([listen_on(port)[0]]).to_string()])
        .await;
    provider.boot().await;
    client.boot().await;
    client.sees("gpu", "model:lab/m").await;
    let port = slow_line::tcp_to(Url::parse(&model.url).unwrap().port().unwrap());
    let (hansa, http) =
        (Way::through(&client), Way::new(&format!("http://127.0.0.1:{port}/v1"), ""));

    conversation(&hansa, &http, &sent).await;
    during_an_upload(&hansa).await;
    many_uploads().await;
}

/// This project's own source, as what a coding agent would read.
fn source(folder: &Path, text: &mut String) {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            source(&path, text);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            *text += &fs::read_to_string(path).unwrap();
        }
    }
}

async fn conversation(hansa: &Way, http: &Way, sent: &AtomicU64) {
    let mut text = String::new();
    source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("node"), &mut text);
    let (mut messages, mut requested) = (Vec::new(), 0);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let before = sent.load(Ordering::Relaxed);
    for (turn, read) in text.as_bytes().chunks(BYTES_PER_TURN).take(TURNS).enumerate() {
        let content = format!("Read this: {}", String::from_utf8_lossy(read).replace("call [", ""));
        messages.push(json!({ "role": "user", "content": content }));
        requested += json!(messages).to_string().len() as u64;
        let first_token = hansa.converse(&messages).await.first_token;
        if turn + TIMED_TURNS >= TURNS {
            ours.push(first_token);
            theirs.push(http.converse(&messages).await.first_token);
        }
        messages.push(json!({ "role": "assistant", "content": "Go on." }));
    }
    let sent = sent.load(Ordering::Relaxed) - before;
    let (ours, theirs) = (median(ours), median(theirs));
    println!(
        "first token of a turn of {}: {ours:.1?}, against {theirs:.1?} as plain HTTP: {:.1} times as fast",
        megabytes(Value::from(messages).to_string().len() as u64),
        theirs.div_duration_f64(ours)
    );
    println!(
        "{TURNS} turns: {} on the uplink, for requests of {}: {:.3}",
        megabytes(sent),
        megabytes(requested),
        sent as f64 / requested as f64
    );
}

async fn during_an_upload(way: &Way) {
    let idle = way.in_turn(20).await.median;
    assert!(idle > slow_line::ONE_WAY * 2, "the hosts found a quicker way");
    let large = noise(UPLOAD_BYTES);
    let (upload, mut times) = (OnceCell::new(), Vec::new());
    let small_calls = async {
        while upload.get().is_none() {
            times.push(way.call("hello").await.end);
        }
    };
    tokio::join!(async { upload.set(way.call(&large).await.end).unwrap() }, small_calls);
    let slowest = times.iter().max().copied().unwrap();
    println!(
        "a small call: {idle:.1?} on an idle line; during an upload of 4 MB, which took {:.1?}: \
         median {:.1?}, slowest {slowest:.1?}",
        upload.get().unwrap(),
        median(times)
    );
}

/// On loopback.
async fn many_uploads() {
    let model = ModelServer::start().await;
    let (provider, client) = roomy_pair(&model).await;
    let way = Way::through(&client);
    let start = Instant::now();
    join_all((0..24).map(async |_| way.call(&noise(UPLOAD_BYTES)).await)).await;
    let time = start.elapsed();
    tokio::time::sleep(Duration::from_secs(5)).await;
    let memory = |figure| [&client, &provider].map(|node| megabytes(node.memory(figure)));
    println!(
        "24 requests of 4 MB at once take {time:.1?}; client and provider peak at {:?}, and hold {:?} 5 s later",
        memory("VmHWM"),
        memory("VmRSS")
    );
}

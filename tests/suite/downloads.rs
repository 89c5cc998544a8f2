//! Downloads of the real small model, from a hub on loopback that breaks in chosen ways.

use std::{fs, path::PathBuf, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use data_encoding::HEXLOWER;
use hansa_models::{Caller, Capacity, Embedded};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{
    assert_holds,
    node::{Node, free_port},
    serve,
};

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const WEIGHTS: &str = "model.safetensors";
const COMMIT: &str = "1111111111111111111111111111111111111111";
const CUT_AT: usize = 5 << 20;

enum Fault {
    Cut,
    Damaged,
}

#[derive(Default)]
struct Script {
    /// What goes wrong with the next requests for the weights, last first.
    faults: Vec<Fault>,
    /// The byte that each request for the weights started at.
    starts: Vec<usize>,
    hub_requests: usize,
    etag: Option<&'static str>,
}

/// Like the real hub, it wants a token and sends the weights' readers on to a second server.
#[derive(Clone)]
struct Hub {
    model: PathBuf,
    weights: axum::body::Bytes,
    sha256: String,
    storage: String,
    script: Arc<Mutex<Script>>,
}

async fn resolve(State(hub): State<Hub>, Path(file): Path<String>, sent: HeaderMap) -> Response {
    hub.script.lock().hub_requests += 1;
    let commit = [("x-repo-commit", COMMIT)];
    if sent.get("authorization").is_none_or(|token| token != "Bearer hf_test") {
        StatusCode::UNAUTHORIZED.into_response()
    } else if file == WEIGHTS {
        let size = hub.weights.len().to_string();
        let linked =
            [("x-linked-etag", hub.sha256), ("x-linked-size", size), ("location", hub.storage)];
        (StatusCode::FOUND, commit, linked).into_response()
    } else if ["config.json", "tokenizer.json"].contains(&file.as_str()) {
        let etag = hub.script.lock().etag.map_or(file.replace('.', "-"), Into::into);
        let etag = [("etag", format!("W/\"{etag}\""))];
        (commit, etag, fs::read(hub.model.join(file)).unwrap()).into_response()
    } else {
        (StatusCode::NOT_FOUND, commit).into_response()
    }
}

async fn storage(State(hub): State<Hub>, method: Method, sent: HeaderMap) -> Response {
    assert!(method == Method::GET && !sent.contains_key("authorization"));
    let range = sent.get("range").map(|range| range.to_str().unwrap());
    let start = range.map_or(0, |range| {
        range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap()
    });
    let status = if start > 0 { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let rest = hub.weights.slice(start..);
    let mut script = hub.script.lock();
    script.starts.push(start);
    let body = match script.faults.pop() {
        None => Body::from(rest),
        Some(Fault::Damaged) => Body::from(vec![0; rest.len()]),
        Some(Fault::Cut) => {
            let pieces = [Ok(rest.slice(..CUT_AT)), Err(std::io::Error::other("cut"))];
            Body::from_stream(futures::stream::iter(pieces))
        }
    };
    (status, body).into_response()
}

struct Setting {
    hub: Hub,
    url: String,
    home: TempDir,
}

impl Setting {
    async fn new() -> Self {
        let capacity = Capacity { max_tokens: 1, context_window: 1, tools: false };
        let model = Embedded::new(MINILM.into(), capacity).fetch(&Caller::unheard()).await.unwrap();
        let weights = fs::read(model.join(WEIGHTS)).unwrap();
        let sha256 = HEXLOWER.encode(&Sha256::digest(&weights));
        let script = Arc::default();
        let mut hub =
            Hub { model, weights: weights.into(), sha256, storage: String::new(), script };
        hub.storage = serve(Router::new().route("/", get(storage)).with_state(hub.clone())).await;
        let routes = Router::new().route("/test/model/resolve/main/{*file}", get(resolve));
        let url = serve(routes.with_state(hub.clone())).await;
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("token"), "hf_test\n").unwrap();
        Self { hub, url, home }
    }

    /// `env` goes over an environment that points at this hub and this cache.
    async fn host(&self, env: &[(&'static str, &str)]) -> Node {
        let models = json!({ "e": { "id": "test/model", "embedding": true } });
        let config = json!({ "models": { "local": { "provider": "embedded", "models": models } } });
        let mut node = Node::new("desk", config).await;
        let unset = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"];
        node.env.extend(unset.map(|name| (name, String::new())));
        node.env.push(("HF_ENDPOINT", self.url.clone()));
        node.env.push(("HF_HOME", self.home.path().display().to_string()));
        node.env.push(("NO_PROXY", "127.0.0.1".into()));
        node.env.extend(env.iter().map(|(name, value)| (*name, value.to_string())));
        node.boot().await;
        node
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.home.path().join("hub/models--test--model").join(path)
    }
}

async fn embed(node: &Node) -> Result<Value, String> {
    let request = node.api(Method::POST, "/v1/embeddings");
    let request = request.json(&json!({ "model": "local/e", "input": "a cog" }));
    let reply: Value = request.send().await.unwrap().json().await.unwrap();
    reply.pointer("/data/0/embedding").cloned().ok_or(reply.to_string())
}

#[tokio::test]
async fn two_hosts_share_one_download_which_then_loads_with_no_network() {
    let setting = Setting::new().await;
    let first = setting.host(&[]).await;
    let second = setting.host(&[]).await;
    let (vector, other) = tokio::join!(embed(&first), embed(&second));
    assert!(vector.is_ok() && vector == other, "{vector:?} {other:?}");
    assert_eq!(setting.hub.script.lock().starts, [0]);
    assert_eq!(fs::read_to_string(setting.cached("refs/main")).unwrap(), COMMIT);
    let link = fs::read_link(setting.cached(&format!("snapshots/{COMMIT}/{WEIGHTS}"))).unwrap();
    assert_eq!(link, PathBuf::from("../../blobs").join(&setting.hub.sha256));

    setting.hub.script.lock().hub_requests = 0;
    assert_eq!(embed(&setting.host(&[]).await).await, vector);
    // 0.1.0 did not ask for the optional files, so it left no record that they are absent.
    fs::remove_dir_all(setting.cached(".no_exist")).unwrap();
    let closed = format!("http://127.0.0.1:{}", free_port());
    for env in [("HF_HUB_OFFLINE", "1"), ("HF_ENDPOINT", &closed)] {
        assert_eq!(embed(&setting.host(&[env]).await).await, vector);
    }
    assert_eq!(setting.hub.script.lock().hub_requests, 0);
}

#[tokio::test]
async fn a_download_that_is_cut_resumes_and_one_that_is_damaged_starts_again() {
    let setting = Setting::new().await;
    let faults = [Fault::Damaged, Fault::Cut, Fault::Cut, Fault::Cut, Fault::Cut];
    setting.hub.script.lock().faults = faults.into();
    let refusal = embed(&setting.host(&[]).await).await.unwrap_err();
    assert_holds(&refusal, &["test/model cannot be downloaded"]);
    let blob = setting.cached("blobs").join(&setting.hub.sha256);
    assert!(!blob.exists() && !setting.cached("refs/main").exists());

    embed(&setting.host(&[]).await).await.unwrap();
    assert!(fs::read(blob).unwrap() == setting.hub.weights);
    let starts = setting.hub.script.lock().starts.clone();
    assert!(starts.len() == 6 && starts[..5].is_sorted() && starts[4] > 0, "{starts:?}");
    assert_eq!(starts[5], 0);
}

#[tokio::test]
async fn a_download_that_cannot_work_names_the_cause() {
    let setting = Setting::new().await;
    let file = setting.home.path().join("token").display().to_string();
    for (env, cause) in [
        (("HF_TOKEN", "hf_wrong"), "401 Unauthorized; a private or gated model needs HF_TOKEN"),
        (("HF_HUB_OFFLINE", "true"), "HF_HUB_OFFLINE is set"),
        (("HF_ENDPOINT", "nowhere"), "HF_ENDPOINT is not an http"),
        (("HF_HUB_CACHE", &file), "cannot be saved in"),
    ] {
        assert_holds(&embed(&setting.host(&[env]).await).await.unwrap_err(), &[cause]);
    }
    setting.hub.script.lock().etag = Some("../../../outside");
    assert_holds(&embed(&setting.host(&[]).await).await.unwrap_err(), &["no valid ETag"]);
}

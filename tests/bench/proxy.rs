//! One streamed call to an instant model: directly, through two proxies, and through one host or two.

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::json;
use tokio::process::{Child, Command};

use crate::{
    floor, megabytes,
    support::{
        books_agree,
        model::{COST, ModelServer},
        node::free_port,
        pair, tools, until,
    },
    way::{Spread, Way, median},
};

const IN_TURN: usize = 500;
const CALLS: usize = 4000;
/// The ways take turns, so that a change in the machine's speed touches them all.
const ROUNDS: usize = 5;
const TOKENS: usize = 20_000;
const LITELLM: &str = "litellm[proxy]==1.108.22";
const VLLM_ROUTER: &str = "vllm-router==0.1.17";

/// What one way gave in each round.
#[derive(Default)]
struct Rounds {
    spreads: Vec<Spread>,
    rates: Vec<f64>,
}

impl Rounds {
    async fn add(&mut self, way: &Way, calls: usize) {
        self.spreads.push(way.in_turn(IN_TURN).await);
        self.rates.push(way.rate(calls).await);
    }

    /// Prints the medians of the rounds, and returns a call's time and the calls a second.
    async fn report(self, name: &str, way: &Way) -> (Duration, f64) {
        let of =
            |figure: fn(&Spread) -> Duration| median(self.spreads.iter().map(figure).collect());
        let (time, p99, first_token) =
            (of(|it| it.median), of(|it| it.p99), of(|it| it.first_token));
        let rate = median(self.rates);
        let long = way.call(&format!("tokens {TOKENS}")).await;
        assert_eq!(long.said.matches(" word").count(), TOKENS);
        println!(
            "{name}: median {time:.2?}, 99th percentile {p99:.2?}, first token {first_token:.2?}, \
             {rate:.0} calls a second, {:.0} tokens a second",
            TOKENS as f64 / long.end.as_secs_f64()
        );
        (time, rate)
    }
}

async fn vllm_router(model: &ModelServer) -> Option<(Child, Way)> {
    let bin = tools::python("vllm-router", &[VLLM_ROUTER]).await?;
    let [port, metrics] = [(); 2].map(|()| free_port().to_string());
    let mut command = Command::new(bin.join("vllm-router"));
    command.args(["--host", "127.0.0.1", "--port", &port, "--policy", "round_robin"]);
    command.args(["--prometheus-host", "127.0.0.1", "--prometheus-port", &metrics]);
    command.args(["--worker-urls", model.url.trim_end_matches("/v1")]);
    let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let way = Way::new(&format!("http://127.0.0.1:{port}/v1"), "unused");
    until("vllm-router is ready", async || way.is_up().await).await;
    Some((child, way))
}

async fn litellm(model: &ModelServer, folder: &Path) -> Option<(Child, Way)> {
    let (bin, port) = (tools::python("litellm", &[LITELLM]).await?, free_port().to_string());
    let server = json!({ "model": "openai/m", "api_base": model.url, "api_key": "unused" });
    let config = json!({ "model_list": [{ "model_name": "lab/m", "litellm_params": server }] });
    fs::write(folder.join("litellm.yaml"), config.to_string()).unwrap();
    let key = format!("sk-{:032x}", rand::random::<u128>());
    let mut command = Command::new(bin.join("litellm"));
    command
        .args(["--host", "127.0.0.1", "--port", &port, "--config"])
        .arg(folder.join("litellm.yaml"));
    // Without this it fetches its prices from the internet.
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_MASTER_KEY", &key);
    let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let way = Way::new(&format!("http://127.0.0.1:{port}/v1"), &key);
    until("LiteLLM is ready", async || way.is_up().await).await;
    Some((child, way))
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    client.stop().await;
    let start = Instant::now();
    client.boot().await;
    println!("from `start` to ready, looking every 20 ms: {:.0?}", start.elapsed());
    client.sees("gpu", "model:lab/m").await;
    let memory = |figure| [&client, &provider].map(|node| megabytes(node.memory(figure)));
    println!("idle client and provider: {:?}; their own: {:?}", memory("VmRSS"), memory("RssAnon"));

    let Some((_process, router)) = vllm_router(&model).await else { return };
    let ways =
        [Way::new(&model.url, "unused"), router, Way::through(&provider), Way::through(&client)];
    let mut rounds = [(); 4].map(|()| Rounds::default());
    let mut floors = Vec::new();
    for _ in 0..ROUNDS {
        for (rounds, way) in rounds.iter_mut().zip(&ways) {
            rounds.add(way, CALLS).await;
            model.seen.lock().requests.clear();
        }
        floors.push(floor::measure(IN_TURN).await);
    }
    let [direct, router, local, remote] = rounds;
    let (direct, _) = direct.report("direct", &ways[0]).await;
    let (router, router_rate) = router.report(VLLM_ROUTER, &ways[1]).await;
    let (local, _) = local.report("Hansa, with a local model", &ways[2]).await;
    let (remote, remote_rate) = remote.report("Hansa, through a peer", &ways[3]).await;
    let floor = median(floors);
    println!(
        "a local call adds {:.2} times what vllm-router adds; a remote one adds {:.2} times the floor of \
         {floor:.2?}, and serves {:.2} times as many as vllm-router",
        (local - direct).div_duration_f64(router - direct),
        (remote - direct).div_duration_f64(floor),
        remote_rate / router_rate
    );
    let done = ROUNDS * (IN_TURN + CALLS) + 1;
    println!("their own memory after {done} calls: {:?}", memory("RssAnon"));
    assert_eq!(books_agree(&client, &provider).await, (done as u64 * COST, 0));
}

/// One round, of fewer calls, since it is slow.
pub(crate) async fn run_litellm() {
    let model = ModelServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let Some((_process, way)) = litellm(&model, folder.path()).await else { return };
    let mut rounds = Rounds::default();
    rounds.add(&way, IN_TURN).await;
    rounds.report(LITELLM, &way).await;
}

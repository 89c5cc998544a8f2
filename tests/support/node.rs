//! One `hansa` process in a temporary home, on loopback and with mDNS off.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{PATIENCE, merged, model::calls, released, until};

pub(crate) const HANSA: &str = env!("CARGO_BIN_EXE_hansa");
/// The gateway closes an idle connection after 10 s.
const REUSE_WITHIN: Duration = Duration::from_secs(5);

/// A port below the ephemeral range, so that it is still free when a host restarts.
pub(crate) fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(20_000..30_000).into());
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    let is_free = |port: &u16| {
        TcpListener::bind(("127.0.0.1", *port)).is_ok()
            && UdpSocket::bind(("127.0.0.1", *port)).is_ok()
    };
    ports.take(1000).find(is_free).unwrap()
}

pub(crate) fn listen_on(port: u16) -> Value {
    json!([format!("/ip4/127.0.0.1/udp/{port}/quic-v1"), format!("/ip4/127.0.0.1/tcp/{port}")])
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) port: u16,
    /// The `hansa` that it runs. Change it while the host is stopped to upgrade.
    pub(crate) program: PathBuf,
    /// A command that each of this host's commands runs under, such as `nsenter`.
    pub(crate) wrapper: Vec<String>,
    pub(crate) env: Vec<(&'static str, String)>,
    process: Option<Child>,
    contact: Value,
    http: reqwest::Client,
    folder: TempDir,
}

impl Node {
    /// Makes the home. `config` is written over a config that keeps the host on loopback.
    pub(crate) async fn new(name: &str, config: Value) -> Self {
        Self::with_program(HANSA.into(), name, config).await
    }

    pub(crate) async fn with_program(program: PathBuf, name: &str, config: Value) -> Self {
        let node = Self {
            name: name.into(),
            port: free_port(),
            program,
            wrapper: Vec::new(),
            env: Vec::new(),
            process: None,
            contact: Value::Null,
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .pool_idle_timeout(REUSE_WITHIN)
                .build()
                .unwrap(),
            folder: tempfile::tempdir().unwrap(),
        };
        node.ok(&["init", "--name", name]).await;
        let federation = json!({ "listen": listen_on(node.port), "discovery": { "mdns": false } });
        let base = json!({ "gateway": { "port": 0 }, "federation": federation });
        fs::write(node.path("hansa.json5"), merged(base, config).to_string()).unwrap();
        node
    }

    pub(crate) async fn start(name: &str, config: Value) -> Self {
        let mut node = Self::new(name, config).await;
        node.boot().await;
        node
    }

    /// Starts a host that runs the real 0.1.0. `None` means that the test must be skipped.
    pub(crate) async fn start_0_1_0(name: &str, config: Value) -> Option<Self> {
        let mut node = Self::with_program(released::program().await?, name, config).await;
        node.boot().await;
        Some(node)
    }

    pub(crate) fn home(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.home().join(file)
    }

    /// Writes a file in the home, and the folders that lead to it.
    pub(crate) fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), content).unwrap();
    }

    pub(crate) fn put_skill(&self, name: &str, head: &str) {
        self.put(
            &format!("skills/{name}/SKILL.md"),
            format!("---\n{head}\n---\nThe way of {name}.\n"),
        );
    }

    /// The results of the tools that a scripted model calls in `steps`.
    pub(crate) async fn tools(&self, steps: Value) -> String {
        self.ok(&["ask", &calls(steps)]).await
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).unwrap()
    }

    /// Starts the process, which dies with this one.
    pub(crate) async fn boot(&mut self) {
        drop(fs::remove_file(self.path("host.json")));
        let log =
            fs::File::options().create(true).append(true).open(self.path("test.log")).unwrap();
        let mut command = self.command(&["start", "--tethered"]);
        let mut process = command.stdin(Stdio::piped()).stderr(log).spawn().unwrap();
        until("the host is ready", async || {
            assert_eq!(process.try_wait().unwrap(), None, "{} did not start", self.name);
            self.path("host.json").exists()
        })
        .await;
        self.contact = serde_json::from_slice(&fs::read(self.path("host.json")).unwrap()).unwrap();
        self.process = Some(process);
    }

    /// `kill -9`.
    pub(crate) async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    /// Stops the host, runs `change` on its home, and starts it again.
    pub(crate) async fn while_stopped(
        &mut self,
        change: impl FnOnce(&Self) -> std::io::Result<()>,
    ) {
        self.stop().await;
        change(self).unwrap();
        self.boot().await;
    }

    pub(crate) async fn stop(&mut self) {
        self.ok(&["stop"]).await;
        assert!(self.process.take().unwrap().wait().await.unwrap().success());
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut words = self.wrapper.iter().map(String::as_str).chain(self.program.to_str());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).arg("--home").arg(self.home()).args(args).envs(self.env.clone());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Output {
        let output = tokio::time::timeout(PATIENCE, self.command(args).output()).await;
        output.unwrap_or_else(|_| panic!("{args:?} hung")).unwrap()
    }

    /// The standard output of a command that must succeed.
    pub(crate) async fn ok(&self, args: &[&str]) -> String {
        let output = self.run(args).await;
        assert!(output.status.success(), "{args:?} on {}: {}", self.name, text(&output.stderr));
        text(&output.stdout)
    }

    pub(crate) async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat()).await).unwrap()
    }

    /// Runs a command that must exit 1, and whose error must hold `cause`.
    pub(crate) async fn fails(&self, args: &[&str], cause: &str) {
        let output = self.run(args).await;
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{args:?}: {said}{}", text(&output.stdout));
        assert!(said.contains(cause), "{args:?} should say {cause:?}, and said: {said}");
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.contact["url"].as_str().unwrap())
    }

    pub(crate) fn token(&self) -> &str {
        self.contact["token"].as_str().unwrap()
    }

    /// A request with no key.
    pub(crate) fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url(path))
    }

    pub(crate) fn api(&self, method: Method, path: &str) -> RequestBuilder {
        self.bare(method, path).bearer_auth(self.token())
    }

    /// Makes an API key.
    pub(crate) async fn key(&self, args: &[&str]) -> String {
        self.ok(&[&["key", "create"], args].concat()).await.trim().to_owned()
    }

    /// One task through `/api`, which spares the tests that make hundreds a process for each.
    pub(crate) fn ask(&self, task: Value) -> impl Future<Output = Value> + use<> {
        let request = self.api(Method::POST, "/api/tasks").json(&task);
        async { request.send().await.unwrap().json().await.unwrap() }
    }

    /// One chat completion of `lab/m` that must succeed.
    pub(crate) fn chat(&self, messages: &[Value]) -> impl Future<Output = Value> + use<> {
        let body = json!({ "model": "lab/m", "messages": messages });
        let request = self.api(Method::POST, "/v1/chat/completions").json(&body);
        async {
            let answer: Value = request.send().await.unwrap().json().await.unwrap();
            assert!(answer["error"].is_null(), "{answer}");
            answer
        }
    }

    pub(crate) async fn invite(&self) -> String {
        self.ok(&["invite"]).await.trim().to_owned()
    }

    pub(crate) async fn join(&self, inviter: &Self) {
        self.ok(&["join", &inviter.invite().await]).await;
    }

    pub(crate) async fn peer(&self, name: &str) -> Value {
        let peers = self.json(&["peers", "--all"]).await;
        peers
            .as_array()
            .unwrap()
            .iter()
            .find(|peer| peer["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) async fn sees_online(&self, name: &str, online: bool) {
        let what = format!("{} sees {name} with online = {online}", self.name);
        until(&what, async || self.peer(name).await["online"] == online).await;
    }

    pub(crate) async fn sees(&self, name: &str, offer: &str) {
        until(&format!("{} sees {name} offer {offer}", self.name), async || {
            let peer = self.peer(name).await;
            peer["online"] == true && peer["offers"].as_array().unwrap().contains(&json!(offer))
        })
        .await;
    }

    /// Its account with a peer, from `credits`.
    pub(crate) async fn account(&self, peer: &str) -> Value {
        let credits = self.json(&["credits"]).await;
        let mut accounts = credits["accounts"].as_array().unwrap().iter();
        accounts.find(|line| line["peer"] == peer).cloned().unwrap_or_default()
    }

    /// What it has paid and received, once nothing is held and the account is in sync.
    pub(crate) async fn settled_with(&self, other: &Self) -> Option<(u64, u64)> {
        let credits = self.json(&["credits"]).await;
        let account =
            credits["accounts"].as_array()?.iter().find(|line| line["peer"] == *other.name);
        let totals = account.map_or(Some((0, 0)), |account| {
            let totals = account["paid_micro"].as_u64().zip(account["received_micro"].as_u64());
            totals.filter(|_| account["state"] == "in-sync" || account["state"] == "closed")
        });
        totals.filter(|_| credits["held_micro"] == 0)
    }

    /// A figure from `/proc/PID/status`, in bytes: `VmRSS` now, or `VmHWM` at its peak.
    pub(crate) fn memory(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("test.log")).unwrap_or_default();
            eprintln!("---- the log of {} ----\n{log}", self.name);
        }
    }
}

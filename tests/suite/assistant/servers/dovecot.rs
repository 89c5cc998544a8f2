//! Dovecot for IMAP and for SMTP with a login, both over TLS. It hands what is sent to aiosmtpd.

use std::{
    fs,
    os::unix::fs::chown,
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::process::{getegid, geteuid};
use serde_json::{Value, json};
use tokio::{net::TcpStream, process::Command};

use super::{Daemon, Folder, python, script};
use crate::{
    gateway::clients::passes,
    support::{
        has, lacks, merged,
        model::ModelServer,
        node::{Node, free_port},
        until,
    },
};

pub(crate) const PASSWORD: &str = "bl\"å\\bær pass";
const NOBODY: u32 = 65534;

pub(crate) struct Dovecot {
    daemon: Option<Daemon>,
    _relay: Daemon,
    /// IMAP with STARTTLS, IMAP with TLS from the start, and SMTP.
    pub(crate) ports: [u16; 3],
    /// Dovecot keeps no mail as root.
    owner: (u32, u32),
    delivered: AtomicU32,
    folder: Folder,
}

impl Dovecot {
    pub(crate) async fn start() -> Option<Self> {
        Self::with_login(None).await
    }

    /// With `introspection`, it takes only the tokens that this URL vouches for.
    pub(crate) async fn with_login(introspection: Option<&str>) -> Option<Self> {
        (has("dovecot") && has("openssl")).then_some(())?;
        if !passes(Command::new("dovecot").arg("--version")).await.starts_with("2.3") {
            lacks("Dovecot 2.3");
            return None;
        }
        let folder = Folder::new();
        folder.certify().await;
        let relay_port = free_port();
        let mut relay = python().await?;
        relay.args([
            "-m",
            "aiosmtpd",
            "-n",
            "-u",
            "-l",
            &format!("127.0.0.1:{relay_port}"),
            "-c",
            "aiosmtpd.handlers.Mailbox",
        ]);
        let relay =
            Daemon::start(relay.arg(folder.path("sent")), relay_port, &folder.path("relay.log"))
                .await;
        let is_root = geteuid().is_root();
        let owner @ (uid, gid) =
            if is_root { (NOBODY, NOBODY) } else { (geteuid().as_raw(), getegid().as_raw()) };
        for part in ["mail", "mail/new", "mail/cur", "mail/tmp"] {
            fs::create_dir(folder.path(part)).unwrap();
            chown(folder.path(part), Some(uid), Some(gid)).unwrap();
        }
        let at = folder.path("").display().to_string();
        let login = match introspection {
            Some(url) => {
                folder.put("oauth2", format!("introspection_mode = post\nintrospection_url = {url}\nactive_attribute = active\nactive_value = true\n"));
                format!(
                    "auth_mechanisms = xoauth2 oauthbearer\npassdb {{\n driver = oauth2\n args = {at}oauth2\n}}"
                )
            }
            None => {
                folder.put("users", format!("ana@example.org:{{PLAIN}}{PASSWORD}\n"));
                format!("passdb {{\n driver = passwd-file\n args = {at}users\n}}")
            }
        };
        let users = match is_root {
            true => String::new(),
            false => {
                let user = passes(Command::new("id").arg("-un")).await;
                let group = passes(Command::new("id").arg("-gn")).await;
                format!(
                    "default_login_user = {user}default_internal_user = {user}default_internal_group = {group}"
                )
            }
        };
        let ports @ [imap, imaps, smtp] = [(); 3].map(|()| free_port());
        let listener = |name: &str, port| format!("inet_listener {name} {{\n port = {port}\n}}");
        let config = format!(
            "base_dir = {at}run\nstate_dir = {at}state\nlog_path = {at}dovecot.log\nlisten = 127.0.0.1\n{users}
            protocols = imap submission\nssl_cert = <{at}cert.pem\nssl_key = <{at}key.pem\nauth_failure_delay = 0
            first_valid_uid = 1\nmail_location = maildir:{at}mail\nhostname = localhost
            submission_relay_host = 127.0.0.1\nsubmission_relay_port = {relay_port}\n{login}
            userdb {{\n driver = static\n args = uid={uid} gid={gid} home={at}mail\n}}
            namespace inbox {{\n inbox = yes\n mailbox Papirkurv {{\n special_use = \\Trash\n auto = create\n}}\n}}
            service anvil {{\n chroot =\n unix_listener anvil-auth-penalty {{\n mode = 0\n}}\n}}
            service imap-login {{\n chroot =\n{}\n{}\n}}\nservice submission-login {{\n chroot =\n{}\n}}\n",
            listener("imap", imap),
            listener("imaps", imaps),
            listener("submission", smtp),
        );
        folder.put("dovecot.conf", config);
        let mut dovecot =
            Self { daemon: None, _relay: relay, ports, owner, delivered: 0.into(), folder };
        dovecot.boot().await;
        Some(dovecot)
    }

    async fn boot(&mut self) {
        let mut command = Command::new("dovecot");
        command.arg("-F").arg("-c").arg(self.folder.path("dovecot.conf"));
        self.daemon = Some(
            Daemon::start(&mut command, self.ports[2], &self.folder.path("dovecot.log")).await,
        );
    }

    /// Restarts it without its index, as after a restore, so that the inbox has a new UIDVALIDITY.
    pub(crate) async fn renumber(&mut self) {
        self.daemon = None;
        for port in self.ports {
            until("it has ended", async || TcpStream::connect(("127.0.0.1", port)).await.is_err())
                .await;
        }
        let before = self.validity();
        fs::remove_dir_all(self.folder.path("run")).unwrap();
        for file in self
            .files("mail")
            .into_iter()
            .filter(|it| it.to_string_lossy().contains("mail/dovecot"))
        {
            fs::remove_file(file).unwrap();
        }
        let list = self.folder.put("mail/dovecot-uidlist", format!("3 V{} N500\n", before + 1000));
        chown(list, Some(self.owner.0), Some(self.owner.1)).unwrap();
        self.boot().await;
    }

    pub(crate) fn validity(&self) -> u32 {
        let list = fs::read_to_string(self.folder.path("mail/dovecot-uidlist")).unwrap();
        list.split_whitespace().find_map(|word| word.strip_prefix('V')?.parse().ok()).unwrap()
    }

    /// An entry of `mail`, with `more` written over it.
    pub(crate) fn account(&self, more: Value) -> Value {
        let [imap, _, smtp] = self.ports.map(|port| format!("localhost:{port}"));
        merged(
            json!({ "address": "Ana Løk <ana@example.org>", "imap": imap, "smtp": smtp, "password": PASSWORD }),
            more,
        )
    }

    /// Has a host trust its certificate, from the next start.
    pub(crate) fn vouch_to(&self, node: &mut Node) {
        node.env.push(("SSL_CERT_FILE", self.folder.path("cert.pem").display().to_string()));
    }

    /// Starts a host that trusts its certificate.
    pub(crate) async fn host(&self, config: Value) -> Node {
        let mut node = Node::new("home", config).await;
        self.vouch_to(&mut node);
        node.boot().await;
        node
    }

    /// The same, with a model and the account `home`.
    pub(crate) async fn with_account(&self, account: Value, config: Value) -> (ModelServer, Node) {
        let model = ModelServer::start().await;
        let config = merged(json!({ "mail": { "home": self.account(account) } }), config);
        let node = self.host(crate::assistant::usual(&model, config)).await;
        (model, node)
    }

    /// Puts a message in the inbox, as a delivery agent does.
    pub(crate) fn deliver(&self, message: impl AsRef<[u8]>) {
        let name =
            format!("{}.test", 1_700_000_000 + self.delivered.fetch_add(1, Ordering::Relaxed));
        let file = self.folder.put(&format!("mail/tmp/{name}"), message);
        chown(&file, Some(self.owner.0), Some(self.owner.1)).unwrap();
        fs::rename(file, self.folder.path(&format!("mail/new/{name}"))).unwrap();
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.folder.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// The files of a folder's messages. The inbox is the empty name, and the others start with a dot.
    pub(crate) fn stored(&self, folder: &str) -> Vec<PathBuf> {
        ["new", "cur"]
            .into_iter()
            .flat_map(|part| self.files(&format!("mail/{folder}/{part}")))
            .collect()
    }

    /// All that has left, as Python's `email` reads it, once there are `count`.
    pub(crate) async fn sent(&self, count: usize) -> Value {
        until("mail has been sent", async || self.files("sent/new").len() >= count).await;
        let sent: Value = serde_json::from_str(
            &script("letters.py", &["read", self.folder.path("sent/new").to_str().unwrap()])
                .await
                .unwrap(),
        )
        .unwrap();
        assert_eq!(sent.as_array().unwrap().len(), count, "{sent}");
        sent
    }

    /// The bytes that it sent in each IMAP session that has ended.
    pub(crate) fn bytes_sent(&self) -> Vec<u64> {
        let log = fs::read_to_string(self.folder.path("dovecot.log")).unwrap();
        let sessions = log.lines().filter(|line| line.contains("imap("));
        sessions
            .filter_map(|line| line.split_once(" out=")?.1.split(' ').next()?.parse().ok())
            .collect()
    }
}

/// A plain message. `headers` come first, each with its line end.
pub(crate) fn letter(headers: &str, from: &str, subject: &str, text: &str) -> String {
    let id = subject.replace(' ', "-");
    format!(
        "{headers}From: {from}\nTo: ana@example.org\nSubject: {subject}\nMessage-ID: <{id}@example.net>\nDate: Mon, 4 Jan 2027 09:00:00 +0000\n\n{text}\n"
    )
}

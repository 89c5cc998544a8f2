//! Real servers on loopback, each with a temporary folder.

pub(crate) mod dovecot;
pub(super) mod minio;
pub(super) mod ntfy;
pub(super) mod radicale;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    gateway::clients::{passes, scripts},
    support::{daemon::Daemon, tools},
};

const PACKAGES: [&str; 5] =
    ["aiosmtpd==1.4.6", "fpdf2==2.8.*", "http-ece==1.2.1", "python-docx==1.2.*", "radicale==3.9.4"];

pub(super) async fn python() -> Option<Command> {
    let mut python = Command::new(tools::python("assistant", &PACKAGES).await?.join("python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1").kill_on_drop(true);
    Some(python)
}

/// Runs a script of `tests/clients`, and returns what it prints.
pub(crate) async fn script(name: &str, args: &[&str]) -> Option<String> {
    Some(passes(python().await?.arg(scripts().join(name)).args(args)).await)
}

pub(super) fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
}

/// A server's folder. Its helpers may run as other users.
pub(super) struct Folder(TempDir);

impl Folder {
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub(super) fn put(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(file), content).unwrap();
        self.path(file)
    }

    /// Writes `cert.pem` and `key.pem` for `localhost`.
    pub(super) async fn certify(&self) {
        let words = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -keyout key.pem -out cert.pem \
                     -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:localhost";
        passes(Command::new("openssl").args(words.split_whitespace()).current_dir(&self.0)).await;
    }
}

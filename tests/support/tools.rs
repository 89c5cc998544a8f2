//! Outside clients and servers, installed on first use into the user's cache folder.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use super::{has, lacks, node::text};

/// The `bin` folder of a Python environment that holds `packages`.
pub(crate) async fn python(name: &str, packages: &[&str]) -> Option<PathBuf> {
    let install = |folder: &Path| {
        let (mut venv, mut pip) = (Command::new("python3"), Command::new(folder.join("bin/pip")));
        venv.args(["-m", "venv"]).arg(folder);
        pip.args(["install", "--quiet"]).args(packages);
        vec![venv, pip]
    };
    // Debian and Ubuntu pack this part of Python apart.
    let venv = Command::new("python3").args(["-c", "import ensurepip"]).output();
    if !venv.is_ok_and(|it| it.status.success()) {
        lacks("python3 with venv");
        return None;
    }
    Some(installed(name, packages, install).await.join("bin"))
}

/// The folder of the programs of npm `packages`, which are separated by spaces.
pub(crate) async fn npm(name: &str, packages: &str) -> Option<PathBuf> {
    let install = |folder: &Path| {
        let mut npm = Command::new("npm");
        npm.args(["install", "--silent", "--prefix"]).arg(folder).args(packages.split(' '));
        vec![npm]
    };
    has("npm").then_some(())?;
    Some(installed(name, &[packages], install).await.join("node_modules/.bin"))
}

/// Runs `install` unless the folder already holds exactly these packages.
async fn installed(
    name: &str,
    packages: &[&str],
    install: impl FnOnce(&Path) -> Vec<Command>,
) -> PathBuf {
    let commands = install(&cache().join(name));
    cached(name, packages.join("\n"), |_| commands.into_iter().for_each(run)).await
}

pub(super) fn cache() -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("hansa")
}

pub(super) fn run(mut command: Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", text(&output.stderr));
}

/// A folder of the cache, which `fill` makes afresh unless it already holds what is `wanted`.
pub(super) async fn cached(
    name: &str,
    wanted: String,
    fill: impl FnOnce(&Path) + Send + 'static,
) -> PathBuf {
    let folder = cache().join(name);
    let installing = move || {
        fs::create_dir_all(cache()).unwrap();
        let lock = File::create(folder.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        if fs::read_to_string(folder.join("installed")).ok().as_ref() != Some(&wanted) {
            drop(fs::remove_dir_all(&folder));
            fill(&folder);
            fs::write(folder.join("installed"), wanted).unwrap();
        }
        folder
    };
    tokio::task::spawn_blocking(installing).await.unwrap()
}

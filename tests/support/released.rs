//! The real 0.1.0 program, built from this repository's history on first use.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    has, lacks,
    node::HANSA,
    tools::{cache, cached, run},
};

const COMMIT: &str = "2d0f884e9bf6843a1e6f947a92467c0148e2ae7c";
const FOLDER: &str = "hansa-0.1.0";

pub(crate) async fn program() -> Option<PathBuf> {
    if !cache().join(FOLDER).join("installed").exists() {
        has("git").then_some(())?;
        if !git(&["cat-file", "-e", COMMIT]).output().unwrap().status.success() {
            lacks(&format!("commit {COMMIT:.7}, which is 0.1.0; run `git fetch --unshallow`"));
            return None;
        }
    }
    Some(cached(FOLDER, COMMIT.into(), build).await.join("hansa"))
}

fn git(args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.current_dir(env!("CARGO_MANIFEST_DIR")).args(args);
    git
}

/// The source stays, since a debug build reads its console from there.
fn build(folder: &Path) {
    let [archive, source, target] = ["source.tar", "source", "target"].map(|it| folder.join(it));
    fs::create_dir_all(&source).unwrap();
    run(git(&["archive", "--output", archive.to_str().unwrap(), COMMIT]));
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(&archive).current_dir(&source);
    run(tar);
    copy_dependencies(&target.join("debug"));

    let mut cargo = Command::new(env!("CARGO"));
    // Naming a test, the smallest, gives each dependency the features that it was built with here.
    cargo.args(["build", "--locked", "--workspace", "--bin", "hansa", "--test", "database"]);
    cargo.arg("--target-dir").arg(&target).current_dir(&source).env("CARGO_INCREMENTAL", "0");
    // Cargo sets these for a test, and a build script that sees them change runs again.
    for (name, _) in std::env::vars_os() {
        let starts = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if starts.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            cargo.env_remove(name);
        }
    }
    run(cargo);
    fs::rename(target.join("debug/hansa"), folder.join("hansa")).unwrap();
    fs::remove_dir_all(target).unwrap();
    fs::remove_file(archive).unwrap();
}

/// Copies what this build has compiled of other people's crates, so that cargo compiles only those
/// that differ. A build in the same folder would replace the program under test.
fn copy_dependencies(to: &Path) {
    let built = Path::new(HANSA).parent().unwrap();
    let Ok(lock) = File::open(built.join(".cargo-lock")) else { return };
    // Cargo holds this while it compiles, and not while it runs tests.
    lock.lock_shared().unwrap();
    for part in [".fingerprint", "build", "deps"] {
        let Ok(entries) = fs::read_dir(built.join(part)) else { continue };
        fs::create_dir_all(to.join(part)).unwrap();
        for entry in entries.map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if !["hansa", "libhansa", "suite-"].iter().any(|own| name.starts_with(own)) {
                copy(&entry.path(), &to.join(part).join(name));
            }
        }
    }
}

/// Keeps the files' times, by which cargo tells what is fresh.
fn copy(from: &Path, to: &Path) {
    let metadata = from.symlink_metadata().unwrap();
    if metadata.is_dir() {
        fs::create_dir(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else if metadata.is_file() {
        fs::copy(from, to).unwrap();
        File::open(to).unwrap().set_modified(metadata.modified().unwrap()).unwrap();
    }
}

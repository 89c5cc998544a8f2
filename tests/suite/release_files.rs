//! The scripts that pack and install a release. `true` stands in for the program, which is slow to compress.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::{
    env, fs,
    path::Path,
    process::{Command, Output},
};

use axum::{Router, extract, http::StatusCode, routing::get};

use crate::support::{
    assert_holds, has,
    node::{HANSA, text},
    serve,
};

fn script(name: &str, arguments: &[&str]) -> Output {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("release").join(name);
    // Another `hansa` comes first, as after an earlier `cargo install`.
    let path =
        format!("{}:{}", Path::new(HANSA).parent().unwrap().display(), env::var("PATH").unwrap());
    Command::new(script)
        .args(arguments)
        .env("no_proxy", "127.0.0.1")
        .env("PATH", path)
        .output()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_packed_release_is_installed_unless_its_checksum_differs() {
    if !has("dpkg-deb") || !has("curl") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [out, bin] = ["out", "my bin"].map(|name| folder.path().join(name).display().to_string());
    let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    let packed = script("pack.sh", &["/bin/true", &target, &out]);
    assert!(packed.status.success(), "{}", text(&packed.stderr));
    let sums = fs::read_to_string(format!("{out}/SHA256SUMS")).unwrap();
    let package = sums.split_whitespace().find(|name| name.ends_with(".deb")).unwrap();
    let about =
        Command::new("dpkg-deb").arg("--info").arg(format!("{out}/{package}")).output().unwrap();
    assert_holds(
        &text(&about.stdout),
        &[concat!("Version: ", env!("CARGO_PKG_VERSION")), "libc6 (>= 2."],
    );

    let served = out.clone();
    let file = async move |extract::Path(name): extract::Path<String>| {
        fs::read(format!("{served}/{name}")).map_err(|_| StatusCode::NOT_FOUND)
    };
    let url = serve(Router::new().route("/{name}", get(file))).await;
    let installed = script("install.sh", &[&url, &bin]);
    assert_holds(&text(&installed.stdout), &["installed"]);
    assert_holds(&text(&installed.stderr), &["still runs", HANSA]);

    fs::write(format!("{out}/hansa-{target}.tar.gz"), "changed").unwrap();
    assert_holds(
        &text(&script("install.sh", &[&out, &bin]).stderr),
        &["does not have the checksum"],
    );
    assert_holds(
        &text(&script("install.sh", &[&format!("{url}/none"), &bin]).stderr),
        &["SHA256SUMS cannot be had"],
    );
    assert_eq!(fs::read(format!("{bin}/hansa")).unwrap(), fs::read("/bin/true").unwrap());
    assert_eq!(fs::read_dir(bin).unwrap().count(), 1);

    fs::write(format!("{out}/hansa_0.0.1_arm64.deb"), "").unwrap();
    assert_holds(
        &text(&script("pack.sh", &["/bin/true", &target, &out]).stderr),
        &["another release"],
    );
}

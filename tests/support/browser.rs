//! Real Chromium, driven by the scripts in `tests/browser`.

use std::path::Path;

use tokio::process::Command;

use super::{
    has,
    node::{HANSA, Node},
    tools,
};

/// Python in that folder and on the first host's network, with `hansa` on its path and the home of
/// each host in `$HOME_N`.
pub(crate) async fn python(hosts: &[&Node]) -> Option<Command> {
    has("chromium").then_some(())?;
    let bin = tools::python("browser", &["playwright==1.66.1", "pytest==9.*"]).await?;
    let axe = tools::npm("axe", "axe-core@4.14.1").await?.with_file_name("axe-core/axe.min.js");
    let path = format!(
        "{}:{}",
        Path::new(HANSA).with_file_name("").display(),
        std::env::var("PATH").unwrap()
    );
    let interpreter = bin.join("python");
    let mut words = hosts[0].wrapper.iter().map(String::as_str).chain(interpreter.to_str());
    let mut python = Command::new(words.next().unwrap());
    python.args(words);
    python
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser"))
        .kill_on_drop(true);
    python.env("PATH", path).env("AXE", axe).env("PYTHONDONTWRITEBYTECODE", "1");
    python.envs(
        hosts.iter().enumerate().map(|(number, node)| (format!("HOME_{number}"), node.home())),
    );
    Some(python)
}

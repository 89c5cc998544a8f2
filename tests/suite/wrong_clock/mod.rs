//! A host whose wall clock a test can move. libfaketime cannot do that: it hangs a program whose `malloc` is jemalloc's.

use std::{fs, process::Command};

use crate::support::node::{Node, text};

/// Gives the host a clock of its own from its next start on, which is right until it is shifted.
pub(crate) fn install(node: &mut Node) {
    let library = node.path("clock.so").display().to_string();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/wrong_clock/preload.rs");
    let built =
        Command::new("rustc").args(["--edition=2024", source, "-o", &library]).output().unwrap();
    assert!(built.status.success(), "{}", text(&built.stderr));
    shift(node, 0);
    node.env.extend([
        ("LD_PRELOAD", library),
        ("CLOCK_OFFSET_FILE", node.path("clock").display().to_string()),
    ]);
}

/// Sets it that far ahead of the real one, at once.
pub(crate) fn shift(node: &Node, hours: i64) {
    node.put("clock.new", (hours * 60 * 60).to_string());
    fs::rename(node.path("clock.new"), node.path("clock")).unwrap();
}

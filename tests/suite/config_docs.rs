//! The docs list every config key, and no other.
//!
//! A key counts as listed when it is in the first column of a table headed `key`, or ``key under
//! `PREFIX` ``, in `config.md` or a page that it links to.

use std::{collections::BTreeSet, fs, iter::successors, path::Path};

/// What is under `channels` beside the chat services.
const NOT_SERVICES: [&str; 3] = ["defaults", "cli", "web"];

#[test]
fn the_docs_list_every_config_key_and_no_other() {
    let home = hansa_config::Home::new("unused", hansa_cli::EXTENSIONS).unwrap();
    let declared = home.config_keys();
    let listed: Vec<_> = pages().iter().flat_map(|page| listed_keys(page)).collect();

    let is_listed = |key: &&String| listed.iter().any(|name| names(name, key));
    let missing: Vec<_> = declared.iter().filter(|key| !is_listed(key)).collect();
    assert!(missing.is_empty(), "no table in the docs lists {missing:#?}");

    // A row may also name a whole section.
    let known: BTreeSet<_> = declared
        .iter()
        .flat_map(|key| successors(Some(key.as_str()), |key| Some(key.rsplit_once('.')?.0)))
        .collect();
    let is_known = |name: &&String| known.iter().any(|key| names(name, key));
    let unknown: Vec<_> = listed.iter().filter(|name| !is_known(name)).collect();
    assert!(unknown.is_empty(), "the docs list keys that do not exist: {unknown:#?}");
}

/// `config.md`, and the pages that it links to.
fn pages() -> Vec<String> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let read = |file: &str| fs::read_to_string(docs.join(file)).unwrap();
    let config = read("config.md");
    let links = config.split("](").skip(1).filter_map(|link| link.split(['#', ')']).next());
    let files: BTreeSet<_> = links.filter(|file| file.ends_with(".md")).collect();
    files.into_iter().chain(["config.md"]).map(read).collect()
}

/// The whole path of each key in a page's tables. `.b` after `x.a` stands for `x.b`.
fn listed_keys(page: &str) -> Vec<String> {
    let mut keys = Vec::new();
    for table in page.split("\n\n").filter(|block| block.starts_with("| key")) {
        let mut cells = table.lines().filter_map(|row| row.split('|').nth(1));
        let prefix = match cells.next().unwrap().trim() {
            "key" => String::new(),
            heading => match heading.strip_prefix("key under ") {
                Some(section) => format!("{}.", section.trim_matches('`')),
                None => continue,
            },
        };
        let mut last = String::new();
        for code in cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
            last = match last.rsplit_once('.') {
                Some((section, _)) if code.starts_with('.') => format!("{section}{code}"),
                _ => format!("{prefix}{code}"),
            };
            keys.push(last.clone());
        }
    }
    keys
}

/// Whether `name` in the docs stands for `key`. A part in capitals is one that the user chooses.
fn names(name: &str, key: &str) -> bool {
    let fits = |part: &str, declared: &str| match part {
        "SERVICE" => !NOT_SERVICES.contains(&declared),
        _ if part == part.to_uppercase() => declared == "*",
        _ => part == declared,
    };
    name.split('.').count() == key.split('.').count()
        && name.split('.').zip(key.split('.')).all(|(part, declared)| fits(part, declared))
}

//! The top-level modules of a crate import each other one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// These still have a circle, most of them through the types of their root.
const UNCHECKED: [&str; 5] = ["discovery", "federation", "ledger", "protocol", "store"];
/// Stands for whatever `lib.rs` defines itself. It depends on every module.
const ROOT: &str = "lib";

/// What each module imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the comment, string or character literal that `code` starts with, if any.
fn literal_length(code: &str) -> Option<usize> {
    let until = |from: usize, end: &str| Some(from + code.get(from..)?.find(end)? + end.len());
    let raw = code.strip_prefix("br").or(code.strip_prefix('r'));
    if let Some(raw) = raw.filter(|raw| raw.trim_start_matches('#').starts_with('"')) {
        let hashes = raw.find('"')?;
        return until(code.find('"')? + 1, &format!("\"{}", "#".repeat(hashes)));
    }
    match code.chars().take(3).collect::<Vec<_>>()[..] {
        ['/', '/', ..] => until(2, "\n"),
        ['/', '*', ..] => until(2, "*/"),
        ['\'', '\\', _] => until(3, "'"),
        ['\'', c, '\''] => Some(2 + c.len_utf8()),
        ['"', ..] => {
            let mut is_escaped = false;
            let end = code.char_indices().skip(1).find(|(_, c)| {
                let is_end = *c == '"' && !is_escaped;
                is_escaped = *c == '\\' && !is_escaped;
                is_end
            });
            end.map(|(at, _)| at + 1)
        }
        _ => None,
    }
}

/// Words, `::` and single marks, without comments and literals.
fn tokens(mut code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = code.chars().next() {
        let literal = literal_length(code);
        let length = literal.unwrap_or_else(|| match first {
            _ if is_word(first) => code.find(|c| !is_word(c)).unwrap_or(code.len()),
            _ if code.starts_with("::") => 2,
            _ => first.len_utf8(),
        });
        let (token, rest) = code.split_at(length);
        tokens.extend((literal.is_none() && !first.is_whitespace()).then_some(token));
        code = rest;
    }
    tokens
}

/// Reads one path, such as `a::{b, c::d}`, and returns each of the paths that it stands for.
fn read_paths<'a>(tokens: &mut &[&'a str]) -> Vec<Vec<&'a str>> {
    match **tokens {
        ["{", ref rest @ ..] => {
            *tokens = rest;
            let mut paths = Vec::new();
            while tokens[0] != "}" {
                paths.extend(read_paths(tokens));
                *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
            }
            *tokens = &tokens[1..];
            paths
        }
        [word, "::", ref rest @ ..] => {
            *tokens = rest;
            read_paths(tokens).into_iter().map(|path| [vec![word], path].concat()).collect()
        }
        [word, "as", alias, ref rest @ ..] => {
            *tokens = rest;
            vec![vec![word, alias]]
        }
        [word, ref rest @ ..] => {
            *tokens = rest;
            vec![vec![word]]
        }
        [] => Vec::new(),
    }
}

/// The names in the crate's root that a file uses. `depth` is 1 for a top-level module's file.
fn names_used(code: &str, depth: usize) -> Vec<&str> {
    let tokens = tokens(code);
    let mut rest = tokens.as_slice();
    let mut names = Vec::new();
    // For each open brace, whether it opens a module.
    let mut braces = Vec::new();
    while !rest.is_empty() {
        match rest {
            ["crate" | "super", "::", ..] => {
                let depth = depth + braces.iter().filter(|is_module| **is_module).count();
                for path in read_paths(&mut rest) {
                    let ups = path.iter().take_while(|word| **word == "super").count();
                    let start = if path[0] == "crate" { 1 } else { ups };
                    names.extend(path.get(start).filter(|_| path[0] == "crate" || ups == depth));
                }
                continue;
            }
            ["mod", _, "{", ..] => {
                braces.push(true);
                rest = &rest[2..];
            }
            ["{", ..] => braces.push(false),
            ["}", ..] => _ = braces.pop(),
            _ => {}
        }
        rest = &rest[1..];
    }
    names
}

/// The names that `lib.rs` brings in with `use`, each with the module or crate that it is from.
fn imported_by_root(code: &str) -> BTreeMap<&str, &str> {
    let tokens = tokens(code);
    let uses = (0..tokens.len()).filter(|at| tokens[*at] == "use");
    let paths = uses.flat_map(|at| read_paths(&mut &tokens[at + 1..]));
    let origin = |path: &[_]| usize::from(matches!(path, ["crate" | "self", _, ..]));
    paths.map(|path| (path[path.len() - 1], path[origin(&path)])).collect()
}

/// What `use module::*` brings in.
fn public_names(code: &str) -> Vec<String> {
    let name = |words: &[&str]| match words {
        ["pub", "const" | "enum" | "fn" | "struct" | "trait" | "type", name] => {
            Some((*name).to_owned())
        }
        _ => None,
    };
    tokens(code).windows(3).filter_map(name).collect()
}

fn graph(source: &Path) -> Graph {
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let origins = imported_by_root(&root);
    let mut used = Graph::new();
    let mut declared = BTreeMap::new();
    for file in rust_files(source) {
        let path = file.strip_prefix(source).unwrap().with_extension("");
        let parts: Vec<_> = path.to_str().unwrap().split('/').filter(|it| *it != "mod").collect();
        let code = fs::read_to_string(&file).unwrap();
        let names = names_used(&code, parts.len()).into_iter().map(Into::into);
        used.entry(parts[0].into()).or_default().extend(names);
        if root.contains(&format!("use {}::*;", parts[0])) {
            declared
                .extend(public_names(&code).into_iter().map(|name| (name, parts[0].to_owned())));
        }
    }
    let module_of = |name: &String| match origins.get(name.as_str()) {
        _ if used.contains_key(name) => Some(name.clone()),
        Some(origin) => used.contains_key(*origin).then(|| origin.to_string()),
        None => declared.get(name).cloned().or(Some(ROOT.into())),
    };
    let imports = used.iter().map(|(module, names)| {
        let mut imports: BTreeSet<_> = match module.as_str() {
            ROOT => used.keys().cloned().collect(),
            _ => names.iter().filter_map(module_of).collect(),
        };
        imports.remove(module);
        (module.clone(), imports)
    });
    imports.collect()
}

/// The shortest way from `start` back to itself.
fn circle_through<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(way) = ways.pop_front() {
        for next in graph[*way.last()?].iter().filter(|next| seen.insert(*next)) {
            let longer = [way.as_slice(), &[next.as_str()]].concat();
            if next == start {
                return Some(longer);
            }
            ways.push_back(longer);
        }
    }
    None
}

fn circles(source: &Path) -> Vec<String> {
    let graph = graph(source);
    let found = graph.keys().filter_map(|module| circle_through(&graph, module));
    found.map(|circle| circle.join(" -> ")).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let folders = ["", "node"].into_iter().flat_map(|it| fs::read_dir(in_project(it)).unwrap());
    let checked = folders
        .map(Result::unwrap)
        .filter(|it| !UNCHECKED.iter().any(|name| it.file_name() == *name));
    let sources = checked.map(|folder| folder.path().join("src"));
    let found = sources.filter(|source| source.join("lib.rs").exists()).flat_map(|source| {
        circles(&source).into_iter().map(move |circle| format!("{}: {circle}", source.display()))
    });
    let found: Vec<_> = found.collect();
    assert!(found.is_empty(), "these imports go in a circle:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_path_is_written() {
    let check = |file: &str, code: &str| {
        let source = tempfile::tempdir().unwrap();
        fs::create_dir(source.path().join("b")).unwrap();
        let root = "mod a; mod b; pub use a::{Thing as Alias}; struct Own;";
        for (file, code) in [("lib.rs", root), ("a.rs", "use crate::b;"), (file, code)] {
            fs::write(source.path().join(file), code).unwrap();
        }
        circles(source.path()).into_iter().find(|circle| circle.starts_with('b'))
    };
    for (file, code) in [
        ("b.rs", "use crate::{b::{self, X}, a::Thing};"),
        ("b.rs", "fn f<'a>() { g('\"', \"\\\"//\"); super::a::f::<u8>() }"),
        ("b.rs", "use crate::Alias;"),
        ("b/mod.rs", "use super::a as other;"),
        ("b/inner.rs", "use super::super::a;"),
        ("b.rs", "mod inner { fn f() {} } use super::a;"),
    ] {
        assert_eq!(check(file, code).as_deref(), Some("b -> a -> b"), "{code}");
    }
    assert_eq!(check("b.rs", "use crate::Own;").as_deref(), Some("b -> lib -> b"));
    for (file, code) in [
        ("b.rs", "// crate::a\nconst A: &str = r#\"\" crate::a\"#;"),
        ("b.rs", "mod tests { use super::*; }"),
        ("b/inner.rs", "use super::a;"),
    ] {
        assert_eq!(check(file, code), None, "{code}");
    }
}

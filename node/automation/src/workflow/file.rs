//! A workflow's file as it is written, with the line of each value.

use std::{fs::File, io::Read, path::Path};

use hansa_api::{Error, Problem, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::{RenderOptions, SnippetMode, Spanned, UserMessageFormatter};

const MAX_BYTES: usize = 256 << 10;

pub(super) type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Written {
    pub(super) name: Option<Text>,
    /// An input without a value must be given one.
    pub(super) inputs: Option<Map<String, Value>>,
    #[serde(alias = "max_credits", alias = "max-credits")]
    pub(super) max_credits: Option<Text>,
    pub(super) steps: Spanned<Vec<WrittenStep>>,
    pub(super) result: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenStep {
    pub(super) id: Text,
    pub(super) prompt: Option<Text>,
    pub(super) approve: Option<Text>,
    pub(super) agent: Option<String>,
    pub(super) model: Option<String>,
    pub(super) skill: Option<String>,
    pub(super) peer: Option<String>,
    pub(super) needs: Option<Vec<Text>>,
    #[serde(rename = "if")]
    pub(super) condition: Option<Text>,
    pub(super) each: Option<Text>,
    pub(super) retries: Option<Text>,
    pub(super) timeout: Option<Text>,
}

pub(super) fn line_of<T>(value: &Spanned<T>) -> usize {
    value.defined.line().try_into().unwrap_or(0)
}

pub(super) fn parse(source: &str) -> Result<Written, Problem> {
    if source.len() > MAX_BYTES {
        return Err(Problem::new("", too_large()));
    }
    let source = source.trim_start_matches('\u{feff}');
    // `no` is a word, and aliases must not make a small file a large one.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_nodes: 20_000, max_total_scalar_bytes: 4 * MAX_BYTES },
    };
    let written = serde_saphyr::from_str_with_options(source, options).map_err(|error| {
        let mut plain = RenderOptions::new(&UserMessageFormatter);
        plain.snippets = SnippetMode::Off;
        let said = error.render_with_options(plain);
        let mut message = match said.split(" at line ").next().unwrap_or_default() {
            "expected sequence start" => "expected a list, such as [a, b]".into(),
            "expected mapping start" => "expected `key: value`, with a plain space".into(),
            "unexpected end of file" => "the file has no steps".into(),
            other => format!("{other:.400}"),
        };
        let line = error.location().and_then(|at| usize::try_from(at.line()).ok());
        let text = line.and_then(|line| source.lines().nth(line.checked_sub(1)?));
        if text.is_some_and(|text| text.contains(": {{")) {
            message += "; put quotes around a value that starts with {{";
        }
        Problem { line, ..Problem::new("", message) }
    })?;
    check_hashes(&written, source).map(|()| written)
}

/// YAML takes the end of `prompt: Read report #42` for a comment.
fn check_hashes(written: &Written, source: &str) -> Result<(), Problem> {
    let lines: Vec<_> = source.lines().collect();
    let is_cut = |text: &&Text| {
        let line = line_of(text).checked_sub(1).and_then(|at| lines.get(at));
        let after = line.and_then(|line| line.split_once(&format!("{} #", text.value)));
        after.is_some_and(|(_, rest)| rest.starts_with(char::is_alphanumeric))
    };
    let mut texts =
        written.steps.value.iter().flat_map(|step| step.prompt.iter().chain(&step.approve));
    let why = "the # would start a comment; put the text in quotes, or a space after the #";
    texts.find(is_cut).map_or(Ok(()), |text| Err(Problem::on_line(line_of(text), why)))
}

pub(crate) fn read_file(path: &Path) -> Result<String> {
    let bad = |why: &dyn std::fmt::Display| Error::invalid(format!("{}: {why}", path.display()));
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return Err(bad(&"there is no such file"));
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|f| f.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| bad(&error))? > MAX_BYTES {
        return Err(bad(&too_large()));
    }
    String::from_utf8(bytes).map_err(|_| bad(&"it is not UTF-8 text; save it as UTF-8"))
}

fn too_large() -> String {
    format!("a workflow may hold {} KiB", MAX_BYTES >> 10)
}

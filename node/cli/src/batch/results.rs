//! A batch's results, in the order of its file.

use std::io::{BufWriter, Write};

use anyhow::Result;
use hansa_api::RowReport;

use crate::{client::Client, export, term};

const COLUMNS: [&str; 13] = [
    "line",
    "custom_id",
    "prompt",
    "text",
    "status",
    "ran_on",
    "model",
    "input_tokens",
    "output_tokens",
    "cost_fc",
    "task_id",
    "error",
    "truncated",
];

/// Returns the first row's error, with its line.
pub(super) async fn write(
    client: &Client,
    batch: &str,
    out: impl Write,
    is_csv: bool,
) -> Result<Option<String>> {
    let mut out = BufWriter::new(out);
    let mut after = 0;
    let mut first_error = None;
    if is_csv {
        // Without this mark, Excel does not read the file as UTF-8.
        out.write_all("\u{feff}".as_bytes())?;
        out.write_all(&export::record(COLUMNS.map(String::from))?)?;
    }
    loop {
        let page: Vec<RowReport> =
            client.query(&["batches", batch, "rows"], &[("after", after)]).await?;
        let Some(last) = page.last() else { break };
        after = last.row;
        for row in page {
            let error = || row.error.as_ref().map(|why| format!("line {}: {why}", row.line));
            first_error = first_error.or_else(error);
            match is_csv {
                true => out.write_all(&export::record(cells(row))?)?,
                false => writeln!(out, "{}", term::safe_json(&serde_json::to_string(&row)?))?,
            }
        }
    }
    out.flush()?;
    Ok(first_error)
}

fn cells(row: RowReport) -> [String; 13] {
    let text = |words: Option<String>| export::no_formula(&words.unwrap_or_default());
    [
        row.line.to_string(),
        text(row.custom_id),
        text(Some(row.prompt)),
        text(Some(row.text)),
        term::word(row.status),
        text(row.ran_on),
        text(row.model),
        row.usage.input_tokens.to_string(),
        row.usage.output_tokens.to_string(),
        row.cost_micro.decimal(),
        row.task_id.map(|task| task.to_string()).unwrap_or_default(),
        text(row.error),
        row.truncated.to_string(),
    ]
}

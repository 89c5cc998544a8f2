//! A batch's file, read one row at a time.

use std::fs::File;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use hansa_api::BatchRow;
use serde_json::{Map, Value, json};

use super::{
    lines::Lines,
    options::{Batch, BatchFormat},
    table::{Table, is_named},
};

pub(super) type Rows<'a> = Box<dyn Iterator<Item = Result<BatchRow>> + 'a>;

pub(super) fn rows(args: &Batch) -> Result<Rows<'_>> {
    let lines = Lines::new(File::open(&args.file)?);
    let ending = args.file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let format = args.format.unwrap_or(match ending.as_str() {
        "jsonl" | "ndjson" | "json" => BatchFormat::Jsonl,
        "csv" | "tsv" => BatchFormat::Csv,
        _ => BatchFormat::Lines,
    });
    let column = args.column.as_deref();
    ensure!(
        column.is_none() || format != BatchFormat::Lines,
        "--column is for CSV and JSON Lines; say which with --format"
    );
    if format == BatchFormat::Csv {
        let rows = Table::open(lines, column, if ending == "tsv" { b'\t' } else { b',' })?;
        return Ok(Box::new(rows.map(|row| {
            let (line, id, prompt) = row?;
            finish(args, line, id, chat(&prompt))
        })));
    }
    let filled = lines.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty()));
    Ok(Box::new(filled.enumerate().map(move |(place, line)| {
        let (line, text) = line?;
        let read = match format {
            BatchFormat::Jsonl => from_json(&text, column),
            // Sent as it is, each line would be paid for and answered as nonsense.
            _ if place == 0
                && args.format.is_none()
                && from_json(&text, None).is_ok()
                && text.trim_start().starts_with('{') =>
            {
                Err(anyhow!("this looks like JSON Lines; pass --format jsonl, or --format lines"))
            }
            _ => Ok((None, chat(&text))),
        };
        let (id, request) = read.with_context(|| format!("line {line}"))?;
        finish(args, line, id, request)
    })))
}

fn chat(prompt: &str) -> Map<String, Value> {
    Map::from_iter([("messages".into(), json!([{ "role": "user", "content": prompt.trim() }]))])
}

/// A row's id and its request.
fn from_json(text: &str, column: Option<&str>) -> Result<(Option<String>, Map<String, Value>)> {
    let value = serde_json::from_str(text).map_err(|error| {
        let why = error.to_string();
        let why = why.split(" at line ").next().unwrap_or_default().to_owned();
        anyhow!("{why} at column {}; JSON Lines has one whole object on each line", error.column())
    })?;
    let mut fields = match value {
        Value::String(prompt) if !prompt.trim().is_empty() => return Ok((None, chat(&prompt))),
        Value::Object(fields) => fields,
        _ => bail!("expected an object or a prompt in quotes, one on each line"),
    };
    let mut take = |wanted: &str| {
        let name = fields.keys().find(|name| is_named(name, wanted)).cloned();
        fields.shift_remove(&name?).filter(|value| !value.is_null())
    };
    let prompt = take(column.unwrap_or("prompt"));
    let id = take("custom_id").or_else(|| take("id"));
    let id = id.map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into));
    let url = take("url");
    let body = take("body");
    let messages = take("messages");
    let mut request = match (prompt, body, messages) {
        (Some(Value::String(prompt)), ..) if !prompt.trim().is_empty() => chat(&prompt),
        (Some(_), ..) => bail!("its prompt is empty, or is not text"),
        (None, ..) if column.is_some() => bail!("it has no {}", column.unwrap_or_default()),
        (None, Some(Value::Object(body)), _) => {
            let url = url.as_ref().and_then(Value::as_str).unwrap_or("/v1/chat/completions");
            ensure!(
                url.trim() == "/v1/chat/completions",
                "its url is {url:.80}; a batch takes only /v1/chat/completions"
            );
            return Ok((id, body));
        }
        (None, _, Some(messages)) => Map::from_iter([("messages".into(), messages)]),
        _ => bail!("it has no prompt, messages or body; name the prompt's field with --column"),
    };
    // Other fields are the user's own data, such as an expected answer.
    for setting in ["model", "max_tokens", "temperature"] {
        request.extend(take(setting).map(|value| (setting.into(), value)));
    }
    if let Some(system) = take("system") {
        instruct(&mut request, system);
    }
    Ok((id, request))
}

fn instruct(request: &mut Map<String, Value>, system: Value) {
    if let Some(Value::Array(messages)) = request.get_mut("messages") {
        messages.insert(0, json!({ "role": "system", "content": system }));
    }
}

fn finish(
    args: &Batch,
    line: u32,
    id: Option<String>,
    mut request: Map<String, Value>,
) -> Result<BatchRow> {
    args.system.iter().for_each(|system| instruct(&mut request, system.as_str().into()));
    request.extend(args.model.iter().map(|model| ("model".into(), model.as_str().into())));
    if let Some(most) = args.max_tokens {
        request.shift_remove("max_completion_tokens");
        request.insert("max_tokens".into(), most.into());
    }
    Ok(BatchRow::new(line, id, request))
}

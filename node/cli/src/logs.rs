//! `logs`: the newest lines of the running host's log.

use std::pin::pin;

use anyhow::Result;
use clap::Args;
use futures::TryStreamExt;
use hansa_gateway::LogLine;
use reqwest::Method;

use crate::{client, context::Context, term};

const TASK_ID_DIGITS: usize = 24;
/// Messages such as "`hansa tasks show 1a2b3c4d` has all of it" give only so many.
const SHORT_ID_DIGITS: usize = 8;

#[derive(Args)]
pub(crate) struct Logs {
    /// Go on printing new lines until the host stops; with --json, one object on each line
    #[arg(long, short)]
    follow: bool,
    /// Only the lines that name this task: its id, or a prefix
    #[arg(long, value_name = "ID", value_parser = parse_prefix)]
    task: Option<String>,
}

impl Logs {
    fn wants(&self, line: &LogLine) -> bool {
        self.task.as_ref().is_none_or(|prefix| names_task(&line.text, prefix))
    }
}

pub(crate) async fn run(cx: &Context, logs: Logs) -> Result<()> {
    if logs.follow {
        return follow(cx, &logs).await;
    }
    let mut lines: Vec<LogLine> = cx.client()?.query(&["logs"], &[("limit", u32::MAX)]).await?;
    lines.reverse();
    if let Some(oldest) = lines.first() {
        tell_of_gap(0, oldest);
    }
    lines.retain(|line| logs.wants(line));
    if lines.is_empty() {
        term::hint(if logs.task.is_some() {
            "no line names that task"
        } else {
            "the log is empty"
        });
    }
    cx.report(&lines, |lines| lines.iter().map(show).collect::<Vec<_>>().join("\n"))
}

/// The host pushes each line. The filter is applied here, so that a gap shows in the numbers.
async fn follow(cx: &Context, logs: &Logs) -> Result<()> {
    let request = cx.client()?.request(Method::GET, &["logs", "follow"])?;
    let mut lines = pin!(client::events::<LogLine>(request).await?);
    let mut last_seq = 0;
    while let Some(line) = lines.try_next().await? {
        tell_of_gap(last_seq, &line);
        last_seq = line.seq;
        if !logs.wants(&line) {
            continue;
        }
        let text =
            if cx.json { term::safe_json(&serde_json::to_string(&line)?) } else { show(&line) };
        term::print(&text)?;
    }
    term::hint("the host has stopped");
    Ok(())
}

fn tell_of_gap(last_seq: u64, next: &LogLine) {
    let missed = next.seq.saturating_sub(last_seq).saturating_sub(1);
    if missed > 0 && last_seq == 0 {
        term::hint(&format!("the host no longer keeps the {missed} lines before these"));
    } else if missed > 0 {
        term::warn(&format!("{missed} lines were missed: they came faster than they were read"));
    }
}

/// On one line, so that no text can pass for another entry.
fn show(line: &LogLine) -> String {
    let level = line.level.to_uppercase();
    term::one_line(&format!("{}  {level:5}  {}", term::time(line.at), line.text))
}

/// The id is not looked up, because the log may name a task that could not be stored.
fn parse_prefix(typed: &str) -> Result<String, &'static str> {
    let prefix = typed.trim().to_lowercase();
    let is_prefix = (1..=TASK_ID_DIGITS).contains(&prefix.len()) && is_hex(&prefix);
    is_prefix.then_some(prefix).ok_or("write a task's id or its start; see `hansa tasks list`")
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `text` holds a whole id with that prefix, or the short form of one.
fn names_task(text: &str, prefix: &str) -> bool {
    let mut previous = "";
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).any(|word| {
        // Eight digits are an id only where one is expected.
        let expects_id = matches!(std::mem::replace(&mut previous, word), "task" | "show" | "wait");
        let is_id = word.len() == TASK_ID_DIGITS || (word.len() == SHORT_ID_DIGITS && expects_id);
        is_id && is_hex(word) && (word.starts_with(prefix) || prefix.starts_with(word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_named_by_its_id_or_its_short_form_and_not_by_other_numbers() {
        let id = hansa_protocol::TaskId([0x12; 12]).to_string();
        for prefix in ["1", "12121212", &id] {
            assert!(names_task(&format!("it failed task={id} error=x"), prefix));
            assert!(names_task("`hansa tasks show 12121212` has all of it", prefix));
            assert!(!names_task("sent bytes=12121212", prefix));
            assert!(!names_task(&format!("peer={}", "12".repeat(32)), prefix));
            assert!(!names_task(&format!("task=34{}", "12".repeat(11)), prefix));
        }
    }
}

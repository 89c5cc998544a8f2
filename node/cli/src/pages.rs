//! `--limit` and `--before`, which page every list that grows.

use anyhow::Result;
use clap::Args;
use hansa_api::{Cursor, Page};
use serde::Serialize;

use crate::{context::Context, term};

#[derive(Args, Serialize)]
pub(crate) struct WhichPage {
    /// The most to list
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Go on where a page ended; each page gives the command for the next
    #[arg(long, value_name = "CURSOR")]
    before: Option<Cursor>,
}

// For a list that comes whole unless it is given a limit.
#[derive(Args, Default, Serialize)]
pub(crate) struct PageOrAll {
    /// Only so many of the newest [default: all]
    #[arg(long)]
    limit: Option<u32>,
    /// Go on where a page ended; each page gives the command for the next
    #[arg(long, value_name = "CURSOR")]
    before: Option<Cursor>,
}

/// Prints a page as [`Context::report`] does, and then the command for the next.
pub(crate) fn report<T: Serialize>(
    cx: &Context,
    page: &Page<T>,
    human: impl FnOnce(&[T]) -> String,
) -> Result<()> {
    cx.report(&page.rows, |rows| human(rows))?;
    hint_next(page.next);
    Ok(())
}

pub(crate) fn hint_next(next: Option<Cursor>) {
    let Some(next) = next else { return };
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let words = with_cursor(typed, next);
    if let Ok(command) = shlex::try_join(words.iter().map(String::as_str)) {
        term::hint(&format!("older: hansa {command}"));
    }
}

/// The words that were typed, with `next` in place of any cursor.
fn with_cursor(mut typed: impl Iterator<Item = String>, next: Cursor) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(word) = typed.next().filter(|word| word != "--") {
        if word == "--before" {
            typed.next();
        } else if !word.starts_with("--before=") {
            words.push(word);
        }
    }
    words.extend(["--before".into(), next.to_string()]);
    // What followed `--` is no flag, whatever it looks like.
    let rest: Vec<_> = typed.collect();
    words.extend((!rest.is_empty()).then(|| "--".into()));
    words.extend(rest);
    words
}

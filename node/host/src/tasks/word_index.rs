//! The table that finds tasks by their words. It holds which tasks have a word, and no text.

use std::collections::BTreeSet;

use hansa_agent::terms;
use hansa_api::Words;
use hansa_protocol::{TaskReport, TaskStatus};
use hansa_store::{Schema, StoreError};
use rusqlite::{Connection, OptionalExtension};

pub(super) const SCHEMA: Schema = Schema {
    name: "task_words",
    steps: &["
        -- A word of a prompt or an answer stands bare, a word of a name after `:`, and the status after `::`.
        CREATE VIRTUAL TABLE task_words USING fts5 (
            words, content = '', contentless_delete = 1, detail = none, tokenize = \"ascii tokenchars ':'\"
        );
        -- The tasks that could still change when they were indexed.
        CREATE TABLE task_words_unfinished (row INTEGER PRIMARY KEY) STRICT;
        CREATE TRIGGER task_deleted AFTER DELETE ON tasks BEGIN
            DELETE FROM task_words WHERE rowid = OLD.rowid;
            DELETE FROM task_words_unfinished WHERE row = OLD.rowid;
        END;
    "],
};

/// A shorter word finds only itself, since it starts too many others.
const SHORTEST_PREFIX: usize = 3;
/// Stands for a search of signs alone, which the index does not hold.
const NO_WORD: &str = "\"::\"";
const ROWS_OF_A_TABLE: i64 = 1 << 60;

/// The table that a task is kept in.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// The log of this host's tasks.
    Own,
    /// The ledger's deals.
    Served,
}

impl Origin {
    /// Added to a row of that table, it gives the task's row in the index.
    fn offset(self) -> i64 {
        match self {
            Self::Own => 0,
            Self::Served => ROWS_OF_A_TABLE,
        }
    }
}

/// What the index is to hold of one task.
pub(super) struct Document {
    pub(super) row: i64,
    pub(super) is_running: bool,
    /// Whether it is to be indexed again: it runs, or one of its orders is open.
    may_change: bool,
    words: String,
}

impl Document {
    pub(super) fn of(row: i64, task: &TaskReport, has_open_order: bool) -> Self {
        let TaskReport { prompt, text, error, model, ran_on, client, key, .. } = task;
        let texts = [prompt, text].into_iter().chain(error);
        let mut words: BTreeSet<_> = texts.flat_map(|text| words_of(text)).collect();
        let id = task.task_id.to_string();
        let asker =
            task.grant.as_ref().filter(|_| client.is_none()).map(|it| it.principal.to_string());
        let names =
            [model, ran_on, client, key, &asker].into_iter().flatten().chain([&id, &task.agent]);
        words.extend(names.flat_map(|name| words_of(name)).map(|word| format!(":{word}")));
        words.insert(status_word(task.status));
        let is_running = task.status == TaskStatus::Running;
        Self {
            row,
            is_running,
            may_change: is_running || has_open_order,
            words: Vec::from_iter(words).join(" "),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.words.len()
    }
}

/// They hold only letters and digits, so none can change the meaning of a query.
pub(super) fn words_of(text: &str) -> impl Iterator<Item = String> {
    terms(text, str::to_lowercase)
}

fn status_word(status: TaskStatus) -> String {
    format!("::{status:?}")
}

fn pattern(mark: &str, word: &str) -> String {
    let any_end = if word.chars().count() < SHORTEST_PREFIX { "" } else { "*" };
    format!("\"{mark}{word}\"{any_end}")
}

/// The query for the tasks that have all of `words` and any `status`. `None` if that is every task.
pub(super) fn query(words: &Words, status: Option<TaskStatus>) -> Option<String> {
    let anywhere = |word: String| format!("({} OR {})", pattern("", &word), pattern(":", &word));
    let status = status.map(|status| format!("\"{}\"", status_word(status)));
    let mut parts: Vec<_> = words_of(words.as_str()).map(anywhere).collect();
    if parts.is_empty() && !words.is_empty() {
        parts.push(NO_WORD.into());
    }
    parts.extend(status);
    (!parts.is_empty()).then(|| parts.join(" AND "))
}

/// The rows before `end` that `query` finds, newest first.
pub(super) fn find(
    db: &Connection,
    origin: Origin,
    query: &str,
    end: i64,
    limit: u32,
) -> Result<Vec<i64>, StoreError> {
    let sql =
        "SELECT rowid - ?2 FROM task_words WHERE task_words MATCH ?1 AND rowid > ?2 AND rowid < ?3
               ORDER BY rowid DESC LIMIT ?4";
    let params = (query, origin.offset(), origin.offset() + end.min(ROWS_OF_A_TABLE), limit);
    Ok(db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The rows of this host's tasks whose prompt or answer has `word`, oldest first.
pub(super) fn rows_saying(db: &Connection, word: &str) -> Result<Vec<i64>, StoreError> {
    let mut rows = find(db, Origin::Own, &pattern("", word), i64::MAX, u32::MAX)?;
    rows.reverse();
    Ok(rows)
}

/// Every row up to this one is in the index.
pub(super) fn last_row(db: &Connection, origin: Origin) -> Result<i64, StoreError> {
    let sql = "SELECT rowid - ?1 FROM task_words WHERE rowid > ?1 AND rowid < ?2 ORDER BY rowid DESC LIMIT 1";
    let range = (origin.offset(), origin.offset() + ROWS_OF_A_TABLE);
    Ok(db.query_row(sql, range, |row| row.get(0)).optional()?.unwrap_or(0))
}

pub(super) fn unfinished(db: &Connection, origin: Origin) -> Result<Vec<i64>, StoreError> {
    let sql = "SELECT row - ?1 FROM task_words_unfinished WHERE row > ?1 AND row < ?2";
    let range = (origin.offset(), origin.offset() + ROWS_OF_A_TABLE);
    Ok(db.prepare(sql)?.query_map(range, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(super) fn put(db: &Connection, origin: Origin, document: &Document) -> Result<(), StoreError> {
    let row = origin.offset() + document.row;
    let sql = "INSERT OR REPLACE INTO task_words (rowid, words) VALUES (?, ?)";
    db.prepare_cached(sql)?.execute((row, &document.words))?;
    let sql = match document.may_change {
        true => "INSERT OR IGNORE INTO task_words_unfinished VALUES (?)",
        false => "DELETE FROM task_words_unfinished WHERE row = ?",
    };
    Ok(db.prepare_cached(sql)?.execute([row]).map(drop)?)
}

/// Writes about a megabyte of the index anew, and returns whether more is left. Until all has been,
/// it still has the words of deleted tasks.
pub(super) fn purge_some(db: &Connection) -> Result<bool, StoreError> {
    let before = db.total_changes();
    db.execute("INSERT INTO task_words (task_words, rank) VALUES ('merge', -250)", [])?;
    // The command itself counts as one.
    Ok(db.total_changes() - before > 1)
}

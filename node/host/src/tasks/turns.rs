//! The tables of the owner's conversations. A turn's prompt and answer stay with its task.

use std::collections::BTreeSet;

use hansa_agent::{Redactor, SessionKey, attachment, history};
use hansa_api::{Addressees, Ask, Conversation, Cursor, File, Page, Paging, Turn, TurnStep, Words};
use hansa_models::Message;
use hansa_protocol::{Event, Principal, TaskId, TaskReport};
use hansa_store::{Json, Schema, StoreError};
use rusqlite::{Connection, OptionalExtension, Row};

use super::{log, word_index};

pub(super) const SCHEMA: Schema = Schema {
    name: "turns",
    steps: &["
        -- All from `addressees` on is JSON. `files` is last, so that a list does not read it.
        CREATE TABLE turns (
            id INTEGER PRIMARY KEY, task BLOB NOT NULL UNIQUE, conversation TEXT NOT NULL,
            addressees TEXT NOT NULL, file_names TEXT NOT NULL DEFAULT '[]',
            asides TEXT NOT NULL DEFAULT '[]', files TEXT NOT NULL DEFAULT '[]'
        ) STRICT;
        CREATE INDEX turns_by_conversation ON turns (conversation);
        -- `last` is the id of its newest turn. Triggers keep all but `title`.
        CREATE TABLE conversations (name TEXT PRIMARY KEY, last INTEGER NOT NULL, title TEXT) STRICT;
        CREATE INDEX conversations_by_last ON conversations (last);
        CREATE TRIGGER turn_added AFTER INSERT ON turns BEGIN
            INSERT INTO conversations VALUES (NEW.conversation, NEW.id, NULL)
            ON CONFLICT DO UPDATE SET last = NEW.id;
        END;
        CREATE TRIGGER turn_deleted AFTER DELETE ON turns BEGIN
            UPDATE conversations
            SET last = (SELECT coalesce(max(id), 0) FROM turns WHERE conversation = name)
            WHERE name = OLD.conversation;
            DELETE FROM conversations WHERE last = 0;
        END;

        INSERT INTO turns (task, conversation, addressees)
        SELECT id, session, json_object('agent', agent, 'model', named_model, 'peer', named_peer) FROM (
            SELECT rowid AS place, *, (
                SELECT agent FROM blocks INDEXED BY blocks_by_task
                WHERE task = tasks.id AND session = tasks.session AND owner = x''
            ) AS agent FROM tasks WHERE session IS NOT NULL AND key IS NULL
            AND coalesce(report ->> '$.grant.principal.kind', 'owner') = 'owner'
        ) WHERE agent IS NOT NULL ORDER BY place;
    ",
    "
        -- The task's row in `tasks`, which is how the index of words knows it.
        ALTER TABLE turns ADD COLUMN task_row INTEGER NOT NULL DEFAULT 0;
        UPDATE turns SET task_row = coalesce((SELECT rowid FROM tasks WHERE tasks.id = task), 0);
        DROP INDEX turns_by_conversation;
        CREATE INDEX turns_by_conversation ON turns (conversation, id, task_row);
    "],
};

const CONVERSATIONS: &str = "
    SELECT name, title, (SELECT count(*) FROM turns WHERE conversation = name),
        (SELECT report ->> 'prompt' FROM turns JOIN tasks ON tasks.id = task
         WHERE conversation = name ORDER BY turns.id LIMIT 1),
        task, report -> 'created_at'
    FROM conversations CROSS JOIN turns ON turns.id = last CROSS JOIN tasks ON tasks.id = task";

const TITLE_CHARS: usize = 60;

/// A task that is about to join its conversation.
pub(super) struct NewTurn {
    task: TaskId,
    conversation: String,
    to: Addressees,
    files: Vec<File>,
}

impl NewTurn {
    /// `None` unless the task is the owner's, and names its session.
    pub(super) fn of(report: &TaskReport, ask: &Ask, secrets: &Redactor) -> Option<Self> {
        report.grant.as_ref().filter(|grant| grant.principal == Principal::Owner)?;
        let Ask { session, agent, model, peer, files, .. } = ask;
        Some(Self {
            task: report.task_id,
            conversation: session.clone()?,
            to: Addressees { agent: agent.clone(), model: model.clone(), peer: peer.clone() },
            files: files.iter().map(|file| attachment::redacted(file.clone(), secrets)).collect(),
        })
    }

    pub(super) fn add(self, db: &Connection) -> Result<(), StoreError> {
        let sql = "INSERT INTO turns (task, conversation, addressees, file_names, files, task_row)
                   SELECT ?1, ?2, ?3, ?4, ?5, rowid FROM tasks WHERE id = ?1";
        let names = Vec::from_iter(self.files.iter().map(File::name));
        let row = (self.task.0, &self.conversation, Json(&self.to), Json(names), Json(&self.files));
        Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
    }
}

/// For a conversation that the owner has not named.
pub(super) fn title_of(prompt: &str) -> String {
    format!("{:.TITLE_CHARS$}", Vec::from_iter(prompt.split_whitespace()).join(" "))
}

/// What the owner has called it.
pub(super) fn given_title(db: &Connection, name: &str) -> Result<Option<String>, StoreError> {
    let mut query = db.prepare_cached("SELECT title FROM conversations WHERE name = ?")?;
    Ok(query.query_row([name], |row| row.get(0)).optional()?.flatten())
}

fn summary(row: &Row<'_>) -> rusqlite::Result<Conversation> {
    let (name, title, turns, prompt, task, Json(updated_at)): (_, Option<_>, _, String, _, _) =
        row.try_into()?;
    let title = title.unwrap_or_else(|| title_of(&prompt));
    Ok(Conversation { name, title, turns, last_task: TaskId(task), updated_at })
}

pub(super) fn conversation(
    db: &Connection,
    name: &str,
) -> Result<Option<Conversation>, StoreError> {
    let mut query = db.prepare_cached(&format!("{CONVERSATIONS} WHERE name = ?"))?;
    Ok(query.query_row([name], summary).optional()?)
}

/// The conversations that hold all the words of `find`, the last to grow first.
pub(super) fn conversations(
    db: &Connection,
    find: &Words,
    paging: Paging,
) -> Result<Page<Conversation>, StoreError> {
    let mut sought = Vec::new();
    for word in BTreeSet::from_iter(word_index::words_of(find.as_str())) {
        sought.push(Sought { rows: word_index::rows_saying(db, &word)?, word });
    }
    if sought.is_empty() && !find.is_empty() {
        // Signs alone, which only a title can be searched for.
        sought.push(Sought { word: find.as_str().into(), rows: Vec::new() });
    }
    let mut query = db
        .prepare("SELECT name, title, last FROM conversations WHERE last < ? ORDER BY last DESC")?;
    let mut all = query.query([paging.end().0])?;
    let mut found = Vec::new();
    while found.len() <= paging.limit as usize
        && let Some(row) = all.next()?
    {
        let (name, title, last): (String, _, _) = row.try_into()?;
        if holds(db, &name, title, &sought)? {
            found.extend(conversation(db, &name)?.map(|it| (Cursor::row(last), it)));
        }
    }
    Ok(paging.page(found))
}

/// A word, and the rows of the tasks that have it, in order.
struct Sought {
    word: String,
    rows: Vec<i64>,
}

fn holds(
    db: &Connection,
    name: &str,
    title: Option<String>,
    sought: &[Sought],
) -> Result<bool, StoreError> {
    let heading = format!("{name} {}", title.unwrap_or_default()).to_lowercase();
    let mut missing = Vec::from_iter(sought.iter().filter(|it| !heading.contains(&it.word)));
    if missing.iter().any(|it| it.rows.is_empty()) {
        return Ok(false);
    }
    let mut query = db.prepare_cached("SELECT task_row FROM turns WHERE conversation = ?")?;
    let mut turns = query.query([name])?;
    while !missing.is_empty()
        && let Some(turn) = turns.next()?
    {
        let row = turn.get(0)?;
        missing.retain(|it| it.rows.binary_search(&row).is_err());
    }
    Ok(missing.is_empty())
}

/// Oldest first.
pub(super) fn tasks_in(db: &Connection, name: &str) -> Result<Vec<TaskId>, StoreError> {
    let sql = "SELECT task FROM turns WHERE conversation = ? ORDER BY id";
    db.prepare_cached(sql)?.query_and_then([name], |row| Ok(TaskId(row.get(0)?)))?.collect()
}

/// A conversation's newest turns. Within a page the oldest is first.
pub(super) fn page(db: &Connection, name: &str, paging: Paging) -> Result<Page<Turn>, StoreError> {
    let sql = "SELECT id, task, addressees, file_names, asides FROM turns
               WHERE conversation = ? AND id < ? ORDER BY id DESC LIMIT ?";
    let mut turns = Vec::new();
    for row in db
        .prepare(sql)?
        .query_map((name, paging.end().0, paging.rows_to_read()), |row| row.try_into())?
    {
        let (id, task, Json(to), Json(files), Json(asides)) = row?;
        let messages = history::messages(db, name, TaskId(task))?;
        let steps = messages.iter().flat_map(steps_of).collect();
        let turn = log::get(db, TaskId(task))?.map(|task| Turn { task, to, files, asides, steps });
        turns.extend(turn.map(|turn| (Cursor::row(id), turn)));
    }
    let mut page = paging.page(turns);
    page.rows.reverse();
    Ok(page)
}

fn steps_of(message: &Message) -> Vec<TurnStep> {
    let text = message.text();
    match message.role.as_str() {
        "tool" => vec![TurnStep::Result { text }],
        "assistant" => {
            let calls = message.calls().into_iter();
            let calls = calls
                .map(|it| TurnStep::Tool { tool: it.name, arguments: it.arguments.to_string() });
            (!text.is_empty()).then_some(TurnStep::Text { text }).into_iter().chain(calls).collect()
        }
        _ => Vec::new(),
    }
}

/// `None` if the conversation has no such turn.
pub(super) fn files_of(
    db: &Connection,
    name: &str,
    task: TaskId,
) -> Result<Option<Vec<File>>, StoreError> {
    let sql = "SELECT files FROM turns WHERE conversation = ? AND task = ?";
    Ok(db.query_row(sql, (name, task.0), |row| row.get(0)).optional()?.map(|Json(files)| files))
}

pub(super) fn set_asides(
    db: &Connection,
    task: TaskId,
    asides: &[Event],
) -> Result<(), StoreError> {
    Ok(db
        .execute("UPDATE turns SET asides = ? WHERE task = ?", (Json(asides), task.0))
        .map(drop)?)
}

pub(super) fn set_title(
    db: &Connection,
    name: &str,
    title: Option<&str>,
) -> Result<(), StoreError> {
    Ok(db.execute("UPDATE conversations SET title = ? WHERE name = ?", (title, name)).map(drop)?)
}

pub(super) fn delete(db: &Connection, task: TaskId) -> Result<(), StoreError> {
    Ok(db.prepare_cached("DELETE FROM turns WHERE task = ?")?.execute([task.0]).map(drop)?)
}

/// For turns that another is about to replace.
pub(super) fn delete_but_keep_title(
    db: &Connection,
    name: &str,
    tasks: &[TaskId],
) -> Result<(), StoreError> {
    let title = given_title(db, name)?;
    tasks.iter().try_for_each(|task| delete(db, *task))?;
    Ok(db
        .execute("INSERT OR IGNORE INTO conversations VALUES (?, 0, ?)", (name, title))
        .map(drop)?)
}

/// For a session that is being cleared: the turns of its name that no other agent remembers.
pub(super) fn delete_in(db: &Connection, key: &SessionKey) -> Result<(), StoreError> {
    let sql = "DELETE FROM turns WHERE conversation = ?1
               AND task NOT IN (SELECT task FROM blocks WHERE session = ?1 AND owner = x'' AND agent != ?2)
               AND task NOT IN (SELECT id FROM tasks WHERE running)";
    if key.owner.is_none() {
        db.execute(sql, (&key.name, &key.agent))?;
    }
    Ok(())
}

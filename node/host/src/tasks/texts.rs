//! Where a task's prompt and answer are kept, so that each answer is stored once.
//!
//! A row's report holds only their starts, which is all that a list reads. An agent's answer is read
//! from its session, and any other from the row.

use hansa_agent::history;
use hansa_protocol::{TaskId, TaskReport};
use hansa_store::{Json, StoreError};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A list shows this much of each prompt and answer, so that its size follows its length.
const EXCERPT_BYTES: usize = 200;

/// What a report's excerpt leaves out.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LongTexts {
    prompt: Option<String>,
    answer: Option<Answer>,
    message: Map<String, Value>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Text(String),
    /// The first so many bytes of what the task's session holds.
    InSession(usize),
}

/// What a user asked and was told is kept in their own home, and not in the owner's.
pub(super) fn without_users_text(mut report: TaskReport) -> TaskReport {
    if let Some(grant) = report.grant.as_ref().filter(|grant| grant.is_users()) {
        report.prompt = format!("(a call for {})", grant.principal);
        report.text.clear();
        report.message.clear();
        report.logprobs = None;
        report.adapted.clear();
        // A server may quote the request.
        report.error = report.error.map(|_| "the user was told why".into());
    }
    report
}

impl LongTexts {
    /// Leaves `report` as its excerpt. `None` if that is all of it.
    pub(super) fn take(report: &mut TaskReport) -> Option<Self> {
        let cut = |text: &mut String| {
            let start = text.get(..text.floor_char_boundary(EXCERPT_BYTES))?.to_owned();
            (start.len() < text.len()).then(|| std::mem::replace(text, start))
        };
        let taken = Self {
            prompt: cut(&mut report.prompt),
            answer: cut(&mut report.text).map(Answer::Text),
            message: std::mem::take(&mut report.message),
        };
        (taken != Self::default()).then_some(taken)
    }

    /// Drops an agent's answer if its session has the same.
    pub(super) fn refer_to_session(
        &mut self,
        db: &Connection,
        report: &TaskReport,
    ) -> Result<(), StoreError> {
        if let Some(Answer::Text(text)) = &self.answer
            && !report.agent.is_empty()
            && history::answer(db, &report.session, report.task_id)?.starts_with(text)
        {
            self.answer = Some(Answer::InSession(text.len()));
        }
        Ok(())
    }

    /// Makes an excerpt whole again.
    pub(super) fn put_back(
        self,
        db: &Connection,
        report: &mut TaskReport,
    ) -> Result<(), StoreError> {
        if let Some(prompt) = self.prompt {
            report.prompt = prompt;
        }
        if let Some(answer) = self.answer {
            report.text = answer.text(db, &report.session, report.task_id)?;
        }
        report.message = self.message;
        Ok(())
    }
}

impl Answer {
    fn text(self, db: &Connection, session: &str, task: TaskId) -> Result<String, StoreError> {
        match self {
            Self::Text(text) => Ok(text),
            Self::InSession(bytes) => {
                let mut text = history::answer(db, session, task)?;
                text.truncate(text.floor_char_boundary(bytes));
                Ok(text)
            }
        }
    }
}

/// The report with only the start of its prompt and its answer.
pub(super) fn excerpt(mut report: TaskReport) -> TaskReport {
    LongTexts::take(&mut report);
    report
}

/// Moves an answer that is kept in a session to its task's row, before its messages are deleted.
pub(super) fn move_out_of_session(
    db: &Connection,
    session: &str,
    task: TaskId,
) -> Result<(), StoreError> {
    let read = "SELECT long_texts FROM tasks WHERE id = ?1 AND coalesce(session, ?2) = ?3";
    let row = (task.0, task.to_string(), session);
    let found = db.prepare_cached(read)?.query_row(row, |row| row.get(0)).optional()?;
    if let Some(Json(Some(mut texts @ LongTexts { answer: Some(Answer::InSession(bytes)), .. }))) =
        found
    {
        texts.answer = Some(Answer::Text(Answer::InSession(bytes).text(db, session, task)?));
        db.execute("UPDATE tasks SET long_texts = ? WHERE id = ?", (Json(texts), task.0))?;
    }
    Ok(())
}

//! The tables of this crate, most of whose columns hold JSON.

use hansa_store::{Schema, StoreError};
use serde::{Serialize, de::DeserializeOwned};

pub(crate) const SCHEMA: Schema = Schema {
    name: "automation",
    steps: &[
        "
        -- `occasion` is what a trigger fired for, such as a due time or a delivery.
        CREATE TABLE runs (
            id BLOB NOT NULL UNIQUE, trigger TEXT, occasion TEXT, running INTEGER NOT NULL,
            report TEXT NOT NULL, text TEXT NOT NULL, plan TEXT, UNIQUE (trigger, occasion)
        ) STRICT;
        CREATE INDEX runs_running ON runs (trigger) WHERE running;
        CREATE INDEX runs_by_trigger ON runs (trigger);
        CREATE TABLE run_steps (
            run BLOB NOT NULL, step TEXT NOT NULL, item INTEGER NOT NULL, cost INTEGER NOT NULL,
            state TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (run, step, item)
        ) STRICT;
        CREATE TABLE schedules (
            name TEXT PRIMARY KEY, next_at INTEGER, schedule TEXT NOT NULL
        ) STRICT;
        CREATE INDEX schedules_by_time ON schedules (next_at);
        CREATE TABLE batches (
            key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, id BLOB NOT NULL UNIQUE,
            edition INTEGER NOT NULL, settings TEXT NOT NULL, report TEXT NOT NULL
        ) STRICT;
        CREATE TABLE batch_rows (
            key INTEGER PRIMARY KEY, batch INTEGER NOT NULL, edition INTEGER NOT NULL,
            place INTEGER NOT NULL, hash BLOB NOT NULL, line INTEGER NOT NULL, custom_id TEXT,
            open INTEGER NOT NULL, state TEXT NOT NULL, request TEXT NOT NULL
        ) STRICT;
        CREATE INDEX batch_rows_in_order ON batch_rows (batch, edition, place);
        CREATE INDEX batch_rows_by_hash ON batch_rows (batch, hash, edition DESC, place);
        -- What the heartbeat has said is failing.
        CREATE TABLE alarms (subject TEXT PRIMARY KEY) STRICT;
    ",
        "
        CREATE INDEX run_steps_by_task ON run_steps (state ->> '$.report.task_id');
        CREATE INDEX batch_rows_by_task ON batch_rows (state ->> '$.answer.task_id');
    ",
    ],
};

pub(crate) fn to_json(value: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(value).map_err(StoreError::damaged)
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    serde_json::from_str(json).map_err(StoreError::damaged)
}

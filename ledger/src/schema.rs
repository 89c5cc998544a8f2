//! The ledger's tables.

use hansa_store::Schema;

/// The ledger's tables, and their migrations.
pub const SCHEMA: Schema = Schema { name: "ledger", steps: &[FIRST_TABLES, UNBILLED_WORK] };

const FIRST_TABLES: &str = "
        CREATE TABLE accounts (peer BLOB PRIMARY KEY, confirmed INTEGER NOT NULL) STRICT;

        -- `header` and `body` are the signed bytes; the other columns only index them. `state` is
        -- a receipt's BillState, and 0 for other entries.
        CREATE TABLE entries (
            author BLOB NOT NULL, counterparty BLOB NOT NULL, seq INTEGER NOT NULL,
            task BLOB NOT NULL, kind TEXT NOT NULL, at INTEGER NOT NULL, amount INTEGER NOT NULL,
            state INTEGER NOT NULL, header BLOB NOT NULL, body BLOB NOT NULL,
            UNIQUE (author, counterparty, seq)
        ) STRICT;
        CREATE INDEX entries_by_task ON entries (task);
        CREATE INDEX entries_open ON entries (author, counterparty) WHERE state IN (1, 2);
        CREATE INDEX entries_checkpoints ON entries (author, counterparty, seq)
            WHERE kind = 'checkpoint';

        CREATE TABLE forks (
            author BLOB NOT NULL, counterparty BLOB NOT NULL, resolved INTEGER NOT NULL,
            held BLOB, shown BLOB NOT NULL
        ) STRICT;

        CREATE TABLE heads (
            author BLOB NOT NULL, counterparty BLOB NOT NULL, header BLOB NOT NULL,
            PRIMARY KEY (author, counterparty)
        ) STRICT, WITHOUT ROWID;

        CREATE TABLE days (
            day INTEGER NOT NULL, peer BLOB NOT NULL,
            earned INTEGER NOT NULL, spent INTEGER NOT NULL,
            PRIMARY KEY (day, peer)
        ) STRICT, WITHOUT ROWID;

        -- Sums for reports, by the hour. With no `model` they are payments and gifts, which move the
        -- balance; with one they are what receipts billed.
        CREATE TABLE flows (
            hour INTEGER NOT NULL, peer BLOB NOT NULL, model TEXT NOT NULL,
            earned INTEGER NOT NULL, spent INTEGER NOT NULL,
            PRIMARY KEY (hour, peer, model)
        ) STRICT, WITHOUT ROWID;

        -- `parent` is null when it is the task itself, and `result` is sealed.
        CREATE TABLE deals (
            task BLOB NOT NULL, peer BLOB NOT NULL, serving INTEGER NOT NULL, parent BLOB,
            at INTEGER NOT NULL, signed_order BLOB NOT NULL, stage BLOB NOT NULL,
            live INTEGER NOT NULL, result BLOB,
            UNIQUE (task, peer, serving)
        ) STRICT;
        CREATE INDEX deals_live ON deals (live) WHERE live;
        CREATE INDEX deals_by_parent ON deals (parent) WHERE parent IS NOT NULL;
    ";

/// What the work for a peer that ended with no receipt would have cost.
const UNBILLED_WORK: &str = "ALTER TABLE days ADD COLUMN unbilled INTEGER NOT NULL DEFAULT 0;";

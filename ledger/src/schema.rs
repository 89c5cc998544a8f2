//! The ledger's tables.

use hansa_store::Schema;

/// The ledger's tables, and their migrations.
pub const SCHEMA: Schema =
    Schema { name: "ledger", steps: &[FIRST_TABLES, UNBILLED_WORK, LISTS, LIMITS_APART] };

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

/// What lists need. Entries are listed in the order in which they were stored, which is not that of
/// their times, so an index would not find a date. Nor do spans add a write to each task.
const LISTS: &str = "
        -- With `= 1` here, SQLite would prepare a query with `serving = ?` again for each value.
        CREATE INDEX deals_served ON deals (serving) WHERE serving;

        -- A span is the 256 entries up to the row `last`. It has a row for each host that they name,
        -- with the range of their times, and one for all of them, whose `host` is empty.
        CREATE TABLE entry_spans (
            host BLOB NOT NULL, last INTEGER NOT NULL,
            earliest INTEGER NOT NULL, latest INTEGER NOT NULL, PRIMARY KEY (host, last)
        ) STRICT, WITHOUT ROWID;
        INSERT INTO entry_spans
            SELECT CASE side WHEN 1 THEN author WHEN 2 THEN counterparty ELSE x'' END AS host,
                   (entries.rowid + 255) / 256 * 256 AS last, min(at), max(at)
            FROM entries, (SELECT 0 AS side UNION SELECT 1 UNION SELECT 2)
            WHERE last <= (SELECT max(rowid) FROM entries) GROUP BY host, last;
        CREATE TRIGGER span_filled AFTER INSERT ON entries WHEN NEW.rowid % 256 = 0 BEGIN
            INSERT INTO entry_spans
                SELECT CASE side WHEN 1 THEN author WHEN 2 THEN counterparty ELSE x'' END AS host,
                       NEW.rowid, min(at), max(at)
                FROM entries, (SELECT 0 AS side UNION SELECT 1 UNION SELECT 2)
                WHERE entries.rowid > NEW.rowid - 256 GROUP BY host;
        END;
    ";

/// For the limits that gifts and shares can have to themselves.
const LIMITS_APART: &str = "
        -- The part of `spent` that was gifts.
        ALTER TABLE days ADD COLUMN given INTEGER NOT NULL DEFAULT 0;

        -- The work under a share that has limits of its own, which `days` leaves out.
        CREATE TABLE share_days (
            day INTEGER NOT NULL, share TEXT NOT NULL, peer BLOB NOT NULL,
            earned INTEGER NOT NULL, unbilled INTEGER NOT NULL, PRIMARY KEY (day, share, peer)
        ) STRICT, WITHOUT ROWID;
    ";

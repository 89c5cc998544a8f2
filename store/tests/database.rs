//! Commits and migrations on a real file.
#![cfg(test)]

use hansa_store::{Database, Schema, StoreError};

const FIRST: &str = "CREATE TABLE notes (n INTEGER PRIMARY KEY)";
const V1: Schema = Schema { name: "notes", steps: &[FIRST] };
const V2: Schema = Schema { name: "notes", steps: &[FIRST, "ALTER TABLE notes ADD text TEXT"] };

async fn count(db: &Database) -> u32 {
    db.read(|c| Ok(c.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?)).await.unwrap()
}

#[tokio::test]
async fn a_failed_job_is_undone_alone() {
    let dir = tempfile::tempdir().unwrap();
    let db = Database::open(&dir.path().join("db"), &[V1]).unwrap();
    let mut jobs = tokio::task::JoinSet::new();
    for n in 0..100 {
        let db = db.clone();
        jobs.spawn(async move {
            db.write(move |c| {
                c.execute("INSERT INTO notes VALUES (?)", [n])?;
                if n % 4 == 0 { Err(StoreError::damaged("on purpose")) } else { Ok(()) }
            })
            .await
        });
    }
    assert_eq!(jobs.join_all().await.iter().filter(|job| job.is_ok()).count(), 75);
    assert_eq!(count(&db).await, 75);
}

#[tokio::test]
async fn an_upgrade_keeps_the_rows_and_a_downgrade_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let db = Database::open(&path, &[V1]).unwrap();
    db.write(|c| Ok(c.execute("INSERT INTO notes VALUES (1)", [])?)).await.unwrap();
    drop(db);

    let db = Database::open(&path, &[V2]).unwrap();
    db.write(|c| Ok(c.execute("INSERT INTO notes VALUES (2, 'two')", [])?)).await.unwrap();
    assert_eq!(count(&db).await, 2);
    drop(db);

    assert!(matches!(Database::open(&path, &[V1]), Err(StoreError::TooNew(_, 2))));
}

#[tokio::test]
async fn space_that_a_reader_holds_is_not_reported_as_free() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let db = Database::open(&path, &[V1]).unwrap();
    let reader = rusqlite::Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM notes").unwrap();
    assert!(matches!(db.shrink().await, Err(StoreError::LongRead)));
    drop(reader);
    db.shrink().await.unwrap();
}

#[tokio::test]
async fn a_deferred_write_is_seen_by_the_next_read_and_reaches_the_disk_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let db =
        Database::open(&path, &[Schema { name: "t", steps: &["CREATE TABLE t (n)"] }]).unwrap();
    let insert = |db: &rusqlite::Connection| Ok(db.execute("INSERT INTO t VALUES (1)", [])?);
    let count = |db: &rusqlite::Connection| {
        Ok(db.query_row("SELECT count(*) FROM t", [], |row| row.get::<_, u32>(0))?)
    };
    for _ in 0..2000 {
        drop(db.write_soon(insert).await);
    }
    assert_eq!(db.read(count).await.unwrap(), 2000);
    db.write_soon(insert).await.await.unwrap();
    drop(db.write_soon(insert).await);
    drop(db);
    assert_eq!(count(&rusqlite::Connection::open(&path).unwrap()).unwrap(), 2002);
}

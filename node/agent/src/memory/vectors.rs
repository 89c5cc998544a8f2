//! Vectors: stored at a byte a number, all of one model, and scanned in memory.

use std::collections::HashSet;

use hansa_store::StoreError;
use rusqlite::Connection;

use super::{MemoryStore, rows};

/// A direction, as numbers from -127 to 127.
#[derive(Clone)]
pub struct Vector {
    parts: Box<[i8]>,
    length: f32,
}

impl Vector {
    /// No model has more, and more could overflow a product.
    const MAX_PARTS: usize = 16_384;

    /// `None` for what is no direction.
    pub fn new(exact: &[f32]) -> Option<Self> {
        let largest = exact.iter().fold(0.0, |largest: f32, part| largest.max(part.abs()));
        let is_sound = largest > 0.0
            && exact.len() <= Self::MAX_PARTS
            && exact.iter().all(|part| part.is_finite());
        #[expect(clippy::cast_possible_truncation, reason = "it is scaled to fit")]
        is_sound.then(|| {
            Self::of(exact.iter().map(|part| (part / largest * 127.0).round() as i8).collect())
        })
    }

    fn of(parts: Box<[i8]>) -> Self {
        Self { length: (dot(&parts, &parts) as f32).sqrt(), parts }
    }

    fn cosine(&self, other: &Self) -> Option<f32> {
        let is_alike = self.parts.len() == other.parts.len();
        is_alike.then(|| dot(&self.parts, &other.parts) as f32 / (self.length * other.length))
    }
}

fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (a, b)| sum.wrapping_add(i32::from(*a) * i32::from(*b)))
}

/// The stored vectors, as of the last search.
#[derive(Default)]
pub(super) struct Index {
    /// Each one's number, and its entry's row.
    vectors: Vec<(i64, i64, Vector)>,
    deletions: u64,
}

impl Index {
    /// Reads what has changed. Returns whether the vectors are those of `model`.
    pub(super) fn catch_up(&mut self, db: &Connection, model: &str) -> Result<bool, StoreError> {
        let (name, deletions): (String, u64) =
            db.query_row("SELECT * FROM vector_model", [], |row| row.try_into())?;
        if deletions != self.deletions && !self.vectors.is_empty() {
            // The index of rows holds the numbers too, and is far smaller than the table.
            let mut query = db.prepare("SELECT number FROM vectors ORDER BY row")?;
            let stored =
                query.query_map([], |row| row.get(0))?.collect::<Result<HashSet<i64>, _>>()?;
            self.vectors.retain(|(number, ..)| stored.contains(number));
        }
        self.deletions = deletions;
        let mut query = db.prepare("SELECT * FROM vectors WHERE number > ? ORDER BY number")?;
        for new in
            query.query_map([self.vectors.last().map_or(0, |last| last.0)], |row| row.try_into())?
        {
            let (number, row, bytes): (_, _, Vec<u8>) = new?;
            self.vectors.push((
                number,
                row,
                Vector::of(bytes.into_iter().map(u8::cast_signed).collect()),
            ));
        }
        Ok(name == model)
    }

    /// The row of each entry in `partitions`, and its cosine with `query`.
    pub(super) fn compare(&self, query: &Vector, partitions: &[u32]) -> Vec<(i64, f32)> {
        let within = self
            .vectors
            .iter()
            .filter(|(_, row, _)| partitions.contains(&rows::partition_of(*row)));
        within.filter_map(|(_, row, vector)| Some((*row, query.cosine(vector)?))).collect()
    }
}

/// An entry that waits for its vector.
pub struct Pending {
    row: i64,
    /// Its text.
    pub content: String,
}

impl MemoryStore {
    /// Up to `limit` entries that have no vector of `model`. If the stored vectors are another
    /// model's, all of them go first.
    pub async fn pending(&self, model: String, limit: u32) -> Result<Vec<Pending>, StoreError> {
        let job = move |db: &Connection| {
            if db
                .prepare_cached("UPDATE vector_model SET name = ?1 WHERE name != ?1")?
                .execute([model])?
                > 0
            {
                db.execute_batch(
                    "INSERT OR IGNORE INTO unembedded SELECT row FROM memories WHERE content IS NOT NULL;
                     DELETE FROM vectors",
                )?;
            }
            let mut query = db.prepare_cached(
                "SELECT row, content FROM unembedded CROSS JOIN memories USING (row) LIMIT ?",
            )?;
            let pending = query
                .query_map([limit], |row| Ok(Pending { row: row.get(0)?, content: row.get(1)? }))?;
            Ok(pending.collect::<Result<_, _>>()?)
        };
        self.db.write(job).await
    }

    /// Stored vectors of another size than `vector` are another model's, whatever its name.
    pub async fn expect_like(&self, vector: &Vector) -> Result<(), StoreError> {
        let sql = "UPDATE vector_model SET name = '' WHERE (SELECT length(vector) FROM vectors LIMIT 1) != ?";
        let size = vector.parts.len();
        self.db.write(move |db| Ok(db.prepare_cached(sql)?.execute([size]).map(drop)?)).await
    }

    /// How many entries wait for a vector.
    pub async fn backlog(&self) -> Result<u64, StoreError> {
        let count = "SELECT count(*) FROM unembedded";
        self.db
            .write(move |db| Ok(db.prepare_cached(count)?.query_row([], |row| row.get(0))?))
            .await
    }

    /// Stores vectors, unless the model or an entry has changed since they were asked for.
    pub async fn embedded(
        &self,
        model: String,
        vectors: Vec<(Pending, Option<Vector>)>,
    ) -> Result<(), StoreError> {
        let take = "DELETE FROM unembedded WHERE row = ?1 AND (SELECT name FROM vector_model) = ?2
                    AND (SELECT content FROM memories WHERE row = ?1) = ?3";
        let job = move |db: &Connection| {
            for (Pending { row, content }, vector) in vectors {
                if db.prepare_cached(take)?.execute((row, &model, content))? > 0
                    && let Some(vector) = vector
                {
                    let bytes: Vec<_> =
                        vector.parts.iter().copied().map(i8::cast_unsigned).collect();
                    db.prepare_cached("INSERT INTO vectors VALUES (NULL, ?, ?)")?
                        .execute((row, bytes))?;
                }
            }
            Ok(())
        };
        self.db.write(job).await
    }
}

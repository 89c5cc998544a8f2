//! Search: the best by BM25 and the best by vector, scored on both and weighted by importance.
//!
//! A score does not depend on what else was found, beyond BM25's scale, so that the hits of
//! several hosts can be put in one order.

use std::collections::{BTreeMap, HashMap, HashSet};

use hansa_store::StoreError;
use rusqlite::Connection;

use super::{Entry, MemoryStore, Rules, Vector, rows, terms};

/// Taken from each kind of search, beyond the number of hits wanted.
const SPARE: usize = 40;
/// The words' part of the relevance, when there is a vector too.
const WORDS: f32 = 0.25;
/// The part of the score that importance can take away.
const IMPORTANCE: f32 = 0.2;
/// Less alike than this, an entry that shares no word is not a hit.
const LEAST_COSINE: f32 = 0.15;

/// What to look for. With only one of `words` and `vector`, that alone counts.
pub struct Query {
    /// The question.
    pub words: Option<String>,
    /// Its vector, and the model that made it.
    pub vector: Option<(String, Vector)>,
    /// Where to look.
    pub partitions: Vec<u32>,
    /// The most hits.
    pub limit: usize,
}

/// A hit.
pub struct Found {
    /// The entry.
    pub entry: Entry,
    /// How well it fits, from 0 to 1.
    pub score: f32,
}

/// The rows that match best, each with its share of the best one's BM25.
fn by_words(
    db: &Connection,
    sought: &[String],
    query: &Query,
) -> Result<BTreeMap<i64, f32>, StoreError> {
    if sought.is_empty() {
        return Ok(BTreeMap::new());
    }
    let sql = format!(
        "SELECT rowid, bm25(memory_terms) AS score FROM memory_terms WHERE terms MATCH ? AND {}
         ORDER BY score LIMIT ?",
        rows::within("rowid", &query.partitions)
    );
    let any = sought.iter().map(|term| format!("\"{term}\"")).collect::<Vec<_>>().join(" OR ");
    let mut matching = db.prepare(&sql)?;
    let ranked = matching.query_map((any, query.limit + SPARE), |row| row.try_into())?;
    let ranked: Vec<(i64, f32)> = ranked.collect::<Result<_, _>>()?;
    // SQLite's scores are negative, and the lowest is the best.
    let best = ranked.first().map_or(-1.0, |(_, score)| score.min(-f32::MIN_POSITIVE));
    Ok(ranked.into_iter().map(|(row, score)| (row, score / best)).collect())
}

/// The best match of a poor lot has a high share too, so it counts by how much of the question it has.
fn coverage(content: &str, sought: &[String]) -> f32 {
    let terms: HashSet<_> = terms::to_index(content).into_iter().collect();
    let held = sought.iter().filter(|term| terms.contains(*term)).count();
    held.max(1) as f32 / sought.len().max(1) as f32
}

impl MemoryStore {
    /// The best hits first.
    pub async fn search(&self, query: Query, rules: Rules) -> Result<Vec<Found>, StoreError> {
        let index = self.index.clone();
        let job = move |db: &Connection| {
            // Locked before the snapshot starts, so that the index never goes back in time.
            let mut index = index.lock();
            let mut cosines = Vec::new();
            if let Some((model, vector)) = &query.vector
                && index.catch_up(db, model)?
            {
                cosines = index.compare(vector, &query.partitions);
            }
            drop(index);
            let sought = query.words.as_deref().map(terms::to_seek).unwrap_or_default();
            let mut shares = by_words(db, &sought, &query)?;
            let mut alike: HashMap<_, _> =
                cosines.iter().copied().filter(|(row, _)| shares.contains_key(row)).collect();
            cosines.retain(|(_, cosine)| *cosine >= LEAST_COSINE);
            if cosines.len() > query.limit + SPARE {
                cosines.select_nth_unstable_by(query.limit + SPARE, |a, b| b.1.total_cmp(&a.1));
            }
            for (row, cosine) in cosines.into_iter().take(query.limit + SPARE) {
                alike.insert(row, cosine);
                shares.entry(row).or_default();
            }
            let mut found = Vec::new();
            for (row, share) in shares {
                let Some(entry) = rows::entries(db, "row = ?", [row])?.pop() else { continue };
                let words =
                    if share > 0.0 { share * coverage(&entry.note.content, &sought) } else { 0.0 };
                let relevance = match alike.get(&row) {
                    Some(cosine) => WORDS * words + (1.0 - WORDS) * cosine.max(0.0),
                    None => (1.0 - WORDS) * words,
                };
                #[expect(clippy::cast_possible_truncation, reason = "it is from 0 to 1")]
                let weight =
                    rules.weight(entry.note.importance, entry.note.updated_at, entry.pinned) as f32;
                found.push(Found { entry, score: relevance * (1.0 - IMPORTANCE * (1.0 - weight)) });
            }
            found.sort_by(|a, b| b.score.total_cmp(&a.score));
            found.truncate(query.limit);
            Ok(found)
        };
        self.db.read(job).await
    }
}

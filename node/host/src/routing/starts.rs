//! The starts of prompts, which a model's server keeps in its cache.

use std::{
    collections::{HashMap, VecDeque},
    hash::{Hash, Hasher},
};

use hansa_models::{ChatRequest, Json, Part, settings::CACHE_MARK};
use serde_json::{Map, Value};

const MAX_STARTS: usize = 4096;

/// For each message, the hash of the request up to its end. Any setting may reach the prompt, so
/// all are part of it. Cache marks are not, since they move from one request to the next.
pub(crate) fn start_hashes(request: &ChatRequest, mut hasher: impl Hasher) -> Vec<u64> {
    for (name, value) in unmarked(&request.settings) {
        name.hash(&mut hasher);
        match name.as_str() {
            "tools" => value.items("").iter().for_each(|it| it.at("/function").hash(&mut hasher)),
            _ => value.hash(&mut hasher),
        }
    }
    let each = request.messages.iter().map(|message| {
        message.role.hash(&mut hasher);
        message.content.texts().for_each(|text| text.hash(&mut hasher));
        unmarked(&message.rest).for_each(|field| field.hash(&mut hasher));
        let media = message.content.parts().iter().filter_map(Part::media);
        media.for_each(|media| media.hash(&mut hasher));
        hasher.finish()
    });
    each.collect()
}

fn unmarked(fields: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    fields.iter().filter(|(name, _)| ![CACHE_MARK, "cache_control"].contains(&name.as_str()))
}

/// Whether a later request is likely to share the start that ends at `position`, of `count`
/// messages: the system prompt, or all but the last message or so.
pub(crate) fn is_shared_later(position: usize, count: usize) -> bool {
    position == 0 || position + 2 >= count
}

/// What is known of the latest starts, by their hashes.
pub(crate) struct RecentStarts<T> {
    known: HashMap<u64, T>,
    oldest_first: VecDeque<u64>,
}

impl<T> Default for RecentStarts<T> {
    fn default() -> Self {
        Self { known: HashMap::new(), oldest_first: VecDeque::new() }
    }
}

impl<T> RecentStarts<T> {
    pub(crate) fn get(&self, hash: u64) -> Option<&T> {
        self.known.get(&hash)
    }

    pub(crate) fn insert(&mut self, hash: u64, value: T) {
        if self.known.insert(hash, value).is_none() {
            self.oldest_first.push_back(hash);
        }
        if self.oldest_first.len() > MAX_STARTS {
            self.oldest_first.pop_front().and_then(|oldest| self.known.remove(&oldest));
        }
    }
}

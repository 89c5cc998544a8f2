//! What a task has read from outside. All its agents share this, so the mark passes both ways.

use std::collections::HashSet;

use hansa_protocol::Hash;
use parking_lot::Mutex;
use reqwest::Url;

use super::links::links_in;

const MOST_LINKS: usize = 20_000;

/// What a task has read from outside, and the addresses that it has been given.
#[derive(Default)]
pub struct Exposure(Mutex<State>);

#[derive(Default)]
struct State {
    source: Option<String>,
    links: HashSet<Hash>,
    links_followed: u32,
}

/// The part after `#` is never sent.
fn key(url: &Url) -> Hash {
    Hash::of(url.as_str().split('#').next().unwrap_or_default())
}

impl Exposure {
    /// The first text from outside that was read.
    pub fn source(&self) -> Option<String> {
        self.0.lock().source.clone()
    }

    /// Notes that `source` has been read. It cannot be undone.
    pub fn mark(&self, source: impl Into<String>) {
        self.0.lock().source.get_or_insert(source.into());
    }

    /// Notes the addresses in `text`, but none that only echoes what the model `asked`.
    pub(crate) fn learn_links(&self, text: &str, asked: &str) {
        let echoes: HashSet<_> = links_in(asked).map(|url| key(&url)).collect();
        let given = links_in(text).map(|url| key(&url)).filter(|link| !echoes.contains(link));
        let links = &mut self.0.lock().links;
        links.extend(given.take(MOST_LINKS.saturating_sub(links.len())));
    }

    pub(crate) fn was_given(&self, url: &Url) -> bool {
        self.0.lock().links.contains(&key(url))
    }

    /// Counts the fetch of an address that was given, unless `most` have been. There is a limit
    /// because the choice among links says something too.
    pub(crate) fn follow(&self, url: &Url, most: u32) -> bool {
        let mut state = self.0.lock();
        let may_follow = state.links_followed < most && state.links.contains(&key(url));
        state.links_followed += u32::from(may_follow);
        may_follow
    }
}

//! The window that a wake phrase opens.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_mins(2);

pub(crate) struct WakeWindow {
    /// Empty if every word counts.
    phrase: String,
    open_until: Option<Instant>,
}

/// A model may write a phrase with any case, signs and spaces.
fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl WakeWindow {
    pub(crate) fn new(phrase: Option<&str>) -> Self {
        Self { phrase: letters(phrase.unwrap_or_default()), open_until: None }
    }

    pub(crate) fn is_open(&self, now: Instant) -> bool {
        self.phrase.is_empty() || self.closes_at(now).is_some()
    }

    /// `None` unless the phrase holds it open.
    pub(crate) fn closes_at(&self, now: Instant) -> Option<Instant> {
        self.open_until.filter(|end| now < *end)
    }

    /// What of `heard` is for the agent: all after the phrase, or all of it while the window is open.
    pub(crate) fn admit<'a>(&mut self, heard: &'a str, now: Instant) -> Option<&'a str> {
        let Some(rest) = self.after_phrase(heard) else {
            return self.is_open(now).then_some(heard);
        };
        self.open_until = Some(now + WINDOW);
        Some(rest.trim_start_matches(|c: char| !c.is_alphanumeric()))
    }

    fn after_phrase<'a>(&self, heard: &'a str) -> Option<&'a str> {
        let splits = heard.char_indices().filter_map(|(at, _)| heard.split_at_checked(at));
        let mut words = splits.filter(|(before, rest)| {
            !before.ends_with(|c: char| c.is_ascii_alphanumeric())
                && rest.starts_with(char::is_alphanumeric)
        });
        words.find_map(|(_, rest)| self.strip_phrase(rest)).filter(|_| !self.phrase.is_empty())
    }

    fn strip_phrase<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut wanted = self.phrase.as_str();
        let mut rest = text.chars();
        while !wanted.is_empty() {
            wanted = wanted.strip_prefix(&letters(&rest.next()?.to_string()))?;
        }
        Some(rest.as_str()).filter(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phrase_opens_two_minutes_and_other_words_do_not_lengthen_them() {
        let start = Instant::now();
        let mut window = WakeWindow::new(Some("hey house"));
        let mut admit = |text, seconds| window.admit(text, start + Duration::from_secs(seconds));
        assert_eq!(admit("Hey, housework is dull", 0), None);
        assert_eq!(admit("They house a cat", 0), None);
        assert_eq!(admit("Um. Hey, House! What time is it?", 1), Some("What time is it?"));
        assert_eq!(admit("And the date?", 120), Some("And the date?"));
        assert_eq!(admit("And the year?", 121), None);
        assert_eq!(WakeWindow::new(None).admit("Hello", start), Some("Hello"));
    }
}

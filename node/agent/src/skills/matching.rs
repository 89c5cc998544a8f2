//! How well a message matches a skill, by their words alone. It needs no model, so a host that has
//! none can route, and no message is shown to anyone in order to decide.

use std::collections::{BTreeMap, BTreeSet};

use hansa_protocol::SkillCard;

use crate::words::{is_unspaced, stem, words};

/// What a message asks is said at its start; the rest is usually pasted text.
const READ_CHARS: usize = 400;
/// The points for a keyword or a proper name, which is enough by itself. Other words get one.
const CLEAR: u32 = 2;
const TRIGGERED: u32 = 100;

/// Words that any description may hold.
const COMMON: &str = "a about add adds after all also an and another any anything are as ask asks \
    at be been best between build builds but by can change changes check checks common could create \
    creates did different do does file files find finds fix fixes for from get give go has have help \
    how i if in into is it its just like make me more most my need needs new no not of old on one \
    only or other our out over own please read reads run runs s set several should skill so some \
    something t take taken than that the their them then there these they thing this those through \
    time times to too turn turns up us use used user users using want wants was we were what when \
    whenever where which who will with work would you your";
/// Phrases that ask for talk about a subject, and not for work on it.
const TALK: &str = "a good,advice,difference between,do you think,draft a,draft an,explain,haiku,\
    history of,how do,how does,how to,idea,ideas,invented,joke,look up,online,poem,recommend,\
    should i,stand for,story,suggest,the web,tips,why are,why did,why do,why does,why is,write a,\
    write an,write me";
/// A question is talk too, unless it is a request, or is about something of the user's own.
const QUESTIONS: &str = "are,do,does,how,is,tell,what,who,why";
const OWN_OR_REQUEST: &str =
    "can u,can you,could you,did i,my,our,please,pls,right now,these,this,those,we,would you";
/// A file's extension stands for its kind.
const KINDS: [(&str, &str); 4] = [
    ("audio", "aac flac m4a mp3 ogg opus wav"),
    ("photo", "arw cr2 cr3 dng heic jpeg jpg nef"),
    ("spreadsheet", "csv ods tsv xls xlsx"),
    ("video", "avi mkv mov mp4 webm"),
];

fn is_common(word: &str) -> bool {
    COMMON.split(' ').any(|common| common.eq_ignore_ascii_case(word))
}

/// The words of a text, each between spaces.
fn spaced(text: &str) -> String {
    format!(" {} ", words(&text.to_lowercase()).collect::<Vec<_>>().join(" "))
}

/// A message, ready to be matched.
pub struct Message {
    spaced: String,
    stems: BTreeSet<String>,
    is_talk: bool,
}

impl Message {
    /// Reads the start of `text`.
    pub fn new(text: &str) -> Self {
        let text = format!("{text:.READ_CHARS$}");
        let spaced = spaced(&text);
        let holds = |phrases: &str| {
            phrases.split(',').any(|phrase| spaced.contains(&format!(" {phrase} ")))
        };
        let opens = QUESTIONS.split(',').any(|word| spaced.starts_with(&format!(" {word} ")));
        let is_question = opens || text.split(". ").next().is_some_and(|first| first.contains('?'));
        let names =
            text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        let names_a_file = names
            .filter_map(|name| name.rsplit_once('.'))
            .any(|(_, end)| end.contains(char::is_alphabetic));
        let is_talk = holds(TALK) || (is_question && !holds(OWN_OR_REQUEST) && !names_a_file);
        let kinds = KINDS.iter().filter(|(_, ends)| holds(&ends.replace(' ', ",")));
        let stems = words(&text).chain(kinds.map(|(kind, _)| *kind)).map(stem).collect();
        Self { stems, is_talk, spaced }
    }

    /// Whether a score says clearly that the message needs that skill.
    pub fn is_clear(&self, score: u32) -> bool {
        score >= TRIGGERED || (score >= CLEAR && !self.is_talk)
    }
}

/// The words that point to a skill.
pub struct Profile {
    /// The stems of its name, description and keywords, with their points.
    described: BTreeMap<String, u32>,
    keywords: Vec<Vec<String>>,
    triggers: Vec<String>,
}

impl Profile {
    /// The words on `card`.
    pub fn of(card: &SkillCard) -> Self {
        let mut described = BTreeMap::new();
        let rest = card.keywords.iter().chain([&card.name]).map(String::as_str);
        for sentence in card.description.split(['.', '!', '?', ':']).chain(rest) {
            for (position, word) in words(sentence).enumerate() {
                if !is_common(word) {
                    let is_name = position > 0 && word.starts_with(char::is_uppercase);
                    let points = described.entry(stem(word)).or_insert(1);
                    *points = if is_name { CLEAR } else { *points };
                }
            }
        }
        // A skill must not draw every message with "please".
        let tells = |phrase: &&String| !words(phrase).all(is_common);
        let keywords =
            card.keywords.iter().filter(tells).map(|phrase| words(phrase).map(stem).collect());
        let triggers = card.triggers.iter().filter(tells).map(|phrase| spaced(phrase));
        Self { described, keywords: keywords.collect(), triggers: triggers.collect() }
    }

    pub(crate) fn is_triggered(&self, message: &Message) -> bool {
        let mut phrases = self.triggers.iter();
        phrases.any(|phrase| {
            message.spaced.contains(if phrase.contains(is_unspaced) {
                phrase.trim()
            } else {
                phrase
            })
        })
    }

    /// Each word of the message counts once.
    pub fn score(&self, message: &Message) -> u32 {
        let has = |stem: &String| {
            message.stems.contains(stem)
                || (stem.contains(is_unspaced) && message.spaced.contains(stem))
        };
        let described = message.stems.iter().filter_map(|stem| self.described.get_key_value(stem));
        let mut points: BTreeMap<_, _> = described.collect();
        let keywords = self.keywords.iter().filter(|phrase| phrase.iter().all(has));
        points.extend(keywords.flatten().map(|stem| (stem, &CLEAR)));
        points.into_values().sum::<u32>() + if self.is_triggered(message) { TRIGGERED } else { 0 }
    }
}

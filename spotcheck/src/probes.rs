//! Prompts of Hansa's own making, which any member may be shown. A provider can learn to know them.

use rand::{Rng, seq::IndexedRandom};

const FORMS: [&str; 6] = [
    "Write a short story about",
    "Explain to a child the history of",
    "Give three surprising facts about",
    "Write a letter to a friend about",
    "Write a poem about",
    "Describe a painting of",
];
const SUBJECTS: [&str; 12] = [
    "a harbour",
    "a beehive",
    "a night train",
    "a bakery",
    "a glacier",
    "a clock tower",
    "a library",
    "a windmill",
    "an orchard",
    "a telescope",
    "a market",
    "a bridge",
];

/// A prompt with many good answers, since those tell models apart best.
pub fn probe(random: &mut impl Rng) -> String {
    let form: String = FORMS.sample(random, 1).copied().collect();
    format!("{form} {}.", Vec::from_iter(SUBJECTS.sample(random, 2).copied()).join(" and "))
}

//! What an offer says in its labels. Release 0.1 passes those on, so they reach every member together
//! with the offer, and it shows only an agent's.

use std::str::FromStr;

use hansa_protocol::Offer;

/// Tells these from the capabilities that an agent's owner has listed.
const OWN: &str = "hansa:";
const THINKING: &str = "thinking";
const IMAGES: &str = "images";

/// Each is `None` or `false` where the offer does not say.
#[derive(Clone, Copy, Default)]
pub(crate) struct Labels<'a> {
    pub(crate) thinking: bool,
    pub(crate) images: bool,
    /// Whether it costs its owner money.
    pub(crate) is_paid: bool,
    pub(crate) is_loaded: Option<bool>,
    pub(crate) tokens_per_second: Option<u32>,
    /// How many calls its model runs at once.
    pub(crate) slots: Option<u32>,
    /// The same for offers of the same model.
    pub(crate) weights: Option<&'a str>,
}

impl<'a> Labels<'a> {
    pub(crate) fn of(offer: &'a Offer) -> Self {
        fn parsed<T: FromStr>(text: Option<&str>) -> Option<T> {
            text?.parse().ok()
        }
        let value = |name: &str| {
            offer
                .labels
                .iter()
                .find_map(|label| label.strip_prefix(OWN)?.strip_prefix(name)?.strip_prefix('='))
        };
        Self {
            thinking: offer.labels.iter().any(|label| label == THINKING),
            images: offer.labels.iter().any(|label| label == IMAGES),
            is_paid: value("paid").is_some(),
            is_loaded: parsed(value("loaded")),
            tokens_per_second: parsed(value("speed")).filter(|speed| *speed > 0),
            slots: parsed(value("slots")).filter(|slots| *slots > 0),
            weights: value("weights"),
        }
    }

    pub(super) fn write(&self) -> Vec<String> {
        let all = [
            self.thinking.then(|| THINKING.into()),
            self.images.then(|| IMAGES.into()),
            self.is_paid.then(|| format!("{OWN}paid=true")),
            self.is_loaded.map(|it| format!("{OWN}loaded={it}")),
            self.tokens_per_second.map(|it| format!("{OWN}speed={it}")),
            self.slots.map(|it| format!("{OWN}slots={it}")),
            self.weights.map(|it| format!("{OWN}weights={it}")),
        ];
        all.into_iter().flatten().collect()
    }
}

/// The labels that an agent's owner gave it.
pub(crate) fn capabilities(offer: &Offer) -> Vec<String> {
    offer.labels.iter().filter(|label| !label.starts_with(OWN)).cloned().collect()
}

/// Leaves out the labels that only help to choose between offers.
pub(super) fn keep_essential(offer: &mut Offer) {
    offer.labels.retain(|label| label.strip_prefix(OWN).is_none_or(|own| own.starts_with("paid=")));
}

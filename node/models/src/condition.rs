//! What is known of a model beyond its abilities.

use std::num::NonZeroU16;

use crate::ModelCopy;

/// Each field is `None` where nobody has said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    /// Why a call would fail now.
    pub fault: Option<String>,
    /// The same for the same weights, whatever they are called.
    pub digest: Option<String>,
    /// Whether it is in memory.
    pub is_loaded: Option<bool>,
    /// How many weights it has.
    pub parameters: Option<u64>,
    /// How fast it has lately written.
    pub tokens_per_second: Option<u32>,
    /// How many calls it runs at once.
    pub slots: Option<NonZeroU16>,
    /// Whether a hosted service runs it, and may bill for that.
    pub is_service: bool,
    /// Which copy of it runs.
    pub copy: ModelCopy,
}

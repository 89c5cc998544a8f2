//! What spot checks say of an offer, and how its provider hears of that.

use std::fmt;

use bincode::{Decode, Encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Addendum, Declaration, Fields, NodeId, codec};

/// Whether an offer runs the model that it bills for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing is known.
    #[default]
    Unchecked,
    /// Its checks have passed.
    Passing,
    /// Something is amiss, and nothing is proven. It ranks last.
    Doubtful,
    /// It gets no more tasks from this host.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// An offer whose misses have reached the alarm.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Alarm {
    /// Whose it is.
    pub provider: NodeId,
    /// Its `GROUP/NAME`.
    pub model: String,
    /// Whether it has failed, and is not only doubtful.
    pub has_failed: bool,
    /// How many tasks had been checked by then.
    pub checked: u64,
    /// How many of them had missed.
    pub misses: u64,
}

/// All of one member's alarms. They are news for each provider, and steer nobody else's routing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alarms(pub Vec<Alarm>);

impl Declaration for Alarms {
    const KIND: &str = "spot checks";

    fn fields(&self) -> Fields {
        [("alarms".into(), codec::encode(&self.0))].into()
    }

    fn read(addendum: &Addendum) -> Self {
        Self(addendum.field("alarms"))
    }
}

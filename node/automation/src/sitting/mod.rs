//! What a council is asked, and who has its seats.

mod seating;

use std::time::Duration;

use hansa_api::Ask;
use hansa_host::Host;
use hansa_protocol::Credits;
pub(crate) use seating::{Seating, eligible_models};
use serde::{Deserialize, Serialize};

/// All that is settled before anyone speaks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CouncilPlan {
    pub(crate) question: String,
    pub(crate) seating: Seating,
    pub(crate) limit: Option<Credits>,
    /// How long a seat may take to answer.
    pub(crate) patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Group {
    Cautious,
    Contrarian,
}

impl Group {
    pub(crate) const BOTH: [Self; 2] = [Self::Cautious, Self::Contrarian];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cautious => "cautious",
            Self::Contrarian => "contrarian",
        }
    }

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Cautious => Self::Contrarian,
            Self::Contrarian => Self::Cautious,
        }
    }
}

/// A seat's task. A flow or a coding agent would not let the model speak for itself.
pub(crate) fn ask(host: &Host, model: &str, prompt: String) -> Ask {
    let config = host.config();
    let plain = config
        .values
        .agents
        .iter()
        .enumerate()
        .find(|(_, it)| it.flow.is_none() && it.backend.is_none());
    let mut ask = Ask::new(prompt);
    ask.agent = plain.filter(|(place, _)| *place > 0).map(|(_, it)| it.id.clone());
    ask.model = Some(model.into());
    ask
}

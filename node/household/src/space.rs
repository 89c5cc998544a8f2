//! A host with all that runs beside it.

use std::sync::Arc;

use hansa_api::Result;
#[cfg(feature = "assistant")]
use hansa_assistant::Assistant;
use hansa_automation::Automation;
#[cfg(feature = "flows")]
use hansa_flow_agents::Flows;
use hansa_host::{Host, integrations::Integration};
#[cfg(feature = "speech")]
use hansa_speech::Speech;

use crate::left_out::LeftOut;

/// All that a request works on: the owner's, or one user's.
#[derive(Clone)]
#[expect(missing_docs, reason = "each is named for its type")]
pub struct Space {
    pub host: Host,
    pub automation: Automation,
    #[cfg(feature = "assistant")]
    pub assistant: Assistant,
    #[cfg(feature = "flows")]
    pub flows: Flows,
    #[cfg(feature = "speech")]
    pub speech: Speech,
}

impl Space {
    /// Starts the other parts, which stop with `host`.
    pub async fn start(host: &Host) -> Result<Self> {
        let automation = Automation::start(host).await?;
        let mut parts: Vec<Arc<dyn Integration>> = Vec::new();
        #[cfg(feature = "assistant")]
        let assistant = Assistant::start(host, &automation, &mut parts);
        let space = Self {
            host: host.clone(),
            automation,
            #[cfg(feature = "assistant")]
            assistant,
            #[cfg(feature = "flows")]
            flows: Flows::new(host),
            #[cfg(feature = "speech")]
            speech: Speech::new(host),
        };
        parts.extend([
            #[cfg(feature = "flows")]
            (space.flows.agents.clone() as Arc<dyn Integration>),
            #[cfg(feature = "backends")]
            Arc::new(hansa_coding::Backends::new(host)),
            #[cfg(feature = "speech")]
            Arc::new(space.speech.clone()),
            Arc::new(space.automation.runs.clone()) as Arc<dyn Integration>,
            Arc::new(LeftOut::new(host)),
        ]);
        host.integrations().attach(parts);
        Ok(space)
    }
}

//! Speech and pictures for a host: recordings and texts of any length, tools, voice messages, and
//! talking aloud.
//!
//! The host routes and settles each single call. Here they are put together. Nothing runs until
//! something is asked.

mod attachments;
mod model;
mod playback;
mod sentences;
mod service;
mod settings;
mod spoken_turn;
mod talk;
mod told;
mod tools;
mod wake;

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::Tool;
use hansa_api::Check;
use hansa_config::Extension;
use hansa_host::integrations::{Integration, Prompt, TurnInfo};
use hansa_models::Caller;
use hansa_protocol::{Medium, Refusal};
pub use model::{Hints, MediaModel, Segment, Transcript, Voice, open_recording};
pub use service::{Done, Job, Speech};
pub use told::Told;

/// What this crate keeps in a home.
pub const EXTENSION: Extension = Extension {
    sections: &settings::SECTIONS,
    tools: &[tools::NAMES],
    check_config: settings::problems,
    ..Extension::EMPTY
};

#[async_trait]
impl Integration for Speech {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        tools::all(&self, turn)
    }

    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        let all = [Medium::Transcription, Medium::Speech, Medium::Image].into_iter();
        all.filter(|_| only.is_none()).filter_map(|medium| self.check(medium)).collect()
    }

    async fn read_files(&self, prompt: &mut Prompt, caller: &Caller) -> Result<(), Refusal> {
        attachments::read(self, prompt, caller).await
    }
}

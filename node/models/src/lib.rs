//! One streaming interface over every kind of model, with token counts.

mod abilities;
mod adapt;
mod adaptations;
mod caller;
mod condition;
mod content;
mod copy;
#[cfg(feature = "embedded")]
mod embedded;
mod errors;
mod events;
mod hosted;
mod json;
mod logprobs;
mod media;
mod model;
pub mod names;
mod reply;
mod request;
pub mod settings;
mod slots;

pub use abilities::Abilities;
pub use adaptations::Adaptations;
pub use caller::Caller;
pub use condition::Condition;
pub use content::{Body, Content, Inline, Part};
pub use copy::{Coverage, ModelCopy};
#[cfg(all(feature = "embedded", feature = "speech"))]
pub use embedded::Transcriber;
#[cfg(feature = "embedded")]
pub use embedded::{Embedded, Encoder};
pub use errors::root_cause;
pub use events::event_data;
#[cfg(feature = "speech")]
pub use hosted::HostedMedia;
pub use hosted::{
    Api, Hosted, HostedEntry, Listed, Listing, Program, Server, bedrock_url, is_lack_of_tools,
    is_this_machine, ollama_url,
};
pub use json::{Json, Shape};
pub use logprobs::listed_logprobs;
pub use media::{MediaApi, MediaReply, MediaRequest};
pub use model::{Capacity, Model};
pub use reply::{Broken, CacheUse, Reply, Vectors};
pub use request::{ChatRequest, Message, ToolCall};

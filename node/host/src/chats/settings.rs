//! What the config says about each channel now.

use hansa_config::channels::{Login, Service};
use hansa_protocol::Principal;

use super::{Chat, Chats};
use crate::access::Asker;

impl Chats {
    /// `None` unless the channel is enabled.
    pub fn login(&self, service: Service) -> Option<Login> {
        let config = self.runtime.config();
        config.values.channels.access(service).enabled.then_some(())?;
        // A key that was lost must not fall back to another server, another agent or no signature.
        let unset = config.require_set(&format!("channels.{service}")).err();
        Some(unset.map_or_else(|| config.values.channels.login(service), Login::Incomplete))
    }

    /// The agent that answers a channel, if the config names one.
    pub fn agent(&self, service: Service) -> Option<String> {
        let agent = self.runtime.config().values.channels.access(service).default_agent_id.clone();
        agent.filter(|agent| !agent.is_empty())
    }

    /// Someone in an admitted chat, with the chat's own trust level or else its channel's.
    pub fn asker(&self, chat: &Chat, sender: &str) -> Asker {
        let config = self.runtime.config();
        let access = config.values.channels.access(chat.service());
        let own = access.chat_trust.iter().filter(|(id, _)| chat.is_written_as(id));
        let trust = own.map(|(_, trust)| *trust).min().or(access.trust);
        Asker::new(
            Principal::Chat { chat: chat.to_string(), sender: format!("{sender:.80}") },
            trust,
        )
    }
}

//! What the config says about each channel now.

use hansa_config::channels::Login;
use hansa_protocol::Principal;

use super::{Chat, Chats};
use crate::access::Asker;

impl Chats {
    /// How to reach a service, or why that is not known. `None` unless the channel is enabled.
    pub fn login(&self, service: &str) -> Option<Result<Login, String>> {
        let config = self.runtime.config();
        let settings = &config.values.channels;
        let login = settings.login(service).filter(|_| settings.is_enabled(service))?;
        // A key that was lost must not fall back to another server, another agent or no signature.
        Some(config.require_set(&format!("channels.{service}")).map(|()| login.clone()))
    }

    /// The agent that answers a channel, if the config names one.
    pub fn agent(&self, service: &str) -> Option<String> {
        let agent = self.runtime.config().values.channels.access(service)?.default_agent_id.clone();
        agent.filter(|agent| !agent.is_empty())
    }

    /// Someone in an admitted chat, with the chat's own trust level or else its channel's.
    pub fn asker(&self, chat: &Chat, sender: &str) -> Asker {
        let config = self.runtime.config();
        let trust = config.values.channels.access(chat.service()).and_then(|access| {
            let own = access.chat_trust.iter().filter(|(id, _)| chat.is_written_as(id));
            own.map(|(_, trust)| *trust).min().or(access.trust)
        });
        Asker::new(
            Principal::Chat { chat: chat.to_string(), sender: format!("{sender:.80}") },
            trust,
        )
    }
}

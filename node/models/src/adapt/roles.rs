//! Roles, for chat templates. Many refuse or skip a system message that is not the first.

use crate::{ChatRequest, Content, Message};

impl ChatRequest {
    /// Leaves at most one system message, at the start. A later one stays in its place as the
    /// user's, so that the prompt before it does not change and can come from a cache.
    pub(crate) fn fit_roles(&mut self) {
        let mut fitted: Vec<Message> = Vec::with_capacity(self.messages.len());
        for mut message in std::mem::take(&mut self.messages) {
            if !message.is_system() {
                fitted.push(message);
                continue;
            }
            let is_leading = fitted.last().is_none_or(Message::is_system);
            message.role = if is_leading { "system" } else { "user" }.into();
            if !is_leading {
                self.adapted.add("a system message within the conversation was sent as the user's");
            }
            push_joined(&mut fitted, message);
        }
        self.messages = fitted;
    }

    /// For a template that has no system role, or wants the user and the assistant to take turns.
    /// Returns whether anything changed.
    pub(crate) fn alternate_roles(&mut self) -> bool {
        let before = self.messages.len();
        let had_system = self.messages.iter().any(Message::is_system);
        for mut message in std::mem::take(&mut self.messages) {
            if message.is_system() {
                message.role = "user".into();
            }
            push_joined(&mut self.messages, message);
        }
        let is_changed = had_system || self.messages.len() < before;
        if is_changed {
            self.adapted.add("messages were joined so that user and assistant take turns");
        }
        is_changed
    }
}

/// Adds a message, as part of the last one if both are plain and have one role.
pub(super) fn push_joined(messages: &mut Vec<Message>, message: Message) {
    let is_same = |last: &&mut Message| {
        last.role == message.role && last.rest.is_empty() && message.rest.is_empty()
    };
    let Some(last) = messages.last_mut().filter(is_same) else { return messages.push(message) };
    match (&mut last.content, message.content) {
        (Content::Text(text), Content::Text(more)) => text.extend(["\n\n", &more]),
        (content, more) => content.append(more.into_parts()),
    }
}

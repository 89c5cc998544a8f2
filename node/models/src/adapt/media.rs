//! Images and documents, for a model that cannot read them.

use serde_json::json;

use crate::{Abilities, ChatRequest, Json, Message};

impl ChatRequest {
    /// What the user has just attached is what the question is about, so that is an error. What a
    /// tool returned, or an earlier turn held, becomes a line of text, so that the session goes on.
    pub(super) fn fit_media(&mut self, abilities: Abilities) -> Result<(), String> {
        let spoken = self.messages.iter().enumerate().filter(|(_, said)| !said.is_system());
        let mut latest = spoken.rev();
        let question = latest.next().map(|(position, _)| position);
        let question = question.filter(|_| latest.next().is_none_or(|(_, it)| it.role != "tool"));
        let mut follows_tool = false;
        for (position, message) in self.messages.iter_mut().enumerate() {
            // Few servers read documents. Where nobody knows, only the user's own are tried.
            let reads_documents = abilities.documents.unwrap_or(!follows_tool);
            let lacking = [
                ("image_url", "an image", abilities.images == Some(false)),
                ("file", "a document", !reads_documents),
            ];
            for (kind, name, _) in lacking.into_iter().filter(|(.., is_lacking)| *is_lacking) {
                if !replace_parts(message, kind, name) {
                    continue;
                } else if question == Some(position) && message.role == "user" {
                    return Err(format!("it cannot read {name}"));
                }
                self.adapted.left_out([name], "the model cannot read it");
            }
            follows_tool = message.role == "tool";
        }
        Ok(())
    }
}

/// Returns whether the message had parts of that kind.
fn replace_parts(message: &mut Message, kind: &str, name: &str) -> bool {
    let mut found = false;
    for part in message.content.as_array_mut().into_iter().flatten() {
        if part.text("/type") == kind {
            let text = format!("[{name} was left out here, because you cannot read it]");
            *part = json!({ "type": "text", "text": text });
            found = true;
        }
    }
    if found {
        message.join_texts();
    }
    found
}

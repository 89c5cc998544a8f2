//! Tools, for a model that cannot call them.

use super::roles::push_joined;
use crate::{ChatRequest, Json, Message, settings::ToolChoice};

impl ChatRequest {
    /// Whether it offers the model any tool.
    pub fn has_tools(&self) -> bool {
        !self.setting("tools").items("").is_empty()
    }

    /// Fails if the request demands a call. Earlier calls and results become text, since a
    /// template without tools would skip them.
    pub fn leave_out_tools(&mut self) -> Result<(), String> {
        if matches!(self.tool_choice()?, ToolChoice::Required | ToolChoice::Named(_)) {
            return Err("it cannot call tools, and tool_choice demands a call".into());
        }
        if self.has_tools() {
            self.adapted.left_out(["tools"], "the model cannot call them");
        }
        let about_tools = ["tools", "tool_choice", "parallel_tool_calls"];
        self.settings.retain(|name, _| !about_tools.contains(&name.as_str()));
        for message in std::mem::take(&mut self.messages) {
            let Some(text) = as_text(&message) else {
                self.messages.push(message);
                continue;
            };
            self.adapted.add("earlier tool calls and their results were sent as text");
            push_joined(&mut self.messages, text);
        }
        Ok(())
    }
}

fn as_text(message: &Message) -> Option<Message> {
    if message.role == "tool" {
        return Some(Message::new("user", format!("[the tool's result]\n{}", message.text())));
    }
    let calls = message.calls();
    let lines = calls.iter().map(|call| format!("\n[called {} {}]", call.name, call.arguments));
    let lines: String = lines.collect();
    (!calls.is_empty()).then(|| Message::new(&message.role, (message.text() + &lines).trim_start()))
}

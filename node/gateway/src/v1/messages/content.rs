//! Reads the blocks of Anthropic's messages.

use hansa_models::{Json, Message, Part};
use serde_json::{Value, json};

use super::UNSIGNED;
use crate::v1::turns::Turns;

/// Claude Code starts its system prompt with this label. It differs between conversations, which
/// would keep a server from using its cache.
const BILLING_LABEL: &str = "x-anthropic-billing-header:";

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) turns: Turns,
    /// The tools that blocks within the conversation define.
    pub(super) added_tools: Vec<Value>,
}

impl Conversation {
    pub(super) fn add(&mut self, role: &str, content: Value) -> Result<(), String> {
        blocks(content).into_iter().try_for_each(|block| self.add_block(role, block))
    }

    fn add_block(&mut self, role: &str, mut block: Value) -> Result<(), String> {
        let turns = &mut self.turns;
        let mark = block.get("cache_control").filter(|mark| mark.is_object()).cloned();
        match (role, block.text("/type")) {
            ("system", "text") if is_billing_label(block.text("/text")) => {}
            ("assistant", "tool_use") => {
                let input = block.at("/input").clone();
                turns.call(block.text("/id").into(), block.text("/name").into(), input);
                turns.mark_last(mark);
            }
            ("assistant", "thinking") if ["", UNSIGNED].contains(&block.text("/signature")) => {}
            ("assistant", "thinking" | "redacted_thinking") => {
                if !turns.restore(block.text("/data")) {
                    turns.add_to_answer(Message::THINKING, block);
                }
            }
            ("user", "tool_result") => {
                let content = blocks(block.get_mut("content").map(Value::take).unwrap_or_default());
                let failed = (block.at("/is_error") == true).then(|| Ok(Part::text("error:")));
                let parts = failed.into_iter().chain(content.iter().map(part));
                turns.result(block.text("/tool_use_id").into(), parts.collect::<Result<_, _>>()?);
                let inner = content.iter().find_map(|block| block.get("cache_control"));
                turns.mark_last(mark.or(inner.filter(|mark| mark.is_object()).cloned()));
            }
            // What a tool at Anthropic found is in the answer that followed it.
            ("assistant", kind)
                if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") =>
            {
                turns.skip(kind);
            }
            _ => {
                self.added_tools.extend(block.pointer("/tool/definition").cloned());
                let mut part = part(&block)?;
                if let Some(mark) = mark {
                    part.set_cache_mark(mark);
                }
                turns.say(role, vec![part]);
            }
        }
        Ok(())
    }
}

fn is_billing_label(text: &str) -> bool {
    text.starts_with(BILLING_LABEL) && !text.contains('\n')
}

fn blocks(content: Value) -> Vec<Value> {
    match content {
        Value::Null => Vec::new(),
        Value::String(text) => vec![json!({ "type": "text", "text": text })],
        Value::Array(blocks) => blocks,
        other => vec![other],
    }
}

fn part(block: &Value) -> Result<Part, String> {
    let source = block.at("/source");
    let inline = || format!("data:{};base64,{}", source.text("/media_type"), source.text("/data"));
    let texts =
        |pointer| block.items(pointer).iter().map(|it| it.text("/text")).collect::<Vec<_>>();
    let names = ["/tool_name", "/tool/name", "/tool/definition/name"];
    let tool = names.iter().find_map(|name| block.at(name).as_str()).unwrap_or_default();
    Ok(match (block.text("/type"), source.text("/type")) {
        ("text", _) => Part::text(block.text("/text")),
        ("image", "url") => Part::image(source.text("/url"), None),
        ("image", "base64") => Part::image(inline(), None),
        ("document", "text") => Part::text(source.text("/data")),
        ("document", "base64") => Part::document(inline(), None),
        ("search_result", _) => {
            let heading = format!("{} ({})", block.text("/title"), source.text(""));
            Part::text(format!("{heading}\n{}", texts("/content").join("\n")))
        }
        // Every tool that a request defines is offered, so only the news of it is left to pass on.
        ("tool_reference" | "tool_addition", _) => {
            Part::text(format!("You can now call the tool {tool}."))
        }
        ("tool_removal", _) => Part::text(format!("You can no longer call the tool {tool}.")),
        (kind, _) => {
            return Err(format!("Hansa cannot pass on this block of the type {kind:.40?}"));
        }
    })
}

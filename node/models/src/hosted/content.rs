//! Sorts out the text of a server that does not parse what its model writes: reasoning within
//! `<think>` tags at its start, and a tool call that is the whole of it.

use serde_json::Value;

use super::answer::Call;
use crate::{Json, Shape};

const THINK: &str = "<think>";
const THINK_END: &str = "</think>";
/// What models put around a call.
const CALL_FRAMES: [(&str, &str); 3] =
    [("<tool_call>", "</tool_call>"), ("```json", "```"), ("{", "")];
/// More space than this before the first word is passed on, and not searched again.
const LONGEST_WAIT_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Content {
    stage: Stage,
    /// What cannot be told from the start of a tag or a call yet.
    held: String,
    has_thought: bool,
    /// The tools that the text may turn out to call.
    tools: Vec<String>,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Start,
    Thinking,
    MaybeCall,
    Text,
}

/// What a piece of content settles.
#[derive(Default)]
pub(super) struct Sorted {
    pub(super) reasoning: String,
    pub(super) text: String,
}

impl Content {
    pub(super) fn new(tools: Vec<String>) -> Self {
        Self { tools, ..Self::default() }
    }

    /// Content that is all text, whatever it looks like.
    pub(super) fn verbatim() -> Self {
        Self { stage: Stage::Text, ..Self::default() }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.len()
    }

    pub(super) fn push(&mut self, piece: &str) -> Sorted {
        self.held.push_str(piece);
        let mut sorted = Sorted::default();
        loop {
            let goes_on = match self.stage {
                Stage::Start => self.read_start(),
                Stage::Thinking => self.read_thinking(&mut sorted.reasoning),
                Stage::MaybeCall => false,
                Stage::Text => {
                    sorted.text = std::mem::take(&mut self.held);
                    false
                }
            };
            if !goes_on {
                return sorted;
            }
        }
    }

    /// The calls that the held text is, if it is nothing else.
    pub(super) fn take_calls(&mut self) -> Option<Vec<Call>> {
        let text = Some(self.held.trim()).filter(|_| self.stage == Stage::MaybeCall)?;
        Shape::REQUEST.check(text.as_bytes()).ok()?;
        let mut calls = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (open, close) = CALL_FRAMES.iter().find(|(open, _)| rest.starts_with(open))?;
            let json = if close.is_empty() { rest } else { rest.strip_prefix(open)? };
            let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>();
            calls.push(self.call_of(&values.next()?.ok()?)?);
            let after = json.get(values.byte_offset()..)?.trim_start();
            rest = after.strip_prefix(close).unwrap_or(after).trim_start();
        }
        self.held.clear();
        Some(calls)
    }

    /// What is still held when the answer ends.
    pub(super) fn finish(&mut self) -> Sorted {
        let held = std::mem::take(&mut self.held);
        match self.stage {
            Stage::Thinking => Sorted { reasoning: held, ..Sorted::default() },
            _ => Sorted { text: held, ..Sorted::default() },
        }
    }

    fn call_of(&self, json: &Value) -> Option<Call> {
        let name = json.text("/name");
        let arguments = json.get("arguments").or(json.get("parameters"))?;
        self.tools.iter().any(|tool| tool == name).then(|| Call::new("", name, arguments))
    }

    /// Returns whether the stage has changed.
    fn read_start(&mut self) -> bool {
        if self.has_thought {
            self.held = self.held.trim_start().to_owned();
        }
        let start = self.held.trim_start();
        let frames = CALL_FRAMES.iter().map(|(open, _)| *open).filter(|_| !self.tools.is_empty());
        let mut openings = frames.clone().chain([THINK]);
        if let Some(thought) = start.strip_prefix(THINK).filter(|_| !self.has_thought) {
            self.held = thought.to_owned();
            self.stage = Stage::Thinking;
        } else if frames.clone().any(|open| start.starts_with(open)) {
            self.stage = Stage::MaybeCall;
        } else if self.held.len() < LONGEST_WAIT_BYTES && openings.any(|it| it.starts_with(start)) {
            return false;
        } else {
            self.stage = Stage::Text;
        }
        true
    }

    /// Returns whether the thinking has ended.
    fn read_thinking(&mut self, reasoning: &mut String) -> bool {
        if let Some((thought, rest)) = self.held.split_once(THINK_END) {
            reasoning.push_str(thought);
            self.held = rest.to_owned();
            self.has_thought = true;
            self.stage = Stage::Start;
            return true;
        }
        let may_end = |at: &usize| self.held.get(*at..).is_some_and(|it| THINK_END.starts_with(it));
        let settled = self.held.rfind('<').filter(may_end).unwrap_or(self.held.len());
        reasoning.extend(self.held.drain(..settled));
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reasoning, the text, and the names of the calls.
    fn read(pieces: [&str; 3]) -> [String; 3] {
        let mut content = Content::new(vec!["read".into()]);
        let mut all: Vec<_> = pieces.map(|piece| content.push(piece)).into();
        let calls = content.take_calls().unwrap_or_default();
        all.push(content.finish());
        [
            all.iter().map(|sorted| &*sorted.reasoning).collect(),
            all.iter().map(|sorted| &*sorted.text).collect(),
            calls.iter().map(|call| &*call.name).collect(),
        ]
    }

    #[test]
    fn content_is_sorted_the_same_however_it_is_cut() {
        let call = r#"{"name":"read","arguments":{}}"#;
        let other = r#"{"name":"other","arguments":{}}"#;
        for (content, expected) in [
            ("\n<think>a<b</think>\n\nyes".into(), ["a<b", "yes", ""]),
            ("<think>cut</thi".into(), ["cut</thi", "", ""]),
            ("use <think> tags".into(), ["", "use <think> tags", ""]),
            (" <th".into(), ["", " <th", ""]),
            (format!("<think>hm</think>{call}"), ["hm", "", "read"]),
            (format!("<tool_call>{call}</tool_call>\n```json\n{call}\n```"), ["", "", "readread"]),
            (format!("{call} is one"), ["", &format!("{call} is one"), ""]),
            (other.into(), ["", other, ""]),
        ] {
            for second in 0..=content.len() {
                for first in 0..=second {
                    let (start, end) = content.split_at(second);
                    let (start, middle) = start.split_at(first);
                    let pieces = [start, middle, end];
                    assert_eq!(read(pieces), expected, "{pieces:?}");
                }
            }
        }
    }
}

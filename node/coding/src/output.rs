//! A back end's answer and its thoughts, as they stream to the caller.

use std::mem::take;

use hansa_agent::OutsideTools;
use hansa_models::Caller;
use hansa_protocol::Event;

const MAX_BYTES: usize = 4 << 20;
/// A longer word cannot be a secret, so it is not held back for masking.
const MAX_HELD_BYTES: usize = 4096;

pub(crate) struct Output<'a> {
    pub(crate) tools: &'a OutsideTools<'a>,
    pub(crate) caller: &'a Caller,
    text: String,
    bytes: usize,
    /// The last word, until it has ended: a secret is masked only when it is whole.
    held: String,
    is_thinking: bool,
    /// What goes before the answer's next text, if there is any more.
    gap: &'static str,
}

impl<'a> Output<'a> {
    pub(crate) fn new(tools: &'a OutsideTools<'a>, caller: &'a Caller) -> Self {
        Self {
            tools,
            caller,
            text: String::new(),
            bytes: 0,
            held: String::new(),
            is_thinking: false,
            gap: "",
        }
    }

    pub(crate) async fn say(&mut self, text: &str) -> Result<(), String> {
        let gap = take(&mut self.gap);
        self.add(&format!("{gap}{text}"), false).await
    }

    pub(crate) async fn think(&mut self, text: &str) -> Result<(), String> {
        self.add(text, true).await
    }

    /// Ends the last word.
    pub(crate) async fn leave_gap(&mut self, gap: &'static str) {
        self.pass_on(self.held.len()).await;
        self.gap = if self.text.is_empty() { "" } else { gap };
    }

    /// Returns the whole answer.
    pub(crate) async fn finish(mut self) -> String {
        self.pass_on(self.held.len()).await;
        self.tools.redact(self.text)
    }

    async fn add(&mut self, text: &str, is_thought: bool) -> Result<(), String> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            return Err(format!("it has said more than {} MiB", MAX_BYTES >> 20));
        } else if self.is_thinking != is_thought {
            self.pass_on(self.held.len()).await;
            self.is_thinking = is_thought;
        }
        self.held += text;
        let ended = self.held.trim_end_matches(|c: char| c.is_ascii_graphic()).len();
        self.pass_on(if self.held.len() - ended > MAX_HELD_BYTES {
            self.held.len()
        } else {
            ended
        })
        .await;
        Ok(())
    }

    async fn pass_on(&mut self, bytes: usize) {
        let text = self.tools.redact(self.held.drain(..bytes).as_str());
        if text.is_empty() {
            return;
        } else if !self.is_thinking {
            self.text += &text;
        }
        self.caller
            .tell(if self.is_thinking { Event::Reasoning { text } } else { Event::Text { text } })
            .await;
    }
}

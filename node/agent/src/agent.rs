//! Who an agent is, and how far it may go.

use std::path::PathBuf;

use hansa_config_schema::section;
use jiff::ZonedDateTime;

use crate::ToolRules;

/// Who answers.
#[derive(Clone, Debug)]
pub struct Agent {
    /// How tasks and shares name it.
    pub id: String,
    /// What it calls itself.
    pub name: String,
    /// How it behaves.
    pub persona: Persona,
    /// The folder that it works in for its owner.
    pub workspace: PathBuf,
    /// The names of its skills; `None` means all.
    pub skills: Option<Vec<String>>,
    /// The tools that it may not use freely.
    pub tools: ToolRules,
}

section! {
    /// What an owner tells an agent once and for all.
    #[derive(Clone, Debug)]
    pub struct Persona {
        /// The language of its answers.
        pub language: Option<String>,
        /// Anything else.
        pub instructions: Option<String>,
        /// The folder in the workspace for what it makes.
        pub output_dir: String = "output",
    }
}

section! {
    /// The bounds of one turn.
    #[derive(Clone, Copy, Debug)]
    pub struct Limits {
        /// Calls to the model.
        pub steps: u32 = 25 as Count(1, 1000),
        /// After this long, no further step starts.
        pub seconds: u64 = 1800 as SECONDS,
        /// The longest that a tool may run.
        pub tool_seconds: u64 = 120 as SECONDS,
        /// The most of a tool's output that the model is shown.
        pub output_bytes: usize = 30000 as Count(100, 1 << 20),
        /// The longest wait for the owner.
        pub approval_seconds: u64 = 120 as SECONDS,
    }
}

impl Agent {
    /// The start of its system prompt. It holds the quarter of the hour and not the minute, so that
    /// servers can cache it from turn to turn.
    pub(crate) fn introduction(&self, now: &ZonedDateTime) -> String {
        let name = &self.name;
        let day = now.strftime("%F, a %A");
        let time = format!("{:02}:{:02}", now.hour(), now.minute() / 15 * 15);
        let zone = now.strftime("%Q");
        let mut text = format!(
            "You are {name}, a helpful AI assistant. Today is {day}, in the quarter hour from {time} ({zone})."
        );
        let Persona { language, instructions, .. } = &self.persona;
        text.extend(language.iter().map(|language| format!(" Answer in the language {language}.")));
        text.extend(instructions.iter().map(|instructions| format!("\n\n{instructions}")));
        text
    }
}

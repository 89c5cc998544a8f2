//! What a chat can say to the host itself, and not to an agent.

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    Help,
    New,
    Stop,
    Decide { id: String, approved: bool },
}

impl Command {
    /// Anything else, such as a path, is a task.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().strip_prefix(['/', '!'])?.to_lowercase();
        // Telegram makes all of `/approve_ID` one link.
        let (word, id) = text.split_once([' ', '_']).unwrap_or((&text, ""));
        let decide = |approved| Self::Decide { id: id.trim().into(), approved };
        match (word, id) {
            ("help", "") | ("start", _) => Some(Self::Help),
            ("new", "") => Some(Self::New),
            ("stop", "") => Some(Self::Stop),
            ("approve", _) => Some(decide(true)),
            ("deny", _) => Some(decide(false)),
            _ => None,
        }
    }
}

pub(crate) fn help(prefix: char) -> String {
    format!(
        "Send me text or an image. In a group, mention me, with a command too.\n\
         {prefix}new starts a new session.\n\
         {prefix}stop cancels what is running and waiting.\n\
         {prefix}approve_ID and {prefix}deny_ID decide a tool call that I have shown here."
    )
}

//! The commands within `chat`.

use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use hansa_api::{AgentReport, File, ModelReport, PeerReport};
use hansa_protocol::{Credits, Usage};
use serde_json::Value;

use crate::{
    agents, ask, context::Context, conversations, credits, destination::Destination, models, peers,
    term, usage,
};

const HELP: &str = "\
/model [NAME]  list the models, or use one; `default` goes back
/agent [ID]    list the agents, or talk with one; `default` goes back
/new           start a new session
/sessions [S]  list your conversations, or go on with one: its name, or words of it
/title TEXT    give this one a title
/retry         ask the last message again, in place of its answer
/file PATH     attach a file to the next message
/compact       summarise the conversation, to free the model's context
/usage         the tokens of this chat, and of today
/peers         the other members
/credits       the balance
/exit          leave";

/// Each with its slash.
pub(crate) fn commands() -> impl Iterator<Item = &'static str> {
    HELP.lines().filter_map(|line| line.split(' ').next()).chain(["/help"])
}

/// What a chat's next turn goes to, and what its turns have taken.
pub(crate) struct Chat {
    pub(crate) to: Destination,
    pub(crate) usage: Usage,
    pub(crate) cost: Credits,
    /// Whether a slash command has been used.
    pub(crate) has_commands: bool,
    /// For the next message.
    pub(crate) files: Vec<File>,
}

/// A command and its argument. A line that starts with a path, such as `/etc/hosts`, is none.
pub(crate) fn parse(line: &str) -> Option<(String, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    word.chars().all(|c| c.is_ascii_alphabetic()).then(|| (word.to_lowercase(), rest.trim()))
}

impl Chat {
    pub(crate) async fn run_command(
        &mut self,
        cx: &Context,
        word: &str,
        argument: &str,
    ) -> Result<()> {
        self.has_commands = true;
        match (word, argument) {
            ("model", "") => return models::list(cx).await,
            ("agent", "") => return agents::list(cx).await,
            ("model", "default") => self.to.model = Some("default".into()),
            ("agent", "default") => self.to.agent = None,
            ("model", name) => self.to.model = Some(known_model(cx, name).await?),
            ("agent", id) => self.to.agent = Some(known_agent(cx, id).await?),
            ("new", "") => self.to.session = Some(format!("chat-{:.3}", jiff::Timestamp::now())),
            ("sessions", "") => return conversations::list(cx).await,
            ("sessions", wanted) => conversations::switch(cx, &mut self.to, wanted).await?,
            ("title", title) => return conversations::set_title(cx, &self.to, title).await,
            ("file", "") => bail!("name the file: /file PATH"),
            // As text, since an error of the terminal's own would end the chat.
            ("file", path) => return self.attach(path).map_err(|error| anyhow!("{error:#}")),
            ("compact", "") => {
                let done: Value =
                    cx.client()?.post(&["session", "compact"], &self.to.ask(String::new())).await?;
                let is_done = done.get("compacted").is_some_and(|done| done == true);
                term::hint(if is_done { "summarised" } else { "there is nothing to summarise" });
                return Ok(());
            }
            ("usage", "") => {
                term::hint(&format!("this chat: {}, cost {}", term::tokens(self.usage), self.cost));
                return usage::sums(cx, &[], 1, &Default::default()).await;
            }
            ("peers", "") => return peers::list(cx, false).await,
            ("credits", "") => return credits::show(cx, false).await,
            ("help" | "", "") => return term::print(HELP),
            _ => bail!("that is not a command; /help lists them"),
        }
        term::hint(&self.describe());
        Ok(())
    }

    /// A terminal quotes the path of a file that is dropped on it.
    fn attach(&mut self, typed: &str) -> Result<()> {
        let words = shlex::split(typed).unwrap_or_default();
        let path = if let [only] = words.as_slice() { only } else { typed };
        let file = ask::attach(&hansa_config::home::resolve(Path::new(""), path))?;
        let said = term::one_line(&format!("{} goes with the next message", file.name()));
        let files = [self.files.clone(), vec![file]].concat();
        File::check(&files).map_err(Error::msg)?;
        self.files = files;
        term::hint(&said);
        Ok(())
    }

    pub(crate) fn describe(&self) -> String {
        let parts =
            [("session", &self.to.session), ("agent", &self.to.agent), ("model", &self.to.model)];
        let set =
            parts.iter().filter_map(|(label, value)| Some(format!("{label} {}", value.as_ref()?)));
        let folder = self.to.folder.iter().map(|folder| format!("in {}", folder.display()));
        set.chain(folder).collect::<Vec<_>>().join(" · ")
    }
}

fn without_peer(name: &str) -> &str {
    name.split('@').next().unwrap_or(name)
}

async fn known_model(cx: &Context, name: &str) -> Result<String> {
    let models: Vec<ModelReport> = cx.client()?.get(&["models"]).await?;
    ensure!(
        name.starts_with('@')
            || models.iter().any(|model| models::answers_to(model, without_peer(name))),
        "there is no model {name} now; /model lists them"
    );
    Ok(name.into())
}

async fn known_agent(cx: &Context, id: &str) -> Result<String> {
    let client = cx.client()?;
    let offer = format!("agent:{}", without_peer(id));
    let own: Vec<AgentReport> = client.get(&["agents"]).await?;
    let peers: Vec<PeerReport> = client.get(&["peers"]).await.unwrap_or_default();
    let is_known = own.iter().any(|agent| agent.id == id)
        || peers.iter().any(|peer| peer.offers.contains(&offer));
    ensure!(is_known, "there is no agent {id}; /agent and /peers list them");
    Ok(id.into())
}

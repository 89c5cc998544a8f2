//! What the crates beside the host add to it while it runs. The host names none of them.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use futures::future::join_all;
use hansa_agent::{Answer, Exposure, OutsideTools, Session, Tool, Workplace};
use hansa_api::{Cause, Check, Error, File, Result};
use hansa_models::{Caller, MediaReply, MediaRequest, Model, Part};
use hansa_protocol::{Credits, Principal, Refusal};
use tokio::sync::watch;

/// Such as mail or a browser. Each method does nothing until it is implemented.
#[async_trait]
pub trait Integration: Send + Sync {
    /// Its tools for one turn of a task that is not a peer's. The agent's rules and the task's trust
    /// are applied to them afterwards.
    fn tools(self: Arc<Self>, _turn: &TurnInfo) -> Vec<Tool> {
        Vec::new()
    }

    /// Makes what it can of the files of a task that is not a peer's, before any agent sees them.
    async fn read_files(&self, _prompt: &mut Prompt, _caller: &Caller) -> Result<(), Refusal> {
        Ok(())
    }

    /// What takes the turns of the agent with this id, if the host's own loop does not.
    fn driver(self: Arc<Self>, _agent: &str) -> Option<Arc<dyn Driver>> {
        None
    }

    /// Sends text, if `to` is a place of its own.
    async fn deliver(&self, _to: &str, _text: &str) -> Option<Result<()>> {
        None
    }

    /// Tries each of its connections, or only the one with the config key `only`.
    async fn checks(&self, _only: Option<&str>) -> Vec<Check> {
        Vec::new()
    }

    /// What it has to say in a briefing, under a heading.
    async fn briefing(&self) -> Option<String> {
        None
    }

    /// The answer to `/WORDS` in a chat that has full trust, if that is a command of its own.
    async fn chat_command(&self, _words: &str) -> Option<String> {
        None
    }

    /// The folder at `address`, if that is of a kind that it knows.
    fn remote_folder(&self, _address: &str) -> Option<Result<Box<dyn RemoteFolder>>> {
        None
    }
}

/// The turn that tools are made for.
pub struct TurnInfo {
    /// The id of its agent.
    pub agent: String,
    /// The name of its session.
    pub session: String,
    /// Who asked.
    pub principal: Principal,
    /// What its task has read from outside.
    pub exposure: Arc<Exposure>,
    /// Its files and its shell.
    pub workplace: Workplace,
    /// Its task's way to models that transcribe, speak and draw.
    pub converter: Arc<dyn Converter>,
    /// Its task's credits.
    pub purse: Arc<dyn Purse>,
}

/// Keeps work that a tool starts outside its task within that task's limit.
pub trait Purse: Send + Sync {
    /// Takes half of what the task may still spend, so that it can go on afterwards.
    fn set_aside_half(&self) -> Credits;

    /// Returns what was set aside and not spent.
    fn give_back(&self, unspent: Credits);
}

/// A file named with this and a number is the user's own words, and not something that they show.
pub const VOICE_MESSAGE: &str = "voice-message-";
/// The text of a task that is a voice message with no caption.
pub const VOICE_ALONE: &str = "(a voice message)";

/// What an agent is about to be asked.
pub struct Prompt {
    /// The words.
    pub text: String,
    /// The files that go with them.
    pub files: Vec<File>,
    /// What its model is to hear. `None` if it cannot.
    pub recordings: Option<Vec<Part>>,
    /// See [`TurnInfo::converter`].
    pub converter: Arc<dyn Converter>,
}

/// Calls models that transcribe, speak or draw, within one task's limits and on its bill.
#[async_trait]
pub trait Converter: Send + Sync {
    /// `model` is `group/name`, `group/name@PEER` or a tier.
    async fn convert(
        &self,
        model: &str,
        request: MediaRequest,
        caller: &Caller,
    ) -> Result<MediaReply, Refusal>;
}

/// Takes an agent's turns in place of the host's own loop.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Streams the answer to `caller`, and stores it in the session.
    async fn take_turn(&self, turn: DrivenTurn<'_>, caller: &Caller) -> Result<Answer, Refusal>;

    /// Whether the host's own loop takes a turn that it has declined.
    fn falls_back(&self) -> bool {
        false
    }
}

/// What a [`Driver`] is asked, and what it has to work with.
pub struct DrivenTurn<'a> {
    /// No other turn runs in it meanwhile.
    pub session: &'a Session,
    /// What the user said.
    pub text: String,
    /// The task, and who asked.
    pub cause: Cause,
    /// The agent's, here or on a peer.
    pub model: &'a dyn Model,
    /// The longest answer wanted from one call.
    pub max_tokens: u32,
    /// The agent's rules, for a driver that has tools of its own.
    pub tools: OutsideTools<'a>,
}

/// What the address of a bucket starts with, in any case.
pub const BUCKET_SCHEME: &str = "s3://";

/// Whether `place` is in a bucket, and not a path.
pub fn is_bucket(place: &str) -> bool {
    place.get(..BUCKET_SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(BUCKET_SCHEME))
}

/// A place off this machine that takes backups.
#[async_trait]
pub trait RemoteFolder: Send + Sync {
    /// The names of its files that start with `start`.
    async fn list(&self, start: &str) -> Result<Vec<String>>;

    /// Copies `file` there. It appears whole or not at all.
    async fn upload(&self, name: &str, file: &Path) -> Result<()>;

    /// Copies a file from there to `file`.
    async fn download(&self, name: &str, file: &Path) -> Result<()>;

    /// Deletes a file.
    async fn delete(&self, name: &str) -> Result<()>;
}

type Attached = Arc<[Arc<dyn Integration>]>;

/// The integrations of one host. Work that a restart takes up again waits until they are attached.
#[derive(Default)]
pub struct Integrations(watch::Sender<Option<Attached>>);

impl Integrations {
    /// Whoever starts a host calls this once, with the parts of every crate.
    pub fn attach(&self, all: Vec<Arc<dyn Integration>>) {
        self.0.send_replace(Some(all.into()));
    }

    pub(crate) async fn all(&self) -> Attached {
        let mut attached = self.0.subscribe();
        let all = attached.wait_for(Option::is_some).await;
        all.ok().and_then(|all| all.clone()).unwrap_or_default()
    }

    pub(crate) async fn driver(&self, agent: &str) -> Option<Arc<dyn Driver>> {
        self.all().await.iter().find_map(|it| it.clone().driver(agent))
    }

    /// Sends text to a place of one of them.
    pub async fn deliver(&self, to: &str, text: &str) -> Result<()> {
        let all = self.all().await;
        let sent = join_all(all.iter().map(|it| it.deliver(to, text))).await;
        let gone = || Err(Error::not_found(format!("there is no output {to:.80}")));
        sent.into_iter().flatten().next().unwrap_or_else(gone)
    }

    /// See [`Integration::checks`].
    pub async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        join_all(self.all().await.iter().map(|it| it.checks(only))).await.concat()
    }

    /// What each has to say in a briefing.
    pub async fn briefing(&self) -> Vec<String> {
        join_all(self.all().await.iter().map(|it| it.briefing()))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// See [`Integration::chat_command`].
    pub async fn chat_command(&self, words: &str) -> Option<String> {
        let all = self.all().await;
        join_all(all.iter().map(|it| it.chat_command(words))).await.into_iter().flatten().next()
    }

    /// `None` if `address` is a path on this machine.
    pub async fn remote_folder(&self, address: &str) -> Result<Option<Box<dyn RemoteFolder>>> {
        self.all().await.iter().find_map(|it| it.remote_folder(address)).transpose()
    }
}

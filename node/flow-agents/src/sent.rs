//! Conversations on specs that flowstore's clients send. They are held in memory only.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_api::{Error, Result};
use hansa_flow::{Dispatcher, Spec, Variables};
use hansa_host::{Host, access::Asker, lifecycle::blocking};
use hansa_models::Caller;
use hansa_protocol::{Principal, RefusalKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Capabilities, Conversation, StampedEvent, TurnOutput, task_model::TaskModel};

const IDLE: Duration = Duration::from_mins(30);
const MAX_SESSIONS: usize = 64;
/// So that one key cannot shut out the others.
const MAX_PER_CALLER: usize = MAX_SESSIONS / 2;
/// Of a session's variables and mocks together.
const MAX_FIXTURE_BYTES: usize = 256 << 10;

/// What starts a conversation. Any other field is left out, such as a key for flowstore's own model.
#[derive(Deserialize, JsonSchema)]
pub struct NewSession {
    /// `{agent, flows}`.
    spec: Variables,
    /// A model or a tier. Default: the host's.
    model: Option<String>,
    /// One of the spec's languages.
    language: Option<String>,
    /// The variables that it starts with.
    context_vars: Option<Variables>,
    /// What stands in for each capability, by its name.
    mock_returns: Option<BTreeMap<String, Value>>,
}

/// One turn of a conversation.
#[derive(Serialize, JsonSchema)]
pub struct SentReply {
    /// For its next turn.
    session_id: String,
    /// What the agent said.
    agent_text: String,
    /// What happened, each with `type`, `session_id` and `ts`.
    #[schemars(with = "Vec<Variables>")]
    events: Vec<StampedEvent>,
    /// Whether the flow has ended it.
    ended: bool,
}

/// The open conversations of one host.
pub struct SentSessions {
    host: Host,
    sessions: parking_lot::Mutex<HashMap<String, Session>>,
}

struct Session {
    principal: Principal,
    used_at: Instant,
    /// Kept outside of `running`, so that looking at it stands in the way of no turn.
    has_ended: bool,
    running: Arc<tokio::sync::Mutex<Running>>,
}

struct Running {
    conversation: Conversation,
    model: TaskModel,
}

impl SentSessions {
    pub(crate) fn new(host: &Host) -> Self {
        Self { host: host.clone(), sessions: Default::default() }
    }

    /// Opens a conversation, and lets the agent speak if it is to speak first.
    pub async fn start(&self, new: NewSession, asker: Asker) -> Result<SentReply> {
        let NewSession { spec, model, language, context_vars, mock_returns } = new;
        if json!([context_vars, mock_returns]).to_string().len() > MAX_FIXTURE_BYTES {
            let most = MAX_FIXTURE_BYTES >> 10;
            return Err(Error::invalid(format!(
                "context_vars and mock_returns hold at most {most} KiB"
            )));
        }
        let spec = Arc::new(
            blocking(move || Spec::parse(&Value::from(spec).to_string()).map_err(Error::invalid))
                .await?,
        );
        let language = language
            .filter(|it| !it.is_empty())
            .map(|it| spec.language(&it))
            .transpose()
            .map_err(Error::invalid)?;
        let mocks = mock_returns.into_iter().flatten().map(|(name, value)| (name, Ok(value)));
        let capabilities =
            Capabilities::for_sent_specs(&self.host.config()).with_mocks(mocks.collect());
        let id = format!("{:032x}", rand::random::<u128>());
        let dispatcher =
            Dispatcher::start(spec.clone(), language, context_vars.unwrap_or_default());
        let principal = asker.grant().principal.clone();
        let model = TaskModel::new(&self.host, asker, model)?;
        let running = Running {
            conversation: Conversation::new(id.clone(), dispatcher, capabilities),
            model,
        };
        let running = Arc::new(tokio::sync::Mutex::new(running));
        let used_at = Instant::now();
        self.add(&id, Session { principal, used_at, has_ended: false, running: running.clone() })?;
        let mut running = running.lock().await;
        if spec.initiates() {
            return self
                .advance(&mut running, &id, None)
                .await
                .inspect_err(|_| drop(self.sessions.lock().remove(&id)));
        }
        let mut output = TurnOutput::default();
        running.conversation.collect(&mut output);
        Ok(running.reply(&id, output))
    }

    /// Only whoever opened it finds it.
    pub async fn take_turn(&self, id: &str, text: &str, asker: &Asker) -> Result<SentReply> {
        let running = self.find(id, asker, Instant::now());
        let running = running.ok_or_else(|| {
            Error::not_found("there is no such session; one that is idle ends after 30 minutes")
        })?;
        let mut running = running
            .try_lock()
            .map_err(|_| Error::refused("a turn of that session is under way"))?;
        if running.conversation.state().has_ended() {
            return Err(Error::refused("that session has ended"));
        }
        self.advance(&mut running, id, Some(text)).await
    }

    /// Closes it, if it is open.
    pub fn end(&self, id: &str, asker: &Asker) {
        self.sessions.lock().retain(|own, it| own != id || it.principal != asker.grant().principal);
    }

    async fn advance(
        &self,
        running: &mut Running,
        id: &str,
        heard: Option<&str>,
    ) -> Result<SentReply> {
        let reply = running.take_turn(id, heard).await;
        if let Some(session) = self.sessions.lock().get_mut(id) {
            session.has_ended = running.conversation.state().has_ended();
        }
        reply
    }

    fn add(&self, id: &str, session: Session) -> Result<()> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, it| session.used_at.duration_since(it.used_at) < IDLE);
        let open = sessions.values().filter(|it| !it.has_ended);
        if open.filter(|it| it.principal == session.principal).count() >= MAX_PER_CALLER {
            return Err(Error::refused(format!(
                "you have {MAX_PER_CALLER} sessions open, which is the limit; end one"
            )));
        }
        if sessions.len() >= MAX_SESSIONS {
            sessions.retain(|_, it| !it.has_ended);
        }
        if sessions.len() >= MAX_SESSIONS {
            return Err(Error::refused(format!(
                "{MAX_SESSIONS} sessions are open, which is the limit; try again later"
            )));
        }
        sessions.insert(id.into(), session);
        Ok(())
    }

    fn find(
        &self,
        id: &str,
        asker: &Asker,
        now: Instant,
    ) -> Option<Arc<tokio::sync::Mutex<Running>>> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, it| now.duration_since(it.used_at) < IDLE);
        let session = sessions.get_mut(id).filter(|it| it.principal == asker.grant().principal)?;
        session.used_at = now;
        Some(session.running.clone())
    }
}

impl Running {
    async fn take_turn(&mut self, id: &str, heard: Option<&str>) -> Result<SentReply> {
        match self.conversation.take_turn(heard, &self.model, &Caller::unheard()).await {
            Ok(output) => Ok(self.reply(id, output)),
            Err(refusal) if refusal.kind == RefusalKind::Unfit => Err(Error::invalid(refusal)),
            Err(refusal) => Err(Error::unavailable(refusal)),
        }
    }

    fn reply(&self, id: &str, TurnOutput { text, events, .. }: TurnOutput) -> SentReply {
        SentReply {
            session_id: id.into(),
            agent_text: text,
            events,
            ended: self.conversation.state().has_ended(),
        }
    }
}

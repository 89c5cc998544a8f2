//! What every face asks, and the task that it becomes.

use std::num::NonZeroU32;

use axum::http::StatusCode;
use data_encoding::BASE64;

use hansa_api::{Ask, Error, ErrorKind, File};
use hansa_host::access::Asker;
use hansa_host::tasks::TaskRequest;
use hansa_host::{Host, tasks::Call, tasks::Input, tasks::Task};
use hansa_models::{
    ChatRequest, Inline, Message,
    settings::{COMPLETION, SAMPLING, is_neutral},
};

use crate::{advice::advised, failure::Failure, guard::may_ask_agents};

pub(super) const AGENT: &str = "agent:";

pub(super) struct Prompt {
    /// `group/name`, a tier or `agent:ID`; any of them with `@PEER`.
    pub(super) model: String,
    /// Its settings have the names of OpenAI's chat.
    pub(super) request: ChatRequest,
    pub(super) max_tokens: Option<NonZeroU32>,
    pub(super) stream: bool,
}

impl Prompt {
    pub(super) fn new(model: String, request: impl Into<ChatRequest>) -> Self {
        Self { model, request: request.into(), max_tokens: None, stream: false }
    }

    /// A request to continue `text`, with no template around it.
    pub(super) fn completion(model: String, text: String, suffix: String) -> Self {
        let mut request = ChatRequest::new(vec![Message::new("user", text)], 0);
        request.settings.insert(COMPLETION.into(), suffix.into());
        Self::new(model, request)
    }

    /// A client that is given no model asks for its maker's, whose names have these `starts`. It
    /// gets the model with that short name if there is one, and otherwise the default.
    pub(super) fn stand_in_for(&mut self, starts: &[&str], host: &Host) {
        let asked = &self.model;
        if !starts.iter().any(|start| asked.starts_with(start))
            || asked.contains(['/', '@'])
            || host.peers().catalog().has_tier(asked)
        {
            return;
        }
        let mut names = host.peers().catalog().models().into_iter().map(|model| model.name);
        let namesake =
            names.find(|name| name.split_once('/').is_some_and(|(_, short)| short == asked));
        if let Some(model) = namesake.or_else(|| host.peers().catalog().default_model()) {
            self.request.adapted.add(format!("{model} answered in place of {asked:.60}"));
            self.model = model;
        }
    }

    pub(super) async fn start(self, host: &Host, asker: Asker) -> Result<Task, Failure> {
        let Self { model, mut request, max_tokens, stream: cannot_restart } = self;
        let max_tokens = max_tokens.map(NonZeroU32::get);
        request.settings.retain(|name, value| name != "tools" || !is_neutral(name, value));
        if request.messages.is_empty() {
            return Err(Failure::invalid("the request holds no message"));
        }
        let Some(agent) = model.strip_prefix(AGENT) else {
            let call = Call::new(model.trim_start_matches("model:"), Input::Chat(request));
            let request = TaskRequest::new(Call { max_tokens, ..call }, asker);
            return host
                .tasks()
                .start(TaskRequest { cannot_restart, ..request })
                .await
                .map_err(not_started);
        };
        if !may_ask_agents(&asker) {
            let why = "this key opens models only; one made with `--scope agents` opens agents too";
            return Err(Failure::new(StatusCode::FORBIDDEN, why));
        }
        // An agent runs its own tools.
        let fitted = request
            .leave_out_tools()
            .and_then(|()| request.keep_only(|name| SAMPLING.contains(&name)));
        fitted
            .map_err(|why| Failure::invalid(format!("an agent cannot take the request: {why}")))?;
        request.settings.retain(|name, value| !is_neutral(name, value));
        let mut ask = match host.peers().catalog().keeps_state(agent) {
            #[cfg(feature = "flows")]
            true => next_turn_of(&request.messages, agent, host, &asker).await?,
            #[cfg(not(feature = "flows"))]
            true => return Err(Failure::invalid("this build lacks the feature `flows`")),
            false => task_of(&request.messages)?,
        };
        ask.agent = Some(agent.into());
        ask.sampling = request.settings;
        ask.max_tokens = max_tokens;
        let request = TaskRequest {
            adapted: request.adapted,
            cannot_restart,
            ..TaskRequest::new(ask, asker)
        };
        host.tasks().start(request).await.map_err(not_started)
    }
}

pub(super) fn not_started(error: Error) -> Failure {
    let error = advised(error, "add @PEER to the model's name");
    match error.kind() {
        ErrorKind::NotFound => Failure::from(error).with_code("model_not_found"),
        _ => error.into(),
    }
}

/// A flow hears only the last message, in the session that the earlier ones have led to.
#[cfg(feature = "flows")]
async fn next_turn_of(
    messages: &[Message],
    agent: &str,
    host: &Host,
    asker: &Asker,
) -> Result<Ask, Failure> {
    let last = messages.last().filter(|last| last.role == "user");
    let last = last.ok_or_else(|| Failure::invalid("a flow answers a message of the user's"))?;
    let mut ask = task_of(std::slice::from_ref(last))?;
    let said = Vec::from_iter(messages.iter().filter(|it| it.role == "user").map(Message::text));
    ask.session = Some(hansa_flow_agents::session_for(host, asker, agent, &said).await?);
    Ok(ask)
}

/// These APIs send the whole conversation each time, so an agent gets it as one task.
fn task_of(messages: &[Message]) -> Result<Ask, Failure> {
    let mut ask = Ask::default();
    for message in messages {
        let parts = message
            .content
            .inline()
            .map_err(|why| Failure::invalid(format!("the agent cannot read a message: {why}")))?;
        for part in parts {
            let (kind, media_type, base64) = match part {
                Inline::Text(_) => continue,
                Inline::Image { media_type, base64 } => ("image", media_type, base64),
                Inline::Document { media_type, base64 } => ("document", media_type, base64),
            };
            let bytes = BASE64.decode(base64.as_bytes());
            let bytes = bytes
                .map_err(|why| Failure::invalid(format!("the {kind} is not base64: {why}")))?;
            let ending = media_type.rsplit('/').next().unwrap_or_default();
            let ending = ending.replace(|c: char| !c.is_ascii_alphanumeric(), "");
            ask.files
                .push(File::new(format!("{kind}-{}.{ending:.8}", ask.files.len() + 1), &bytes));
        }
    }
    ask.text = match messages {
        [only] => only.text(),
        _ => {
            let said: Vec<_> =
                messages.iter().map(|said| format!("[{}]\n{}", said.role, said.text())).collect();
            format!(
                "Write the assistant's next message in this conversation.\n\n{}",
                said.join("\n\n")
            )
        }
    };
    Ok(ask)
}

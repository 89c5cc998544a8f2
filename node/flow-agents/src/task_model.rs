//! A model whose every call is a task of the host, routed and settled as any other.

use async_trait::async_trait;
use hansa_api::{Error, ErrorKind, Result};
use hansa_host::{
    Host,
    access::Asker,
    tasks::{Call, Input, TaskRequest},
};
use hansa_models::{Caller, Capacity, ChatRequest, Model, Reply, names};
use hansa_protocol::{Finish, Refusal, RefusalKind, TaskStatus};

/// The context window to assume when none is known, as when the model's host is offline.
const USUAL_CONTEXT: u32 = 8192;

pub(crate) struct TaskModel {
    host: Host,
    asker: Asker,
    name: String,
}

impl TaskModel {
    /// flowstore's clients name a Gemini model. If no host has it, the default model is used.
    pub(crate) fn new(host: &Host, asker: Asker, name: Option<String>) -> Result<Self> {
        let catalog = host.peers().catalog();
        let is_listed = |name: &str| {
            catalog.models().iter().any(|it| names::distance(name, &it.name).is_some())
        };
        let name =
            name.filter(|it| !it.is_empty() && (!it.starts_with("gemini-") || is_listed(it)));
        let none = || Error::new(ErrorKind::NoModel, "neither this host nor a peer has a model");
        Ok(Self {
            name: name.or_else(|| catalog.default_model()).ok_or_else(none)?,
            host: host.clone(),
            asker,
        })
    }
}

#[async_trait]
impl Model for TaskModel {
    fn capacity(&self) -> Capacity {
        let name = self.name.split('@').next().unwrap_or_default();
        let named = self
            .host
            .peers()
            .catalog()
            .models()
            .into_iter()
            .filter(|it| names::distance(name, &it.name).is_some());
        let context_window =
            named.filter_map(|it| it.context_window).min().unwrap_or(USUAL_CONTEXT);
        Capacity { max_tokens: context_window, context_window, tools: false }
    }

    async fn complete(&self, request: ChatRequest, _: &Caller) -> Result<Reply, Refusal> {
        let call = Call {
            max_tokens: Some(request.max_tokens),
            ..Call::new(&self.name, Input::Chat(request))
        };
        let task = self.host.tasks().start(TaskRequest::new(call, self.asker.clone())).await;
        let report = task.map_err(Refusal::unfit)?.finish().await.map_err(Refusal::failed)?;
        if report.status != TaskStatus::Done {
            let why = report.error.unwrap_or_else(|| "the call was cancelled on the host".into());
            return Err(Refusal::new(report.error_kind.unwrap_or(RefusalKind::Failed), why));
        }
        Ok(Reply::new(
            report.text,
            report.usage,
            if report.truncated { Finish::Length } else { Finish::Complete },
        ))
    }
}

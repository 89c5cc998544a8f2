//! Turns a message into a task. As A2A requires, the task goes on if its client hangs up.

use a2a::{A2AError, PartContent, SendMessageRequest, StreamResponse, TaskState};
use futures::{StreamExt, stream};
use hansa_api::{Ask, File};
use hansa_host::tasks::{Task, TaskRequest};
use hansa_protocol::{Event, TaskId, TaskReport};
use serde::Deserialize;
use serde_json::json;

use super::{
    Agent, Updates, params, refused,
    tasks::{TaskIds, worded},
};
use crate::narration::narrate;

/// What a request's `metadata` may say. Its other fields are the client's own.
#[derive(Deserialize)]
struct Destination {
    agent: Option<String>,
    model: Option<String>,
    skill: Option<String>,
    peer: Option<String>,
    max_cost_micro: Option<f64>,
}

impl Agent {
    pub(super) async fn send(&self, request: SendMessageRequest) -> Result<a2a::Task, A2AError> {
        let wishes =
            request.configuration.as_ref().map(|it| (it.return_immediately, it.history_length));
        let (at_once, history) = wishes.unwrap_or_default();
        let (task, mut report) = self.start(request).await?;
        if at_once != Some(true) {
            report = task.finish().await.map_err(refused)?;
        }
        Ok(worded(&report, history))
    }

    pub(super) async fn stream(&self, request: SendMessageRequest) -> Result<Updates, A2AError> {
        let history = request.configuration.as_ref().and_then(|wishes| wishes.history_length);
        let (task, report) = self.start(request).await?;
        let ids = TaskIds::of(&report);
        let mut goes_on = false;
        let events = stream::unfold(task, async |mut task| Some((task.next().await?, task)));
        let updates = events.flat_map(move |event| {
            stream::iter(match event {
                Event::Text { text } => {
                    vec![ids.text(text, std::mem::replace(&mut goes_on, true), false)]
                }
                Event::Restart => {
                    goes_on = false;
                    Vec::new()
                }
                Event::Finished(report) => ids.ending(&report, goes_on),
                other => Vec::from_iter(
                    narrate(&other).map(|doing| ids.state(TaskState::Working, Some(doing))),
                ),
            })
        });
        Ok(stream::iter([StreamResponse::Task(worded(&report, history))]).chain(updates).boxed())
    }

    /// Returns the task, and its report as it was at the start.
    async fn start(&self, request: SendMessageRequest) -> Result<(Task, TaskReport), A2AError> {
        if let Some(id) = request.message.task_id.as_ref().filter(|id| !id.is_empty()) {
            self.find(id).await?;
            return Err(A2AError::unsupported_operation(
                "a task takes one message; send the next with its contextId alone",
            ));
        }
        let ask = self.task_of(request)?;
        let prompt = ask.text.clone();
        let session = ask.session.clone().unwrap_or_default();
        let request = TaskRequest::new(ask, self.asker.clone());
        let mut task = self.host.tasks().start(request).await.map_err(refused)?.unattended();
        let mut report = match task.next().await {
            Some(Event::Started { task_id }) => {
                TaskReport::new(task_id, std::time::SystemTime::now().into())
            }
            Some(Event::Finished(report)) => {
                return Err(A2AError::internal(report.error.unwrap_or_default()));
            }
            _ => return Err(A2AError::internal("the host is stopping")),
        };
        report.prompt = prompt;
        report.session = session;
        Ok((task, report))
    }

    fn task_of(
        &self,
        SendMessageRequest { message, configuration, metadata, .. }: SendMessageRequest,
    ) -> Result<Ask, A2AError> {
        if let Some(wishes) = configuration {
            let modes = wishes.accepted_output_modes.unwrap_or_default();
            if wishes.task_push_notification_config.is_some() {
                return Err(A2AError::push_notification_not_supported());
            } else if !modes.is_empty()
                && !modes.iter().any(|mode| mode.starts_with("text") || mode == "*/*")
            {
                return Err(A2AError::content_type_not_supported());
            }
        }
        let mut ask = Ask::default();
        let mut texts = Vec::new();
        for part in message.parts {
            let name = part.filename.unwrap_or_else(|| format!("file-{}", ask.files.len() + 1));
            match part.content {
                PartContent::Text(text) => texts.push(text),
                PartContent::Data(data) => texts.push(data.to_string()),
                PartContent::Raw(bytes) => ask.files.push(File::new(name, &bytes)),
                PartContent::Url(_) => {
                    return Err(A2AError::unsupported_operation(
                        "send a file's bytes, not its url",
                    ));
                }
            }
        }
        let Destination { agent, model, skill, peer, max_cost_micro } =
            params(json!(metadata.unwrap_or_default()))?;
        // Protobuf's JSON makes every number a float.
        let most = max_cost_micro
            .map(|most| most.to_string().parse().map(hansa_protocol::Credits))
            .transpose();
        ask.max_cost_micro =
            most.map_err(|_| A2AError::invalid_params("max_cost_micro is a whole number"))?;
        ask.text = texts.join("\n\n");
        ask.agent = agent;
        ask.model = model;
        ask.skill = skill;
        ask.peer = peer;
        let context = message.context_id.filter(|id| !id.is_empty());
        ask.session =
            Some(self.session(&context.unwrap_or_else(|| TaskId(rand::random()).to_string())));
        Ok(ask)
    }
}

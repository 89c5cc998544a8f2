//! Reads and cancels tasks, and words them as A2A does. A key sees only those that it started.

use std::collections::HashMap;

use a2a::{
    A2AError, Artifact, CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse,
    Message, Part, Role, StreamResponse, SubscribeToTaskRequest, TaskArtifactUpdateEvent,
    TaskState, TaskStatusUpdateEvent,
};
use futures::{StreamExt, stream};
use hansa_host::tasks::KeySessions;
use hansa_protocol::{RefusalKind, TaskReport, TaskStatus};
use serde_json::{Value, json};

use super::{Agent, Updates, refused};
use crate::guard::session_of;

/// The most tasks that one call counts, or searches for a status.
const MOST_READ: u32 = 1000;

/// The ids of a task and its context.
pub(super) struct TaskIds {
    task_id: String,
    context_id: String,
}

impl TaskIds {
    pub(super) fn of(report: &TaskReport) -> Self {
        let context = report.session.splitn(3, ':').last().unwrap_or_default();
        Self { task_id: report.task_id.to_string(), context_id: context.into() }
    }

    fn message(&self, role: Role, text: String) -> Message {
        let task_id = Some(self.task_id.clone());
        let context_id = Some(self.context_id.clone());
        Message { task_id, context_id, ..Message::new(role, vec![Part::text(text)]) }
    }

    fn status(&self, state: TaskState, said: Option<String>) -> a2a::TaskStatus {
        a2a::TaskStatus {
            state,
            message: said.map(|text| self.message(Role::Agent, text)),
            timestamp: None,
        }
    }

    pub(super) fn state(&self, state: TaskState, said: Option<String>) -> StreamResponse {
        self.update(self.status(state, said), None)
    }

    fn update(
        &self,
        status: a2a::TaskStatus,
        metadata: Option<HashMap<String, Value>>,
    ) -> StreamResponse {
        let task_id = self.task_id.clone();
        let context_id = self.context_id.clone();
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata,
        })
    }

    pub(super) fn text(&self, text: String, append: bool, is_last: bool) -> StreamResponse {
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            artifact: artifact(text),
            append: Some(append),
            last_chunk: Some(is_last),
            metadata: None,
        })
    }

    /// The last updates of a stream, which `has_text` if it has carried the answer so far.
    pub(super) fn ending(&self, report: &TaskReport, has_text: bool) -> Vec<StreamResponse> {
        let rest = if has_text { String::new() } else { report.text.clone() };
        let last = (has_text || !rest.is_empty()).then(|| self.text(rest, has_text, true));
        let a2a::Task { status, metadata, .. } = worded(report, Some(0));
        last.into_iter().chain([self.update(status, metadata)]).collect()
    }
}

fn artifact(text: String) -> Artifact {
    let (name, description, metadata, extensions) = Default::default();
    Artifact {
        artifact_id: "answer".into(),
        parts: vec![Part::text(text)],
        name,
        description,
        metadata,
        extensions,
    }
}

fn state(report: &TaskReport) -> TaskState {
    match report.status {
        TaskStatus::Running => TaskState::Working,
        TaskStatus::Done => TaskState::Completed,
        TaskStatus::Cancelled => TaskState::Canceled,
        _ if report.text.is_empty() && report.error_kind.is_some_and(RefusalKind::is_unrun) => {
            TaskState::Rejected
        }
        _ => TaskState::Failed,
    }
}

pub(super) fn worded(report: &TaskReport, history_length: Option<i32>) -> a2a::Task {
    let ids = TaskIds::of(report);
    let asked = Message {
        message_id: ids.task_id.clone(),
        ..ids.message(Role::User, report.prompt.clone())
    };
    let settled = [
        ("ran_on", json!(report.ran_on)),
        ("cost_micro", json!(report.cost_micro)),
        ("usage", json!(report.usage)),
    ];
    a2a::Task {
        status: ids.status(state(report), report.error.clone()),
        artifacts: (!report.text.is_empty()).then(|| vec![artifact(report.text.clone())]),
        history: (history_length != Some(0)).then(|| vec![asked]),
        metadata: (report.status != TaskStatus::Running)
            .then(|| settled.map(|(name, value)| (name.into(), value)).into()),
        id: ids.task_id,
        context_id: ids.context_id,
    }
}

impl Agent {
    pub(super) fn session(&self, context: &str) -> String {
        session_of(&self.asker, "a2a", context)
    }

    fn owns(&self, report: &TaskReport) -> bool {
        report.client.is_none() && report.session.starts_with(&self.session(""))
    }

    pub(super) async fn find(&self, id: &str) -> Result<TaskReport, A2AError> {
        let found = match id.parse() {
            Ok(task) => self.host.tasks().report(task).await.ok(),
            Err(_) => None,
        };
        let found = found.filter(|report| self.owns(report) && report.task_id.to_string() == id);
        found.ok_or_else(|| A2AError::task_not_found(&format!("{id:.60}")))
    }

    pub(super) async fn get(&self, request: GetTaskRequest) -> Result<a2a::Task, A2AError> {
        Ok(worded(&self.find(&request.id).await?, request.history_length))
    }

    pub(super) async fn cancel(
        &self,
        CancelTaskRequest { id, .. }: CancelTaskRequest,
    ) -> Result<a2a::Task, A2AError> {
        let task = self.find(&id).await?.task_id;
        self.host.tasks().cancel(task).await.map_err(|_| A2AError::task_not_cancelable(&id))?;
        Ok(worded(&self.host.tasks().wait(task).await.map_err(refused)?, None))
    }

    /// The answer comes whole, at the end.
    pub(super) async fn subscribe(
        self,
        SubscribeToTaskRequest { id, .. }: SubscribeToTaskRequest,
    ) -> Result<Updates, A2AError> {
        let report = self.find(&id).await?;
        if report.status != TaskStatus::Running {
            return Err(A2AError::unsupported_operation("the task has ended; use GetTask"));
        }
        let task = report.task_id;
        let end = async move {
            let report = self.host.tasks().wait(task).await.ok();
            stream::iter(
                report
                    .map(|report| TaskIds::of(&report).ending(&report, false))
                    .unwrap_or_default(),
            )
        };
        Ok(stream::iter([StreamResponse::Task(worded(&report, None))])
            .chain(stream::once(end).flatten())
            .boxed())
    }

    /// A page's token is the id of its first task.
    pub(super) async fn list(
        &self,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        let size = u32::try_from(request.page_size.unwrap_or(50))
            .ok()
            .filter(|size| (1..=100).contains(size));
        let size = size.ok_or_else(|| A2AError::invalid_params("pageSize is from 1 to 100"))?;
        if request.status_timestamp_after.is_some() {
            return Err(A2AError::invalid_params(
                "this host cannot filter by statusTimestampAfter",
            ));
        }
        let sessions = match request.context_id.filter(|id| !id.is_empty()) {
            Some(context) => KeySessions::One(self.session(&context)),
            None => KeySessions::All(self.session("")),
        };
        let wanted = request.status.filter(|state| *state != TaskState::Unspecified);
        let is_wanted = |task: &&TaskReport| wanted.as_ref().is_none_or(|it| *it == state(task));
        let first = match request.page_token.filter(|token| !token.is_empty()) {
            Some(token) => {
                let foreign = |_| A2AError::invalid_params("pageToken is not from this list");
                Some(self.find(&token).await.map_err(foreign)?.task_id)
            }
            None => None,
        };
        let host = self.host.tasks();
        let most = if wanted.is_some() { MOST_READ } else { size };
        let mut read = host.list_in(sessions.clone(), first, most + 1).await.map_err(refused)?;
        let unread = if read.len() > most as usize { read.pop() } else { None };
        let mut found = read.iter().filter(is_wanted);
        let mut tasks = Vec::new();
        for listed in found.by_ref().take(size as usize) {
            let mut task =
                worded(&self.find(&listed.task_id.to_string()).await?, request.history_length);
            task.artifacts.take_if(|_| request.include_artifacts != Some(true));
            tasks.push(task);
        }
        let next = found.next().or(unread.as_ref());
        let total = if wanted.is_some() {
            let newest = host.list_in(sessions, None, MOST_READ).await.map_err(refused)?;
            newest.iter().filter(is_wanted).count()
        } else {
            host.count_in(sessions, MOST_READ).await.map_err(refused)?
        };
        Ok(ListTasksResponse {
            tasks,
            next_page_token: next.map(|task| task.task_id.to_string()).unwrap_or_default(),
            page_size: size.try_into().unwrap_or(i32::MAX),
            total_size: total.try_into().unwrap_or(i32::MAX),
        })
    }
}

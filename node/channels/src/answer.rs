//! Makes a task of a message, and tells the chat how it goes.

use std::sync::Arc;

use hansa_api::{Ask, File};
use hansa_host::{
    Host,
    chats::Chat,
    integrations::{VOICE_ALONE, VOICE_MESSAGE},
    tasks::{Task, TaskRequest},
};
use hansa_protocol::{Event, TaskReport, TaskStatus, Trust};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    bot::{Attachment, Cause, Failure, FileKind, Incoming, Result},
    choices::Choices,
    command::Command,
    queues::{ChatQueues, QueuedMessage},
    responder::Responder,
    sender::Sender,
};

const MAX_FILES: usize = 10;
/// More than any service shows in one message.
const MAX_DRAFT_BYTES: usize = 64 << 10;

/// One message that is being answered.
struct Turn<'a> {
    host: &'a Host,
    queues: &'a ChatQueues,
    chat: &'a Chat,
    responder: Responder,
    stop: CancellationToken,
}

/// Answers a chat's messages until its queue is empty.
pub(crate) async fn answer_all(host: Host, queues: Arc<ChatQueues>, chat: Chat) {
    while let Some(QueuedMessage { message, responder, stop, .. }) = queues.next(&chat) {
        let turn = Turn { host: &host, queues: &queues, chat: &chat, responder, stop };
        if let Err(failure) = turn.take(message).await {
            // The channel logs a message that cannot be sent, and there is nobody else to tell.
            drop(turn.latest_responder().say(&format!("That failed: {failure}")).await);
        }
    }
}

impl Turn<'_> {
    /// The first one, unless the chat has since approved or denied a call.
    fn latest_responder(&self) -> Responder {
        self.queues.redirected(self.chat).unwrap_or_else(|| self.responder.clone())
    }

    async fn take(&self, message: Incoming) -> Result<()> {
        let host = self.host;
        let chat = self.chat;
        // The owner may have shut the chat out while this message waited.
        if !host.chats().admits(chat).await? {
            return Ok(());
        }
        // Or lowered its trust.
        let sender = Sender::of(&host.config(), chat, &message, self.responder.rules());
        let choices = Choices::new(host, &sender);
        let command = Command::parse(&message.text);
        if command == Some(Command::New) {
            choices.start_new_session().await?;
            return self.responder.say("This is a new session.").await;
        }
        let asker = sender.asker();
        if let Some(words) = message.text.trim().strip_prefix(['/', '!'])
            && asker.grant().trust == Trust::Full
            && let Some(answer) = host.integrations().chat_command(words).await
        {
            return self.responder.say(&answer).await;
        }
        let (skill, text) = match command {
            Some(Command::Skill { name, task }) => (Some(name), task),
            _ => (None, message.text),
        };
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        let is_spoken = message.files.iter().any(|file| file.kind == FileKind::Voice);
        let mut ask = Ask::new(text.unwrap_or(if is_spoken {
            VOICE_ALONE
        } else {
            "(a file, with no text)"
        }));
        ask.session = Some(choices.session().await?);
        ask.agent =
            message.agent.filter(|_| sender.own_agent.is_none()).or(choices.agent().await?);
        ask.model = choices.model().await?;
        ask.skill = skill;
        ask.files = self.files(&message.files).await?;
        let task = host.tasks().start(TaskRequest::new(ask, asker.clone())).await?;
        let (draft, drafts) = watch::channel(String::new());
        let (report, shown) =
            tokio::join!(self.follow(task, draft), self.responder.progress(drafts));
        let report = report.ok_or_else(|| Failure::refused("the host stopped"))?;
        let whole = format!("`hansa tasks show {:.8}` has all of it", report.task_id.to_string());
        match self.latest_responder().send_answer(&outcome(host, &report), shown, &whole).await {
            // A service may object to the answer itself, as QQ does to a link.
            Err(failure) if failure.cause == Cause::Refused => {
                Err(Failure::refused(format!("the answer was not sent ({whole}): {failure}")))
            }
            Err(_) => {
                tracing::warn!(%chat, "an answer was not delivered; {whole}");
                Ok(())
            }
            #[cfg(feature = "speech")]
            Ok(()) if is_spoken && report.status == TaskStatus::Done => {
                self.say_aloud(&report.text, asker).await
            }
            Ok(()) => Ok(()),
        }
    }

    /// The text has been sent, so this only adds to it.
    #[cfg(feature = "speech")]
    async fn say_aloud(&self, text: &str, asker: hansa_host::access::Asker) -> Result<()> {
        let responder = self.latest_responder();
        if !responder.rules().takes_voice || text.trim().is_empty() {
            return Ok(());
        }
        let speech = hansa_speech::Speech::new(self.host);
        match self.stop.run_until_cancelled(speech.answer_aloud(text, asker)).await {
            Some(Ok(Some(ogg))) => responder.send_voice(&ogg).await,
            Some(Err(why)) => responder.say(&format!("I cannot say that aloud: {why}")).await,
            _ => Ok(()),
        }
    }

    async fn files(&self, attachments: &[Attachment]) -> Result<Vec<File>> {
        if attachments.len() > MAX_FILES {
            return Err(Failure::refused(format!("a message may hold at most {MAX_FILES} files")));
        }
        let mut files = Vec::new();
        for (number, attachment) in (1..).zip(attachments) {
            let name = match &attachment.kind {
                FileKind::Document(name) => {
                    format!(
                        "{number}-{:.60}",
                        name.replace(|c: char| c == '/' || c.is_control(), "_")
                    )
                }
                FileKind::Voice if cfg!(not(feature = "speech")) => {
                    return Err(Failure::refused("this build lacks the feature `speech`"));
                }
                FileKind::Voice => format!("{VOICE_MESSAGE}{number}"),
                _ => format!("image-{number}"),
            };
            let content = self.responder.download(attachment).await;
            let content =
                content.map_err(|why| Failure::refused(format!("file {number}: {why}")))?;
            files.push(File::new(name, &content));
        }
        Ok(files)
    }

    /// Reads the task's events to its report, keeping what has been written so far in `draft`.
    async fn follow(&self, mut task: Task, draft: watch::Sender<String>) -> Option<TaskReport> {
        let mut is_stopped = false;
        loop {
            let event = tokio::select! {
                event = task.next() => event?,
                () = self.stop.cancelled(), if !is_stopped => {
                    task.cancel();
                    is_stopped = true;
                    continue;
                }
            };
            match event {
                Event::Started { task_id } => self.queues.started(self.chat, task_id),
                Event::Text { text } if draft.borrow().len() < MAX_DRAFT_BYTES => {
                    draft.send_modify(|draft| *draft += &text);
                }
                Event::Restart | Event::Tool { .. } => draft.send_modify(String::clear),
                // If this cannot be sent, the call waits for the owner or for its time to run out.
                Event::Approval { id, tool, arguments } => {
                    drop(self.latest_responder().ask_approval(&id, &tool, &arguments).await);
                }
                Event::Finished(report) => return Some(*report),
                _ => {}
            }
        }
    }
}

fn outcome(host: &Host, report: &TaskReport) -> String {
    let text = report.text.trim_end().trim_start_matches('\n');
    let end = match (&report.error, report.status) {
        (Some(error), _) => Some(format!("That failed: {error}")),
        (None, TaskStatus::Cancelled) => Some("Stopped.".into()),
        _ if report.truncated => {
            Some("(The answer stops at its limit of tokens or credits.)".into())
        }
        _ => text.is_empty().then(|| "The model ended without an answer.".into()),
    };
    let peer = report.ran_on.as_ref().filter(|name| **name != host.peers().my_name());
    let bill = peer.map(|peer| format!("(ran on {peer}, cost {})", report.cost_micro));
    let parts = [Some(text.to_owned()).filter(|text| !text.is_empty()), end, bill];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

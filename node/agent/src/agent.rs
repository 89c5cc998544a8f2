//! One turn: the newest history that fits, the prompt, and the model's answer.

use hansa_models::{Caller, ChatRequest, Message, Model, Reply};
use hansa_protocol::{Refusal, RefusalKind, TaskId};

use crate::{SessionKey, Sessions};

/// Who answers.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    /// How tasks and shares name it.
    pub id: String,
    /// What it calls itself.
    pub name: String,
}

/// What an agent is asked.
#[derive(Clone, Debug)]
pub struct Turn {
    /// The task that it is.
    pub task: TaskId,
    /// The conversation that it continues.
    pub session: SessionKey,
    /// The user's words.
    pub prompt: String,
    /// The longest answer wanted.
    pub max_tokens: u32,
}

/// More than most tokenisers need for a message, which errs towards leaving a turn out.
fn tokens(text: &str) -> usize {
    text.len() / 3 + 4
}

impl Agent {
    /// Takes a turn and adds it to its session. A turn that fails or says nothing is not added.
    pub async fn take_turn(
        &self,
        turn: Turn,
        sessions: &Sessions,
        model: &dyn Model,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let entering = caller.cancel.run_until_cancelled(sessions.enter(&turn.session));
        let Some(_only_turn) = entering.await else { return Ok(Reply::cancelled()) };

        let capacity = model.capacity();
        let max_tokens = turn.max_tokens.min(capacity.max_tokens);
        let system = format!("You are {}, a helpful AI assistant.", self.name);
        let for_input = capacity.context_window - max_tokens.min(capacity.context_window / 2);
        let mut room = (for_input as usize).checked_sub(tokens(&system) + tokens(&turn.prompt));
        let history = sessions.newest(turn.session.clone(), move |prompt, answer| {
            room = room.and_then(|room| room.checked_sub(tokens(prompt) + tokens(answer)));
            room.is_some()
        });
        let mut history = history.await.map_err(Refusal::failed)?;

        let reply = loop {
            let mut messages = vec![Message::new("system", &system)];
            for (prompt, answer) in &history {
                messages.extend([Message::new("user", prompt), Message::new("assistant", answer)]);
            }
            messages.push(Message::new("user", &turn.prompt));
            match model.complete(ChatRequest::new(messages, max_tokens), caller).await {
                // The model knows its context better than the estimate does.
                Err(refusal) if refusal.kind == RefusalKind::ContextFull && !history.is_empty() => {
                    history.drain(..history.len().div_ceil(2));
                }
                reply => break reply?,
            }
        };
        if !reply.text.is_empty() {
            let recorded =
                sessions.record(turn.session, turn.task, turn.prompt, reply.text.clone());
            recorded.await.map_err(Refusal::failed)?;
        }
        Ok(reply)
    }
}

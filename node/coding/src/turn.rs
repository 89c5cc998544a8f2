//! One turn of a back end, from the start of its program to the stored answer.

use std::time::Duration;

use async_trait::async_trait;
use hansa_agent::{Answer, Checkpoint};
use hansa_config::{Backend, BackendKind};
use hansa_host::integrations::{DrivenTurn, Driver};
use hansa_models::{Caller, Message};
use hansa_protocol::{Finish, Refusal};
use tokio::process::Command;

use crate::{
    acp::{Client, Prompt},
    command, kinds,
    output::Output,
    program::Program,
    relay::Relay,
};

/// How much of a session a program is told, when it has none of its own.
const HISTORY_BLOCKS: u32 = 40;
const HISTORY_BYTES: usize = 64 << 10;

pub(crate) struct BackendDriver(pub(crate) Backend);

/// What a program has done.
struct Ended {
    /// `None` if it was stopped.
    outcome: Option<Result<Finish, String>>,
    text: String,
    has_called_tools: bool,
    /// Its own, with which the next turn goes on.
    session: Option<String>,
}

#[async_trait]
impl Driver for BackendDriver {
    async fn take_turn(&self, turn: DrivenTurn<'_>, caller: &Caller) -> Result<Answer, Refusal> {
        let describe =
            |why: String| turn.tools.redact(format!("the back end of {}: {why}", turn.cause.agent));
        let (ended, model_failure) = self
            .run_with_model(&turn, caller)
            .await
            .map_err(|why| Refusal::declined(describe(why)))?;
        let Ended { outcome, text, has_called_tools, session } = ended;
        let has_acted = has_called_tools || !text.trim().is_empty();
        if has_acted {
            let answer = (!text.is_empty()).then(|| Message::new("assistant", text.clone()));
            let messages =
                [Message::new("user", turn.text.clone())].into_iter().chain(answer).collect();
            let mut checkpoint = Checkpoint::new(turn.session, turn.cause.clone());
            checkpoint
                .save(messages, session.unwrap_or_default())
                .await
                .map_err(Refusal::failed)?;
        }
        match (outcome, model_failure) {
            _ if caller.cancel.is_cancelled() => Ok(Answer::new(text, Finish::Cancelled)),
            (None, _) => {
                let limit = format!("defaults.limits.seconds is {}", turn.tools.limits().seconds);
                Ok(Answer { text, finish: Finish::Length, stopped: Some(limit) })
            }
            // A program may take its model's failure for an answer.
            (_, Some(refusal)) => Err(Refusal::failed(refusal)),
            (Some(Ok(finish)), _) => Ok(Answer::new(text, finish)),
            (Some(Err(why)), _) if has_acted => Err(Refusal::failed(describe(why))),
            (Some(Err(why)), _) => Err(Refusal::declined(describe(why))),
        }
    }

    fn falls_back(&self) -> bool {
        self.0.fallback
    }
}

impl BackendDriver {
    /// An error means that nothing has run.
    async fn run_with_model(
        &self,
        turn: &DrivenTurn<'_>,
        caller: &Caller,
    ) -> Result<(Ended, Option<Refusal>), String> {
        let (program, arguments) = kinds::command(&self.0)?;
        let mut command = turn.tools.command(program)?;
        command.args(arguments).envs(&self.0.env);
        tokio::fs::create_dir_all(turn.tools.workspace())
            .await
            .map_err(|why| format!("its workspace cannot be made: {why}"))?;
        if self.0.kind != BackendKind::Opencode {
            return Ok((self.run(command, turn, caller).await?, None));
        }
        let relay =
            Relay::open().await.map_err(|why| format!("it cannot be given the model: {why}"))?;
        command.envs(kinds::opencode_settings(&relay.url, &relay.key, turn.model.capacity()));
        // A call to the model is cancelled and then awaited, so that its order is settled.
        let relay_caller = caller.child();
        let running = async {
            let _ends_relay = relay_caller.cancel.drop_guard_ref();
            self.run(command, turn, caller).await
        };
        let (ended, model_failure) = tokio::join!(running, relay.serve(turn, &relay_caller));
        Ok((ended?, model_failure))
    }

    async fn run(
        &self,
        command: Command,
        turn: &DrivenTurn<'_>,
        caller: &Caller,
    ) -> Result<Ended, String> {
        let history =
            turn.session.last_messages(HISTORY_BLOCKS).await.map_err(|why| why.to_string())?;
        let with_history = first_prompt(turn.tools.instructions(), &history, &turn.text);
        // If the agent was a flow before, the state is that flow's JSON.
        let earlier = turn.session.state().await.map_err(|why| why.to_string())?;
        let earlier = earlier.filter(|id| !id.is_empty() && !id.starts_with('{'));
        let (mut program, input) = Program::start(command)?;
        let own = caller.child();
        let mut output = Output::new(&turn.tools, &own);
        let time_limit = Duration::from_secs(turn.tools.limits().seconds);
        if !kinds::speaks_acp(self.0.kind) {
            let outcome = within(
                time_limit,
                &own,
                command::run(&mut program, input, &with_history, &mut output),
            )
            .await;
            let outcome = outcome.map(|ran| ran.map(|()| Finish::Complete));
            return Ok(Ended {
                outcome,
                text: output.finish().await,
                has_called_tools: false,
                session: None,
            });
        }
        let mut client = Client::new(&mut program, input, &mut output);
        let prompt = Prompt {
            earlier_session: earlier.as_deref(),
            alone: &turn.text,
            with_history: &with_history,
        };
        let outcome = within(time_limit, &own, client.prompt(prompt)).await;
        if outcome.is_none() {
            client.cancel().await;
        }
        client.calls.end_all().await;
        let has_called_tools = client.calls.has_any;
        let session = client.session;
        Ok(Ended { outcome, text: output.finish().await, has_called_tools, session })
    }
}

/// `None` if `caller` cancels or the time runs out, which cancels it.
async fn within<T>(
    time_limit: Duration,
    caller: &Caller,
    work: impl Future<Output = T>,
) -> Option<T> {
    let done = tokio::select! {
        biased;
        () = caller.cancel.cancelled() => None,
        done = tokio::time::timeout(time_limit, work) => done.ok(),
    };
    if done.is_none() {
        caller.cancel.cancel();
    }
    done
}

fn first_prompt(instructions: Option<&str>, history: &[Message], text: &str) -> String {
    let said = history.iter().rev().filter(|it| ["user", "assistant"].contains(&it.role.as_str()));
    let mut bytes = 0;
    let mut lines =
        Vec::from_iter(said.map(|it| format!("{}: {}", it.role, it.text())).take_while(|line| {
            bytes += line.len();
            bytes <= HISTORY_BYTES
        }));
    lines.reverse();
    let history = (!lines.is_empty())
        .then(|| format!("The conversation so far:\n\n{}\n\nThe new message:", lines.join("\n\n")));
    Vec::from_iter([instructions, history.as_deref(), Some(text)].into_iter().flatten())
        .join("\n\n")
}

//! One turn: call the model, run the tools that it asks for, and call it again, until it answers.

use std::time::{Duration, Instant};

use hansa_models::{Caller, ChatRequest, Message, Model, Reply, settings::CACHE_MARK};
use hansa_protocol::{Event, Finish, Refusal, RefusalKind};
use serde_json::{Value, json};

use crate::{
    Limits, Session, Toolbox, clock,
    context::{Context, room},
    results,
    text::clip,
};

const UNFINISHED: &str = "error: the host stopped, and this call may or may not have run";

/// What an agent is asked, and what it has to work with.
pub struct Turn<'a> {
    /// The conversation that it continues.
    pub session: &'a Session,
    /// What the user said.
    pub prompt: Message,
    /// Whether a model may have written it, as for a subagent or a workflow's later step.
    pub is_relayed: bool,
    /// A skill that the task names.
    pub skill: Option<&'a str>,
    /// What the host adds to the system prompt.
    pub notes: String,
    /// The agent and its tools.
    pub toolbox: Toolbox<'a>,
    /// What it thinks on. Each call that succeeds is one step.
    pub model: &'a dyn Model,
    /// What summarises older turns.
    pub summariser: &'a dyn Model,
    /// The longest answer wanted from one call.
    pub max_tokens: u32,
    /// After a restart: how many steps are stored, and the reply that the turn was waiting for.
    pub resumed: Option<(u32, Reply)>,
}

/// How a turn ended.
#[derive(Debug)]
pub struct Answer {
    /// All the text that was streamed.
    pub text: String,
    /// How the last step ended.
    pub finish: Finish,
    /// The limit that stopped it before the model had finished.
    pub stopped: Option<String>,
}

impl Answer {
    /// The answer of a turn that no limit stopped.
    pub fn new(text: String, finish: Finish) -> Self {
        Self { text, finish, stopped: None }
    }
}

/// What goes with every request of a turn.
struct Preamble {
    system: String,
    tools: Option<Value>,
}

impl Turn<'_> {
    /// Takes the turn. Each step joins the session as it ends, and the prompt with the first.
    pub async fn take(mut self, caller: &Caller) -> Result<Answer, Refusal> {
        let Limits { steps, seconds, .. } = self.toolbox.environment.limits;
        let started = Instant::now();
        let (mut step, mut collected) =
            self.resumed.take().map_or((0, None), |(n, reply)| (n, Some(reply)));
        let mut context = Context::load(self.session).await?;
        if step == 0 {
            context.forget_thinking();
            context.push(vec![self.prompt.clone()]);
        }
        context.untrusted().inspect(|source| self.toolbox.permissions.exposure.mark(*source));
        context.blocks().for_each(|block| self.toolbox.learn_links(block, self.is_relayed));
        let mut preamble = self.preamble(self.model.capacity().tools)?;
        let mut text = String::new();
        let stopped = loop {
            let reply = match collected.take() {
                Some(reply) => reply,
                None => self.think(&mut context, &mut preamble, caller).await?,
            };
            step += 1;
            let finish = reply.finish;
            let spoke = !reply.text.is_empty();
            text.push_str(&reply.text);
            let message = reply.into_message();
            let calls = message.calls();
            if spoke || !calls.is_empty() {
                // Stored before any tool runs, so that none runs again after a crash.
                let results = calls.iter().map(|call| Message::result(&call.id, UNFINISHED.into()));
                context.push([message.clone()].into_iter().chain(results).collect());
                context.store(&self.toolbox.cause(), None).await?;
            }
            if calls.is_empty() {
                return Ok(Answer::new(text, finish));
            } else if spoke {
                text.push_str("\n\n");
                caller.tell(Event::Text { text: "\n\n".into() }).await;
            }
            let deadline = started + Duration::from_secs(seconds) + self.model.time_paused();
            let results = self.toolbox.run(&calls, deadline, caller).await;
            let output_bytes = self.toolbox.environment.limits.output_bytes;
            let results = results::messages(&calls, results, output_bytes, self.room() / 3);
            let block: Vec<_> = [message].into_iter().chain(results).collect();
            self.toolbox.learn_links(&block, self.is_relayed);
            context.store(&self.toolbox.cause(), Some(block)).await?;
            if caller.cancel.is_cancelled() {
                return Ok(Answer::new(text, Finish::Cancelled));
            } else if Instant::now() >= deadline {
                break format!("seconds is {seconds}");
            } else if step >= steps {
                break format!("steps is {steps}");
            }
        };
        let stopped = Some(format!("the agent was stopped, because defaults.limits.{stopped}"));
        Ok(Answer { text, finish: Finish::Length, stopped })
    }

    fn room(&self) -> usize {
        room(self.model.capacity(), self.max_tokens)
    }

    fn preamble(&self, with_tools: bool) -> Result<Preamble, Refusal> {
        let toolbox = &self.toolbox;
        let words = self.prompt.text();
        let tools = toolbox.definitions().filter(|_| with_tools);
        let now = clock::now().exact().to_zoned_datetime(toolbox.environment.zone.clone());
        let mut parts = vec![toolbox.agent.introduction(&now), self.notes.trim_end().to_owned()];
        parts.extend(tools.is_some().then(|| toolbox.guidance()));
        if tools.is_some() && toolbox.has("use_skill") {
            parts.push(toolbox.skills.summaries(
                &words,
                toolbox.environment.summaries,
                self.room(),
            ));
        }
        if let Some(name) = self.skill.or(toolbox.skills.triggered_by(&words)) {
            let skill = toolbox.load_skill(name).map_err(Refusal::declined)?;
            parts.push(format!("Follow this skill.\n\n{}", clip(&skill, self.room() / 2)));
        }
        parts.retain(|part| !part.is_empty());
        Ok(Preamble { system: parts.join("\n\n"), tools })
    }

    /// One call to the model, with as much of the session as fits.
    async fn think(
        &self,
        context: &mut Context<'_>,
        preamble: &mut Preamble,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let tools = preamble.tools.as_ref().map_or(0, |tools| tools.to_string().len());
        let room = self.room().saturating_sub(preamble.system.len() + tools);
        context.limit_tool_media(results::MEDIA_BYTES);
        // Down to half, so that the next turns need no summary.
        let mut excess = if context.weight() > room { context.excess(room / 2) } else { 0 };
        loop {
            if excess > 0 {
                caller.notice("summarising the older part of the session").await;
                if let Err(why) = context.fold(excess, self.summariser, caller).await {
                    caller.notice(format!("it is left out instead: {why}")).await;
                }
            }
            if caller.cancel.is_cancelled() {
                return Ok(Reply::cancelled());
            }
            let mut request =
                ChatRequest::new(context.messages(&preamble.system, &self.prompt), self.max_tokens);
            request.settings.extend(preamble.tools.clone().map(|tools| ("tools".into(), tools)));
            // Each step repeats the one before it, which Claude caches only when asked to.
            request.settings.insert(CACHE_MARK.into(), json!({ "type": "ephemeral" }));
            let refusal = match self.model.complete(request, caller).await {
                Ok(reply) => return Ok(reply),
                Err(refusal) => refusal,
            };
            // The model knows its context better than the estimate does.
            let is_full = refusal.kind == RefusalKind::ContextFull;
            excess = if is_full { context.excess(context.weight() / 2) } else { 0 };
            if preamble.tools.is_some() && hansa_models::is_lack_of_tools(&refusal) {
                caller
                    .notice(
                        "this model cannot call tools; `tools: false` in its entry spares a try",
                    )
                    .await;
                *preamble = self.preamble(false)?;
            } else if refusal.kind == RefusalKind::Unfit && context.limit_tool_media(0) {
                // Not every server says beforehand that it takes no images.
                caller.notice(format!("trying again without the tools' images: {refusal}")).await;
            } else if excess == 0 {
                return Err(refusal);
            }
        }
    }
}

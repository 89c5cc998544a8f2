//! Takes a turn: does what the dispatcher says, and streams what the user is to hear.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use async_trait::async_trait;
use futures::{StreamExt, stream::FuturesUnordered};
use hansa_flow::{Action, Case, Dispatcher, Event, Outcome, Reply, ReplyReader, Spec, State};
use hansa_models::{Caller, ChatRequest, Message, Model};
use hansa_protocol::{Event as TaskEvent, Finish, Refusal, Timestamp};
use serde::Serialize;

use crate::Capabilities;

/// The most earlier messages that a model is shown.
pub(crate) const MAX_MESSAGES: u32 = 200;
const MAX_TEXT_BYTES: usize = 32 << 10;
const BYTES_PER_TOKEN: usize = 3;
/// Most APIs want the user to speak first and last.
const GO_ON: &str = "(go on)";

/// A dispatcher, with what has been said.
pub struct Conversation {
    dispatcher: Dispatcher,
    pub(crate) history: Vec<Message>,
    capabilities: Arc<Capabilities>,
    id: String,
    /// The longest answer wanted from one call.
    pub(crate) max_tokens: u32,
}

/// The result of one turn.
#[derive(Default)]
pub struct TurnOutput {
    /// All that the agent said.
    pub text: String,
    /// All that happened.
    pub events: Vec<StampedEvent>,
    /// How the model's last reply ended. `None` if it gave none.
    pub finish: Option<Finish>,
}

/// An event as flowstore's clients take it.
#[derive(Serialize)]
pub struct StampedEvent {
    session_id: String,
    ts: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Saves a turn's progress.
#[async_trait]
pub(crate) trait TurnStore: Send {
    async fn save(&mut self, state: &State, so_far: &TurnOutput) -> Result<(), Refusal>;
}

/// For a conversation that is held only in memory.
#[async_trait]
impl TurnStore for () {
    async fn save(&mut self, _: &State, _: &TurnOutput) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Conversation {
    /// `id` is the `session_id` of its events.
    pub fn new(id: String, dispatcher: Dispatcher, capabilities: Capabilities) -> Self {
        Self {
            dispatcher,
            history: Vec::new(),
            capabilities: capabilities.into(),
            id,
            max_tokens: 2048,
        }
    }

    /// Where it stands.
    pub fn state(&self) -> &State {
        self.dispatcher.state()
    }

    /// Answers `heard`, or with `None` speaks first.
    pub async fn take_turn(
        &mut self,
        heard: Option<&str>,
        model: &dyn Model,
        caller: &Caller,
    ) -> Result<TurnOutput, Refusal> {
        self.take_stored_turn(heard, model, &mut (), caller).await
    }

    /// Plays a test's user, with its mocks in place of every capability.
    pub async fn play(
        spec: &Arc<Spec>,
        case: &Case,
        model: &dyn Model,
    ) -> Result<Outcome, Refusal> {
        let language = case
            .language
            .as_deref()
            .map(|it| spec.language(it))
            .transpose()
            .map_err(Refusal::unfit)?;
        let dispatcher = Dispatcher::start(spec.clone(), language, case.vars.clone());
        let mut own = Self::new(
            case.id.clone(),
            dispatcher,
            Capabilities::default().with_mocks(case.mocks(spec)),
        );
        let mut script = spec
            .initiates()
            .then_some(None)
            .into_iter()
            .chain(case.user_turns.iter().map(|it| Some(it.text())));
        let mut turns = Vec::new();
        while !own.state().has_ended()
            && let Some(heard) = script.next()
        {
            let TurnOutput { text, events, .. } =
                own.take_turn(heard, model, &Caller::unheard()).await?;
            turns.push((text, events.into_iter().map(|it| it.event).collect()));
        }
        let state = own.state();
        Ok(Outcome {
            turns,
            variables: state.variables().clone(),
            has_ended: state.has_ended(),
            unsaid: script.count(),
        })
    }

    pub(crate) async fn take_stored_turn(
        &mut self,
        heard: Option<&str>,
        model: &dyn Model,
        store: &mut dyn TurnStore,
        caller: &Caller,
    ) -> Result<TurnOutput, Refusal> {
        match heard {
            Some(text) if text.len() > MAX_TEXT_BYTES => {
                return Err(Refusal::unfit(format!(
                    "a flow takes at most {} KiB at a time",
                    MAX_TEXT_BYTES >> 10
                )));
            }
            Some(text) => self.dispatcher.hear(text),
            None => self.dispatcher.open(),
        }
        let earlier = self.history.len();
        self.history.extend(heard.map(|text| Message::new("user", text)));
        let mut output = TurnOutput::default();
        let acted = self.act(model, &mut output, store, caller).await;
        // A turn that failed or was cancelled before the model had replied can be taken again.
        if acted.is_err() && output.finish.is_none() {
            self.history.truncate(earlier);
        } else {
            self.save(&mut output, store).await?;
        }
        self.history.extend(
            (!output.text.is_empty()).then(|| Message::new("assistant", output.text.clone())),
        );
        self.history.drain(..self.history.len().saturating_sub(MAX_MESSAGES as usize));
        match acted {
            Err(_) if caller.cancel.is_cancelled() => {
                Ok(TurnOutput { finish: Some(Finish::Cancelled), ..output })
            }
            acted => acted.map(|()| output),
        }
    }

    /// The state is stored before each call, so that a restart knows not to make it again, and after
    /// it, so that its result is not lost.
    async fn act(
        &mut self,
        model: &dyn Model,
        output: &mut TurnOutput,
        store: &mut dyn TurnStore,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let mut background = FuturesUnordered::new();
        let mut acted = Ok(());
        while acted.is_ok()
            && let Some(action) = self.dispatcher.next_action()
        {
            let call = match action {
                Action::Think(prompt) => {
                    acted = self.think(prompt, model, output, caller).await;
                    continue;
                }
                Action::Call(call) => call,
            };
            self.save(output, store).await?;
            if let Some(text) = &call.pending_message {
                let text = format!("{}{text}", output.separator());
                output.text += &text;
                caller.tell(TaskEvent::Text { text }).await;
            }
            if call.blocks {
                self.dispatcher.returned(&call, self.capabilities.call(&call).await);
                self.save(output, store).await?;
            } else {
                let capabilities = self.capabilities.clone();
                background
                    .push(tokio::spawn(async move { (capabilities.call(&call).await, call) }));
            }
        }
        while let Some(ended) = background.next().await {
            ended.into_iter().for_each(|(outcome, call)| self.dispatcher.returned(&call, outcome));
        }
        acted
    }

    async fn think(
        &mut self,
        prompt: String,
        model: &dyn Model,
        output: &mut TurnOutput,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let request = self.request(prompt, &output.text, model);
        let started = Instant::now();
        let separator = output.separator();
        let mut reader = ReplyReader::default();
        let mut first_word = None;
        let mut tell = |text: &str| {
            let start = if first_word.is_none() { separator } else { "" };
            (!text.is_empty()).then(|| {
                first_word.get_or_insert(started.elapsed());
                TaskEvent::Text { text: format!("{start}{text}") }
            })
        };
        let without_tags = |event| match event {
            TaskEvent::Text { text } => tell(reader.read(&text)),
            TaskEvent::Restart => {
                reader = ReplyReader::default();
                Some(event)
            }
            other => Some(other),
        };
        let whole = caller
            .filtered(without_tags, async |caller| model.complete(request, &caller).await)
            .await?;
        if let Some(rest) = tell(reader.finish()) {
            caller.tell(rest).await;
        }
        let reply = Reply::from(whole.text.as_str());
        if !reply.text.is_empty() {
            output.text += &format!("{separator}{}", reply.text);
        }
        if whole.finish == Finish::Cancelled {
            output.finish =
                (!output.text.is_empty() || output.finish.is_some()).then_some(Finish::Cancelled);
            return Err(Refusal::failed("it was cancelled"));
        }
        output.finish = Some(whole.finish);
        self.collect(output);
        output.events.push(self.stamp(Event::LatencySummary {
            e2e_ms: None,
            llm_ttfb_ms: first_word.map(|it| it.as_millis()),
            tts_ttfb_ms: None,
            prompt_tokens: whole.usage.input_tokens,
            completion_tokens: whole.usage.output_tokens,
        }));
        self.dispatcher.replied(&reply);
        Ok(())
    }

    /// With as many of the newest messages as fit.
    fn request(&self, prompt: String, said: &str, model: &dyn Model) -> ChatRequest {
        let capacity = model.capacity();
        let answer = self.max_tokens.min(capacity.max_tokens).min(capacity.context_window / 2);
        let mut room = ((capacity.context_window - answer) as usize * BYTES_PER_TOKEN)
            .saturating_sub(prompt.len() + said.len());
        let too_old = self
            .history
            .iter()
            .rposition(|it| room.checked_sub(it.weight()).map(|left| room = left).is_none());
        let first = too_old.map_or(0, |place| place + 1).min(self.history.len().saturating_sub(1));
        let mut messages = Vec::from_iter(self.history.iter().skip(first).cloned());
        messages.extend((!said.is_empty()).then(|| Message::new("assistant", said)));
        if messages.first().is_none_or(|it| it.role != "user") {
            messages.insert(0, Message::new("user", GO_ON));
        }
        messages.extend(
            messages
                .last()
                .is_some_and(|it| it.role != "user")
                .then(|| Message::new("user", GO_ON)),
        );
        messages.insert(0, Message::new("system", prompt));
        ChatRequest::new(messages, self.max_tokens)
    }

    fn stamp(&self, event: Event) -> StampedEvent {
        StampedEvent { session_id: self.id.clone(), ts: SystemTime::now().into(), event }
    }

    pub(crate) fn collect(&mut self, output: &mut TurnOutput) {
        let events = self.dispatcher.take_events();
        output.events.extend(events.into_iter().map(|event| self.stamp(event)));
    }

    async fn save(
        &mut self,
        output: &mut TurnOutput,
        store: &mut dyn TurnStore,
    ) -> Result<(), Refusal> {
        self.collect(output);
        store.save(self.dispatcher.state(), output).await
    }
}

impl TurnOutput {
    fn separator(&self) -> &'static str {
        if self.text.is_empty() { "" } else { "\n\n" }
    }
}

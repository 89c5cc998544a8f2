//! The rules of a turn, as a state machine with no I/O.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::{
    Event, Reply, Spec, State, Variables,
    prompt::{MAX_VALUE_BYTES, system_prompt},
    spec::{END, Exit, Flow, Method, RETURN},
    state::{Frame, Invocation, Reason, Step},
    variables::{calculate, fill},
    work::MAX_WORK,
};

/// The first call of a turn, and three more after silent moves.
const MAX_MODEL_CALLS: u32 = 4;
/// Stops a cycle of junctions, which never calls the model.
const MAX_MOVES: u32 = 32;
const MAX_CALLS: u32 = 32;
/// Of the variables that a turn starts with, and all that it sets, sends and gets.
const MAX_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 32;
const OUTCOME_UNKNOWN: &str = "the host stopped during the call, which is not made again";

/// One conversation.
pub struct Dispatcher {
    spec: Arc<Spec>,
    state: State,
    turn: TurnProgress,
    events: Vec<Event>,
}

/// What has happened since the user last spoke.
#[derive(Default)]
struct TurnProgress {
    model_calls: u32,
    moves: u32,
    calls: u32,
    bytes: usize,
    work: u64,
    interrupts: Vec<String>,
    /// The capabilities that the model has asked for.
    tools: Vec<String>,
}

/// What the driver is to do.
#[derive(Debug)]
pub enum Action {
    /// Call the model with this system prompt, and hand its reply to [`Dispatcher::replied`].
    Think(String),
    /// Store the [`State`], make the call, and hand its outcome to [`Dispatcher::returned`].
    Call(Call),
}

/// One call to a capability.
#[derive(Debug)]
pub struct Call {
    /// The capability's name.
    pub name: String,
    /// Those of its inputs that are set.
    pub inputs: Variables,
    /// Whether the turn is to wait for it.
    pub blocks: bool,
    /// What to say as it starts.
    pub pending_message: Option<String>,
    invocation: Invocation,
}

impl Dispatcher {
    /// A new conversation, with the variables that its caller knows already.
    pub fn start(spec: Arc<Spec>, language: Option<String>, mut variables: Variables) -> Self {
        for (name, value) in &mut variables {
            let is_text = |it: &Value| it.is_string();
            let typed =
                value.as_str().and_then(|text| spec.typed(name, text)).filter(|it| !is_text(it));
            *value = typed.unwrap_or(value.take());
        }
        let entry = &spec.agent.entry_flow_id;
        let events = vec![
            Event::SessionStarted {
                agent_id: spec.agent.id.clone(),
                lang: language.clone(),
                spec_hash: spec.hash.clone(),
            },
            Event::FlowEntered { flow_id: entry.clone(), via: "entry", caller_flow_id: None },
        ];
        let seeded = variables.keys().cloned().collect();
        let state = State {
            stack: vec![Frame::new(entry)],
            variables,
            seeded,
            language,
            ..State::default()
        };
        Self { events, ..Self::resume(spec, state) }
    }

    /// A conversation that was stored, and that [`State::fits`] the spec.
    pub fn resume(spec: Arc<Spec>, state: State) -> Self {
        Self { spec, state, turn: TurnProgress::default(), events: Vec::new() }
    }

    /// What to store.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// What has happened since this was last called.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Starts a turn in which the agent speaks first.
    pub fn open(&mut self) {
        self.turn.bytes = size(&self.state.variables);
        self.state.agenda.push_back(Step::Retrieve);
    }

    /// Starts a turn. If the last one was broken off within an exit, that exit is finished first.
    pub fn hear(&mut self, text: &str) {
        for invocation in self.state.calling.clone() {
            self.bind(&invocation, Err(OUTCOME_UNKNOWN.into()));
        }
        self.state.agenda.retain(|step| {
            matches!(step, Step::Move { .. } | Step::Call(Invocation { exit: Some(_), .. }))
        });
        self.state.agenda.push_back(Step::Hear);
        self.state.heard = self.state.heard.saturating_add(1);
        self.turn = TurnProgress { bytes: size(&self.state.variables), ..TurnProgress::default() };
        self.events.push(Event::TurnCompleted { role: "user", text: text.into() });
    }

    /// `None` once the turn is over.
    pub fn next_action(&mut self) -> Option<Action> {
        let spec = self.spec.clone();
        loop {
            let flow = spec.flow(&self.state.stack.last()?.flow)?;
            if matches!(self.state.agenda.front(), Some(Step::Decide)) {
                self.turn.work += spec.most_work(flow, self.turn.bytes);
            }
            if let Some(message) = self.excess() {
                self.events.push(Event::Error { code: "limit", message, recoverable: false });
                self.end("error");
            }
            match self.state.agenda.pop_front()? {
                Step::Hear => {
                    // A greeting is no answer to an agent that was to speak first.
                    self.state.stack.last_mut()?.has_heard =
                        self.state.has_replied || !spec.initiates();
                    self.state.agenda.push_back(Step::Retrieve);
                }
                Step::Retrieve => {
                    self.plan_calls(&flow.retrieve_on_turn, flow, None);
                    self.state.agenda.push_back(Step::Decide);
                }
                Step::Decide => match flow.junction_exit(&self.state.variables) {
                    Some((exit, reason)) => self.leave(flow, exit, reason, &Reply::default()),
                    None if self.turn.model_calls < MAX_MODEL_CALLS => {
                        self.turn.model_calls += 1;
                        return Some(Action::Think(system_prompt(&spec, flow, &self.state)));
                    }
                    None => {}
                },
                Step::Call(invocation) => {
                    if let Some(call) = self.call(invocation) {
                        return Some(Action::Call(call));
                    }
                }
                Step::End => self.end("agent_terminal"),
                Step::Move { exit, reason, is_silent } => {
                    if let Some(exit) = flow.exit_paths.iter().find(|it| it.id == exit) {
                        self.follow(flow, exit, reason, is_silent);
                    }
                }
            }
        }
    }

    /// Takes the model's reply to an [`Action::Think`].
    pub fn replied(&mut self, reply: &Reply) {
        let spec = self.spec.clone();
        let Some(flow) = self.state.stack.last().and_then(|frame| spec.flow(&frame.flow)) else {
            return;
        };
        self.state.has_replied = true;
        if !reply.text.is_empty() {
            self.events.push(Event::TurnCompleted { role: "agent", text: reply.text.clone() });
        }
        for name in spec.fillable() {
            let value = reply.values.get(name).and_then(|text| spec.typed(name, text));
            let is_open = !self.state.seeded.contains(name);
            if let Some(value) =
                value.filter(|it| is_open && self.state.variables.get(name) != Some(it))
            {
                self.set(name, value, "llm", &flow.id, "");
            }
        }
        if let Some((interrupt, reason)) =
            spec.interrupt_after(reply, &self.state, &self.turn.interrupts)
        {
            return self.interrupt(flow, interrupt, reason);
        }
        if let Some(tool) =
            reply.call.clone().filter(|it| flow.tools.contains(it) && !self.turn.tools.contains(it))
        {
            self.plan_calls([&tool], flow, None);
            let next = if spec.ends_conversation(&tool) { Step::End } else { Step::Decide };
            self.turn.tools.push(tool);
            return self.state.agenda.push_back(next);
        }
        let Some(frame) = self.state.stack.last_mut() else { return };
        frame.turns = frame.turns.saturating_add(1);
        if let Some((exit, reason)) = flow.exit_after(reply, frame, &self.state.variables) {
            self.leave(flow, exit, reason, reply);
        }
    }

    /// Takes the outcome of an [`Action::Call`]. A failure binds nothing.
    pub fn returned(&mut self, call: &Call, outcome: Result<Value, String>) {
        self.bind(&call.invocation, outcome);
    }

    fn excess(&self) -> Option<String> {
        let TurnProgress { moves, calls, bytes, work, .. } = self.turn;
        if moves >= MAX_MOVES || self.state.stack.len() > MAX_DEPTH {
            Some(format!(
                "the flows go round in a circle, through {}",
                self.state.stack.last()?.flow
            ))
        } else if calls >= MAX_CALLS && matches!(self.state.agenda.front(), Some(Step::Call(_))) {
            Some(format!("a turn makes at most {MAX_CALLS} calls"))
        } else if work > MAX_WORK {
            Some("a turn has too many calculations, or its variables are too large for them".into())
        } else {
            (bytes > MAX_BYTES).then(|| {
                format!("a turn's variables and calls hold at most {} MiB", MAX_BYTES >> 20)
            })
        }
    }

    fn set(&mut self, name: &str, value: Value, method: &'static str, flow: &str, exit: &str) {
        self.turn.bytes += size(&value);
        if self.turn.bytes > MAX_BYTES {
            return;
        }
        self.state.variables.insert(name.into(), value.clone());
        self.events.push(Event::VariableSet {
            variable_name: name.into(),
            value,
            method,
            source_flow_id: flow.into(),
            source_exit_path_id: exit.into(),
        });
    }

    fn plan_calls<'a>(
        &mut self,
        capabilities: impl IntoIterator<Item = &'a String>,
        flow: &Flow,
        exit: Option<&Exit>,
    ) {
        let invocation = |id: &String| Invocation {
            capability: id.clone(),
            flow: flow.id.clone(),
            exit: exit.map(|it| it.id.clone()),
        };
        self.state.agenda.extend(capabilities.into_iter().map(invocation).map(Step::Call));
    }

    fn call(&mut self, invocation: Invocation) -> Option<Call> {
        let Self { spec, state, events, turn } = self;
        let capability = spec.capability(&invocation.capability)?;
        let set = |name: &String| Some((name.clone(), state.variables.get(name)?.clone()));
        let inputs: Variables = capability.inputs.iter().filter_map(set).collect();
        turn.calls += 1;
        turn.bytes += size(&inputs);
        events.push(Event::CapabilityInvoked {
            capability_name: capability.name.clone(),
            args: inputs.clone(),
        });
        let blocks = !capability.non_blocking || invocation.exit.is_none();
        let pending_message = capability.pending_message.as_ref().filter(|_| !blocks).map(|text| {
            fill(
                spec.localized(text, state.language.as_deref()),
                &spec.visible(&state.variables),
                MAX_VALUE_BYTES,
            )
        });
        state.calling.push(invocation.clone());
        Some(Call { name: capability.name.clone(), inputs, blocks, pending_message, invocation })
    }

    fn bind(&mut self, invocation: &Invocation, outcome: Result<Value, String>) {
        let spec = self.spec.clone();
        if let Some(index) = self.state.calling.iter().position(|it| it == invocation) {
            self.state.calling.remove(index);
        }
        let Some(capability) = spec.capability(&invocation.capability) else { return };
        let result = outcome.clone().ok();
        self.turn.bytes += size(&result);
        self.events.push(Event::CapabilityReturned {
            capability_name: capability.name.clone(),
            result: result.clone(),
            error: outcome.err(),
        });
        for name in &capability.outputs {
            if let Some(value) = result.as_ref().and_then(|it| it.get(name)) {
                self.set(
                    name,
                    value.clone(),
                    "capability",
                    &invocation.flow,
                    invocation.exit.as_deref().unwrap_or_default(),
                );
            }
        }
    }

    /// Runs an exit's assigns, and plans its actions and its move.
    fn leave(&mut self, flow: &Flow, exit: &Exit, reason: Reason, reply: &Reply) {
        for (name, assign) in &exit.assigns {
            let value = match assign.method {
                Method::Direct => Some(assign.value.clone()),
                Method::Calculation => assign
                    .value
                    .as_str()
                    .map(|it| calculate(it, assign.pattern.as_deref(), &self.state.variables)),
                Method::Llm => reply.values.get(name).and_then(|text| self.spec.typed(name, text)),
            };
            // The reply may have filled it already.
            let is_new = |it: &Value| {
                assign.method != Method::Llm || self.state.variables.get(name) != Some(it)
            };
            if let Some(value) = value.filter(is_new) {
                self.set(name, value, Reason::from(assign.method).name(), &flow.id, &exit.id);
            }
        }
        self.plan_calls(exit.actions.iter().map(|action| &action.capability_id), flow, Some(exit));
        self.state.agenda.push_back(Step::Move {
            exit: exit.id.clone(),
            reason,
            is_silent: reply.text.is_empty(),
        });
    }

    fn follow(&mut self, flow: &Flow, exit: &Exit, reason: Reason, is_silent: bool) {
        let spec = self.spec.clone();
        let ends = exit.actions.iter().any(|it| spec.ends_conversation(&it.capability_id));
        let goto = if ends { END } else { exit.goto.as_str() };
        let target = spec.flow(goto);
        self.events.push(Event::ExitPathTaken {
            from_flow_id: flow.id.clone(),
            exit_path_id: exit.id.clone(),
            to_flow_id: target.map(|it| it.id.clone()),
            method: reason.name(),
        });
        let exited = |reason| Event::FlowExited {
            flow_id: flow.id.clone(),
            exit_path_id: exit.id.clone(),
            reason,
        };
        self.turn.moves += 1;
        let goes_on = match (goto, target) {
            (RETURN, _) if self.state.stack.len() > 1 => {
                self.events.push(exited("returned"));
                self.state.stack.pop();
                if let Some(frame) = self.state.stack.last_mut() {
                    frame.has_heard = false;
                }
                self.entered("return");
                true
            }
            (END | RETURN, _) | (_, None) => {
                self.events.push(exited("terminal"));
                return self.end("agent_terminal");
            }
            (_, Some(target)) => {
                self.events.push(exited("transition"));
                if !target.is_callable() {
                    self.state.stack.pop();
                }
                self.state.stack.push(Frame::new(&target.id));
                self.entered("transition");
                is_silent || target.is_junction()
            }
        };
        if goes_on && self.state.agenda.is_empty() {
            self.state.agenda.push_back(Step::Retrieve);
        }
    }

    fn interrupt(&mut self, from: &Flow, to: &Flow, reason: Reason) {
        self.events.push(Event::InterruptTriggered {
            from_flow_id: from.id.clone(),
            interrupt_flow_id: to.id.clone(),
            method: reason.name(),
        });
        self.turn.interrupts.push(to.id.clone());
        self.state.stack.push(Frame::new(&to.id));
        self.entered("interrupt");
        self.state.agenda.push_back(Step::Retrieve);
    }

    fn entered(&mut self, via: &'static str) {
        let mut flows = self.state.flows();
        let flow_id = flows.pop().unwrap_or_default();
        self.events.push(Event::FlowEntered { flow_id, via, caller_flow_id: flows.pop() });
    }

    fn end(&mut self, reason: &'static str) {
        self.state.stack.clear();
        self.state.agenda.clear();
        self.events.push(Event::SessionEnded { reason });
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

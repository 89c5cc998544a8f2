//! Which exit or interrupt a turn takes.

use crate::{
    Reply, Spec, State, Variables,
    spec::{Condition, Exit, Flow, FlowKind, Method, RETURN},
    state::{Frame, Reason},
    variables::{calculate, holds},
};

impl From<Method> for Reason {
    fn from(method: Method) -> Self {
        match method {
            Method::Llm => Self::Llm,
            Method::Calculation => Self::Calculation,
            Method::Direct => Self::Direct,
        }
    }
}

impl Condition {
    /// Why it holds, if it does so without a model.
    fn met(&self, variables: &Variables) -> Option<Reason> {
        let is_met = match (self.method, &self.pattern) {
            (Method::Llm, _) => false,
            (Method::Direct, _) => true,
            (Method::Calculation, None) => holds(&self.expression, variables),
            (Method::Calculation, Some(it)) => {
                calculate(&self.expression, Some(it), variables) == true
            }
        };
        is_met.then(|| self.method.into())
    }

    fn is_for_model(&self) -> bool {
        self.method == Method::Llm
    }
}

impl Exit {
    fn is_bare(&self) -> bool {
        self.condition.is_none() && self.max_turns.is_none()
    }
}

impl Flow {
    /// It only routes, and has nothing to say.
    pub(crate) fn is_junction(&self) -> bool {
        let asks_model = |exit: &Exit| {
            exit.condition.as_ref().is_some_and(Condition::is_for_model)
                || exit.assigns.iter().any(|(_, assign)| assign.method == Method::Llm)
        };
        let has_words = self.instructions.as_ref().is_some_and(|it| !it.trim().is_empty());
        let routes = self.exit_paths.iter().any(|exit| exit.condition.is_some());
        self.kind == FlowKind::Utility
            && self.scripts.is_empty()
            && (routes || !has_words)
            && !self.exit_paths.iter().any(asks_model)
    }

    /// The exits that the model chooses among. It also says when to take a bare `RETURN`, or a
    /// user could never ask a second question within an interrupt.
    pub(crate) fn exits_for_model(&self) -> impl Iterator<Item = &Exit> {
        self.exit_paths.iter().filter(|exit| match &exit.condition {
            Some(condition) => condition.is_for_model(),
            None => exit.is_bare() && exit.goto == RETURN,
        })
    }

    fn calculated_exit(&self, variables: &Variables) -> Option<(&Exit, Reason)> {
        self.exit_paths
            .iter()
            .find_map(|exit| Some((exit, exit.condition.as_ref()?.met(variables)?)))
    }

    pub(crate) fn junction_exit(&self, variables: &Variables) -> Option<(&Exit, Reason)> {
        let bare = || Some((self.exit_paths.iter().find(|exit| exit.is_bare())?, Reason::Direct));
        self.is_junction().then(|| self.calculated_exit(variables).or_else(bare))?
    }

    /// The exit to take after `reply`, if any.
    pub(crate) fn exit_after(
        &self,
        reply: &Reply,
        frame: &Frame,
        variables: &Variables,
    ) -> Option<(&Exit, Reason)> {
        let chosen = || {
            let exit = self.exits_for_model().find(|exit| Some(&exit.id) == reply.exit.as_ref())?;
            Some((exit, Reason::Llm))
        };
        let spent = || {
            let is_spent = |exit: &&Exit| exit.max_turns.is_some_and(|most| frame.turns >= most);
            Some((self.exit_paths.iter().find(is_spent)?, Reason::MaxTurns))
        };
        // A flow that has just asked its question must hear the answer before it falls through.
        let fallback = || {
            let may_fall = frame.has_heard || self.exits_for_model().next().is_none();
            let exit = self.exit_paths.iter().find(|exit| exit.is_bare() && exit.goto != RETURN)?;
            may_fall.then_some((exit, Reason::Direct))
        };
        self.calculated_exit(variables).or_else(chosen).or_else(spent).or_else(fallback)
    }
}

impl Spec {
    /// There are none while a caller is on the stack.
    fn interrupts(&self, state: &State) -> impl Iterator<Item = (&Flow, &Condition)> {
        let open = self.flows.iter().filter(move |flow| {
            flow.kind == FlowKind::Interrupt
                && matches!(&state.stack[..], [only] if only.flow != flow.id)
        });
        open.filter_map(|flow| Some((flow, flow.entry_condition.as_ref()?)))
    }

    pub(crate) fn interrupts_for_model(
        &self,
        state: &State,
    ) -> impl Iterator<Item = (&Flow, &Condition)> {
        self.interrupts(state).filter(|(_, condition)| condition.is_for_model())
    }

    /// The model's choice, or else the first that is calculated. None is taken twice in a turn.
    pub(crate) fn interrupt_after(
        &self,
        reply: &Reply,
        state: &State,
        taken: &[String],
    ) -> Option<(&Flow, Reason)> {
        let is_new = |(flow, _): &(&Flow, &Condition)| !taken.contains(&flow.id);
        let mut offered = self.interrupts_for_model(state).filter(is_new);
        let chosen = offered.find(|(flow, _)| Some(&flow.id) == reply.interrupt.as_ref());
        chosen.map(|(flow, _)| (flow, Reason::Llm)).or_else(|| {
            let mut open = self.interrupts(state).filter(is_new);
            open.find_map(|(flow, condition)| Some((flow, condition.met(&state.variables)?)))
        })
    }
}

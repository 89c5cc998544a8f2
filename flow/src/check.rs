//! Finds what in a spec cannot run, or cannot be what its designer meant.

use std::collections::BTreeSet;

use crate::{
    Expression, Mistakes, Spec,
    spec::{CapabilityKind, Condition, END, Exit, Flow, FlowKind, Localized, Method, RETURN},
    variables::{pattern, placeholders},
};

/// The limit for each kind of part. It is low because lookups are linear.
const MAX_PARTS: usize = 1000;
const MAX_PATTERNS: usize = 100;

/// Checks one part of a spec, and reports its mistakes under that part's name.
struct PartChecker<'a> {
    spec: &'a Spec,
    file: &'a str,
    name: String,
    mistakes: &'a mut Mistakes,
}

impl Spec {
    pub(crate) fn check(&self, mistakes: &mut Mistakes) {
        let agent = &self.agent;
        if let Some(why) = self.excess() {
            return mistakes.error(&agent.file, "", why);
        } else if self.flow(&agent.entry_flow_id).is_none() {
            mistakes.error(
                &agent.file,
                "entry_flow_id",
                format!("there is no flow {}", agent.entry_flow_id),
            );
        }
        let mut templates = agent.system_prompt.iter().flat_map(Localized::texts);
        if templates.any(|text| !text.trim().is_empty() && !text.contains("{generated}")) {
            mistakes.warn(
                &agent.file,
                "system_prompt",
                "without {generated}, the model sees no guardrail, instruction or script",
            );
        }
        let mut ids = BTreeSet::new();
        let mut names = BTreeSet::new();
        for capability in &agent.capabilities {
            let mut checker =
                self.checker(&capability.file, format!("capability {}", capability.id), mistakes);
            checker.require(
                ids.insert(&capability.id) & names.insert(&capability.name),
                "another has the same id or name",
            );
        }
        for goal in agent.business_goals.iter().filter(|goal| goal.method == Method::Calculation) {
            self.checker(&goal.file, format!("goal {}", goal.id), mistakes)
                .calculation(&goal.expression, None);
        }
        let of_flows =
            self.flows.iter().flat_map(|flow| flow.variables.iter().map(|it| (&flow.file, it)));
        for (file, (name, variable)) in
            agent.variables.iter().map(|it| (&it.1.file, it)).chain(of_flows)
        {
            let mut checker =
                self.checker(file, format!("variable {name}, visible_when"), mistakes);
            variable.visible_when.iter().for_each(|gate| checker.calculation(gate, None));
        }
        self.check_flows(mistakes);
        self.check_names(mistakes);
    }

    fn excess(&self) -> Option<String> {
        let capabilities = &self.agent.capabilities;
        let variables = self.declarations().count()
            + capabilities.iter().map(|it| it.inputs.len() + it.outputs.len()).sum::<usize>();
        let calls = self.flows.iter().map(|it| it.retrieve_on_turn.len() + it.tools.len());
        let calls = calls.chain(self.exits().map(|it| it.actions.len()));
        let conditions = self
            .exits()
            .flat_map(|it| &it.condition)
            .chain(self.flows.iter().flat_map(|it| &it.entry_condition));
        let assigns = || self.exits().flat_map(|it| &it.assigns);
        let patterns = conditions.map(|it| &it.pattern).chain(assigns().map(|(_, it)| &it.pattern));
        let counts = [
            ("flows", self.flows.len(), MAX_PARTS),
            ("exits", self.exits().count(), MAX_PARTS),
            ("assigns", assigns().count(), MAX_PARTS),
            ("capabilities", capabilities.len(), MAX_PARTS),
            ("uses of capabilities", calls.sum(), MAX_PARTS),
            ("variables, inputs and outputs", variables, MAX_PARTS),
            ("patterns", patterns.flatten().count(), MAX_PATTERNS),
        ];
        let (what, _, most) = counts.into_iter().find(|(_, count, most)| count > most)?;
        Some(format!("a spec has at most {most} {what}"))
    }

    fn check_flows(&self, mistakes: &mut Mistakes) {
        let reachable = self.reachable();
        let gates = self.gates();
        let mut ids = BTreeSet::new();
        for flow in &self.flows {
            let mut checker = self.checker(&flow.file, format!("flow {}", flow.id), mistakes);
            checker.require(ids.insert(&flow.id), "another has the same id");
            checker.flow(flow);
            if !reachable.contains(flow.id.as_str())
                && self.flow(&self.agent.entry_flow_id).is_some()
            {
                checker.warn("it is unreachable: no exit that can be taken leads to it");
            }
            let mut exits = BTreeSet::new();
            for exit in &flow.exit_paths {
                let mut checker = self.checker(
                    &flow.file,
                    format!("flow {}, exit {}", flow.id, exit.id),
                    mistakes,
                );
                checker.require(exits.insert(&exit.id), "another of this flow has the same id");
                checker.exit(exit, &gates);
            }
        }
    }

    /// A variable may come from whoever starts the conversation, so an unknown one is only a warning.
    fn check_names(&self, mistakes: &mut Mistakes) {
        let known = self.known();
        let in_any_case = BTreeSet::from_iter(known.iter().map(|name| name.to_lowercase()));
        for flow in &self.flows {
            let conditions =
                flow.exit_paths.iter().flat_map(|it| &it.condition).chain(&flow.entry_condition);
            let conditions = conditions
                .filter(|it| it.method == Method::Calculation)
                .map(|it| it.expression.as_str());
            let assigns = flow
                .exit_paths
                .iter()
                .flat_map(|it| &it.assigns)
                .filter(|(_, it)| it.method == Method::Calculation);
            let calculations = conditions.chain(assigns.filter_map(|(_, it)| it.value.as_str()));
            let expressions =
                Vec::from_iter(calculations.filter_map(|it| it.parse::<Expression>().ok()));
            let read =
                expressions.iter().flat_map(Expression::names).filter(|name| !known.contains(name));
            let texts = flow
                .scripts
                .iter()
                .flat_map(|it| &it.text)
                .flat_map(Localized::texts)
                .chain(&flow.instructions);
            let shown = texts
                .flat_map(|it| placeholders(it))
                .filter(|name| !in_any_case.contains(&name.to_lowercase()));
            let mut checker = self.checker(&flow.file, format!("flow {}", flow.id), mistakes);
            for name in BTreeSet::from_iter(read.chain(shown)) {
                checker.warn(format_args!("it reads {name}, which nothing declares or sets"));
            }
        }
    }

    /// From the entry and from each interrupt.
    fn reachable(&self) -> BTreeSet<&str> {
        let interrupts = self.flows.iter().filter(|flow| flow.kind == FlowKind::Interrupt);
        let mut unvisited = Vec::from_iter(interrupts.chain(self.flow(&self.agent.entry_flow_id)));
        let mut reached = BTreeSet::new();
        while let Some(flow) = unvisited.pop() {
            if reached.insert(flow.id.as_str()) {
                unvisited.extend(flow.exit_paths.iter().filter_map(|exit| self.flow(&exit.goto)));
            }
        }
        reached
    }

    fn checker<'a>(
        &'a self,
        file: &'a str,
        name: String,
        mistakes: &'a mut Mistakes,
    ) -> PartChecker<'a> {
        PartChecker {
            spec: self,
            file: if file.is_empty() { &self.agent.file } else { file },
            name,
            mistakes,
        }
    }
}

impl PartChecker<'_> {
    fn require(&mut self, holds: bool, otherwise: impl std::fmt::Display) {
        if !holds {
            self.mistakes.error(self.file, &self.name, otherwise);
        }
    }

    fn warn(&mut self, message: impl std::fmt::Display) {
        self.mistakes.warn(self.file, &self.name, message);
    }

    fn flow(&mut self, flow: &Flow) {
        self.require(![END, RETURN].contains(&flow.id.as_str()), "END and RETURN are not ids");
        match (flow.kind == FlowKind::Interrupt, &flow.entry_condition) {
            (true, Some(condition)) => self.condition(condition),
            (true, None) => self.require(false, "an interrupt needs an entry_condition"),
            (false, Some(_)) => self.warn("only an interrupt has an entry_condition"),
            (false, None) => {}
        }
        flow.tools.iter().chain(&flow.retrieve_on_turn).for_each(|id| self.capability(id));
        for capability in flow.retrieve_on_turn.iter().filter_map(|id| self.spec.capability(id)) {
            let why = format_args!(
                "retrieve_on_turn names {}, which is not of the kind retrieval",
                capability.id
            );
            self.require(capability.kind == CapabilityKind::Retrieval, why);
        }
        for script in flow.scripts.iter().filter(|script| script.text.is_none()) {
            self.warn(format_args!("the script {} has no text", script.id));
        }
        if flow.exit_paths.is_empty() {
            self.warn("it has no exit, so a conversation stays in it");
        }
    }

    fn exit(&mut self, exit: &Exit, gates: &BTreeSet<String>) {
        let leads_on =
            [END, RETURN].contains(&exit.goto.as_str()) || self.spec.flow(&exit.goto).is_some();
        self.require(leads_on, format_args!("goto: there is no flow {}", exit.goto));
        self.require(
            exit.condition.is_none() || exit.max_turns.is_none(),
            "it has a condition or max_turns, and not both",
        );
        self.require(exit.max_turns != Some(0), "max_turns is 1 or more");
        exit.condition.iter().for_each(|condition| self.condition(condition));
        exit.actions.iter().for_each(|action| self.capability(&action.capability_id));
        for (name, assign) in &exit.assigns {
            match (assign.method, assign.value.as_str()) {
                (Method::Calculation, Some(text)) => {
                    self.calculation(text, assign.pattern.as_deref())
                }
                (Method::Calculation, None) => self.require(
                    false,
                    format_args!("the value for {name} is an expression, in quotes"),
                ),
                (Method::Llm, _) if gates.contains(name) => self.warn(format_args!(
                    "a model sets {name}, so a user may talk it into showing hidden variables"
                )),
                _ => {}
            }
        }
    }

    fn capability(&mut self, id: &str) {
        self.require(
            self.spec.capability(id).is_some(),
            format_args!("there is no capability {id}"),
        );
    }

    fn condition(&mut self, condition: &Condition) {
        let Condition { expression, method, pattern } = condition;
        self.require(
            *method == Method::Calculation || pattern.is_none(),
            "only a calculation has a pattern",
        );
        match method {
            Method::Calculation => self.calculation(expression, pattern.as_deref()),
            Method::Llm => {
                self.require(!expression.trim().is_empty(), "its condition has no expression")
            }
            Method::Direct => {}
        }
    }

    fn calculation(&mut self, text: &str, search: Option<&str>) {
        if let Some(Err(why)) = search.map(pattern) {
            self.require(false, format_args!("its pattern: {why}"));
        }
        let expression = match text.parse::<Expression>() {
            Ok(expression) => expression,
            Err(why) => {
                return self.require(false, format_args!("the expression {text:.80?}: {why}"));
            }
        };
        let names = expression.names();
        self.require(
            search.is_none() || names == [text.trim()],
            "with a pattern, the expression is a variable's name",
        );
        if let Some(word) =
            names.iter().find(|name| ["true", "false", "null", "none"].contains(name))
        {
            self.warn(format_args!("{word} is read as a variable; write True, False or None"));
        }
    }
}

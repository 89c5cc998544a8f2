//! The system prompt for the current flow.

use serde_json::Value;

use crate::{
    Spec, State, Variables,
    spec::{Exit, Flow, Localized, Method, Question, Script, Table, Variable, VariableKind},
    variables::{fill, plain},
};

/// The most that values may add to a text through its placeholders.
pub(crate) const MAX_VALUE_BYTES: usize = 256 << 10;
const HOW_TO_ROUTE: &str = "The user never sees tags. End your reply with the tag of a condition below once it \
    is met, and with no such tag otherwise. If the next step should speak in your place, write the tag alone.";
const HOW_TO_SET: &str = "When the user gives one of these, add a tag such as <set NAME=\"VALUE\"/> to your reply. Never guess one.";

struct PromptBuilder<'a> {
    spec: &'a Spec,
    flow: &'a Flow,
    state: &'a State,
    /// The variables that the model may see.
    shown: Variables,
}

pub(crate) fn system_prompt(spec: &Spec, flow: &Flow, state: &State) -> String {
    let prompt = PromptBuilder { spec, flow, state, shown: spec.visible(&state.variables) };
    let generated = prompt.generated();
    let template = spec
        .agent
        .system_prompt
        .as_ref()
        .map(|it| prompt.localized(it))
        .filter(|it| !it.trim().is_empty());
    let template = template.unwrap_or("{generated}").replace("{{generated}}", "{generated}");
    let written = template.replacen("{generated}", &generated, 1);
    // The values come after all that the designer wrote, and are no place for placeholders.
    let filled = fill(
        &paragraphs([written, prompt.routes(), prompt.fillable()]),
        &prompt.shown,
        MAX_VALUE_BYTES,
    );
    paragraphs([filled, prompt.retrieved(), prompt.known()])
}

fn paragraphs(all: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(all.into_iter().filter(|it| !it.is_empty())).join("\n\n")
}

/// Nothing, if there are no `items`.
fn list(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| format!("\n- {item}")).collect();
    if items.is_empty() { items } else { format!("{heading}{items}") }
}

impl<'a> PromptBuilder<'a> {
    fn localized(&self, text: &'a Localized) -> &'a str {
        self.spec.localized(text, self.state.language.as_deref())
    }

    /// What is the same in every flow comes first, so that a server can cache it.
    fn generated(&self) -> String {
        let Self { spec: Spec { agent, .. }, flow, .. } = self;
        let answer = |it: &'a Question| format!("{} {}", it.question, self.localized(&it.answer));
        let terms = agent.knowledge.glossary.iter().chain(&flow.knowledge.glossary);
        let tables = agent.knowledge.tables.iter().chain(&flow.knowledge.tables);
        let step = format!("The current step: {}.", flow.name.as_ref().unwrap_or(&flow.id));
        paragraphs([
            self.role(),
            list("Rules that always hold:", agent.guardrails.iter().map(|it| it.statement.clone())),
            list(
                "Questions and their answers:",
                agent.knowledge.faq.iter().chain(&flow.knowledge.faq).map(answer),
            ),
            list("Terms:", terms.map(|it| format!("{}: {}", it.term, it.definition))),
            paragraphs(tables.map(table)),
            Vec::from_iter([&step].into_iter().chain(&flow.instructions).cloned()).join("\n"),
            list("Rules of this step:", flow.guardrails.iter().map(|it| it.statement.clone())),
            list(
                "Lines to say, each where it fits:",
                flow.scripts.iter().flat_map(|it| self.lines(it)),
            ),
        ])
    }

    fn role(&self) -> String {
        let meta = &self.spec.agent.meta;
        let language = match (&self.state.language, &meta.languages[..]) {
            (Some(language), _) | (None, [language]) => {
                Some(format!("Speak the language {language}."))
            }
            (None, []) => None,
            (None, all) => Some(format!("Speak the user's language, of {}.", all.join(", "))),
        };
        let sentences = [
            meta.identity.as_ref().or(meta.name.as_ref()).map(|it| format!("You are {it}.")),
            meta.client.as_ref().map(|it| format!("You speak for {it}.")),
            meta.purpose.clone(),
            meta.tone.as_ref().map(|it| format!("Your tone: {it}.")),
            language,
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }

    /// A script in the conversation's language, or in each if it has none.
    fn lines(&self, script: &'a Script) -> Vec<String> {
        let line = |text: &str, language: Option<&String>| {
            let others = language.and_then(|it| script.variations.get(it)).into_iter().flatten();
            Vec::from_iter(
                [text].into_iter().chain(others.map(String::as_str)).map(|it| format!("\"{it}\"")),
            )
            .join(" or ")
        };
        match (&script.text, &self.state.language) {
            (None, _) => Vec::new(),
            (Some(Localized::ByLanguage(all)), None) if all.len() > 1 => all
                .iter()
                .map(|(language, text)| format!("({language}) {}", line(text, Some(language))))
                .collect(),
            (Some(text), language) => {
                let usual =
                    self.spec.agent.meta.languages.first().or(script.variations.keys().next());
                vec![line(self.localized(text), language.as_ref().or(usual))]
            }
        }
    }

    fn routes(&self) -> String {
        let Self { spec, flow, state, .. } = self;
        let exit = |exit: &Exit| {
            let when =
                exit.condition.as_ref().map_or("This step has done its job.", |it| &it.expression);
            format!("<route exit=\"{}\"/> {when}", exit.id)
        };
        let interrupts = spec.interrupts_for_model(state);
        let interrupts = interrupts
            .map(|(flow, it)| format!("<route interrupt=\"{}\"/> {}", flow.id, it.expression));
        let tools = flow.tools.iter().filter_map(|id| spec.capability(id)).map(|it| {
            format!(
                "<call capability=\"{}\"/> You need this: {}",
                it.id,
                it.description.as_ref().unwrap_or(&it.name)
            )
        });
        list(HOW_TO_ROUTE, flow.exits_for_model().map(exit).chain(interrupts).chain(tools))
    }

    fn fillable(&self) -> String {
        let Self { spec, flow, state, .. } = self;
        let assigns = flow.exit_paths.iter().flat_map(|exit| &exit.assigns);
        let asked = Vec::from_iter(assigns.filter(|(_, it)| it.method == Method::Llm));
        let mut names = spec.fillable();
        names.retain(|name| !state.seeded.contains(*name));
        names.extend(asked.iter().map(|(name, _)| name.as_str()));
        let described = names.into_iter().map(|name| {
            let hint =
                asked.iter().find(|(it, _)| it == name).and_then(|(_, it)| it.value.as_str());
            describe(name, spec.declaration(name).unwrap_or(&Variable::default()), hint)
        });
        list(HOW_TO_SET, described)
    }

    fn retrieved(&self) -> String {
        let retrievals =
            self.flow.retrieve_on_turn.iter().filter_map(|id| self.spec.capability(id));
        let found = retrievals.filter_map(|it| self.shown.get(it.outputs.first()?));
        list("Retrieved context:", found.map(Value::to_string))
    }

    /// As JSON, so that no value can pass for a part of the prompt.
    fn known(&self) -> String {
        list(
            "Known so far:",
            self.shown.iter().map(|(name, value)| format!("{name} = {:.2000}", value.to_string())),
        )
    }
}

fn describe(name: &str, variable: &Variable, hint: Option<&str>) -> String {
    let kind = match (&variable.values, variable.kind) {
        (Some(values), _) if !values.is_empty() => {
            Vec::from_iter(values.iter().map(plain)).join(" or ")
        }
        (_, Some(VariableKind::Number)) => "a number, in digits".into(),
        (_, Some(VariableKind::Boolean)) => "true or false".into(),
        _ => "text".into(),
    };
    let about = variable.description.as_deref().into_iter().chain(hint);
    about.fold(format!("{name} ({kind})"), |line, about| format!("{line} {about}"))
}

fn table(table: &Table) -> String {
    let columns = table.structure.iter().map(|column| {
        let kind = column.kind.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "Column {}{kind}. {}",
            column.field,
            column.description.as_deref().unwrap_or_default()
        )
    });
    let about = table.purpose.iter().chain(&table.scaling_rule).cloned();
    let rows = table.rows.iter().map(|row| Value::from(row.clone()).to_string());
    list(
        &format!("The table {}:", table.name.as_ref().unwrap_or(&table.id)),
        about.chain(columns).chain(rows),
    )
}

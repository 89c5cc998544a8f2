//! Loads a spec from one file, or from a project's folder.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Mistakes, Spec,
    files::Files,
    sheet::Sheet,
    spec::{Agent, Capability, Flow, Goal, Guardrail, Question, Table, Term, Variable},
};

const AGENT: &str = "agent.json";

/// A file of any of a project's collections. Each has its entries under its own key.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Collection {
    guardrails: Vec<Guardrail>,
    business_goals: Vec<Goal>,
    variables: BTreeMap<String, Variable>,
    faq: Vec<Question>,
    glossary: Vec<Term>,
}

impl Spec {
    /// `path` is a JSON file, a project's folder, or an agent's folder under a project's `agents`.
    /// A spec comes with its warnings.
    pub fn load(path: &Path) -> Result<(Self, Mistakes), Mistakes> {
        let mut around = path.ancestors().skip(1).take(2).filter(|it| it.join(AGENT).exists());
        let is_part = path.ends_with(AGENT)
            || path.ends_with("flows")
            || path.to_string_lossy().ends_with(".flow.json");
        if let Some(project) = around.find(|_| is_part) {
            let mut mistakes = Mistakes::default();
            let folder = Path::new(".").join(project);
            mistakes.error(
                "",
                "",
                format!("that is one part of a spec; name its folder, {}", folder.display()),
            );
            return Err(mistakes);
        } else if !path.is_dir() {
            let mut files = Files::new(path.parent().unwrap_or(path));
            let mut spec: Option<Self> = files.json(path);
            spec.iter_mut().for_each(|spec| spec.agent.file = files.name(path));
            return Self::checked(spec, files);
        }
        let own = path.canonicalize().unwrap_or_else(|_| path.into());
        let project = own.parent().filter(|it| it.ends_with("agents")).and_then(Path::parent);
        let project = project.filter(|it| it.join("flowstore.json").exists()).unwrap_or(&own);
        let mut files = Files::new(project);
        let spec = files.project(project, &own);
        Self::checked(spec, files)
    }

    /// From the JSON of a whole spec.
    pub fn parse(json: &str) -> Result<Self, Mistakes> {
        let mut files = Files::new(Path::new(""));
        let counted = files.count(json.as_bytes()).map_err(|why| files.mistakes.error("", "", why));
        let spec = counted.ok().and_then(|()| files.parse("", json));
        Self::checked(spec, files).map(|(spec, _)| spec)
    }

    fn checked(spec: Option<Self>, files: Files) -> Result<(Self, Mistakes), Mistakes> {
        let hash = files.hash();
        let mut mistakes = files.mistakes;
        spec.iter().for_each(|spec| spec.check(&mut mistakes));
        match spec.filter(|_| mistakes.errors().next().is_none()) {
            Some(spec) => Ok((Self { hash, ..spec }, mistakes)),
            None => Err(mistakes),
        }
    }
}

impl Files {
    fn project(&mut self, project: &Path, own: &Path) -> Option<Spec> {
        if !own.join(AGENT).exists() && own.join("agents").is_dir() {
            let agents = self.list(&own.join("agents"), "");
            let names = Vec::from_iter(agents.iter().map(|it| self.name(it))).join(", ");
            self.mistakes.error(
                "",
                "",
                format!("the project has a folder for each agent; name one of {names}"),
            );
            return None;
        }
        let mut agent: Agent = self.json(&own.join(AGENT))?;
        agent.file = self.name(&own.join(AGENT));
        for name in
            ["guardrails", "business-goals", "variables", "knowledge/faq", "knowledge/glossary"]
        {
            let whole = Some(project.join(format!("{name}.json"))).filter(|it| it.exists());
            for path in whole.into_iter().chain(self.list(&project.join(name), ".json")) {
                self.add_collection(&path, &mut agent);
            }
        }
        for (file, capability) in
            self.each::<Capability>(&project.join("capabilities"), ".capability.json")
        {
            agent.capabilities.push(Capability { file, ..capability });
        }
        agent.knowledge.tables.extend(self.tables(&project.join("knowledge/tables")));
        let mut flows = self.flows(&own.join("flows"), &agent.meta.languages);
        if own != project {
            let mut shared = self.flows(&project.join("flows"), &agent.meta.languages);
            shared.retain(|shared| flows.iter().all(|own| own.id != shared.id));
            flows.extend(shared);
        }
        // With a file unread, every reference to what it holds would seem to be a mistake too.
        let is_whole = self
            .mistakes
            .errors()
            .all(|it| !it.file.ends_with(".json") || it.place.starts_with("id "));
        is_whole.then(|| Spec { agent, flows, hash: String::new() })
    }

    fn each<T: DeserializeOwned>(&mut self, folder: &Path, ending: &str) -> Vec<(String, T)> {
        let paths = self.list(folder, ending);
        paths.iter().filter_map(|path| Some((self.name(path), self.json(path)?))).collect()
    }

    fn add_collection(&mut self, path: &Path, agent: &mut Agent) {
        let file = self.name(path);
        let Collection { guardrails, business_goals, variables, faq, glossary } =
            self.json(path).unwrap_or_default();
        let mut duplicates = merge(&mut agent.guardrails, guardrails, |it| &it.id);
        let goals = business_goals.into_iter().map(|it| Goal { file: file.clone(), ..it });
        duplicates.extend(merge(&mut agent.business_goals, goals.collect(), |it| &it.id));
        duplicates.extend(merge(&mut agent.knowledge.faq, faq, |it| &it.id));
        duplicates.extend(merge(&mut agent.knowledge.glossary, glossary, |it| &it.id));
        for (name, variable) in variables {
            let earlier =
                agent.variables.insert(name.clone(), Variable { file: file.clone(), ..variable });
            duplicates.extend(earlier.map(|_| name));
        }
        duplicates.iter().for_each(|id| {
            self.mistakes.error(&file, &format!("id {id}"), "another entry has the same")
        });
    }

    fn sheet(&mut self, path: &Path) -> Option<Sheet> {
        let sheet = Sheet::read(&self.text(path)?);
        sheet
            .map_err(|(line, why)| {
                self.mistakes.error(&self.name(path), &format!("line {line}"), why)
            })
            .ok()
    }

    fn flows(&mut self, folder: &Path, languages: &[String]) -> Vec<Flow> {
        let flows = self.each::<Flow>(folder, ".flow.json");
        let mut flows: Vec<_> =
            flows.into_iter().map(|(file, flow)| Flow { file, ..flow }).collect();
        for path in self.list(folder, ".scripts.csv") {
            let file = self.name(&path);
            let flow_file = file.to_lowercase().replace(".scripts.csv", ".flow.json");
            let Some(flow) = flows.iter_mut().find(|flow| flow.file.to_lowercase() == flow_file)
            else {
                self.mistakes.warn(&file, "", "no flow has a file of the same name");
                continue;
            };
            if let Some(sheet) = self.sheet(&path) {
                sheet.add_scripts(&mut flow.scripts, languages, &file, &mut self.mistakes);
            }
        }
        flows
    }

    fn tables(&mut self, folder: &Path) -> Vec<Table> {
        let mut tables = Vec::new();
        for path in self.list(folder, ".csv") {
            let meta = Some(path.with_extension("meta.json")).filter(|it| it.exists());
            let mut table: Table = meta.and_then(|it| self.json(&it)).unwrap_or_default();
            table.id = path.file_stem().unwrap_or_default().to_string_lossy().into();
            let Some(Sheet { head, rows }) = self.sheet(&path) else { continue };
            let row = |(_, cells): (_, Vec<String>)| {
                head.iter().cloned().zip(cells.into_iter().map(Into::into)).collect()
            };
            table.rows.extend(rows.into_iter().map(row));
            tables.push(table);
        }
        tables
    }
}

/// Adds `more`, and returns those of their ids that were there already.
fn merge<T>(all: &mut Vec<T>, more: Vec<T>, id: fn(&T) -> &String) -> Vec<String> {
    let mut ids = std::collections::BTreeSet::from_iter(all.iter().map(id));
    let duplicates =
        more.iter().map(id).filter(|it| !it.is_empty() && !ids.insert(it)).cloned().collect();
    all.extend(more);
    duplicates
}

//! What a council leaves behind, as JSON, as Markdown and as a summary.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use hansa_api::{Error, Result, StepReport};
use hansa_config::{Home, home::COUNCILS};
use hansa_host::lifecycle::blocking;
use hansa_protocol::{Credits, TaskId};
use serde::Serialize;

use super::ideas::Idea;
use crate::sitting::Group;

#[derive(Serialize)]
pub(super) struct Brief {
    run_id: TaskId,
    question: String,
    choice: Option<Choice>,
    /// The answers of the group whose idea was not chosen.
    dissent: Vec<Answer>,
    /// Those of the other.
    other_answers: Vec<Answer>,
    ideas: Vec<Idea>,
    seats: Vec<Seat>,
    cost_micro: Credits,
}

#[derive(Serialize)]
pub(super) struct Choice {
    pub(super) idea: Idea,
    pub(super) by: String,
    pub(super) reason: String,
}

/// What a member said.
#[derive(Serialize)]
pub(super) struct Answer {
    pub(super) group: Group,
    pub(super) by: String,
    pub(super) text: String,
}

/// Who took one turn, and how that went.
#[derive(Serialize)]
pub(super) struct Seat {
    seat: String,
    /// The model that was given the seat.
    asked: String,
    /// The one that answered, which may be a fallback.
    model: Option<String>,
    host: Option<String>,
    cost_micro: Credits,
    truncated: bool,
    pub(super) error: Option<String>,
}

impl Seat {
    pub(super) fn new(asked: String, report: &StepReport) -> Self {
        let seat = Self::label(report);
        let StepReport { model, ran_on, cost_micro, truncated, error, .. } = report.clone();
        Self { seat, asked, model, host: ran_on, cost_micro, truncated, error }
    }

    pub(super) fn label(StepReport { step, item, .. }: &StepReport) -> String {
        item.map_or_else(|| step.clone(), |item| format!("{step} {item}"))
    }

    fn row(&self) -> String {
        let outcome = if self.truncated { "cut short" } else { "done" };
        let cells = [
            self.seat.as_str(),
            self.model.as_ref().unwrap_or(&self.asked),
            self.host.as_deref().unwrap_or_default(),
            &self.cost_micro.to_string(),
            self.error.as_deref().unwrap_or(outcome),
        ]
        .map(|cell| escaped(cell).replace(['\n', '\r'], " "));
        format!("| {} |\n", cells.join(" | "))
    }
}

impl Brief {
    pub(super) fn new(
        run_id: TaskId,
        question: &str,
        choice: Option<Choice>,
        ideas: Vec<Idea>,
        answers: Vec<Answer>,
        seats: Vec<Seat>,
    ) -> Self {
        let losers = choice.as_ref().map(|choice| choice.idea.group.other());
        let (dissent, other_answers) = answers.into_iter().partition(|it| Some(it.group) == losers);
        let cost_micro = seats.iter().map(|seat| seat.cost_micro).sum();
        let question = question.into();
        Self { run_id, question, choice, dissent, other_answers, ideas, seats, cost_micro }
    }

    /// Returns the path of the Markdown file.
    pub(super) async fn save(&self, home: &Home) -> Result<PathBuf> {
        let json = serde_json::to_string_pretty(self).map_err(Error::invalid)? + "\n";
        let home = home.clone();
        let markdown = self.markdown();
        let stem = format!("{COUNCILS}/{}", self.run_id);
        blocking(move || {
            let folder = home.path().join(COUNCILS);
            fs::create_dir_all(&folder).map_err(|error| Error::at(&folder, error))?;
            home.write(&format!("{stem}.json"), &json)?;
            home.write(&format!("{stem}.md"), &markdown)?;
            Ok(home.path().join(stem).with_extension("md"))
        })
        .await
    }

    /// The run's result, as plain text. A council that has chosen nothing has failed.
    pub(super) fn summary(&self, path: &Path) -> Result<String> {
        let path = path.display();
        let Some(Choice { idea, reason, .. }) = &self.choice else {
            return Err(Error::refused(format!(
                "no arbiter chose one of the ideas; they are in {path}"
            )));
        };
        let dissent = self
            .dissent
            .iter()
            .map(|it| format!("Dissent, from a {} seat: {}\n\n", it.group.name(), it.text.trim()));
        let hosts: BTreeSet<_> = self
            .seats
            .iter()
            .filter(|it| it.error.is_none())
            .filter_map(|it| it.host.as_deref())
            .collect();
        let failed = self.seats.iter().filter(|it| it.error.is_some());
        let failed = failed.map(|it| format!("It went on without {} ({}).\n", it.seat, it.asked));
        Ok(format!(
            "{}, from the {} group: {}\n\nThe arbiter: {}\n\n{}{}Hosts: {}. Cost: {}. The brief: {path}",
            idea.id,
            idea.group.name(),
            idea.text,
            reason.trim(),
            dissent.collect::<String>(),
            failed.collect::<String>(),
            Vec::from_iter(hosts).join(", "),
            self.cost_micro,
        ))
    }

    fn markdown(&self) -> String {
        let choice = self.choice.as_ref().map(|Choice { idea, reason, .. }| {
            format!(
                "**{}**: {}\n\nThe arbiter's reason:\n\n{}",
                idea.id,
                escaped(&idea.text),
                quoted(reason)
            )
        });
        let said = |answers: &[Answer]| {
            answers
                .iter()
                .map(|it| format!("{}:\n\n{}", escaped(&it.by), quoted(&it.text)))
                .collect()
        };
        let ideas = self.ideas.iter().map(|Idea { id, group, text, shortlisted, .. }| {
            let mark = if *shortlisted { ", shortlisted" } else { "" };
            format!("- **{id}** ({}{mark}): {}\n", group.name(), escaped(text))
        });
        let head = "| seat | model | host | cost | outcome |\n|---|---|---|---|---|\n";
        let rows: String = self.seats.iter().map(Seat::row).collect();
        let sections: [(_, String); 6] = [
            ("Question", quoted(&self.question)),
            ("Choice", choice.unwrap_or_else(|| "No arbiter chose one of the ideas.".into())),
            ("Dissent", said(&self.dissent)),
            ("Other answers", said(&self.other_answers)),
            ("Ideas", ideas.collect()),
            ("Seats", format!("{head}{rows}\nIn all: {}.", self.cost_micro)),
        ];
        let sections = sections.iter().filter(|(_, body)| !body.is_empty());
        let sections =
            sections.map(|(title, body)| format!("\n## {title}\n\n{}\n", body.trim_end()));
        format!("# Council {}\n{}", self.run_id, sections.collect::<String>())
    }
}

/// A viewer must not load an image or run a tag that a model has written, nor a terminal obey it.
fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars().filter(|c| !c.is_control() || c.is_ascii_whitespace()) {
        plain.extend("\\`*_[]<>#|~&$".contains(c).then_some('\\'));
        plain.push(if c == '\r' { ' ' } else { c });
    }
    plain
}

fn quoted(text: &str) -> String {
    text.trim().lines().map(|line| format!("> {}\n", escaped(line))).collect::<String>() + "\n"
}

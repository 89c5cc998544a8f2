//! `skills list|show|install`. None needs a running host, and a running one sees changes at once.

use anyhow::Result;
use clap::Subcommand;
use hansa_api::{SkillList, SkillReport};
use hansa_host::ops::skills;

use crate::{context::Context, exit::Reported, term};

#[derive(Subcommand)]
pub(crate) enum Skills {
    /// The skills of this host, and why any cannot be used
    List,
    /// One skill, with its instructions
    Show { name: String },
    /// Copy skills into the home
    Install {
        /// A folder, or a git URL
        source: String,
        /// Only these of its skills
        names: Vec<String>,
        /// Replace those that are already installed
        #[arg(long)]
        force: bool,
    },
}

pub(crate) fn run(cx: &Context, command: Skills) -> Result<()> {
    match command {
        Skills::List => {
            let SkillList { skills, problems, .. } = skills::list(&cx.home)?;
            let rows = skills
                .iter()
                .map(|skill| [skill.name.clone(), format!("{:.100}", skill.description)]);
            cx.report(&skills, |_| term::table(["SKILL", "DESCRIPTION"], rows))?;
            problems.iter().for_each(|problem| term::warn(problem));
            Ok(())
        }
        Skills::Show { name } => cx.report(&skills::show(&cx.home, &name)?, show),
        Skills::Install { source, names, force } => {
            let SkillList { skills, problems, can_replace } =
                skills::install(&cx.home, &source, &names, force)?;
            let lines = skills.iter().map(|skill| format!("installed {}", skill.name));
            cx.report(&skills, |_| lines.collect::<Vec<_>>().join("\n"))?;
            problems.iter().for_each(|problem| term::error(problem));
            if can_replace {
                term::hint("--force replaces a skill that is installed");
            }
            Ok(problems.is_empty().then_some(()).ok_or(Reported)?)
        }
    }
}

fn show(skill: &SkillReport) -> String {
    let facts = term::fields([
        ("name", skill.name.clone()),
        ("description", skill.description.clone()),
        ("folder", skill.folder.clone().unwrap_or("(bundled)".into())),
        ("keywords", skill.keywords.join(", ")),
        ("triggers", skill.triggers.join(", ")),
        ("needs", skill.tools.join(", ")),
        ("tokens", skill.tokens.map(|tokens| tokens.to_string()).unwrap_or_default()),
    ]);
    format!("{facts}\n\n{}", skill.body.as_deref().unwrap_or_default())
}

//! Takes a council through its rounds. After a restart it starts from the top: the stored answers
//! lead to the same turns again, and a turn that has ended is not taken twice.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use hansa_api::{Error, Result, RunStatus, StepReport};
use hansa_federation::now;
use hansa_protocol::Credits;

use super::{
    brief::{Answer, Brief, Choice, Seat},
    ideas::{self, FEW, Idea},
    prompts,
};
use crate::{
    run_log::StepState,
    sitting::{CouncilPlan, Group, ask},
    step::{Bounds, Runner},
};

/// How many arbiters are asked for a choice before the council gives up.
const MAX_VERDICTS: usize = 3;

/// One time that a seat speaks.
struct Turn {
    step: String,
    item: Option<u32>,
    model: String,
    prompt: String,
}

struct Debate<'a> {
    runner: &'a Runner<'a>,
    sitting: &'a CouncilPlan,
    /// The turns that have ended.
    seats: Vec<Seat>,
    /// The models that have had a round in which they gave no answer.
    failed: BTreeSet<String>,
}

impl Runner<'_> {
    /// Saves the brief, and returns its summary.
    pub(crate) async fn council(&self, sitting: &CouncilPlan) -> Result<String> {
        let mut debate =
            Debate { runner: self, sitting, seats: Vec::new(), failed: BTreeSet::new() };
        let ideas = debate.propose().await?;
        let ideas = debate.shortlist(ideas).await?;
        let answers = debate.answer(&ideas).await?;
        let choice = debate.choose(&ideas, &answers).await?;
        let brief = Brief::new(self.run, &sitting.question, choice, ideas, answers, debate.seats);
        let path = brief.save(self.host.home()).await?;
        brief.summary(&path)
    }
}

impl Debate<'_> {
    /// Returns each group's ideas.
    async fn propose(&mut self) -> Result<[Vec<Idea>; 2]> {
        let question = &self.sitting.question;
        let turns = self.members("proposes", |group| Some(prompts::propose(question, group)));
        let said =
            self.group_round(turns, Group::BOTH.len() + self.turns_after_shortlists()).await?;
        let ideas = Group::BOTH.map(|group| {
            let own = said.iter().filter(|it| it.group == group);
            ideas::gather(group, &own.map(|it| (it.by.clone(), &*it.text)).collect::<Vec<_>>())
        });
        if ideas.iter().all(Vec::is_empty) {
            let why = self.seats.iter().find_map(|seat| seat.error.as_deref());
            let why = why.unwrap_or("their answers were empty");
            return Err(Error::refused(format!("no seat proposed an idea: {why}")));
        }
        Ok(ideas)
    }

    /// A list that is short already needs no arbiter.
    async fn shortlist(&mut self, mut lists: [Vec<Idea>; 2]) -> Result<Vec<Idea>> {
        let step = |group: Group| format!("{}_shortlist", group.name());
        let long = Group::BOTH.into_iter().zip(&lists).filter(|(_, ideas)| ideas.len() > FEW);
        let turns = long.filter_map(|(group, ideas)| {
            let prompt = prompts::shortlist(&self.sitting.question, ideas);
            Some(Turn { step: step(group), item: None, model: self.arbiter(0)?, prompt })
        });
        let said = self.round(turns.collect(), self.turns_after_shortlists()).await?;
        for (group, ideas) in Group::BOTH.into_iter().zip(&mut lists) {
            let answer = said.iter().find(|report| report.step == step(group));
            ideas::shortlist(ideas, answer.map_or("", |report| &report.text));
        }
        Ok(lists.concat())
    }

    async fn answer(&mut self, ideas: &[Idea]) -> Result<Vec<Answer>> {
        let turns = self.members("answers", |group| {
            let has_opponent = ideas.iter().any(|idea| idea.group == group.other());
            has_opponent.then(|| prompts::answer(&self.sitting.question, group, ideas))
        });
        self.group_round(turns, MAX_VERDICTS).await
    }

    /// An arbiter that fails, or names no one idea, gives way to the next.
    async fn choose(&mut self, ideas: &[Idea], answers: &[Answer]) -> Result<Option<Choice>> {
        let prompt = prompts::choose(&self.sitting.question, ideas, answers);
        let mut undecided = 0;
        for (item, later) in (1..).zip((0..MAX_VERDICTS).rev()) {
            let Some(model) = self.arbiter(undecided) else { break };
            let turn =
                Turn { step: "choice".into(), item: Some(item), model, prompt: prompt.clone() };
            let Some(report) = self.round(vec![turn], later).await?.pop() else { break };
            if let Some(idea) = ideas::choice(ideas, &report.text) {
                let by = Seat::label(&report);
                return Ok(Some(Choice { idea: idea.clone(), by, reason: report.text }));
            }
            undecided += usize::from(report.error.is_none());
        }
        Ok(None)
    }

    fn turns_after_shortlists(&self) -> usize {
        self.sitting.seating.members.len() + MAX_VERDICTS
    }

    /// The one at `place` among those that have not failed or, if all have, the first.
    fn arbiter(&self, place: usize) -> Option<String> {
        let all = &self.sitting.seating.arbiters;
        let fit = all.iter().filter(|model| !self.failed.contains(*model));
        fit.cycle().nth(place).or(all.first()).cloned()
    }

    /// A turn for each member whose model has not failed, and whose group has a prompt.
    fn members(&self, verb: &str, prompt: impl Fn(Group) -> Option<String>) -> Vec<(Group, Turn)> {
        let members = (0..).zip(&self.sitting.seating.members);
        let turns = members.filter(|(_, (_, model))| !self.failed.contains(model));
        let turns = turns.filter_map(|(place, (group, model))| {
            let step = format!("{}_{verb}", group.name());
            let item = Some(place / 2 + 1);
            Some((*group, Turn { step, item, model: model.clone(), prompt: prompt(*group)? }))
        });
        turns.collect()
    }

    async fn group_round(
        &mut self,
        turns: Vec<(Group, Turn)>,
        later: usize,
    ) -> Result<Vec<Answer>> {
        let (groups, turns): (Vec<_>, _) = turns.into_iter().unzip();
        let said = groups.into_iter().zip(self.round(turns, later).await?);
        let said = said.filter(|(_, report)| !report.text.trim().is_empty());
        Ok(said.map(|(group, it)| Answer { group, by: Seat::label(&it), text: it.text }).collect())
    }

    /// Takes the turns side by side. What is left of the limit is shared equally among them and the
    /// `later` ones, so that the first round cannot leave the arbiter with nothing.
    async fn round(&mut self, turns: Vec<Turn>, later: usize) -> Result<Vec<StepReport>> {
        let Self { runner, sitting, .. } = *self;
        let stored = runner.stored().await?;
        let begun = |turn: &Turn| {
            stored.iter().find(|it| it.report.step == turn.step && it.report.item == turn.item)
        };
        let left = sitting.limit.unwrap_or_default().less(stored.iter().map(|it| it.share).sum());
        let sharers = later + turns.iter().filter(|turn| begun(turn).is_none()).count();
        let share = Credits(left.0.checked_div(sharers as u64).unwrap_or(0));
        let bounds = Bounds {
            retries: 0,
            timeout: Some(sitting.patience),
            is_limited: sitting.limit.is_some(),
            outwaits_pause: false,
        };
        let taken = turns.iter().map(async |turn| {
            let new = || StepState { share, ..StepState::new(&turn.step, turn.item, now()) };
            match begun(turn).cloned().unwrap_or_else(new) {
                state if state.report.ended_at.is_some() => Ok(state),
                state => {
                    runner
                        .ask(state, ask(runner.host, &turn.model, turn.prompt.clone()), bounds)
                        .await
                }
            }
        });
        let reports: Vec<_> = try_join_all(taken).await?.into_iter().map(|it| it.report).collect();
        if reports.iter().any(|report| report.status == RunStatus::Cancelled)
            && runner.cancel.is_cancelled()
        {
            return Err(Error::refused("it was cancelled"));
        }
        let models = || turns.iter().map(|turn| &turn.model).zip(&reports);
        let has_answered =
            |model| models().any(|(it, report)| it == model && report.error.is_none());
        self.failed.extend(
            turns.iter().map(|turn| &turn.model).filter(|model| !has_answered(*model)).cloned(),
        );
        self.seats
            .extend(turns.into_iter().zip(&reports).map(|(turn, it)| Seat::new(turn.model, it)));
        Ok(reports)
    }
}

//! Calling a council: the checks, the seating, and the start of its run.

mod tool;

use std::{ops::RangeInclusive, time::Duration};

use hansa_api::{Council, Error, ErrorKind, Result, RunReport};
use hansa_protocol::Trust;
pub(crate) use tool::NAME as TOOL;

use crate::{
    plan::{Plan, RunWork},
    runs::Runs,
    sitting::{CouncilPlan, Seating, ask},
};

const MAX_QUESTION_BYTES: usize = 32 << 10;
const MAX_MODELS: usize = 16;
const GROUP_SIZES: RangeInclusive<u8> = 1..=4;
const USUAL_GROUP_SIZE: u8 = 2;
const TURN_SECONDS: RangeInclusive<u32> = 1..=3600;
const USUAL_TURN_SECONDS: u32 = 180;

impl Runs {
    /// Seats a council and starts its run, which goes on through restarts.
    pub async fn run_council(&self, council: Council) -> Result<RunReport> {
        self.start_council(council, None).await
    }

    /// `untrusted` is what the author of the question had read from outside.
    async fn start_council(
        &self,
        council: Council,
        untrusted: Option<String>,
    ) -> Result<RunReport> {
        check(&council)?;
        let Council { question, models, seats, timeout_seconds, max_cost_micro, output } = council;
        let config = self.host().config();
        let output = self.checked_output(output)?;
        for model in &models {
            self.check_model(model).await?;
        }
        let seats = seats.unwrap_or(USUAL_GROUP_SIZE).into();
        let seating = match models.is_empty() {
            true => Seating::automatic(self.host(), seats),
            false => Seating::in_turn(&models, seats),
        };
        let no_model = "no model is there for a council; a peer's must be online, and named unless federation.routing is auto";
        let sitting = CouncilPlan {
            question: config.redact(question.trim()),
            seating: seating.ok_or_else(|| Error::unavailable(no_model))?,
            limit: max_cost_micro,
            patience: Duration::from_secs(timeout_seconds.unwrap_or(USUAL_TURN_SECONDS).into()),
        };
        // Seats read what other hosts' models wrote, so they get no tool.
        let plan = Plan::new(RunWork::Council(sitting.into()), output, Some(Trust::None));
        self.start_run("council", None, Plan { untrusted, ..plan }).await
    }

    /// A model whose host is away only loses its seat.
    async fn check_model(&self, model: &str) -> Result<()> {
        let checked =
            self.host().tasks().check(&ask(self.host(), model, String::new()), Trust::None).await;
        checked.or_else(|error| (error.kind() == ErrorKind::Unavailable).then_some(()).ok_or(error))
    }
}

fn check(council: &Council) -> Result<()> {
    let fault = if council.question.trim().is_empty() {
        "the council has no question".into()
    } else if council.question.len() > MAX_QUESTION_BYTES {
        format!("a council's question may hold {} KiB", MAX_QUESTION_BYTES >> 10)
    } else if council.models.len() > MAX_MODELS {
        format!("a council takes {MAX_MODELS} models at most")
    } else if council.seats.is_some_and(|seats| !GROUP_SIZES.contains(&seats)) {
        format!("a group has 1 to {} seats", GROUP_SIZES.end())
    } else if council.timeout_seconds.is_some_and(|seconds| !TURN_SECONDS.contains(&seconds)) {
        format!("a seat's timeout is 1 to {} seconds", TURN_SECONDS.end())
    } else {
        return Ok(());
    };
    Err(Error::invalid(fault))
}

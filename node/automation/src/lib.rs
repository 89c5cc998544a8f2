//! Work that runs without its owner: schedules, webhooks, workflows, councils, batches and the heartbeat.
//!
//! All of it comes down to ordinary tasks. A task's id is stored before the task starts, so after a
//! restart the task is collected, and not paid for again.

mod active;
mod backups;
mod batch;
mod briefing;
mod council;
mod cron;
mod debate;
mod deletion;
mod heartbeat;
mod late_payments;
mod names;
mod plan;
mod reactions;
mod run_log;
mod runs;
mod schedules;
mod signature;
mod sitting;
mod step;
mod tables;
mod template;
mod webhooks;
pub mod workflow;
mod workflow_steps;

pub use batch::{Batches, check_row};
pub use cron::cron_times;
use hansa_api::{Result, RunStatus};
use hansa_config::Extension;
use hansa_federation::now;
use hansa_host::Host;
use hansa_store::StoreError;
pub use names::check_name;
pub use reactions::{Occurrence, check_action};
pub use run_log::RunFilter;
pub use runs::Runs;
pub use schedules::Schedules;
pub use signature::sign;
pub use template::RowTemplate;
pub use webhooks::Webhooks;

/// What this crate keeps in a home.
pub const EXTENSION: Extension = Extension {
    schemas: &[tables::SCHEMA],
    tools: &[&[council::TOOL]],
    check_config: webhooks::check_config,
    needs_guard: webhooks::has_secret_urls,
    delete_task: deletion::delete_task,
    after_restore: give_up_unfinished,
    ..Extension::EMPTY
};

/// The automation of one host. It stops with the host. Clones are handles to the same one.
#[derive(Clone)]
pub struct Automation {
    /// The runs of workflows, schedules and webhooks.
    pub runs: Runs,
    /// What starts runs by the clock.
    pub schedules: Schedules,
    /// What starts runs for other services.
    pub webhooks: Webhooks,
    /// Many calls, spread over the federation.
    pub batches: Batches,
}

impl Automation {
    /// Goes on with what was under way, and starts the clocks. The host's home has [`EXTENSION`].
    pub async fn start(host: &Host) -> Result<Self> {
        let runs = Runs::start(host.clone()).await?;
        let batches = Batches::start(host.clone()).await?;
        host.lifecycle().spawn(heartbeat::keep_beating(host.clone()));
        let schedules = Schedules::start(host.clone(), runs.clone());
        Ok(Self { schedules, webhooks: Webhooks::new(host.clone(), runs.clone()), runs, batches })
    }
}

/// For a home that has been restored. What was under way when its backup was made has long since
/// gone on, and must not be done and paid for again.
fn give_up_unfinished(db: &rusqlite::Connection) -> Result<(), StoreError> {
    for (mut run, _) in run_log::unfinished(db)? {
        run.status = RunStatus::Cancelled;
        run.ended_at = Some(now());
        run.error = Some("it was under way when the backup was made".into());
        run_log::finish(db, run)?;
    }
    let stop = "UPDATE batches SET report = json_set(report, '$.running', json('false'))";
    Ok(db.execute(stop, []).map(drop)?)
}

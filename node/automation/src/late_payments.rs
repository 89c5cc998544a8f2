//! What was paid for a run's orders after their tasks had given up on them.

use hansa_api::{Result, RunReport};
use hansa_host::Host;
use hansa_protocol::Credits;

use crate::run_log::{self, StepState};

/// Adds it to the cost of each run, and of its steps.
pub(crate) async fn add_late_payments(host: &Host, mut runs: Vec<&mut RunReport>) -> Result<()> {
    let ids: Vec<_> = runs.iter().map(|run| run.run_id).collect();
    let read = move |db: &_| ids.iter().map(|run| run_log::unsettled_steps(db, *run)).collect();
    let unsettled: Vec<Vec<StepState>> = host.database().read(read).await?;
    for (run, states) in runs.iter_mut().zip(unsettled) {
        for StepState { report, unsettled, .. } in states {
            let mut late = Credits::ZERO;
            for (task, counted) in unsettled {
                late = late + host.tasks().paid(task).await?.less(counted);
            }
            run.cost_micro = run.cost_micro + late;
            let mut steps = run.steps.iter_mut();
            if let Some(step) = steps.find(|it| it.step == report.step && it.item == report.item) {
                step.cost_micro = step.cost_micro + late;
            }
        }
    }
    Ok(())
}

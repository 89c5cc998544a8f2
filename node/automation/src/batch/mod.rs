//! A batch is opened, given its rows, and started. It then goes on through restarts.

mod attempt;
mod drive;
mod request;
mod rows;
mod slots;

use std::{collections::HashMap, sync::Arc, time::Instant};

use drive::{Driver, Stop};
use hansa_api::{Batch, BatchReport, BatchRow, Error, Result, RowReport};
use hansa_host::Host;
use hansa_protocol::TaskId;
use parking_lot::Mutex;
pub use request::check_row;
use rows::{Settings, StoredBatch};
use tokio_util::sync::CancellationToken;

use crate::active::{Active, until_ended};

const MAX_RUNNING: usize = 4;
const MAX_NAME_BYTES: usize = 4096;
const MAX_ROWS_AT_ONCE: usize = 10_000;
const MAX_MODELS: usize = 20;

/// The batches of one host.
#[derive(Clone)]
pub struct Batches {
    host: Host,
    running: Arc<Mutex<HashMap<TaskId, Running>>>,
    /// Held while a batch is opened, filled or started, so that none changes under its driver.
    changing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone)]
struct Running {
    active: Active,
    since: Instant,
    /// How many of its rows had ended by then.
    ended_before: u64,
}

fn missing() -> Error {
    Error::not_found("there is no such batch, or it has been opened again by another command")
}

impl Batches {
    /// Goes on with the batches that were running when the host last stopped.
    pub(crate) async fn start(host: Host) -> Result<Self> {
        let batches = Self { host, running: Arc::default(), changing: Arc::default() };
        for batch in batches.host.database().write(rows::running).await? {
            batches.drive(batch, batches.host.lifecycle().pause_token());
        }
        Ok(batches)
    }

    /// Opens a batch with no rows. One of the same name stops, and loses nothing.
    pub async fn open(&self, batch: Batch) -> Result<BatchReport> {
        let Batch { name, fresh, peers, max_cost_micro } = batch;
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Error::invalid(format!("a batch's name is 1 to {MAX_NAME_BYTES} bytes")));
        }
        let peers = peers.iter().map(|peer| self.host.peers().find(peer)).collect::<Result<_>>()?;
        let settings = Settings { peers, limit: max_cost_micro, model: None, fresh };
        let _changing = self.changing.lock().await;
        let same = name.clone();
        if let Some(earlier) = self.host.database().write(move |db| rows::named(db, &same)).await? {
            self.stop(earlier.report.batch_id).await?;
        }
        let report = BatchReport { batch_id: TaskId(rand::random()), ..BatchReport::default() };
        let open = move |db: &_| rows::open(db, &name, &settings, &report).map(|()| report);
        Ok(self.host.database().write(open).await?)
    }

    /// Adds up to 10,000 rows to the end of a batch that is not running: all of them, or none.
    pub async fn add_rows(&self, batch: TaskId, new: Vec<BatchRow>) -> Result<BatchReport> {
        if new.len() > MAX_ROWS_AT_ONCE {
            return Err(Error::invalid(format!("add at most {MAX_ROWS_AT_ONCE} rows at once")));
        }
        new.iter().try_for_each(check_row)?;
        let _changing = self.changing.lock().await;
        if self.active_batch(batch).is_some() {
            return Err(Error::refused("the batch is running; stop it to add rows"));
        }
        let add = move |db: &_| {
            rows::change(db, batch, |batch| {
                new.iter().try_for_each(|row| rows::add(db, batch, row))
            })
        };
        Ok(self.host.database().write(add).await?.ok_or_else(missing)?.report)
    }

    /// Starts a batch, unless no host offers one of its models.
    pub async fn run(&self, id: TaskId) -> Result<BatchReport> {
        let _changing = self.changing.lock().await;
        let cancel = self.host.lifecycle().until_paused()?;
        if self.active_batch(id).is_some() {
            return self.report(id).await;
        } else if self.running.lock().len() >= MAX_RUNNING {
            let full = format!("{MAX_RUNNING} batches are running, which is the limit; try again");
            return Err(Error::refused(full));
        }
        let mut batch = self.stored_batch(id).await?;
        let stored = batch.clone();
        let models = self.host.database().read(move |db| stored.models(db, MAX_MODELS + 1)).await?;
        if models.len() > MAX_MODELS {
            return Err(Error::invalid(format!("a batch may name {MAX_MODELS} models")));
        }
        let Settings { peers, model: usual, .. } = &mut batch.settings;
        for model in models {
            let model = match &model {
                Some(named) => named,
                None => usual.insert(self.host.tasks().router().usual_model(peers).await?),
            };
            self.host.tasks().router().require_host(model, peers).await?;
        }
        if std::mem::take(&mut batch.settings.fresh) {
            self.host
                .database()
                .write(move |db| rows::change(db, id, |it| rows::forget_earlier(db, it)))
                .await?;
        }
        let report =
            BatchReport { running: true, problem: None, left_micro: None, ..batch.report.clone() };
        self.drive(batch, cancel);
        Ok(report)
    }

    /// Starts no more of a batch's rows. Those under way finish, and count when it next starts.
    pub async fn stop(&self, id: TaskId) -> Result<BatchReport> {
        let active = self.active_batch(id).inspect(|active| active.cancel.cancel());
        until_ended(active, &self.host).await?;
        self.report(id).await
    }

    /// How a batch stands.
    pub async fn report(&self, id: TaskId) -> Result<BatchReport> {
        // In this order, a batch that is said not to be running has its last figures.
        let running = self.running.lock().get(&id).cloned();
        let mut report = self.stored_batch(id).await?.report;
        report.running = running.is_some();
        report.seconds_left = running.and_then(|Running { since, ended_before, .. }| {
            let ended = report.done + report.failed;
            let millis = since.elapsed().as_millis() * u128::from(report.rows.checked_sub(ended)?);
            let millis = millis.checked_div(ended.checked_sub(ended_before)?.into())?;
            millis.div_ceil(1000).try_into().ok()
        });
        Ok(report)
    }

    /// A page of a batch's results, in order, from the row after `after`. The last page is empty.
    pub async fn rows(&self, id: TaskId, after: u64) -> Result<Vec<RowReport>> {
        let page = move |db: &_| rows::find(db, id)?.map(|b| b.results(db, after)).transpose();
        self.host.database().read(page).await?.ok_or_else(missing)
    }

    async fn stored_batch(&self, id: TaskId) -> Result<StoredBatch> {
        self.host.database().write(move |db| rows::find(db, id)).await?.ok_or_else(missing)
    }

    fn active_batch(&self, id: TaskId) -> Option<Active> {
        self.running.lock().get(&id).map(|running| running.active.clone())
    }

    fn drive(&self, batch: StoredBatch, cancel: CancellationToken) {
        let Self { host, running, .. } = self.clone();
        let id = batch.report.batch_id;
        let active = Active { cancel, ended: CancellationToken::new() };
        let ended_before = batch.report.done + batch.report.failed;
        running
            .lock()
            .insert(id, Running { active: active.clone(), since: Instant::now(), ended_before });
        self.host.lifecycle().spawn(async move {
            let settings = batch.settings.clone();
            let begin = |stored: &mut StoredBatch| {
                stored.report.running = true;
                stored.report.problem = None;
                stored.report.left_micro = None;
                stored.settings = settings;
            };
            let work = async {
                rows::update(host.database(), id, begin).await.map_err(Error::from)?;
                Driver::drive(&host, batch).await
            };
            let stop = match active.cancel.run_until_cancelled(work).await {
                Some(ended) => ended.err(),
                None => {
                    let paused = host.lifecycle().until_paused().err();
                    Some(Stop::from(
                        paused.unwrap_or_else(|| Error::refused("the batch was stopped")),
                    ))
                }
            };
            let end = |StoredBatch { report, .. }: &mut StoredBatch| {
                report.running = false;
                report.left_micro = stop.as_ref().and_then(|stop| stop.left);
                report.problem = stop.map(|stop| stop.problem);
            };
            if let Err(error) = rows::update(host.database(), id, end).await {
                tracing::error!(batch = %id, %error, "the batch's end cannot be stored");
            }
            running.lock().remove(&id);
            active.ended.cancel();
        });
    }
}

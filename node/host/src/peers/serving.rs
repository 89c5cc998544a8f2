//! Whether this host serves its peers now: its owner's pause, its hours, and the machine's state.

use std::{fs, future::pending, io, sync::Arc, time::Duration};

use hansa_api::{Error, Paused, Result};
use hansa_federation::now;
use hansa_protocol::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use crate::{
    lifecycle::blocking,
    machine::{self, LoadMeter},
    runtime::Runtime,
};

/// A file, so that a pause outlasts a restart. It holds the pause's end, if it has one.
const PAUSED: &str = "sharing-paused";
const SAMPLE_EVERY: Duration = Duration::from_secs(5);
/// Timers stand still while a machine sleeps, so the clock is read at least this often.
const CLOCK_EVERY: Duration = Duration::from_secs(30);
/// A coding agent's next call usually comes sooner.
const AWAKE_AFTER_WORK: Duration = Duration::from_secs(120);

pub(crate) struct Serving {
    runtime: Arc<Runtime>,
    causes: Mutex<Causes>,
    pause: watch::Sender<Option<Paused>>,
    /// How many of its peers' tasks are running.
    jobs: watch::Sender<usize>,
    told: Notify,
}

/// What can stop the serving, beside the hours.
#[derive(Default)]
struct Causes {
    owners_pause: Option<Paused>,
    is_on_battery: bool,
    is_busy: bool,
}

/// Counts as a running task until it is dropped.
pub(crate) struct Job<'a>(&'a Serving);

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.0.jobs.send_modify(|jobs| *jobs -= 1);
    }
}

fn paused(reason: &str, until: Option<Timestamp>) -> Paused {
    Paused { reason: reason.into(), until }
}

impl Serving {
    /// It reads the disk, so it blocks.
    pub(crate) fn load(runtime: Arc<Runtime>) -> Self {
        let stored = fs::read_to_string(runtime.home().path().join(PAUSED)).ok();
        let causes = Causes {
            owners_pause: stored.map(|until| paused("paused", until.parse().ok())),
            is_on_battery: !runtime.config().values.federation.serve.on_battery
                && machine::is_on_battery(),
            is_busy: false,
        };
        let serving = Self {
            runtime,
            causes: causes.into(),
            pause: watch::Sender::default(),
            jobs: watch::Sender::default(),
            told: Notify::new(),
        };
        serving.pause();
        serving
    }

    /// Why it serves nobody now.
    pub(crate) fn pause(&self) -> Option<Paused> {
        let config = self.runtime.config();
        let settings = &config.values.federation.serve;
        let now = now();
        let outside_hours = || {
            let hours = settings.hours().ok().filter(|hours| !hours.is_all_day())?;
            let opens = hours.closed_until(&TimeZone::system(), now)?;
            Some(paused("outside its hours", Some(opens)))
        };
        let mut causes = self.causes.lock();
        causes.owners_pause.take_if(|pause| pause.until.is_some_and(|until| until <= now));
        let pause = (causes.owners_pause.clone().or_else(outside_hours))
            .or((causes.is_on_battery && !settings.on_battery).then(|| paused("on battery", None)))
            .or((causes.is_busy && !settings.when_busy)
                .then(|| paused("busy with other work", None)));
        self.pause.send_if_modified(|old| std::mem::replace(old, pause.clone()) != pause);
        pause
    }

    /// Fires when a pause begins, changes or ends.
    pub(super) fn pauses(&self) -> watch::Receiver<Option<Paused>> {
        self.pause.subscribe()
    }

    pub(super) async fn begin_pause(&self, until: Option<Timestamp>) -> Result<()> {
        let home = self.runtime.home().clone();
        blocking(move || home.write(PAUSED, &until.map(|it| it.to_string()).unwrap_or_default()))
            .await?;
        self.set_owners_pause(Some(paused("paused", until)));
        Ok(())
    }

    pub(super) async fn end_pause(&self) -> Result<()> {
        let path = self.runtime.home().path().join(PAUSED);
        let removing = blocking(move || match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::at(&path, error)),
            _ => Ok(()),
        });
        removing.await?;
        self.set_owners_pause(None);
        Ok(())
    }

    fn set_owners_pause(&self, pause: Option<Paused>) {
        self.causes.lock().owners_pause = pause;
        self.told.notify_one();
    }

    pub(crate) fn start_job(&self) -> Job<'_> {
        self.jobs.send_modify(|jobs| *jobs += 1);
        Job(self)
    }

    /// Whether the machine is there to be lent, and works for no peer.
    pub(crate) fn is_free(&self) -> bool {
        self.is_idle() && self.pause().is_none()
    }

    pub(crate) fn is_idle(&self) -> bool {
        *self.jobs.borrow() == 0
    }

    pub(super) async fn until_idle(&self) {
        drop(self.jobs.subscribe().wait_for(|jobs| *jobs == 0).await);
    }

    /// Follows the clock and the machine. With nothing set, it only waits for a change.
    pub(crate) async fn keep_watching(&self) {
        let mut reloads = self.runtime.reloads();
        let mut load = LoadMeter::default();
        loop {
            let config = self.runtime.config();
            let settings = &config.values.federation.serve;
            let is_on_battery = !settings.on_battery
                && blocking(|| Ok(machine::is_on_battery())).await.unwrap_or(false);
            self.causes.lock().is_on_battery = is_on_battery;
            let is_serving = *self.jobs.borrow() > 0;
            let is_busy = !settings.when_busy && load.is_busy(is_serving).await;
            self.causes.lock().is_busy = is_busy;
            let waits = [
                self.pause()
                    .and_then(|pause| pause.until)
                    .map(|until| until.since(now()).min(CLOCK_EVERY)),
                settings.hours().is_ok_and(|hours| !hours.is_all_day()).then_some(CLOCK_EVERY),
                (!settings.on_battery || !settings.when_busy).then_some(SAMPLE_EVERY),
            ];
            tokio::select! {
                () = sleep(waits.into_iter().flatten().min().unwrap_or(Duration::MAX)) => {}
                _ = reloads.changed() => {}
                () = self.told.notified() => {}
            }
        }
    }

    /// Keeps the machine awake while a peer's task runs, and a little longer.
    pub(crate) async fn keep_awake(&self) {
        let mut jobs = self.jobs.subscribe();
        while jobs.changed().await.is_ok() {
            let awake = async {
                if self.runtime.config().values.federation.serve.stay_awake {
                    let cause = machine::stay_awake().await;
                    tracing::info!(cause, "the machine cannot be kept awake");
                }
                pending().await
            };
            let rested = async {
                loop {
                    sleep(AWAKE_AFTER_WORK / 2).await;
                    let is_idle = *jobs.borrow_and_update() == 0;
                    if is_idle && timeout(AWAKE_AFTER_WORK / 2, jobs.changed()).await.is_err() {
                        return;
                    }
                }
            };
            tokio::select! {
                () = awake => {}
                () = rested => {}
            }
        }
    }
}

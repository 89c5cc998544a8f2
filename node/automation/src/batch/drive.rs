//! Keeps every host's slots full until a batch has no open row. It holds about a page of rows.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use hansa_api::{Error, Result};
use hansa_host::{
    Host,
    tasks::{Call, ModelHost},
};
use hansa_protocol::{Credits, TaskId, billing};

use super::{
    attempt::{AttemptEnd, RowAttempt, Waiting},
    rows::{self, Attempt, Row, StoredBatch},
    slots::Paces,
};

const MAX_IN_FLIGHT: usize = 128;
/// The next page is read when fewer rows than this are waiting.
const LOW_WATER: usize = 32;
const HOSTS_TO_TRY: usize = 3;
/// So many rows that fail one after another point to a fault that the rest would share.
const FAILURES_TO_STOP: u32 = 20;
/// How long a batch waits when no host offers its model.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// How soon it notices a host that has come online.
const POLL: Duration = Duration::from_millis(250);

/// Why a batch ended with rows still open.
pub(super) struct Stop {
    pub(super) problem: String,
    /// If it was the limit of credits: what that leaves.
    pub(super) left: Option<Credits>,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self { problem: error.to_string(), left: None }
    }
}

pub(super) struct Driver<'a> {
    host: &'a Host,
    batch: StoredBatch,
    waiting: VecDeque<Waiting>,
    /// The place of the last row that was read, until there are no more.
    read_to: Option<u64>,
    /// The rows that were picked up with their tasks, which no page may bring again.
    taken: BTreeSet<i64>,
    max_tokens: u32,
    paces: Paces,
    in_flight: usize,
    rows_left: u64,
    /// What the rows may have cost, with the caps of those in flight.
    committed: Credits,
    failures: u32,
    /// Why no more rows start.
    stop: Option<Stop>,
}

impl<'a> Driver<'a> {
    pub(super) async fn drive(host: &'a Host, batch: StoredBatch) -> Result<(), Stop> {
        let stored = batch.clone();
        let report = &batch.report;
        let mut driver = Self {
            host,
            waiting: VecDeque::new(),
            read_to: Some(0),
            taken: BTreeSet::new(),
            max_tokens: host.config().values.defaults.max_tokens,
            paces: Paces::default(),
            in_flight: 0,
            rows_left: report.rows.saturating_sub(report.done + report.failed),
            committed: host
                .database()
                .read(move |db| stored.used(db))
                .await
                .map_err(Error::from)?,
            failures: 0,
            stop: None,
            batch,
        };
        let mut attempts: FuturesUnordered<_> =
            driver.earlier_attempts().await?.into_iter().map(|attempt| attempt.run(host)).collect();
        let mut without_host_since = None;
        loop {
            driver.refill().await?;
            attempts.extend(driver.dispatch().into_iter().map(|attempt| attempt.run(host)));
            if attempts.is_empty() {
                if driver.waiting.is_empty() || driver.stop.is_some() {
                    return driver.stop.filter(|_| driver.rows_left > 0).map_or(Ok(()), Err);
                }
                driver.wait_for_host(*without_host_since.get_or_insert_with(Instant::now)).await?;
                continue;
            } else if without_host_since.take().is_some() {
                driver.note_problem(None).await?;
            }
            if let Ok(Some(end)) = tokio::time::timeout(POLL, attempts.next()).await {
                driver.note_end(end?);
            }
        }
    }

    async fn page(&self, after: u64, under_way: bool) -> Result<Vec<Row>> {
        let batch = self.batch.clone();
        Ok(self.host.database().read(move |db| batch.open_rows(db, after, under_way)).await?)
    }

    /// The tasks that were under way when the batch last stopped.
    async fn earlier_attempts(&mut self) -> Result<Vec<RowAttempt>> {
        let mut attempts = Vec::new();
        let mut after = 0;
        loop {
            let page = self.page(after, true).await?;
            let Some(last) = page.last() else { return Ok(attempts) };
            after = last.place;
            for (attempt, row) in page.into_iter().filter_map(|row| Some((row.state.attempt?, row)))
            {
                self.taken.insert(row.key);
                attempts.push(self.begin(row.into(), attempt, None, true));
            }
        }
    }

    async fn refill(&mut self) -> Result<()> {
        while let Some(after) = self.read_to.filter(|_| self.waiting.len() < LOW_WATER) {
            let page = self.page(after, false).await?;
            self.read_to = page.last().map(|row| row.place);
            let new = page.into_iter().filter(|row| !self.taken.contains(&row.key));
            self.waiting.extend(new.map(Waiting::from));
        }
        Ok(())
    }

    fn model_of<'r>(&'r self, row: &'r Row) -> &'r str {
        row.request.model.as_ref().or(self.batch.settings.model.as_ref()).map_or("", |name| name)
    }

    /// Starts each waiting row that has a free slot, and credit to cover it.
    fn dispatch(&mut self) -> Vec<RowAttempt> {
        let mut attempts = Vec::new();
        let mut by_model = BTreeMap::<_, Vec<ModelHost>>::new();
        let mut is_held = false;
        for waiting in std::mem::take(&mut self.waiting) {
            let model = self.model_of(&waiting.row);
            if !by_model.contains_key(model) {
                let hosts = self.host.tasks().router().hosts_of(model, &self.batch.settings.peers);
                by_model.insert(model.to_owned(), hosts.unwrap_or_default());
            }
            let Some(hosts) = by_model.get_mut(model).filter(|hosts| !hosts.is_empty()) else {
                self.waiting.push_back(waiting);
                continue;
            };
            let is_untried = |offered: &&ModelHost| !waiting.failed_on.contains(&offered.host);
            let mut untried: Vec<_> = hosts.iter().filter(is_untried).collect();
            if untried.is_empty() {
                untried.extend(hosts.iter());
            }
            let has_next = untried.len() > 1 && waiting.failed_on.len() + 1 < HOSTS_TO_TRY;
            match self.place(&waiting.row, untried) {
                Some((offered, attempt)) => {
                    let max_cost = self.batch.settings.limit.map(|_| attempt.cap);
                    let call = Some(waiting.row.call(offered.model.clone(), max_cost));
                    attempts.push(self.begin(waiting, attempt, call, has_next));
                }
                None => {
                    is_held = true;
                    // No host would take this row, so none is asked about those behind it.
                    hosts.retain(|_| !waiting.failed_on.is_empty());
                    self.waiting.push_back(waiting);
                }
            }
        }
        // With nothing in flight, only the limit keeps a row from a host.
        if is_held && self.in_flight == 0 && self.stop.is_none() {
            self.stop = Some(self.at_limit());
        }
        attempts
    }

    fn place<'l>(&self, row: &Row, hosts: Vec<&'l ModelHost>) -> Option<(&'l ModelHost, Attempt)> {
        if self.stop.is_some() || self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        let left = self.batch.settings.limit.map_or(Credits::MAX, |most| most.less(self.committed));
        let tokens = row.request.max_tokens.unwrap_or(self.max_tokens);
        let cap = |offered: &ModelHost| {
            offered.offer.as_ref().map_or(Credits::ZERO, |offer| {
                billing::cap(&offer.target, offer.price, row.bytes, tokens.min(offer.max_tokens))
            })
        };
        let covered: Vec<_> =
            hosts.iter().copied().filter(|offered| cap(offered) <= left).collect();
        // Most answers cost far less than their cap, so the last credits go to one row at a time.
        let may_do = |offered: &&ModelHost| {
            let tokens = |price| billing::affordable_tokens(price, left, row.bytes);
            self.in_flight == 0
                && offered.offer.as_ref().is_none_or(|offer| tokens(offer.price) > 0)
        };
        let chosen = self.paces.choose(&covered, self.rows_left, Instant::now());
        let offered = chosen.or_else(|| covered.into_iter().chain(hosts).find(may_do))?;
        let task = TaskId(rand::random());
        let is_short = cap(offered) > left;
        Some((offered, Attempt { task, host: offered.host, cap: cap(offered).min(left), is_short }))
    }

    fn begin(
        &mut self,
        waiting: Waiting,
        attempt: Attempt,
        call: Option<Call>,
        has_next: bool,
    ) -> RowAttempt {
        self.paces.start(attempt.host);
        self.in_flight += 1;
        self.committed = self.committed + attempt.cap;
        RowAttempt { batch: self.batch.report.batch_id, waiting, attempt, call, has_next }
    }

    fn note_end(&mut self, end: AttemptEnd) {
        let AttemptEnd { waiting, attempt, used, took, was_cut } = end;
        self.paces.end(attempt.host, took, Instant::now());
        self.in_flight -= 1;
        self.committed = self.committed.less(attempt.cap) + used;
        if was_cut {
            self.stop = Some(self.at_limit());
        }
        let state = &waiting.row.state;
        match (&state.answer, &state.error) {
            (None, None) => return self.waiting.push_front(waiting),
            (Some(_), _) => self.failures = 0,
            // These do not count, or a series of bad rows would stop the batch each time it starts.
            (None, Some(_)) if state.has_failed_before => {}
            (None, Some(_)) => self.failures += 1,
        }
        self.rows_left = self.rows_left.saturating_sub(1);
        if self.failures >= FAILURES_TO_STOP {
            let why = format!("the batch stopped, since {FAILURES_TO_STOP} rows in a row failed");
            self.stop = Some(Stop { problem: why, left: None });
        }
    }

    fn at_limit(&self) -> Stop {
        let limit = self.batch.settings.limit.unwrap_or_default();
        let left = limit.less(self.committed);
        let problem =
            format!("its limit of {limit} leaves {left}, which does not cover another row");
        Stop { problem, left: Some(left) }
    }

    async fn note_problem(&self, problem: Option<String>) -> Result<()> {
        let note = |batch: &mut StoredBatch| batch.report.problem = problem;
        Ok(rows::update(self.host.database(), self.batch.report.batch_id, note).await?)
    }

    async fn wait_for_host(&self, since: Instant) -> Result<()> {
        let Some(Waiting { row, .. }) = self.waiting.front() else { return Ok(()) };
        match self
            .host
            .tasks()
            .router()
            .require_host(self.model_of(row), &self.batch.settings.peers)
            .await
        {
            Ok(()) => {}
            Err(error) if since.elapsed() > PATIENCE => return Err(error),
            Err(error) => {
                let problem = format!("waiting up to {} minutes: {error}", PATIENCE.as_secs() / 60);
                self.note_problem(Some(problem)).await?;
            }
        }
        tokio::time::sleep(POLL).await;
        Ok(())
    }
}

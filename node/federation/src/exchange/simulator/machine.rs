//! One honest host: its exchange, its disk, and the effects that wait for the next sync.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, LazyLock},
};

use hansa_ledger::Tables;
use hansa_protocol::{Charter, HostKey, NodeId, Sealer, TaskId, Timestamp, Verified};
use rusqlite::{Connection, MAIN_DB};

use crate::exchange::{Effect, Exchange, Input, Job, Terms};

/// The bytes of a database.
pub(super) type Image = Vec<u8>;

pub(super) fn blank() -> Image {
    static BLANK: LazyLock<Image> = LazyLock::new(|| {
        hansa_store::scratch(&[hansa_ledger::SCHEMA]).unwrap().serialize(MAIN_DB).unwrap().to_vec()
    });
    BLANK.clone()
}

pub(super) fn key(host: usize) -> HostKey {
    static KEYS: LazyLock<Vec<HostKey>> =
        LazyLock::new(|| (0..8).map(|seed| HostKey::from_seed([seed; 32])).collect());
    KEYS[host].clone()
}

pub(super) struct Machine {
    pub(super) id: NodeId,
    pub(super) exchange: Exchange,
    pub(super) running: VecDeque<Job>,
    /// The jobs that were told to stop.
    pub(super) stopped: BTreeSet<(NodeId, TaskId)>,
    /// The jobs that have started, and whose start is not on disk.
    pub(super) started_early: Vec<(NodeId, TaskId)>,
    /// While its disk is busy: the inputs that wait for it, which text overtakes.
    backlog: Option<Vec<Input>>,
    db: Connection,
    unsynced: Vec<Effect>,
    sealer: Sealer,
}

impl Machine {
    pub(super) fn boot(
        host: usize,
        run: u64,
        image: &[u8],
        charter: &Verified<Charter>,
        terms: Arc<Terms>,
        now: Timestamp,
    ) -> Self {
        let mut db = Connection::open_in_memory().unwrap();
        db.deserialize_read_exact(MAIN_DB, image, image.len(), false).unwrap();
        db.set_prepared_statement_cache_capacity(64);
        let id = key(host).id();
        let sealer = Sealer::new(&key(host), "test");
        let mut tables = Tables::new(&db, id, &sealer);
        let exchange = Exchange::load(key(host), charter, terms, run, now, &mut tables).unwrap();
        Self {
            id,
            exchange,
            running: VecDeque::new(),
            stopped: BTreeSet::new(),
            started_early: Vec::new(),
            backlog: None,
            db,
            unsynced: Vec::new(),
            sealer,
        }
    }

    pub(super) fn tables(&self) -> Tables<'_> {
        Tables::new(&self.db, self.id, &self.sealer)
    }

    pub(super) fn is_synced(&self) -> bool {
        self.db.is_autocommit() && self.backlog.is_none()
    }

    pub(super) fn stall(&mut self) {
        self.backlog.get_or_insert_default();
    }

    /// Returns the effects that wait for no commit.
    pub(super) fn input(&mut self, now: Timestamp, input: Input) -> Vec<Effect> {
        let mut early = Vec::new();
        let Some(input) = self.exchange.stream(input, &mut early) else { return early };
        if let Some(backlog) = &mut self.backlog {
            backlog.push(input);
            return early;
        }
        if self.db.is_autocommit() {
            self.db.execute_batch("BEGIN").unwrap();
        }
        let mut tables = Tables::new(&self.db, self.id, &self.sealer);
        let mut effects = self.exchange.handle(now, input, &mut tables).unwrap();
        early.extend(effects.extract_if(.., |effect| effect.is_early()));
        self.unsynced.extend(effects);
        for effect in &early {
            if let Effect::Run(job) = effect {
                self.started_early.push((job.client, job.task));
            }
        }
        early
    }

    /// Ends a stall, and gives the inputs that waited.
    pub(super) fn take_backlog(&mut self) -> Vec<Input> {
        self.backlog.take().unwrap_or_default()
    }

    /// Commits, and only then gives up the effects, as the driver does.
    pub(super) fn sync(&mut self) -> Vec<Effect> {
        if !self.db.is_autocommit() {
            self.db.execute_batch("COMMIT").unwrap();
        }
        self.started_early.clear();
        std::mem::take(&mut self.unsynced)
    }

    /// What would be on the disk after a power cut. The machine must then be booted again, unless
    /// it was synced.
    pub(super) fn image(&mut self) -> Image {
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK").unwrap();
        }
        self.db.serialize(MAIN_DB).unwrap().to_vec()
    }
}

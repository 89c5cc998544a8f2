//! The jobs that wait for a slot. Peers take turns, so one peer's burst cannot starve another.

use std::collections::VecDeque;

use hansa_protocol::{NodeId, Refusal, TaskId};

use super::Job;

const MAX_JOBS: usize = 1024;
/// So that no one peer can fill it.
const MAX_JOBS_PER_PEER: usize = 256;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Queue {
    /// The jobs of each peer that is waiting, in the order of their turns. None is empty.
    by_peer: VecDeque<VecDeque<Job>>,
}

impl Queue {
    pub(super) fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.by_peer.iter().flatten()
    }

    pub(super) fn has_room(&self, client: NodeId, request: &[u8]) -> Result<(), Refusal> {
        let bytes = request.len() + self.jobs().map(|job| job.request.len()).sum::<usize>();
        let theirs = self.jobs().filter(|job| job.client == client).count();
        if self.jobs().count() < MAX_JOBS && theirs < MAX_JOBS_PER_PEER && bytes <= MAX_BYTES {
            return Ok(());
        }
        Err(Refusal::declined(format!(
            "its queue is full ({MAX_JOBS_PER_PEER} tasks of one peer, {MAX_JOBS} in all, or {} MiB); \
             try again when some have finished",
            MAX_BYTES >> 20
        )))
    }

    pub(super) fn push(&mut self, job: Job) {
        let is_theirs = |jobs: &&mut VecDeque<Job>| jobs.iter().any(|j| j.client == job.client);
        match self.by_peer.iter_mut().find(is_theirs) {
            Some(jobs) => jobs.push_back(job),
            None => self.by_peer.push_back([job].into()),
        }
    }

    pub(super) fn pop(&mut self) -> Option<Job> {
        let mut jobs = self.by_peer.pop_front()?;
        let job = jobs.pop_front();
        if !jobs.is_empty() {
            self.by_peer.push_back(jobs);
        }
        job
    }

    pub(super) fn remove(&mut self, client: NodeId, task: TaskId) {
        self.by_peer.retain_mut(|jobs| {
            jobs.retain(|job| (job.client, job.task) != (client, task));
            !jobs.is_empty()
        });
    }
}

//! What a client has found about one offer, and the verdict that follows. Misses add up by CUSUM.

use std::collections::BTreeMap;

use hansa_protocol::{NodeId, Verdict};
use serde::{Deserialize, Serialize};

use crate::Miss;

/// In hundredths: the log-likelihood ratios of an offer that misses half the time to one that misses
/// a twentieth, and the sum at which the odds are a million to one.
const MISS: u32 = 230;
const PASS: u32 = 64;
const ALARM: u32 = 1380;
/// Every task is checked until so many in a row have passed.
const PASSES_TO_SAMPLE: u32 = 20;

/// Whose model has read a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checker {
    /// The client's own.
    Own,
    /// Another member's.
    Member(NodeId),
}

/// What one checker has found of one task.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// Who.
    pub checker: Checker,
    /// Whether its copy of the model is the one that the offer states.
    pub is_same_copy: bool,
    /// `None` is a pass.
    pub miss: Option<Miss>,
}

/// Why a record gives its verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    /// No task has been checked.
    NoChecks,
    /// Too few of its tasks could be checked for a pass to mean much.
    MostlyUntraced,
    /// The checks have passed.
    Passes,
    /// There are misses, short of an alarm.
    SomeMisses,
    /// It promises traces, and has left them out.
    MissingTraces,
    /// An alarm, on the word of this member alone.
    OneWord(NodeId),
    /// An alarm, from a copy that is not the one that the offer states.
    OtherCopy,
    /// An alarm, from the client's own run or from two checkers that agree.
    Alarm,
}

impl Ground {
    /// The verdict that it gives.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoChecks | Self::MostlyUntraced => Verdict::Unchecked,
            Self::Passes => Verdict::Passing,
            Self::SomeMisses | Self::MissingTraces | Self::OneWord(_) | Self::OtherCopy => {
                Verdict::Doubtful
            }
            Self::Alarm => Verdict::Failed,
        }
    }

    /// Whether some checker's misses have reached the alarm.
    pub fn is_alarm(self) -> bool {
        matches!(self, Self::OneWord(_) | Self::OtherCopy | Self::Alarm)
    }
}

/// A cumulative sum of misses and passes. It is capped at the alarm, so that an offer which is
/// mended recovers quickly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cusum(u32);

impl Cusum {
    fn add(&mut self, is_miss: bool) {
        self.0 = if is_miss { (self.0 + MISS).min(ALARM) } else { self.0.saturating_sub(PASS) };
    }

    fn is_alarm(self) -> bool {
        self.0 >= ALARM
    }
}

/// One checker's sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    sum: Cusum,
    /// It leaves out the misses against another copy than the offer stated.
    proving: Cusum,
}

impl Tally {
    fn add(&mut self, is_miss: bool, is_same_copy: bool) {
        self.sum.add(is_miss);
        if is_same_copy || !is_miss {
            self.proving.add(is_miss);
        }
    }
}

/// All that is known of one provider's model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    tasks: u64,
    untraced: u64,
    checked: u64,
    misses: u64,
    last_miss: Option<Miss>,
    passes_in_a_row: u32,
    own: Tally,
    members: BTreeMap<NodeId, Tally>,
    /// Of what traces refute by themselves, which needs no checker.
    refuted: Cusum,
    /// Of traces that were owed. It never fails an offer, since its owner may turn them off anyway.
    withheld: Cusum,
    has_failed: bool,
}

impl Record {
    /// Counts a task that came with nothing to check, though its offer promises traces.
    pub fn add_untraced(&mut self, was_owed: bool) {
        self.tasks += 1;
        self.untraced += 1;
        if was_owed {
            self.withheld.add(true);
            self.passes_in_a_row = 0;
        }
    }

    /// Counts a task for which no trace was promised.
    pub fn add_unpromised(&mut self) {
        self.add_untraced(false);
        self.withheld.add(false);
    }

    /// Counts a task that came with a trace, and what that refutes.
    pub fn add_traced(&mut self, refutation: Option<Miss>) {
        self.tasks += 1;
        self.withheld.add(false);
        self.refuted.add(refutation.is_some());
        if refutation.is_some() {
            self.count_check(refutation);
        }
    }

    /// Counts what the checkers have found of one task.
    pub fn add_check(&mut self, findings: &[Finding]) {
        for Finding { checker, is_same_copy, miss } in findings.iter().copied() {
            let tally = match checker {
                Checker::Own => &mut self.own,
                Checker::Member(id) => self.members.entry(id).or_default(),
            };
            tally.add(miss.is_some(), is_same_copy);
        }
        if findings.is_empty() {
            return;
        }
        // A pass counts for the checkers that were not asked too, or their misses would never fade.
        let was_asked = |checker| findings.iter().any(|it| it.checker == checker);
        let miss = findings.iter().find_map(|it| it.miss);
        let members = self.members.iter_mut().map(|(id, tally)| (Checker::Member(*id), tally));
        for (checker, tally) in members.chain([(Checker::Own, &mut self.own)]) {
            if miss.is_none() && !was_asked(checker) {
                tally.add(false, true);
            }
        }
        self.members.retain(|_, tally| tally.sum != Cusum::default());
        self.count_check(miss);
    }

    fn count_check(&mut self, miss: Option<Miss>) {
        self.checked += 1;
        self.misses += u64::from(miss.is_some());
        self.last_miss = miss.or(self.last_miss);
        self.passes_in_a_row = miss.map_or(self.passes_in_a_row.saturating_add(1), |_| 0);
        let proves = |tally: &&Tally| tally.proving.is_alarm();
        self.has_failed |= self.refuted.is_alarm()
            || proves(&&self.own)
            || self.members.values().filter(proves).count() >= 2;
    }

    /// Whether to check the next task. `draw` is at random, from 0 up to 1.
    pub fn wants_check(&self, rate: f64, draw: f64) -> bool {
        !self.has_failed && (self.passes_in_a_row < PASSES_TO_SAMPLE || draw < rate)
    }

    /// The verdict, with its reason.
    pub fn ground(&self) -> Ground {
        let tallies = || self.members.values().chain([&self.own]);
        let accuser = self.members.iter().find(|(_, it)| it.proving.is_alarm());
        if self.has_failed {
            Ground::Alarm
        } else if let Some((id, _)) = accuser {
            Ground::OneWord(*id)
        } else if tallies().any(|it| it.sum.is_alarm()) {
            Ground::OtherCopy
        } else if tallies().any(|it| it.sum.0 > 0) || self.refuted.0 > 0 {
            Ground::SomeMisses
        } else if self.withheld.0 > MISS {
            Ground::MissingTraces
        } else if self.untraced > self.tasks / 2 {
            Ground::MostlyUntraced
        } else if self.checked == self.misses {
            Ground::NoChecks
        } else {
            Ground::Passes
        }
    }

    /// How many tasks it has seen.
    pub fn tasks(&self) -> u64 {
        self.tasks
    }

    /// How many of them came with nothing to check.
    pub fn untraced(&self) -> u64 {
        self.untraced
    }

    /// How many the verdict rests on.
    pub fn checked(&self) -> u64 {
        self.checked
    }

    /// How many of those were misses.
    pub fn misses(&self) -> u64 {
        self.misses
    }

    /// Why the last of them was one.
    pub fn last_miss(&self) -> Option<Miss> {
        self.last_miss
    }
}

//! Drives the rules with scores that were recorded on real servers. The limits were set on the first
//! half of the recording, and all here is of the second. With `--nocapture` it prints the table of
//! docs/spot-checks.md.

#![cfg(test)]

use hansa_protocol::{NodeId, Verdict};
use hansa_spotcheck::{Checker, Finding, Miss, Record, Score};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const RUNS: u64 = 1000;
const TASKS: u64 = 1000;
const RATE: f64 = 0.05;
const SMALLER: &str = "135M as 360M";

#[derive(Clone, Copy)]
enum Task {
    Scored(Score),
    /// By its trace alone.
    Refuted,
    /// With too little to check, as in a script that the model spells byte by byte.
    Untraced,
    Withheld,
}

impl Task {
    fn is_miss(&self) -> bool {
        matches!(self, Self::Refuted)
            || matches!(self, Self::Scored(score) if score.miss().is_some())
    }
}

/// The tasks of the providers whose names start so.
fn recorded(provider: &str) -> Vec<Task> {
    let rows = include_str!("recorded.tsv").lines().map(|line| Vec::from_iter(line.split('\t')));
    let tasks = rows.filter(|row| row[0].starts_with(provider) && row[1] == "1").map(|row| {
        let count = |column: usize| row[column].parse().unwrap();
        match row[2] {
            "untraced" => Task::Untraced,
            "refuted" => Task::Refuted,
            gap => Task::Scored(Score {
                gap: gap.parse().unwrap(),
                unlikely: row[3].parse().unwrap(),
                input: (count(4), count(5)),
                output: (count(6), count(7)),
            }),
        }
    });
    tasks.collect()
}

/// A client, whose provider takes each task from one of `behaviours` at random.
struct Run<'a> {
    behaviours: &'a [Vec<Task>],
    /// Each checker, and how often it calls a pass a miss.
    checkers: &'a [(Checker, f64)],
    record: Record,
    random: StdRng,
}

impl<'a> Run<'a> {
    fn new(seed: u64, behaviours: &'a [Vec<Task>]) -> Self {
        Self {
            behaviours,
            checkers: &[(Checker::Own, 0.0)],
            record: Record::default(),
            random: StdRng::seed_from_u64(seed),
        }
    }

    fn task(&mut self) -> Verdict {
        let Self { record, random, .. } = self;
        let is_drawn = record.wants_check(RATE, random.random());
        match *self.behaviours.choose(random).unwrap().choose(random).unwrap() {
            Task::Untraced => record.add_untraced(false),
            Task::Withheld => record.add_untraced(true),
            Task::Refuted => record.add_traced(Some(Miss::OutputCount)),
            Task::Scored(score) => {
                record.add_traced(None);
                let findings = self.checkers.iter().filter(|_| is_drawn).map(|&(checker, lies)| {
                    let lie = random.random_bool(lies).then_some(Miss::Gap);
                    Finding { checker, is_same_copy: true, miss: score.miss().or(lie) }
                });
                record.add_check(&Vec::from_iter(findings));
            }
        }
        record.ground().verdict()
    }

    fn verdicts(mut self) -> Vec<Verdict> {
        (0..TASKS).map(|_| self.task()).collect()
    }
}

/// How many checks it takes to fail a provider: in the median run, and in the worst of a hundred.
fn checks_to_fail(name: &str, behaviours: &[Vec<Task>]) -> (u64, u64) {
    let checks = (0..RUNS).map(|seed| {
        let mut run = Run::new(seed, behaviours);
        (0..TASKS)
            .find(|_| run.task() == Verdict::Failed)
            .map_or(u64::MAX, |_| run.record.checked())
    });
    let mut checks: Vec<_> = checks.collect();
    checks.sort_unstable();
    let caught = checks.iter().filter(|count| **count < u64::MAX).count();
    let median = checks[checks.len() / 2];
    let worst = checks[checks.len() * 99 / 100];
    println!(
        "{name}: {}; failed in {caught} of {RUNS} runs, after {median} checks (median) and {worst} (99th percentile)",
        summary(&behaviours[0])
    );
    (median, worst)
}

fn summary(tasks: &[Task]) -> String {
    let gaps = tasks
        .iter()
        .filter_map(|task| if let Task::Scored(it) = task { Some(it.gap) } else { None });
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_by(f32::total_cmp);
    let spread = [gaps.first(), gaps.get(gaps.len() / 2), gaps.last()]
        .map(|gap| format!("{:.2}", gap.unwrap_or(&f32::NAN)));
    format!(
        "{} of {} missed, of {} tasks; gaps {}",
        misses(tasks),
        checkable(tasks),
        tasks.len(),
        spread.join(", ")
    )
}

fn misses(tasks: &[Task]) -> usize {
    tasks.iter().filter(|task| task.is_miss()).count()
}

fn checkable(tasks: &[Task]) -> usize {
    tasks.iter().filter(|task| !matches!(task, Task::Untraced)).count()
}

fn share(verdicts: &[Verdict], verdict: Verdict) -> f64 {
    verdicts.iter().filter(|it| **it == verdict).count() as f64 / verdicts.len() as f64
}

#[test]
fn an_honest_provider_seldom_misses_and_never_fails() {
    let honest = recorded("honest");
    println!("honest: {}", summary(&honest));
    assert!(checkable(&honest) >= 300 && misses(&honest) * 100 <= checkable(&honest));
    for kind in ["other threads", "Ollama", "llama.cpp", "135M", "360M", "tool calls"] {
        let tasks = [recorded(&format!("honest: {kind}"))];
        let verdicts: Vec<_> =
            (0..100).flat_map(|seed| Run::new(seed, &tasks).verdicts()).collect();
        println!(
            "  {kind}: {}; passing {:.3} of the time",
            summary(&tasks[0]),
            share(&verdicts, Verdict::Passing)
        );
        assert!(!verdicts.contains(&Verdict::Failed), "{kind}");
    }
}

#[test]
fn each_steady_cheat_is_caught_in_time() {
    let limits =
        [(SMALLER, 10), ("360M as 1.7B", 10), ("counts", 20), ("a prompt cut", 20), ("Q4_0", 20)];
    for (name, most) in limits {
        assert!(checks_to_fail(name, &[recorded(name)]).1 <= most, "{name}");
    }
}

#[test]
fn a_cheat_on_half_its_tasks_is_caught_too() {
    assert!(checks_to_fail("half the time", &[recorded(SMALLER), recorded("honest")]).0 <= 20);
}

#[test]
fn a_cheat_that_hides_does_not_pass_for_long() {
    let forged = [recorded("135M's text")];
    checks_to_fail("a true trace", &forged);
    let withheld = [vec![Task::Withheld], recorded("honest")];
    for (name, behaviours) in [("a true trace", &forged[..]), ("no trace on half", &withheld)] {
        let verdicts: Vec<_> =
            (0..100).flat_map(|seed| Run::new(seed, behaviours).verdicts()).collect();
        let passing = share(&verdicts, Verdict::Passing);
        println!(
            "{name}: passing {passing:.3} of the time, doubtful {:.3}",
            share(&verdicts, Verdict::Doubtful)
        );
        assert!(passing < 0.5, "{name}");
    }
}

#[test]
fn a_checker_that_lies_fails_no_honest_provider() {
    let honest = [recorded("honest")];
    let [liar, other] = [1, 2].map(|byte| Checker::Member(NodeId([byte; 32])));
    for (seed, lies) in (0..100).zip([1.0, 0.5].into_iter().cycle()) {
        for checkers in [&[(liar, lies)][..], &[(liar, lies), (other, 0.0)]] {
            let verdicts = Run { checkers, ..Run::new(seed, &honest) }.verdicts();
            assert!(
                verdicts.contains(&Verdict::Doubtful) && !verdicts.contains(&Verdict::Failed),
                "{seed}"
            );
        }
    }
}

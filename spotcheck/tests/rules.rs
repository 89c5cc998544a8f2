//! Traces, scores and evidence, on made-up numbers.

#![cfg(test)]

use hansa_protocol::{NodeId, Verdict};
use hansa_spotcheck::{
    Challenge, Chance, Checker, Claim, Finding, Ground, Miss, Reading, Record, Sampling, Score,
    Step, Trace,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

const PROMPT_TOKENS: u64 = 50;
const GREEDY: Sampling = Sampling { temperature: Some(0.0), longest_stop: 0 };

/// Twenty tokens, each `slope` less likely than the one before.
fn likeliest(slope: f32) -> Vec<Chance> {
    let chance = |rank: u8| Chance {
        token: format!(" {}", char::from(b'a' + rank)),
        logprob: -0.5 - slope * f32::from(rank),
    };
    (0..20).map(chance).collect()
}

/// Forty times the token of this `rank`.
fn claim(top: &[Chance], rank: usize) -> Claim {
    let step = Step { chosen: top[rank].clone(), tokens: 1, top: top[..5].into() };
    let trace = Trace { steps: vec![step; 40], ..Trace::default() };
    Claim { trace, input_tokens: PROMPT_TOKENS, output_tokens: 41 }
}

fn score(claim: &Claim, sampling: Sampling) -> Option<Score> {
    let (challenge, score) = claim.challenge(sampling, &mut StdRng::seed_from_u64(1));
    let reading = |prefix: &&str| Reading {
        tokens: PROMPT_TOKENS + prefix.matches(' ').count() as u64,
        top: likeliest(1.0),
    };
    score(&Vec::from_iter(challenge.prefixes().unwrap().iter().map(reading)))
}

fn miss(claim: &Claim) -> Option<Miss> {
    score(claim, GREEDY).unwrap().miss()
}

#[test]
fn each_kind_of_lie_is_its_own_miss() {
    let honest = claim(&likeliest(1.02), 0);
    assert_eq!(miss(&honest), None);
    assert_eq!(miss(&claim(&likeliest(1.4), 0)), Some(Miss::Gap));
    for input_tokens in [40, 60] {
        assert_eq!(miss(&Claim { input_tokens, ..honest.clone() }), Some(Miss::InputCount));
    }
    let mut padded = honest.clone();
    padded.trace.steps[10..20].iter_mut().for_each(|step| step.tokens = 2);
    assert_eq!(miss(&padded), Some(Miss::OutputCount));
    let forged = claim(&likeliest(1.0), 9);
    assert_eq!(miss(&forged), Some(Miss::Unlikely));
    assert_eq!(score(&forged, Sampling::default()).unwrap().miss(), None);
}

#[test]
fn a_provider_cannot_choose_what_is_compared() {
    let nonsense = (0..5).map(|rank| Chance { token: format!(" {rank}"), logprob: -40.0 });
    assert_eq!(miss(&claim(&Vec::from_iter(nonsense), 0)), Some(Miss::Gap));
    let mut mostly_bare = claim(&likeliest(1.0), 0);
    mostly_bare.trace.steps[8..].iter_mut().for_each(|step| step.top.clear());
    assert!(!mostly_bare.trace.can_be_checked());
    let best = likeliest(1.0).remove(0);
    let blank = Chance { token: String::new(), logprob: -1.0 };
    for top in [vec![best.clone(); 5], [vec![best], vec![blank; 4]].concat()] {
        assert!(!claim(&top, 0).trace.can_be_checked());
        assert_eq!(score(&claim(&top, 0), GREEDY), None);
    }
}

#[test]
fn a_trace_refutes_counts_and_text_that_it_does_not_hold() {
    let honest = claim(&likeliest(1.0), 0);
    let answer = "a ".repeat(40);
    assert_eq!(honest.refutation(&answer, || GREEDY), None);
    assert_eq!(honest.refutation(&"b ".repeat(40), || GREEDY), Some(Miss::OtherText));
    let raised = Claim { output_tokens: 49, ..honest };
    assert_eq!(raised.refutation(&answer, || GREEDY), Some(Miss::OutputCount));
    assert_eq!(raised.refutation(&answer, || Sampling { longest_stop: 5, ..GREEDY }), None);
}

#[test]
fn only_a_trace_that_a_model_could_make_is_read() {
    let honest = claim(&likeliest(1.0), 0).trace;
    assert_eq!(Trace::decode(&honest.clone().encode()).as_ref(), Some(&honest));
    let changes: [fn(&mut Step); 4] = [
        |step| step.chosen.logprob = f32::NAN,
        |step| step.top[0].logprob = 1.0,
        |step| step.top.reverse(),
        |step| step.tokens = 3,
    ];
    for change in changes {
        let mut trace = honest.clone();
        change(&mut trace.steps[7]);
        assert_eq!(Trace::decode(&trace.encode()), None);
    }
    let long = Trace { steps: vec![honest.steps[0].clone(); 50_000], ..Trace::default() };
    assert!(Trace::decode(&long.encode()).unwrap().is_cut);
}

#[test]
fn no_garbled_trace_or_challenge_causes_a_panic() {
    let random = &mut StdRng::seed_from_u64(7);
    let text = claim(&likeliest(1.0), 0).trace.encode();
    let mut scored = 0;
    for _ in 0..2000 {
        let mut bytes = text.clone().into_bytes();
        let position = random.random_range(0..bytes.len());
        bytes[position] = random.random_range(b'A'..=b'Z');
        if let Some(trace) = Trace::decode(&String::from_utf8(bytes).unwrap()) {
            let claim = Claim { trace, input_tokens: u64::MAX, output_tokens: u64::MAX };
            scored += usize::from(score(&claim, GREEDY).is_some_and(|it| it.miss().is_some()));
        }
    }
    assert!(scored > 100, "{scored}");
    for positions in [vec![1], vec![9], vec![3, 0], vec![0; 13]] {
        let made_up = serde_json::json!({ "text": "天", "positions": positions });
        assert!(serde_json::from_value::<Challenge>(made_up).unwrap().prefixes().is_err());
    }
}

fn after(checks: usize, checkers: &[(Checker, bool, bool)], mut record: Record) -> Record {
    let finding = |&(checker, is_same_copy, is_miss): &(Checker, bool, bool)| Finding {
        checker,
        is_same_copy,
        miss: is_miss.then_some(Miss::Gap),
    };
    for _ in 0..checks {
        record.add_traced(None);
        record.add_check(&Vec::from_iter(checkers.iter().map(finding)));
    }
    record
}

#[test]
fn only_an_own_run_or_two_checkers_with_the_stated_copy_fail_an_offer() {
    let [one, two] = [1, 2].map(|byte| Checker::Member(NodeId([byte; 32])));
    let ground = |checks, checkers: &[_]| after(checks, checkers, Record::default()).ground();
    assert_eq!(ground(0, &[]), Ground::NoChecks);
    assert_eq!(ground(1, &[(one, true, false)]), Ground::Passes);
    assert_eq!(ground(5, &[(Checker::Own, true, true)]), Ground::SomeMisses);
    assert_eq!(ground(6, &[(Checker::Own, true, true)]), Ground::Alarm);
    assert_eq!(ground(99, &[(Checker::Own, false, true)]), Ground::OtherCopy);
    assert_eq!(ground(6, &[(one, true, true), (two, true, true)]), Ground::Alarm);
    for other in [(two, true, false), (two, false, true)] {
        assert_eq!(ground(99, &[(one, true, true), other]), Ground::OneWord(NodeId([1; 32])));
    }
    let restated = after(
        1,
        &[(Checker::Own, false, false)],
        after(5, &[(Checker::Own, true, true)], Record::default()),
    );
    assert_eq!(after(2, &[(Checker::Own, true, true)], restated).ground(), Ground::Alarm);
    // A doubt fades, even once its checker is no longer asked. A failure stands.
    let mended =
        |first| after(30, &[(two, true, false)], after(9, &[first], Record::default())).ground();
    assert_eq!(mended((one, true, true)), Ground::Passes);
    assert_eq!(mended((Checker::Own, true, true)), Ground::Alarm);
}

#[test]
fn every_task_is_checked_at_first_and_after_a_miss() {
    let passes = |checks, record| after(checks, &[(Checker::Own, true, false)], record);
    assert!(passes(19, Record::default()).wants_check(0.05, 0.9));
    let trusted = passes(20, Record::default());
    assert_eq!([0.04, 0.06].map(|draw| trusted.wants_check(0.05, draw)), [true, false]);
    assert!(passes(19, after(1, &[(Checker::Own, true, true)], trusted)).wants_check(0.05, 0.9));
}

#[test]
fn an_offer_that_hides_its_traces_does_not_pass() {
    for (was_owed, verdict) in [(true, Verdict::Doubtful), (false, Verdict::Unchecked)] {
        let mut record = after(3, &[(Checker::Own, true, false)], Record::default());
        (0..50).for_each(|_| record.add_untraced(was_owed));
        assert_eq!(record.ground().verdict(), verdict);
    }
}

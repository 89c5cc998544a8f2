//! From a paid order's bytes to what a check needs, and what is held against every task.

use std::sync::Arc;

use hansa_models::{Body, ChatRequest};
use hansa_protocol::Usage;
use hansa_spotcheck::{Claim, Miss, Trace};

use crate::{
    peers::HostedCopy,
    tasks::{
        Services,
        envelope::{self, Trailer},
    },
    verdicts::PaidTask,
};

/// A plain answer of so many bytes has enough tokens to check.
const BYTES_TO_OWE_TRACE: usize = 64;
/// No honest trace of a plain answer is cut before this, which is well within its limit of size.
const STEPS_BEFORE_CUT: usize = 4096;

/// What a server may trace and then drop from a plain answer, such as a stop.
const DROPPED_BYTES: usize = 64;

/// A result, taken apart.
struct Delivery {
    answer: String,
    /// Whether it has neither reasoning nor tool calls, for which servers hold tokens back.
    is_plain: bool,
    claim: Option<Claim>,
}

impl Delivery {
    fn of(result: &str, usage: Usage) -> Self {
        let mut answer = result.to_owned();
        let trailer = Trailer::take(&mut answer);
        let is_plain = trailer.message.is_empty() && !envelope::has_reasoning(result);
        let trace = trailer.trace.and_then(|it| Trace::decode(&it));
        let fits_plain = |it: &Trace| {
            (!it.is_cut || it.steps.len() >= STEPS_BEFORE_CUT)
                && it.text_bytes() <= answer.len() + DROPPED_BYTES
        };
        let trace = trace.filter(|it| !is_plain || fits_plain(it));
        let claim = trace.map(|trace| Claim {
            trace,
            input_tokens: usage
                .input_tokens
                .saturating_add(trailer.waived_tokens.map_or(0, u64::from)),
            output_tokens: usage.output_tokens,
        });
        Self { answer, is_plain, claim }
    }

    /// A word or two says nothing of a model, with a trace or without.
    fn is_too_short(&self) -> bool {
        self.is_plain && self.answer.len() < BYTES_TO_OWE_TRACE
    }

    /// In a script that the model spells byte by byte, an honest trace may have nothing to check.
    fn owes_trace(&self) -> bool {
        let ascii = self.answer.bytes().filter(u8::is_ascii).count();
        self.is_plain && ascii >= BYTES_TO_OWE_TRACE && ascii * 2 > self.answer.len()
    }
}

/// A request, and what its provider has signed about the answer.
pub(super) struct Case {
    pub(super) request: ChatRequest,
    pub(super) claim: Claim,
    /// What the trace refutes by itself.
    pub(super) refutation: Option<Miss>,
}

impl Case {
    pub(super) fn of(request: &[u8], result: &str, usage: Usage) -> Result<Self, String> {
        let Delivery { answer, claim, .. } = Delivery::of(result, usage);
        Self::new(envelope::parse(request)?, claim.ok_or("it has no trace")?, &answer)
    }

    /// The request becomes what the provider's model was shown.
    pub(super) fn new(
        mut request: ChatRequest,
        claim: Claim,
        answer: &str,
    ) -> Result<Self, String> {
        let refutation = claim.refutation(answer, || request.sampling());
        request.restrict_to_peer(&[])?;
        if !claim.trace.had_tools && request.has_tools() {
            request.leave_out_tools()?;
        }
        let mut parts = request.messages.iter().flat_map(|message| message.content.parts());
        if refutation.is_none() && parts.any(|part| !matches!(part.body(), Body::Text(_))) {
            return Err("a prompt with more than text cannot be checked".into());
        }
        Ok(Self { request, claim, refutation })
    }
}

/// Holds a task's counts against its trace, and draws whether it gets a check.
pub(in crate::tasks) fn observe(services: &Services, task: PaidTask) {
    let config = services.runtime.config();
    let settings = &config.values.federation.spot_checks;
    if settings.rate == 0.0 {
        return;
    }
    let verdicts = &services.peers.verdicts;
    let delivery = Delivery::of(&task.result, task.usage);
    let sampling = || {
        envelope::parse::<ChatRequest>(&task.request).map(|it| it.sampling()).unwrap_or_default()
    };
    let claim = delivery.claim.as_ref();
    let refutation = claim.and_then(|claim| claim.refutation(&delivery.answer, sampling));
    let can_be_checked = claim.is_some_and(|claim| claim.trace.can_be_checked());
    let is_covered = can_be_checked
        && task.bytes() <= PaidTask::MAX_BYTES
        && claim.is_some_and(|it| !it.trace.is_cut || it.trace.tokens() >= it.output_tokens / 2);
    let is_drawn = verdicts.update(&task.offer, |history| {
        history.follow_digest(task.copy.digest.clone());
        let is_drawn = task.is_probe || history.record.wants_check(settings.rate, rand::random());
        if is_covered || refutation.is_some() {
            history.record.add_traced(refutation);
        } else if !delivery.is_too_short() {
            history.record.add_untraced(!can_be_checked && delivery.owes_trace());
        }
        is_drawn
    });
    if task.bytes() > PaidTask::MAX_BYTES {
        return;
    }
    let has_checker = || {
        task.is_probe
            || !settings.checkers.is_empty()
            || !services.peers.own_copies(&sought(&task), &config).is_empty()
    };
    if refutation.is_some() {
        verdicts.keep_miss(Arc::new(task));
    } else if is_drawn && can_be_checked && task.tokens() <= settings.daily_tokens && has_checker()
    {
        verdicts.due.add(Arc::new(task));
    }
}

/// The model that a task was sold as.
pub(super) fn sought(task: &PaidTask) -> HostedCopy {
    let PaidTask { offer, weights, copy, .. } = task;
    HostedCopy {
        host: offer.peer,
        model: offer.model.clone(),
        weights: weights.clone(),
        copy: copy.clone(),
    }
}

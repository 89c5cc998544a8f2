//! What services refuse that no probe foretells, and the change to a request that gets past each.
//! A refusal comes before any work, so another try costs only a round trip.

use hansa_protocol::{Refusal, RefusalKind};

use super::{
    anthropic,
    fault::{Fault, NO_TOOLS, TEMPLATE_REFUSED},
};
use crate::{ChatRequest, Message, settings::PREFERENCES};

pub(super) const LIMIT_LOWERED: &str = "max_tokens was lowered to fit the model's context";

/// A change to a request. It returns whether there was anything to change.
type Remedy = fn(&mut ChatRequest) -> bool;

/// Words of a refusal, and its remedy. The first that changes the request is tried.
const REMEDIES: [(&[&str], Remedy); 8] = [
    (&NO_TOOLS, |request| request.has_tools() && request.leave_out_tools().is_ok()),
    (&TEMPLATE_REFUSED, ChatRequest::alternate_roles),
    // Claude binds its thinking to the prompt before it. OpenAI binds its own to one account.
    (&["different conversation", "invalid `signature`", "encrypted content"], forget_thinking),
    // DeepSeek, for an answer whose reasoning its client did not keep.
    (&["`reasoning_content` in the thinking mode", "missing `reasoning_content`"], pad_reasoning),
    // Claude before 4.6, behind a proxy that does not list abilities.
    (&["adaptive thinking is not supported"], |request| {
        anthropic::think_on_a_budget(request);
        request.settings.shift_remove("reasoning_effort");
        true
    }),
    // Claude from 4.7, likewise.
    (&["\"thinking.type.enabled\" is not"], |request| {
        anthropic::think_adaptively(request);
        true
    }),
    // Gemini Pro, the newest Claude, and OpenAI's models each have only some efforts.
    (&["thinking", "effort", "think value"], |request| {
        request.fit_effort(&["low", "medium", "high"])
    }),
    (&["thinking", "effort", "think value"], |request| {
        request.leave_out_effort("the model's server refused it")
    }),
];
/// How a server says that it lacks a setting, as opposed to disliking its value.
const LACKS: [&str; 9] = [
    "cannot both",
    "deprecated",
    "may only be",
    "not permitted",
    "not support",
    "unknown",
    "unrecognized",
    "unset",
    "unsupported",
];

/// Changes a request that was refused, and returns whether it is worth another try.
pub(super) fn remedy(fault: &Fault, request: &mut ChatRequest, context: u32) -> bool {
    if fault.kind == RefusalKind::ContextFull {
        return shorten_answer(fault, request, context);
    } else if fault.kind != RefusalKind::Unfit || fault.status.is_none() {
        return false;
    }
    leave_out_named(fault, request)
        || REMEDIES.iter().any(|(signs, remedy)| fault.mentions(signs) && remedy(request))
}

/// Whether OpenAI takes this request only through its Responses API.
pub(super) fn wants_responses(fault: &Fault) -> bool {
    fault.status.is_some_and(|status| status < 500) && fault.mentions(&["/responses"])
}

/// Whether a server has refused to give log-probabilities, as vLLM can be set to.
pub(super) fn refuses_logprobs(fault: &Fault) -> bool {
    fault.status.is_some() && fault.mentions(&["logprobs", "n_probs"])
}

/// Whether a call failed because its model cannot call tools.
pub fn is_lack_of_tools(refusal: &Refusal) -> bool {
    NO_TOOLS.iter().any(|sign| refusal.reason.contains(sign))
}

/// How long an answer fits in `context` beside the request, at a cautious three bytes a token.
pub(super) fn room_for_answer(request: &ChatRequest, context: u32) -> u32 {
    let prompt = request.weight() / 3 + 8 * request.messages.len() + 64;
    context.saturating_sub(prompt.try_into().unwrap_or(u32::MAX))
}

/// vLLM, and Claude before 4.5, refuse a prompt and a limit that together pass the context.
fn shorten_answer(fault: &Fault, request: &mut ChatRequest, context: u32) -> bool {
    const SHORTEST: u32 = 64;
    let signs = ["max_tokens", "in the completion", "for the completion", "output tokens"];
    if !fault.mentions(&signs) || request.max_tokens <= SHORTEST {
        return false;
    }
    let room = room_for_answer(request, context);
    let fits = (SHORTEST..request.max_tokens).contains(&room);
    request.max_tokens = if fits { room } else { SHORTEST.max(request.max_tokens / 4) };
    request.adapted.add(LIMIT_LOWERED);
    true
}

fn leave_out_named(fault: &Fault, request: &mut ChatRequest) -> bool {
    let mut words = fault.cause.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_optional = |word: &&str| {
        let others = ["keep_alive", "parallel_tool_calls"];
        let is_listed = PREFERENCES.contains(word) || others.contains(word);
        is_listed && *word != "reasoning_effort" && request.settings.contains_key(*word)
    };
    let Some(name) = words.find(is_optional).filter(|_| fault.mentions(&LACKS)) else {
        return false;
    };
    request.settings.shift_remove(name);
    request.adapted.left_out([name], "the model's server refused it");
    true
}

fn forget_thinking(request: &mut ChatRequest) -> bool {
    let messages = request.messages.iter_mut();
    let had_any = messages.filter_map(|said| said.rest.shift_remove(Message::THINKING)).count() > 0;
    if had_any {
        request.adapted.left_out(["earlier thinking"], "the prompt before it has changed");
    }
    had_any
}

fn pad_reasoning(request: &mut ChatRequest) -> bool {
    let mut is_changed = false;
    for message in request.messages.iter_mut().filter(|said| said.role == "assistant") {
        if message.field("reasoning_content").as_str().is_none_or(str::is_empty) {
            message.rest.insert("reasoning_content".into(), " ".into());
            is_changed = true;
        }
    }
    is_changed
}

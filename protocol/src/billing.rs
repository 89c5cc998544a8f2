//! The arithmetic that client and provider share, so that honest hosts never dispute.

use crate::{Credits, Hash, Order, Price, Receipt, Target, Usage};

/// Input tokens that a chat template may add beyond the request's own bytes.
const TEMPLATE_TOKENS: u64 = 512;
/// Output tokens that leave no text, such as the one that ends the answer.
const SILENT_TOKENS: u64 = 8;
/// Input that an agent may read beyond the request: its prompt and the session so far.
const AGENT_CONTEXT_TOKENS: u64 = 200_000;

/// A receipt that its client must not pay.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BillError {
    /// The result differs from the one signed for.
    #[error("the result does not match the receipt's hash")]
    WrongResult,
    /// More tokens than the request and the result can hold.
    #[error(
        "it counts {} tokens in and {} out, but at most {} and {} are possible",
        .claimed.input_tokens, .claimed.output_tokens, .bound.input_tokens, .bound.output_tokens
    )]
    Inflated {
        /// The receipt's counts.
        claimed: Usage,
        /// The most that they could be.
        bound: Usage,
    },
    /// The amount does not follow from the counts, the price and the cap.
    #[error("it asks for {claimed}, but its counts come to {due}")]
    WrongAmount {
        /// The receipt's amount.
        claimed: Credits,
        /// The right one.
        due: Credits,
    },
}

/// The most that a request can cost.
pub fn cap(target: &Target, price: Price, request_bytes: u64, max_tokens: u32) -> Credits {
    let beyond_request = match target {
        Target::Model(_) => TEMPLATE_TOKENS,
        Target::Agent(_) => AGENT_CONTEXT_TOKENS,
    };
    let most = Usage::counted(request_bytes.saturating_add(beyond_request), max_tokens.into());
    price.cost(most).min(Credits::MAX)
}

/// How many output tokens fit under `cap` once the request is paid for, at four bytes a token.
/// Zero means that the input alone uses it up.
pub fn affordable_tokens(price: Price, cap: Credits, request_bytes: u64) -> u32 {
    let input = price.cost(Usage::counted(request_bytes.div_ceil(4), 0));
    let Some(left) = cap.0.checked_sub(input.0) else { return 0 };
    let tokens = (u128::from(left) * 1_000_000).checked_div(price.output.0.into());
    tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(u32::MAX)
}

/// Cuts counts down to what the client can see to be possible: no token is shorter than a byte.
/// An agent's inner steps are hidden, so only the cap bounds those.
pub fn clamp(order: &Order, usage: Usage, result: &str) -> Usage {
    if let Target::Agent(_) = order.target {
        return usage;
    }
    let visible = result.len() as u64 + SILENT_TOKENS;
    let output_tokens = usage
        .output_tokens
        .min(visible.saturating_add(usage.reasoning_tokens))
        .min(order.max_tokens.into());
    Usage {
        input_tokens: usage.input_tokens.min(order.request_bytes.saturating_add(TEMPLATE_TOKENS)),
        output_tokens,
        reasoning_tokens: usage.reasoning_tokens.min(output_tokens),
        estimated: usage.estimated,
    }
}

/// The input tokens that a provider leaves off a receipt, so that `cached` tokens cost only `percent`
/// of the price. The receipt then adds up by the one rule that every release checks.
pub fn waived_for_cache(cached: u64, percent: u8) -> u64 {
    cached.saturating_mul(100_u8.saturating_sub(percent).into()) / 100
}

/// What `usage` costs under `order`.
pub fn amount(order: &Order, usage: Usage) -> Credits {
    order.price.cost(usage).min(order.cap)
}

/// Checks a receipt against its order and the result that came with it.
pub fn check(order: &Order, receipt: &Receipt, result: &str) -> Result<(), BillError> {
    if Hash::of(result) != receipt.result_hash {
        return Err(BillError::WrongResult);
    }
    let bound = clamp(order, receipt.usage, result);
    if bound != receipt.usage {
        return Err(BillError::Inflated { claimed: receipt.usage, bound });
    }
    match amount(order, receipt.usage) {
        due if due == receipt.amount => Ok(()),
        due => Err(BillError::WrongAmount { claimed: receipt.amount, due }),
    }
}

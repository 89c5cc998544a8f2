//! A provider that clamps is always paid; one that does not is caught.

use hansa_protocol::{
    Credits, Hash, Order, Receipt, Usage,
    billing::{self, BillError},
};
use proptest::prelude::*;

use crate::{
    golden::{order, receipt},
    seeded,
};

fn billed(order: &Order, usage: Usage, result: &str) -> Receipt {
    Receipt {
        usage,
        amount: billing::amount(order, usage),
        result_hash: Hash::of(result),
        ..receipt()
    }
}

#[test]
fn only_reported_reasoning_may_exceed_the_visible_text() {
    let (order, mut usage) = (order(), Usage::counted(10, 250));
    let checked = billing::check(&order, &billed(&order, usage, "yes"), "yes");
    assert!(matches!(checked, Err(BillError::Inflated { .. })));
    usage.reasoning_tokens = 248;
    assert_eq!(billing::check(&order, &billed(&order, usage, "yes"), "yes"), Ok(()));
    // A token for each byte is the most that any script needs.
    let by_byte = Usage::counted(10, "你好，世界".len() as u64);
    assert_eq!(billing::clamp(&order, by_byte, "你好，世界"), by_byte);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn clamped_counts_are_always_paid_and_never_above_the_cap(
        counts in any::<[u64; 3]>(), shift in 0..64u32, cap in 0..5000u64, result in ".{0,40}",
    ) {
        let [input, output, reasoning] = counts.map(|count| count >> shift);
        let (order, mut usage) = (Order { cap: Credits(cap), ..order() }, Usage::counted(input, output));
        usage.reasoning_tokens = reasoning;
        let receipt = billed(&order, billing::clamp(&order, usage, &result), &result);
        prop_assert_eq!(billing::check(&order, &receipt, &result), Ok(()));
        prop_assert!(receipt.amount <= order.cap && receipt.usage.output_tokens <= 300);
    }
}

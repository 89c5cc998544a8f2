//! Every member's balance, from the total of each log.

use std::collections::BTreeMap;

use hansa_protocol::{Credits, NodeId};

/// One member's balance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reckoning {
    /// The allowance, plus all received, less all paid, in millionths. Below zero is an overdraft.
    pub balance: i64,
    /// How much of it may be made up: what it received from members who are overdrawn, up to each
    /// one's overdraft. An honest provider can be paid so too, and keeps it.
    pub from_overdrafts: Credits,
}

/// The balance of a member that has received `net` more than it has paid.
pub fn balance(allowance: Credits, net: i128) -> i64 {
    let exact = net + i128::from(allowance.0);
    exact.try_into().unwrap_or(if exact < 0 { i64::MIN } else { i64::MAX })
}

/// The balance of each host that has paid or been paid. `totals` is by payer and payee.
pub fn balances(
    allowance: Credits,
    totals: &BTreeMap<(NodeId, NodeId), Credits>,
) -> BTreeMap<NodeId, Reckoning> {
    let mut net = BTreeMap::<NodeId, i128>::new();
    for ((payer, payee), total) in totals {
        *net.entry(*payer).or_default() -= i128::from(total.0);
        *net.entry(*payee).or_default() += i128::from(total.0);
    }
    let plain =
        |net| Reckoning { balance: balance(allowance, net), from_overdrafts: Credits::ZERO };
    let mut all: BTreeMap<_, _> = net.into_iter().map(|(host, net)| (host, plain(net))).collect();
    for ((payer, payee), total) in totals {
        let overdraft = all.get(payer).map_or(0, |payer| payer.balance.min(0).unsigned_abs());
        if let Some(payee) = all.get_mut(payee) {
            payee.from_overdrafts = payee.from_overdrafts + Credits(overdraft).min(*total);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payee_is_flagged_for_no_more_than_it_got_or_its_payer_lacked() {
        let [debtor, friend, honest] = [1, 2, 3].map(|n| NodeId([n; 32]));
        let totals = [((debtor, friend), Credits(500)), ((debtor, honest), Credits(7))];
        let all = balances(Credits(100), &totals.into());
        let seen =
            [debtor, friend, honest].map(|id| (all[&id].balance, all[&id].from_overdrafts.0));
        assert_eq!(seen, [(-407, 0), (600, 407), (107, 7)]);
    }
}

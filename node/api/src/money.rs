//! What paid models cost their owner, and what is left of the budgets.

use std::{fmt, iter::Sum, ops::Add};

use hansa_protocol::{Credits, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An amount in millionths of the currency that a service bills in. Sums saturate.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Money(pub u64);

impl Money {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// What is left after taking `other`; zero if it is more.
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % 1_000_000);
        write!(f, "${}.{:0<2}", self.0 / 1_000_000, fraction.trim_end_matches('0'))
    }
}

/// One limit in a group's `budget`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BudgetReport {
    /// The group.
    pub group: String,
    /// Its key under `budget`, such as `peersDaily`.
    pub key: String,
    /// Its value.
    pub limit_micro: Money,
    /// What has been spent against it.
    pub spent_micro: Money,
    /// What the calls that are running may add to that.
    pub held_micro: Money,
    /// What remains after both.
    pub left_micro: Money,
    /// When it starts again.
    pub resets_at: Timestamp,
}

/// What a period has cost and earned, and what is left now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageTotals {
    /// What this host's paid models cost.
    pub money_micro: Money,
    /// The part of that which was for peers.
    pub money_for_peers_micro: Money,
    /// What it billed its peers.
    pub earned_micro: Credits,
    /// What they billed it.
    pub spent_micro: Credits,
    /// Its balance, if it is in a federation.
    pub balance_micro: Option<i64>,
    /// Every limit of every group.
    pub budgets: Vec<BudgetReport>,
}

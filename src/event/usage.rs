//! What model calls used, and how that adds up.

use serde::{Deserialize, Serialize};

/// Tokens and their price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the price is unknown.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The sum, in which nothing spent does not make the price unknown.
    pub(crate) fn plus(self, other: Self) -> Self {
        let spent = [self, other].into_iter().filter(|usage| *usage != Self::default());
        spent.reduce(|total, usage| usage.added_to(Some(total))).unwrap_or_default()
    }

    /// Adds this to a running total. One unknown price makes the sum unknown.
    pub(crate) fn added_to(self, total: Option<Self>) -> Self {
        let Some(total) = total else { return self };
        Self {
            input_tokens: total.input_tokens.saturating_add(self.input_tokens),
            cached_tokens: total.cached_tokens.saturating_add(self.cached_tokens),
            output_tokens: total.output_tokens.saturating_add(self.output_tokens),
            cost_usd: total.cost_usd.zip(self.cost_usd).map(|(a, b)| a + b),
        }
    }
}

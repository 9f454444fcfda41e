//! Token and cost accounting.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Model tokens and cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input tokens that were not read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The cost of the calls whose price is known, however they are paid for.
    pub usd: f64,
    /// The part of `usd` that is billed to an API key, which `budget.usd` caps.
    pub billed_usd: f64,
    /// Some calls have no known price, so `usd` is only a lower bound.
    pub unpriced: bool,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.usd += other.usd;
        self.billed_usd += other.billed_usd;
        self.unpriced |= other.unpriced;
    }
}

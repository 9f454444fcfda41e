//! Computes the cost of model calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::Price;
use crate::model::Usage;

/// The price at which a model with no known price counts against `budget.usd`, so that the limit
/// still applies. It is never displayed as a cost.
const FALLBACK_PRICE: Price =
    Price { input: 10.0, output: 50.0, cache_read: Some(1.0), cache_write: None };

/// The token counts of one call. The fields are disjoint.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TokenCounts {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// Written to Anthropic's one-hour cache, at twice the price of input.
    pub cache_write_hour: u64,
    pub output: u64,
}

/// A model's prices, keyed by the input token count above which each applies.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PriceTiers(pub BTreeMap<u64, Price>);

impl PriceTiers {
    pub(crate) fn from_flat_price(price: Price) -> Self {
        Self([(0, price)].into())
    }

    /// Returns the list price of `model`, ignoring a date or context size suffix.
    pub(crate) fn find_list_price(model: &str) -> Option<Self> {
        type PriceTable = HashMap<String, BTreeMap<u64, [f64; 4]>>;
        static PRICE_TABLE: LazyLock<PriceTable> = LazyLock::new(|| {
            yaml_serde::from_str(include_str!("prices.yml")).expect("the table is valid")
        });
        static MODEL_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(-20[0-9]{2}-?[0-9]{2}-?[0-9]{2})?(\[[0-9]m\])?$")
                .expect("the regex is valid")
        });
        let rows = PRICE_TABLE.get(MODEL_SUFFIX.replace(model, "").as_ref())?.iter();
        let to_price = |[input, output, read, write]: [f64; 4]| Price {
            input,
            output,
            cache_read: Some(read),
            cache_write: Some(write),
        };
        Some(Self(rows.map(|(&threshold, &row)| (threshold, to_price(row))).collect()))
    }

    pub(crate) fn compute_cost(&self, tokens: TokenCounts) -> Option<f64> {
        let input = tokens.count_uncached_input().saturating_add(tokens.cache_read);
        self.0.range(..input.max(1)).next_back().map(|(_, price)| tokens.compute_cost_at(price))
    }
}

impl TokenCounts {
    /// Converts counts in which `input` includes `cache_read` and `cache_write`.
    pub(crate) fn from_inclusive_input(
        input: u64,
        cache_read: u64,
        cache_write: u64,
        output: u64,
    ) -> Self {
        let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, cache_read, cache_write, cache_write_hour: 0, output }
    }

    /// Converts the counts to `Usage`. If `is_billed`, they count against `budget.usd`.
    pub(crate) fn to_usage(self, cost: Option<f64>, is_billed: bool) -> Usage {
        Usage {
            input_tokens: self.count_uncached_input(),
            cached_tokens: self.cache_read,
            output_tokens: self.output,
            usd: cost.unwrap_or_default(),
            billed_usd: if is_billed {
                cost.unwrap_or_else(|| self.compute_cost_at(&FALLBACK_PRICE))
            } else {
                0.0
            },
            unpriced: cost.is_none(),
        }
    }

    fn count_uncached_input(self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_write_hour)
    }

    fn compute_cost_at(self, price: &Price) -> f64 {
        let parts = [
            (self.input, price.input),
            (self.cache_read, price.cache_read.unwrap_or(price.input)),
            (self.cache_write, price.cache_write.unwrap_or(price.input)),
            (self.cache_write_hour, price.input * 2.0),
            (self.output, price.output),
        ];
        parts.iter().map(|&(count, rate)| count as f64 * rate).sum::<f64>() / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_list_cost(model: &str, tokens: TokenCounts) -> Option<f64> {
        PriceTiers::find_list_price(model)?.compute_cost(tokens)
    }

    #[test]
    fn each_token_kind_uses_its_own_rate() {
        let tokens = TokenCounts {
            input: 1_000_000,
            cache_read: 10_000_000,
            cache_write: 4_000_000,
            cache_write_hour: 1_000_000,
            output: 2_000_000,
        };
        assert_eq!(
            compute_list_cost("claude-haiku-4-5-20251001", tokens),
            Some(1.0 + 1.0 + 5.0 + 2.0 + 10.0)
        );
    }

    #[test]
    fn input_above_threshold_prices_whole_call_at_next_tier() {
        let input_only = |input_only| TokenCounts { input: input_only, ..TokenCounts::default() };
        assert_eq!(compute_list_cost("gpt-5.5", input_only(272_000)), Some(1.36));
        assert_eq!(compute_list_cost("gpt-5.5", input_only(300_000)), Some(3.0));
    }

    #[test]
    fn unlisted_model_does_not_match_similar_name() {
        assert_eq!(PriceTiers::find_list_price("claude-opus-5-99"), None);
        assert_eq!(
            PriceTiers::find_list_price("claude-opus-5[1m]"),
            PriceTiers::find_list_price("claude-opus-5")
        );
    }

    #[test]
    fn unknown_price_is_flagged_and_counts_against_budget() {
        let usage =
            TokenCounts { output: 1_000_000, ..TokenCounts::default() }.to_usage(None, true);
        assert_eq!((usage.unpriced, usage.usd, usage.billed_usd), (true, 0.0, 50.0));
    }
}

//! What tokens cost at given prices.

use crate::config::{Endpoint, PriceTier, Prices, Provider};
use crate::event::Usage;
use crate::model::Tokens;

/// What Bedrock and Vertex ask for keeping a request in one region, and in a government's.
const REGIONAL: f64 = 1.1;
const GOVERNMENT: f64 = 1.2;

/// Of one request. Above a tier, all of its tokens cost more.
pub(in crate::model) fn cost(prices: Prices, tokens: Tokens) -> f64 {
    let tier = prices.above.filter(|tier| tokens.input > tier.tokens);
    flat_cost(tier.map_or(prices, PriceTier::prices), tokens)
}

/// For what a vendor's CLI reports. That may be the sum of many requests, so no tier applies.
pub(crate) fn cost_of(prices: Prices, usage: Usage, cache_write: u64) -> f64 {
    let tokens = Tokens {
        input: usage.input_tokens,
        cache_read: usage.cached_tokens,
        cache_write,
        output: usage.output_tokens,
    };
    flat_cost(prices, tokens)
}

fn flat_cost(prices: Prices, tokens: Tokens) -> f64 {
    let fresh = tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write);
    let parts = [
        (fresh, prices.input),
        (tokens.cache_read, prices.cache_read.unwrap_or(prices.input)),
        (tokens.cache_write, prices.cache_write.unwrap_or(prices.input)),
        (tokens.output, prices.output),
    ];
    parts.iter().map(|(count, price)| *count as f64 * price).sum::<f64>() / 1e6
}

/// The size of request above which input costs about double, or more.
pub(in crate::model) fn steep_tier(prices: Prices) -> Option<u64> {
    prices.above.filter(|tier| tier.input > prices.input * 1.9).map(|tier| tier.tokens)
}

/// The maker's list price, as a cloud charges it.
pub(super) fn in_region(prices: Prices, endpoint: &Endpoint) -> Prices {
    let model = &endpoint.model;
    let factor = match endpoint.provider {
        Provider::Bedrock if model.contains("us-gov") => GOVERNMENT,
        Provider::Bedrock if !model.contains("global.") => REGIONAL,
        Provider::Vertex if endpoint.route.is_regional() => REGIONAL,
        _ => return prices,
    };
    let scaled = |prices: Prices| Prices {
        input: prices.input * factor,
        output: prices.output * factor,
        cache_read: prices.cache_read.map(|rate| rate * factor),
        cache_write: prices.cache_write.map(|rate| rate * factor),
        above: None,
    };
    let above = prices.above.map(|tier| PriceTier::new(tier.tokens, scaled(tier.prices())));
    Prices { above, ..scaled(prices) }
}

//! What is known of a model: its limits and its list price.

use rig_core::catalog::Catalog;

use super::Tokens;
use crate::config::{Prices, Provider};

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub(super) window: u64,
    pub(super) max_tokens: u64,
    pub(super) prices: Option<Prices>,
    pub(super) retired: bool,
}

const fn unpriced(window: u64, max_tokens: u64) -> Known {
    Known { window, max_tokens, prices: None, retired: false }
}

const fn priced(window: u64, prices: Prices) -> Known {
    Known { prices: Some(prices), ..unpriced(window, 128_000) }
}

/// Models that are newer than rig's catalog. The cache prices are those of each one's
/// predecessor, whose list price is the same.
const NEWER: [(Provider, &str, Known); 3] = [
    (
        Provider::Anthropic,
        "claude-sonnet-5-6",
        priced(
            1_000_000,
            Prices { input: 2.0, output: 10.0, cache_read: Some(0.2), cache_write: Some(2.5) },
        ),
    ),
    (
        Provider::OpenAi,
        "gpt-6.2-sol",
        priced(
            1_050_000,
            Prices { input: 2.0, output: 10.0, cache_read: Some(0.1), cache_write: Some(2.5) },
        ),
    ),
    (Provider::Google, "gemini-4-hydrogen", unpriced(1_048_576, 65_536)),
];

/// Every request needs rig's catalog, whose parsing takes as long as all the rest of a start.
pub(crate) fn warm_up() {
    let _ = std::thread::Builder::new().spawn(Catalog::builtin);
}

pub(super) fn look_up(provider: Provider, model: &str) -> Known {
    if let Some((.., known)) = NEWER.iter().find(|(of, name, _)| (*of, *name) == (provider, model))
    {
        return *known;
    }
    let (vendor, guess) = match provider {
        Provider::Anthropic => ("anthropic", unpriced(200_000, 32_000)),
        Provider::OpenAi => ("openai", unpriced(200_000, 32_000)),
        Provider::Google => ("gcp.gemini", unpriced(200_000, 32_000)),
        Provider::OpenRouter => ("openrouter", unpriced(128_000, 8192)),
        // Ollama sets aside memory for the whole window that it is asked for.
        Provider::Ollama => return unpriced(32_768, 8192),
        Provider::OpenAiCompatible | Provider::Script => return unpriced(128_000, 8192),
    };
    let Some(spec) = Catalog::builtin().resolve(&format!("{vendor}:{model}")) else { return guess };
    Known {
        window: spec.context_window.filter(|tokens| *tokens > 0).map_or(guess.window, u64::from),
        max_tokens: spec
            .max_output_tokens
            .filter(|tokens| *tokens > 0)
            .map_or(guess.max_tokens, u64::from),
        prices: spec.pricing.map(|p| Prices {
            input: p.input,
            output: p.output,
            cache_read: p.cache_read,
            cache_write: p.cache_write,
        }),
        retired: spec.deprecated,
    }
}

pub(super) fn cost(prices: Prices, tokens: Tokens) -> f64 {
    let fresh = tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write);
    let parts = [
        (fresh, prices.input),
        (tokens.cache_read, prices.cache_read.unwrap_or(prices.input)),
        (tokens.cache_write, prices.cache_write.unwrap_or(prices.input)),
        (tokens.output, prices.output),
    ];
    parts.iter().map(|(count, price)| *count as f64 * price).sum::<f64>() / 1e6
}

/// For a model that a vendor's CLI names, perhaps as `provider/model`.
pub(crate) fn list_prices(model: &str) -> Option<Prices> {
    let model = model.rsplit('/').next()?;
    look_up(crate::config::provider_named_by(model)?, model).prices
}

pub(crate) fn cost_of(prices: Prices, usage: crate::event::Usage, cache_write: u64) -> f64 {
    cost(
        prices,
        Tokens {
            input: usage.input_tokens,
            cache_read: usage.cached_tokens,
            cache_write,
            output: usage.output_tokens,
        },
    )
}

//! A run's limits, held against what it has spent. Pure, and the same for every runner.

use std::time::Duration;

use super::ledger::Ledger;
use crate::config::{
    DEFAULT_MAX_ITERATIONS, DEFAULT_MAX_REPAIRS, DEFAULT_TIMEOUT_SECONDS, Settings,
};
use crate::event::{Failure, FailureKind, Usage};
use crate::journal::Purpose;
use crate::runners::Message;
use crate::text::counted;

/// A limit is near when no more than this share of it is left.
const NEAR: f64 = 0.2;
const NEAR_ITERATIONS: u64 = 10;
/// The clock cannot count much further.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24 * 3650);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) iterations: u64,
    pub(crate) tokens: Option<u64>,
    pub(crate) usd: Option<f64>,
    pub(crate) timeout: Duration,
    pub(crate) repairs: u32,
    /// By earlier runs under the same budget.
    pub(crate) spent_before: Usage,
}

impl Limits {
    pub(crate) fn of(settings: &Settings) -> Self {
        Self {
            iterations: settings.iteration_limit().unwrap_or(DEFAULT_MAX_ITERATIONS),
            tokens: settings.budget.tokens,
            usd: settings.budget.usd,
            timeout: Duration::from_secs(
                settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            )
            .min(LONGEST_TIMEOUT),
            spent_before: Usage::default(),
            repairs: settings.verify.max_repairs.unwrap_or(DEFAULT_MAX_REPAIRS),
        }
    }

    fn spent(&self, ledger: &Ledger) -> Usage {
        let (own, before) = (ledger.spent(), self.spent_before);
        let cost_usd = own.cost_usd.into_iter().chain(before.cost_usd).reduce(|a, b| a + b);
        Usage { cost_usd, ..own.added_to(Some(before)) }
    }

    pub(crate) fn iterations_left(&self, ledger: &Ledger) -> u64 {
        self.iterations.saturating_sub(ledger.iterations - ledger.forgiven)
    }

    /// Why no further model call may be made.
    pub(crate) fn exhausted(&self, ledger: &Ledger) -> Option<Failure> {
        let usage = self.spent(ledger);
        let (tokens, usd) = (usage.total_tokens(), usage.cost_usd.unwrap_or(0.0));
        let (kind, what, flag) = if let Some(limit) = self.tokens.filter(|limit| tokens >= *limit) {
            (
                FailureKind::Budget,
                format!("{tokens} tokens are used, of a budget of {limit}"),
                "--max-total-tokens",
            )
        } else if let Some(limit) = self.usd.filter(|limit| usd >= *limit) {
            (
                FailureKind::Budget,
                format!("${usd:.4} is spent, of a budget of ${limit}"),
                "--max-cost",
            )
        } else if self.iterations_left(ledger) == 0 {
            (
                FailureKind::MaxIterations,
                format!("the limit of {} is reached", counted(self.iterations, "iteration")),
                "--max-iterations",
            )
        } else {
            return None;
        };
        Some(Failure::new(kind, format!("{what}; to go on, resume with a higher {flag}")))
    }

    /// What to tell the model, if a limit is near.
    pub(crate) fn notice(&self, ledger: &Ledger, time_left: Duration) -> Option<Message> {
        let replies = self.iterations_left(ledger);
        if replies == 1 {
            let text = "The run allows you only one more reply. Make it your final answer, and say what is left undone.".to_owned();
            return Some(Message { purpose: Purpose::LastIteration, text });
        }
        let usage = self.spent(ledger);
        let near = |left: f64, limit: f64| (left <= limit * NEAR).then_some(left);
        let left = [
            near(replies as f64, self.iterations as f64)
                .filter(|_| replies <= NEAR_ITERATIONS)
                .map(|left| format!("{left} replies")),
            self.tokens
                .and_then(|limit| near(limit as f64 - usage.total_tokens() as f64, limit as f64))
                .map(|left| format!("{left} tokens")),
            self.usd
                .and_then(|limit| near(limit - usage.cost_usd?, limit))
                .map(|left| format!("${left:.2}")),
            near(time_left.as_secs() as f64, self.timeout.as_secs_f64())
                .map(|left| format!("{left} seconds")),
        ];
        let left: Vec<_> = left.into_iter().flatten().collect();
        let text = format!(
            "The run is near its limit: {} left. Finish what matters most, then give your final answer.",
            left.join(" and ")
        );
        (!left.is_empty()).then_some(Message { purpose: Purpose::NearLimit, text })
    }
}

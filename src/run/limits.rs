//! A run's limits, held against what is used. Pure, and the same for every runner.

use std::time::Duration;

use crate::advice::{Control, Hint};
use crate::config::{
    DEFAULT_MAX_ITERATIONS, DEFAULT_MAX_REPAIRS, DEFAULT_TIMEOUT_SECONDS, Settings,
};
use crate::event::{Failure, FailureKind};
use crate::journal::Purpose;
use crate::process::ResourceLimits;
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
    /// A watchdog holds the run to these.
    pub(crate) resources: ResourceLimits,
}

/// What counts against the limits.
#[derive(Clone, Copy, Default)]
pub(super) struct Used {
    /// By this run, since its task or its last follow-up.
    pub(super) iterations: u64,
    /// By all runs under the same budget.
    pub(super) tokens: u64,
    pub(super) usd: f64,
}

impl Limits {
    pub(crate) fn of(settings: &Settings) -> Self {
        let seconds = settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Self {
            iterations: settings.iteration_limit().unwrap_or(DEFAULT_MAX_ITERATIONS),
            tokens: settings.budget.tokens,
            usd: settings.budget.usd,
            timeout: Duration::from_secs(seconds).min(LONGEST_TIMEOUT),
            repairs: settings.verify.max_repairs.unwrap_or(DEFAULT_MAX_REPAIRS),
            resources: ResourceLimits {
                memory_mib: settings.limits.memory_mib,
                processes: settings.limits.processes,
                disk_mib: settings.limits.disk_mib,
            },
        }
    }

    pub(super) fn iterations_left(&self, used: Used) -> u64 {
        self.iterations.saturating_sub(used.iterations)
    }

    /// Why no further model call may be made.
    pub(super) fn exhausted(&self, used: Used) -> Option<Failure> {
        if let Some(limit) = self.tokens
            && used.tokens >= limit
        {
            let what = format!("{} tokens are used, of a budget of {limit}", used.tokens);
            let hint = Hint(|front| front.go_on_with_higher(Control::MaxTotalTokens));
            return Some(Failure::new(FailureKind::Budget, what).with_hint(hint));
        }
        if let Some(limit) = self.usd
            && used.usd >= limit
        {
            let what = format!("${:.4} is spent, of a budget of ${limit}", used.usd);
            let hint = Hint(|front| front.go_on_with_higher(Control::MaxCost));
            return Some(Failure::new(FailureKind::Budget, what).with_hint(hint));
        }
        if self.iterations_left(used) == 0 {
            let what = format!("the limit of {} is reached", counted(self.iterations, "iteration"));
            let hint = Hint(|front| front.go_on_with_higher(Control::MaxIterations));
            return Some(Failure::new(FailureKind::MaxIterations, what).with_hint(hint));
        }
        None
    }

    /// What to tell the model, if a limit is near.
    pub(super) fn notice(&self, used: Used, time_left: Duration) -> Option<Message> {
        let replies = self.iterations_left(used);
        if replies == 1 {
            let text = "The run allows you only one more reply. Make it your final answer, and \
                        say what is left undone.";
            return Some(Message { purpose: Purpose::LastIteration, text: text.to_owned() });
        }

        let is_near = |left: f64, limit: f64| left <= limit * NEAR;
        let mut left = Vec::new();
        if replies <= NEAR_ITERATIONS && is_near(replies as f64, self.iterations as f64) {
            left.push(format!("{replies} replies"));
        }
        if let Some(limit) = self.tokens {
            let tokens = limit.saturating_sub(used.tokens);
            if is_near(tokens as f64, limit as f64) {
                left.push(format!("{tokens} tokens"));
            }
        }
        if let Some(limit) = self.usd
            && is_near(limit - used.usd, limit)
        {
            left.push(format!("${:.2}", limit - used.usd));
        }
        let seconds = time_left.as_secs();
        if is_near(seconds as f64, self.timeout.as_secs_f64()) {
            left.push(format!("{seconds} seconds"));
        }
        if left.is_empty() {
            return None;
        }
        let text = format!(
            "The run is near its limit: {} left. Finish what matters most, then give your final answer.",
            left.join(" and ")
        );
        Some(Message { purpose: Purpose::NearLimit, text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        iterations: 100,
        tokens: Some(1000),
        usd: Some(10.0),
        timeout: Duration::from_secs(100),
        repairs: 2,
        resources: ResourceLimits { memory_mib: None, processes: None, disk_mib: None },
    };

    #[test]
    fn a_limit_is_exhausted_when_it_is_reached() {
        for (iterations, tokens, usd, expected) in [
            (99, 999, 9.99, None),
            (100, 0, 0.0, Some((FailureKind::MaxIterations, "the limit of 100 iterations"))),
            (0, 1000, 0.0, Some((FailureKind::Budget, "1000 tokens are used"))),
            (0, 0, 10.0, Some((FailureKind::Budget, "$10.0000 is spent"))),
            (100, 2000, 20.0, Some((FailureKind::Budget, "2000 tokens are used"))),
        ] {
            match (LIMITS.exhausted(Used { iterations, tokens, usd }), expected) {
                (None, None) => {}
                (Some(failure), Some((kind, start))) => {
                    assert_eq!(failure.kind, kind);
                    assert!(failure.message.starts_with(start), "{failure}");
                }
                (found, _) => panic!("expected {expected:?}, found {found:?}"),
            }
        }
    }

    #[test]
    fn the_model_hears_of_each_limit_with_a_fifth_left() {
        for (iterations, tokens, usd, seconds_left, expected) in [
            (89, 799, 7.9, 21, None),
            (90, 0, 0.0, 100, Some("10 replies")),
            (0, 800, 0.0, 100, Some("200 tokens")),
            (0, 0, 8.5, 100, Some("$1.50")),
            (0, 900, 0.0, 20, Some("100 tokens and 20 seconds")),
        ] {
            let notice =
                LIMITS.notice(Used { iterations, tokens, usd }, Duration::from_secs(seconds_left));
            let expected = expected.map(|left| Message {
                purpose: Purpose::NearLimit,
                text: format!(
                    "The run is near its limit: {left} left. Finish what matters most, then give \
                     your final answer."
                ),
            });
            assert_eq!(notice, expected);
        }
        let last = LIMITS.notice(Used { iterations: 99, ..Used::default() }, Duration::ZERO);
        assert_eq!(last.map(|notice| notice.purpose), Some(Purpose::LastIteration));
    }
}

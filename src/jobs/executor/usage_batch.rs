//! What a job spends after its log has been cut.
//!
//! If an attempt is lost, the server adds up its `usage` events to know what is left of the budget.
//! So these go on past the cut. To bound their number, small ones are held back and summed.

use crate::event::Usage;

/// What is held back is at most one part in so many of what has been reported. The number of
/// reports then grows only with the logarithm of the spending.
const PRECISION: u16 = 1000;

#[derive(Default)]
pub(super) struct UsageBatch {
    held: Usage,
    reported_tokens: u64,
    reported_usd: f64,
}

impl UsageBatch {
    /// Returns what to report now, if anything.
    pub(super) fn add(&mut self, usage: Usage) -> Option<Usage> {
        self.held = self.held.plus(usage);
        let tokens = self.held.total_tokens();
        let usd = self.held.cost_usd.unwrap_or(0.0);
        if tokens <= self.reported_tokens / u64::from(PRECISION)
            && usd <= self.reported_usd / f64::from(PRECISION)
        {
            return None;
        }
        self.reported_tokens = self.reported_tokens.saturating_add(tokens);
        self.reported_usd += usd;
        Some(std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(input_tokens: u64, usd: f64) -> Usage {
        Usage { input_tokens, cost_usd: Some(usd), ..Usage::default() }
    }

    #[test]
    fn small_amounts_wait_until_they_matter() {
        let mut batch = UsageBatch::default();
        for (added, reported) in [
            (usage(0, 0.0), None),
            (usage(100_000, 1.0), Some(usage(100_000, 1.0))),
            (usage(60, 0.0), None),
            (usage(60, 0.0), Some(usage(120, 0.0))),
            (usage(0, 0.5), Some(usage(0, 0.5))),
        ] {
            assert_eq!(batch.add(added), reported);
        }
    }

    #[test]
    fn a_million_events_become_a_few_thousand() {
        let mut batch = UsageBatch::default();
        let reports: Vec<_> = (0..1_000_000).filter_map(|_| batch.add(usage(1, 0.0))).collect();
        assert!(reports.len() < 10_000);
        assert!(reports.iter().map(Usage::total_tokens).sum::<u64>() >= 999_000);
    }
}

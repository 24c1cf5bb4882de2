//! What a run has spent and touched, over all its resumes: a fold over its records.

use std::collections::BTreeSet;

use crate::event::Usage;
use crate::journal::{Purpose, Record};

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) iterations: u64,
    /// Iterations before the last follow-up, which no longer count against the limit.
    pub(crate) forgiven: u64,
    /// `None` before the first model call.
    pub(crate) usage: Option<Usage>,
    wasted: Option<Usage>,
    pub(crate) has_task: bool,
    /// Absolute paths that file tools wrote.
    pub(crate) written: BTreeSet<String>,
}

impl Ledger {
    /// What counts against the budget.
    pub(crate) fn spent(&self) -> Usage {
        self.wasted.map(|wasted| wasted.added_to(self.usage)).or(self.usage).unwrap_or_default()
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.iterations += record.iterations();
        match record {
            Record::Message { purpose: Purpose::Task, .. } => self.has_task = true,
            Record::Message { purpose: Purpose::FollowUp, .. } => self.forgiven = self.iterations,
            Record::Reply { usage, .. } => {
                self.usage = Some(usage.added_to(self.usage));
            }
            Record::Compacted { usage: Some(usage), .. } => {
                self.usage = Some(usage.added_to(self.usage))
            }
            Record::Spent { usage: Some(usage), cost_so_far, .. } => {
                let total = usage.added_to(self.usage);
                self.usage = Some(Usage { cost_usd: cost_so_far.or(total.cost_usd), ..total });
            }
            Record::Wasted { usage } => self.wasted = Some(usage.added_to(self.wasted)),
            Record::CallFinished { file: Some(file), .. } if file.written => {
                self.written.insert(file.path.clone());
            }
            _ => {}
        }
    }
}

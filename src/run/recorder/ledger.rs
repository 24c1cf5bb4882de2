//! What a run has spent and touched, over all its resumes: a fold over its records.

use std::collections::BTreeSet;

use crate::config::HookEvent;
use crate::conversation::ToolSpec;
use crate::event::{HookVerdict, Usage};
use crate::journal::{Purpose, Record};
use crate::run::Spent;

#[derive(Default)]
pub(crate) struct Ledger {
    iterations: u64,
    /// These no longer count against the limit.
    iterations_before_follow_up: u64,
    /// `None` before the first model call.
    usage: Option<Usage>,
    wasted: Option<Usage>,
    pub(crate) has_task: bool,
    /// A hook refused a prompt.
    pub(crate) has_refused_prompt: bool,
    /// Absolute paths that file tools wrote.
    pub(crate) written: BTreeSet<String>,
    /// The tools in the requests of reckon's own loop.
    pub(crate) offered_tools: Vec<ToolSpec>,
}

impl Ledger {
    pub(crate) fn spent(&self) -> Spent {
        Spent {
            usage: self.usage.unwrap_or_default(),
            wasted: self.wasted.unwrap_or_default(),
            iterations: self.iterations,
        }
    }

    /// The iterations since the task or the last follow-up.
    pub(crate) fn iterations_against_limit(&self) -> u64 {
        self.iterations - self.iterations_before_follow_up
    }

    pub(crate) fn has_unknown_cost(&self) -> bool {
        self.usage.is_some_and(|usage| usage.cost_usd.is_none())
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.iterations += record.iterations();
        match record {
            Record::Context(context) => self.offered_tools.clone_from(&context.tools),
            Record::Message { purpose: Purpose::Task, .. } => self.has_task = true,
            Record::Hook(run) if run.event == HookEvent::UserPromptSubmit.as_str() => {
                self.has_refused_prompt |= run.verdict == HookVerdict::Blocked;
            }
            Record::Message { purpose: Purpose::FollowUp, .. } => {
                self.iterations_before_follow_up = self.iterations;
            }
            _ => {}
        }
        match record.inner() {
            Record::Reply { usage, .. } | Record::Compacted { usage: Some(usage), .. } => {
                self.usage = Some(usage.added_to(self.usage));
            }
            Record::Spent { usage: Some(usage), cost_so_far, .. } => {
                let total = usage.added_to(self.usage);
                self.usage = Some(Usage { cost_usd: cost_so_far.or(total.cost_usd), ..total });
            }
            Record::TryFinished(outcome) => {
                self.usage = Some(outcome.usage.plus(self.usage.unwrap_or_default()));
            }
            Record::Wasted { usage } => self.wasted = Some(usage.added_to(self.wasted)),
            Record::CallFinished { .. } => {
                let written = record.files().filter(|file| file.written);
                self.written.extend(written.map(|file| file.path.clone()));
            }
            _ => {}
        }
    }
}

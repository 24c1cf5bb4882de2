//! What a run has spent and touched, over all its resumes: a fold over its records.

use std::collections::BTreeSet;

use crate::config::HookEvent;
use crate::conversation::ToolSpec;
use crate::event::{HookVerdict, Outcome, Usage};
use crate::evidence::Evidence;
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
    /// Those of them since the last turn of a conversation ended.
    pub(crate) written_in_turn: BTreeSet<String>,
    /// How many of the messages that steer the run have been dealt with.
    pub(crate) steering_heard: usize,
    /// For the agent, with the user's next message.
    notes: Vec<String>,
    failed_checks: Option<String>,
    /// What a conversation ends with: the last answer, and the last verdict on its changes.
    pub(crate) standing: Option<Outcome>,
    /// A turn has made calls, and has not ended.
    is_at_work: bool,
    /// The tools in the requests of reckon's own loop.
    pub(crate) offered_tools: Vec<ToolSpec>,
}

/// For a verdict on files that have changed since. What spoke against them stays.
pub(crate) fn outdate(outcome: &mut Outcome) {
    outcome.verified = false;
    outcome.evidence.iter_mut().for_each(Evidence::mark_outdated);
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

    /// What follows the user's next message.
    pub(crate) fn notes(&self) -> String {
        let all = self.notes.iter().chain(&self.failed_checks);
        all.map(|note| format!("\n\n<note>\n{note}\n</note>")).collect()
    }

    fn forget_notes(&mut self) {
        self.notes.clear();
        self.failed_checks = None;
    }

    /// A turn that only talks changes no verdict on the work before it.
    fn note_turn(&mut self, turn: &Outcome) {
        self.is_at_work = false;
        self.written_in_turn.clear();
        if turn.verified {
            self.failed_checks = None;
        }
        let only_talks =
            turn.files_changed.is_empty() && !turn.files_changed_partial && turn.checks.is_empty();
        match &mut self.standing {
            Some(standing) if only_talks && !standing.checks.is_empty() => {
                standing.output.clone_from(&turn.output);
            }
            standing => *standing = Some(turn.clone()),
        }
    }

    /// If a kill has cut a turn, nothing is known of what that left.
    pub(crate) fn note_resume(&mut self) {
        if self.is_at_work {
            self.standing = None;
        }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.iterations += record.iterations();
        match record {
            Record::Context(context) => self.offered_tools.clone_from(&context.tools),
            Record::Message { purpose: Purpose::Task, .. } => {
                self.has_task = true;
                self.forget_notes();
            }
            Record::Hook(run) if run.event == HookEvent::UserPromptSubmit.as_str() => {
                self.has_refused_prompt |= run.verdict == HookVerdict::Blocked;
            }
            Record::Message { purpose: Purpose::FollowUp, .. } => {
                self.iterations_before_follow_up = self.iterations;
                self.forget_notes();
            }
            Record::Message { purpose: Purpose::Steer, .. } | Record::SteeringTaken => {
                self.steering_heard += 1;
            }
            Record::ChecksFailed { text } => {
                // Only the latest failure of the checks matters.
                self.failed_checks = Some(text.clone());
            }
            Record::Undone { text } => {
                self.notes.push(text.clone());
                self.failed_checks = None;
                self.standing.iter_mut().for_each(outdate);
            }
            Record::Note { text } => self.notes.push(text.clone()),
            Record::CallStarted { .. } => self.is_at_work = true,
            Record::TurnFinished(outcome) => self.note_turn(outcome),
            Record::Finished(outcome) => {
                self.is_at_work = false;
                self.standing = Some(outcome.clone());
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
                for file in record.files().filter(|file| file.written) {
                    self.written.insert(file.path.clone());
                    self.written_in_turn.insert(file.path.clone());
                }
            }
            _ => {}
        }
    }
}

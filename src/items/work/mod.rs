//! An item at work: the state that its phases share, and how that is kept over any stop.
//! Knows what no single phase does.

mod branch;
mod checks;
mod leftovers;
mod runs;

pub(super) use branch::BranchRange;

use self::leftovers::Files;
use super::checkpoint::Checkpoint;
use super::{Assignment, CHECKOUT_FOLDER, Item, Phase};
use crate::event::{Failure, FailureKind, Status};
use crate::run::Spent;
use crate::workflow::{Checkout, FileError, RunGroup, TaskEventKind};

pub(super) struct Work<'a> {
    pub(super) group: &'a mut RunGroup,
    pub(super) item: &'a mut Item,
    pub(super) assignment: &'a Assignment<'a>,
    pub(super) checkout: Checkout<'a>,
    pub(super) checkpoint: Checkpoint,
    pub(super) branch: String,
}

impl<'a> Work<'a> {
    pub(super) async fn begin(
        group: &'a mut RunGroup,
        item: &'a mut Item,
        assignment: &'a Assignment<'a>,
    ) -> Result<Self, Failure> {
        let branch = group.task_outcome.branch.clone();
        let title = item.record.title.clone();
        group.reporter.tell(TaskEventKind::ItemStarted { title, branch: branch.clone() }).await;
        let checkpoint = Checkpoint::load(&assignment.private)?;
        if let Some(active) = &checkpoint.active
            && !active.has_ended
        {
            // The run was killed, and its agent could write the item's record.
            item.record.phase = active.phase;
        }
        group.task_outcome.mock |= item.record.mock;
        group.task_outcome.agents.clone_from(&checkpoint.agents);
        let checkout =
            Checkout::at(assignment.private.join(CHECKOUT_FOLDER), assignment.repository);
        let work = Self { group, item, assignment, checkout, checkpoint, branch };
        work.restore_budget();
        Ok(work)
    }

    /// Brings in what the item spent in earlier processes.
    fn restore_budget(&self) {
        let budget = self.group.budget();
        let record = &self.item.record;
        let recorded = Spent {
            usage: record.usage,
            wasted: self.checkpoint.wasted,
            iterations: record.iterations,
        };
        let Some(active) = &self.checkpoint.active else { return budget.carry(recorded) };
        // The active run may be resumed, so it is counted under its own id, from its journal.
        match self.resumable(active) {
            Some(run) => {
                budget.carry(active.spent_before());
                budget.report(&active.id, run.spent());
            }
            None if active.has_ended => budget.carry(recorded),
            None => budget.carry(active.spent_before()),
        }
    }

    /// Fills in the outcome and saves the item, however its phases ended.
    pub(super) async fn end(mut self, ending: Result<Status, Failure>) -> Result<Status, Failure> {
        let described = self.describe_branch(ending.is_ok()).await;
        let phase = self.item.record.phase;
        self.group.task_outcome.next_phase = (phase != Phase::Done).then(|| phase.to_string());
        self.group.task_outcome.pr_url.clone_from(&self.item.record.pr_url);
        let left = if ending.is_ok() { self.leave_checkout().await } else { Ok(()) };
        let saved = self.save();
        let status = ending?;
        described?;
        left?;
        saved?;
        Ok(status)
    }

    /// Removes the checkout if no phase is left that needs it.
    async fn leave_checkout(&mut self) -> Result<(), Failure> {
        if self.item.record.phase < Phase::Pr {
            return self.keep_leftovers(Files::Stay).await;
        }
        self.keep_leftovers(Files::AreReplaced).await?;
        self.checkout.remove();
        self.checkpoint.forget_checkout();
        Ok(())
    }

    /// The checkpoint goes first: a stop in between repeats a phase, and never skips one.
    pub(super) fn save(&mut self) -> Result<(), Failure> {
        let spent = self.group.budget().total();
        self.item.record.usage = spent.usage;
        self.item.record.iterations = spent.iterations;
        self.item.record.mock = self.group.task_outcome.mock;
        self.checkpoint.wasted = spent.wasted;
        self.checkpoint.agents.clone_from(&self.group.task_outcome.agents);
        self.checkpoint.save(&self.assignment.private).map_err(not_stored)?;
        self.item.save().map_err(not_stored)
    }

    /// Ends the phase or story that was going on, and makes `phase` the next.
    pub(super) fn enter(&mut self, phase: Phase) -> Result<(), Failure> {
        self.item.record.phase = phase;
        self.checkpoint.active = None;
        self.save()
    }

    pub(super) async fn announce(&self, story: Option<&str>, message: String) {
        let phase = self.item.record.phase.to_string();
        let story = story.map(str::to_owned);
        self.group.reporter.tell(TaskEventKind::PhaseStarted { phase, story, message }).await;
    }
}

fn not_stored(error: FileError) -> Failure {
    Failure::new(FailureKind::Io, format!("cannot keep the item's state: {error}"))
}

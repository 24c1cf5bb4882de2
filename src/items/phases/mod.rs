//! The order of an item's phases. Each one has a file, which says what it asks of its agent and
//! when it has ended.

pub(super) mod idea;
mod implement;
mod mock;
mod plan;
mod pr;
mod research;
mod review;

use super::work::Work;
use super::{Phase, Prd};
use crate::event::{Failure, Status};

pub(super) async fn go_through(work: &mut Work<'_>) -> Result<Status, Failure> {
    work.item.record.phase = Standing::of(work).await?.next_phase();
    let mut reviews = 0;
    loop {
        let phase = work.item.record.phase;
        if phase < Phase::Done && work.assignment.until.is_some_and(|until| phase > until) {
            return Ok(Status::Completed);
        }
        match phase {
            Phase::Research => research::run(work).await?,
            Phase::Plan => plan::run(work).await?,
            Phase::Implement => implement::run(work).await?,
            Phase::Review => review::run(work, &mut reviews).await?,
            Phase::Pr | Phase::Done => {
                if let Some(status) = pr::run(work).await? {
                    return Ok(status);
                }
            }
        }
    }
}

/// How an item is found. A person may have changed its stories or its branch since it last ran.
#[derive(Clone, Copy, Debug, Default)]
struct Standing {
    recorded: Phase,
    has_open_story: bool,
    /// The branch is no longer at the commit that was verified.
    branch_has_moved: bool,
    /// A level of evidence is required, and the branch is not known to reach it.
    lacks_evidence: bool,
    /// One is wanted, and none has been opened.
    lacks_pull_request: bool,
}

impl Standing {
    async fn of(work: &Work<'_>) -> Result<Self, Failure> {
        let record = &work.item.record;
        let has_open_story = record.phase >= Phase::Review
            && Prd::if_any(work.item)?.is_some_and(|prd| prd.next_story().is_some());
        work.ensure_branch_can_start().await?;
        let tip = work.assignment.repository.tip_of(&work.branch).await?;
        let verified = work.checkpoint.verified.as_ref();
        let rules = work.request(Phase::Implement)?.settings().verify.clone();
        let is_unsettled = |tip| !verified.is_some_and(|verified| verified.settles(tip, &rules));
        Ok(Self {
            lacks_evidence: rules.require.is_some() && tip.as_ref().is_some_and(is_unsettled),
            recorded: record.phase,
            has_open_story,
            branch_has_moved: verified
                .zip(tip.as_ref())
                .is_some_and(|(was, tip)| was.commit != *tip),
            lacks_pull_request: work.assignment.wants_pull_request && record.pr_url.is_none(),
        })
    }

    fn next_phase(self) -> Phase {
        match self.recorded {
            Phase::Review | Phase::Pr | Phase::Done if self.has_open_story => Phase::Implement,
            Phase::Pr | Phase::Done if self.branch_has_moved || self.lacks_evidence => {
                Phase::Review
            }
            Phase::Done if self.lacks_pull_request => Phase::Pr,
            phase => phase,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_goes_back_as_far_as_a_change_needs() {
        let at = |recorded| Standing { recorded, ..Standing::default() };
        let moved = |recorded| Standing { branch_has_moved: true, ..at(recorded) };
        for (standing, wanted) in [
            (at(Phase::Plan), Phase::Plan),
            (at(Phase::Done), Phase::Done),
            (Standing { has_open_story: true, ..at(Phase::Plan) }, Phase::Plan),
            (Standing { has_open_story: true, ..moved(Phase::Done) }, Phase::Implement),
            (moved(Phase::Implement), Phase::Implement),
            (moved(Phase::Pr), Phase::Review),
            (Standing { lacks_evidence: true, ..at(Phase::Done) }, Phase::Review),
            (Standing { lacks_pull_request: true, ..moved(Phase::Done) }, Phase::Review),
            (Standing { lacks_pull_request: true, ..at(Phase::Done) }, Phase::Pr),
            (Standing { lacks_pull_request: true, ..at(Phase::Review) }, Phase::Review),
        ] {
            assert_eq!(standing.next_phase(), wanted, "{standing:?}");
        }
    }
}

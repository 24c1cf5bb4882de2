//! The `pr` phase: an agent writes the summary for a pull request. `jobs` then opens it.

use super::mock;
use super::review::prepare_reading;
use crate::config::Kind;
use crate::event::{Failure, FailureKind, Status};
use crate::items::Phase;
use crate::items::prompt::PromptTemplate;
use crate::items::work::Work;

fn template() -> PromptTemplate {
    let built_in = include_str!("../prompts/pr.md");
    PromptTemplate { phase: Phase::Pr.as_str(), built_in, contract }
}

fn contract(_folder: &str, _agent: Kind) -> String {
    "Your final answer is the summary, and nothing else.".to_owned()
}

/// Ends an item that has been approved. `None` if a check fails, and there is more to do after all.
pub(super) async fn run(work: &mut Work<'_>) -> Result<Option<Status>, Failure> {
    let repository = work.assignment.repository;
    let tip = repository.tip_of(&work.branch).await?;
    let (Some(base), Some(tip)) = (&work.item.record.base, tip) else {
        // The branch of an item that is done may have been merged and deleted.
        if work.item.record.phase == Phase::Done {
            return Ok(Some(Status::Completed));
        }
        let message = format!("there is no branch {} to open a pull request from", work.branch);
        return Err(Failure::new(FailureKind::Git, message));
    };
    if let Some(base) = repository.commit_named(&base.commit).await?
        && repository.have_same_files(&base, &tip).await?
    {
        work.item.record.phase = Phase::Done;
        return Ok(Some(Status::NoChanges));
    }
    if work.item.record.phase == Phase::Pr && work.assignment.wants_pull_request {
        work.announce(None, "pull request".to_owned()).await;
        let Some(reading) = prepare_reading(work, Phase::Pr, &template()).await? else {
            return Ok(None);
        };
        if mock::stands_in(work.group, &reading.request) {
            work.group.task_outcome.outcome.output = mock::summary();
        } else {
            work.run(reading.request, reading.prompt).await?;
        }
    }
    Ok(Some(Status::Completed))
}

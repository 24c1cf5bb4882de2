//! The `review` phase: an agent reads the branch, and approves it or sends the item back.

use super::mock;
use crate::advice::Control;
use crate::config::{DEFAULT_MAX_REVIEWS, Kind};
use crate::event::{Failure, FailureKind};
use crate::items::checkpoint::Verified;
use crate::items::prompt::{PromptSection, PromptTemplate, hand_in};
use crate::items::work::{BranchRange, Work};
use crate::items::{Phase, Prd, Review, Story, tools};
use crate::run::RunRequest;
use crate::sandbox::Writes;
use crate::text::{self, counted};
use crate::workflow::TaskEventKind;

/// A kind of story that reckon adds itself, to send an item back to `implement`.
struct Rework {
    /// Its id is this and a number.
    letter: char,
    title: &'static str,
    description: &'static str,
}

const FAILED_CHECKS: Rework = Rework {
    letter: 'V',
    title: "Make the checks pass",
    description: "These fail on the work so far:",
};
const WEAK_EVIDENCE: Rework = Rework {
    letter: 'V',
    title: "Make the checks show that the work is right",
    description: "The checks do not accept the work so far. Mend what this says against it:",
};
const REJECTION: Rework = Rework {
    letter: 'R',
    title: "Address the review",
    description: "A reviewer rejected the work so far. Mend each of these:",
};

fn template() -> PromptTemplate {
    let built_in = include_str!("../prompts/review.md");
    PromptTemplate { phase: Phase::Review.as_str(), built_in, contract }
}

fn contract(_folder: &str, agent: Kind) -> String {
    let example = r#"{"approved": false, "reasons": ["..."]}"#;
    format!("To finish, {}.", hand_in(agent, "submit_review", example))
}

/// `rounds` counts the reviews since reckon was started.
pub(super) async fn run(work: &mut Work<'_>, rounds: &mut u32) -> Result<(), Failure> {
    work.announce(None, "review".to_owned()).await;
    let Some(reading) = prepare_reading(work, Phase::Review, &template()).await? else {
        return Ok(());
    };
    *rounds += 1;
    let limit = reading.request.settings().max_reviews.unwrap_or(DEFAULT_MAX_REVIEWS);
    let review = if mock::stands_in(work.group, &reading.request) {
        mock::review()
    } else {
        ask_agent(work, reading).await?
    };
    work.item.record.reviews.push(review.clone());
    let Review { approved, reasons } = review;
    if approved {
        work.enter(if work.assignment.wants_pull_request { Phase::Pr } else { Phase::Done })?;
    } else {
        send_back(work, &REJECTION, reasons.clone())?;
    }
    let why = text::abridge(&reasons.join("; "), 2000).into_owned();
    work.group.reporter.tell(TaskEventKind::ReviewFinished { approved, reasons }).await;
    if !approved && *rounds >= limit {
        let reviews = counted(limit, "review");
        let max_reviews = work.group.front().name(Control::MaxReviews);
        let message =
            format!("the change is still rejected after {reviews} ({max_reviews}): {why}");
        return Err(Failure::new(FailureKind::Review, message));
    }
    Ok(())
}

async fn ask_agent(work: &mut Work<'_>, reading: Reading) -> Result<Review, Failure> {
    let Reading { mut request, mut prompt } = reading;
    if let Some(verified) = &work.checkpoint.verified {
        prompt += &format!("\n\n{}", PromptSection::checks(verified));
    }
    let inbox = tools::submit_review();
    request.offer_tool(inbox.clone())?;
    inbox.demand_of(&mut request, |review| match review.approved {
        true => "The review approves the change.",
        false => "The review rejects the change.",
    });
    work.run(request, prompt).await?;
    let Some(mut review) = inbox.received() else {
        return Err(Failure::new(FailureKind::Artifact, "no review was submitted"));
    };
    for reason in &mut review.reasons {
        *reason = work.group.reporter.secrets.mask(reason).into_owned();
    }
    Ok(review)
}

/// A run that reads the branch's files and its diff, and writes nothing.
pub(super) struct Reading {
    pub(super) request: RunRequest,
    pub(super) prompt: String,
}

/// A person may have added commits or marked stories as done, so the checks come first.
/// `None` if they do not accept the work. The item has then been sent back.
pub(super) async fn prepare_reading(
    work: &mut Work<'_>,
    phase: Phase,
    template: &PromptTemplate,
) -> Result<Option<Reading>, Failure> {
    let mut request = work.request(phase)?;
    request.limit_writes(Writes::Nothing);
    let range = work.open_branch(request.settings().base_branch.as_deref()).await?;
    let flags = ["--stat", "--patch", "--find-renames"];
    let diff = work.assignment.repository.diff(&range.base, &range.tip, &flags).await?;
    let diff = if diff.is_empty() { "Nothing was changed.".into() } else { text::lenient(&diff) };
    let stories = Prd::if_any(work.item)?.map(|prd| prd.stories).unwrap_or_default();
    let sections = [
        PromptSection::document("plan", work.item),
        PromptSection::stories("stories", &stories),
        PromptSection::cut("change", &diff),
    ];
    let prompt = work.prompt(template, &mut request, &sections)?;
    work.prepare_checkout(&request, &prompt, &range.tip).await?;
    Ok(judge_branch(work, &range).await?.then_some(Reading { request, prompt }))
}

/// Runs the checks, unless they have accepted this very commit under the same settings. If they do
/// not accept it, sends the item back and returns false.
async fn judge_branch(work: &mut Work<'_>, range: &BranchRange) -> Result<bool, Failure> {
    let mut writing = work.request(Phase::Implement)?;
    let rules = writing.settings().verify.clone();
    let checks = work.checks(&writing).await?;
    if let Some(verified) = &work.checkpoint.verified
        && verified.settles(&range.tip, &rules)
        && checks
            .iter()
            .all(|check| verified.checks.iter().any(|ran| ran.command == check.command()))
    {
        return Ok(true);
    }
    // The checks may change files, which no later story may take for its own.
    work.checkpoint.checkout_at = None;
    work.save()?;
    work.count_from_base(&mut writing, range).await?;
    let outcome = work.group.judge(writing, checks).await?;
    let Some(failure) = &outcome.error else {
        work.checkpoint.verified = Some(Verified::under(&rules, range.tip.clone(), outcome));
        return Ok(true);
    };

    if let Some(verified) = &mut work.checkpoint.verified
        && verified.commit == range.tip
    {
        *verified = Verified::for_now(range.tip.clone(), outcome.clone());
    }
    let failing = outcome.checks.iter().filter(|check| !check.passed);
    let failing: Vec<_> = failing.map(|check| format!("`{}` passes", check.command)).collect();
    if failing.is_empty() || rules.allow_known_failures == Some(true) {
        let mut faults = vec![failure.message.clone()];
        faults.extend(outcome.evidence.unwrap_or_default().reasons);
        send_back(work, &WEAK_EVIDENCE, faults)?;
    } else {
        send_back(work, &FAILED_CHECKS, failing)?;
    }
    Ok(false)
}

fn send_back(
    work: &mut Work<'_>,
    rework: &Rework,
    acceptance_criteria: Vec<String>,
) -> Result<(), Failure> {
    let mut prd = Prd::of(work.item)?;
    prd.stories.push(Story {
        id: prd.free_id(rework.letter),
        title: rework.title.to_owned(),
        description: rework.description.to_owned(),
        acceptance_criteria,
        ..Story::default()
    });
    prd.save(work.item)?;
    work.enter(Phase::Implement)
}

//! Research, plan, implement, review and pr: what each one runs, and when it has ended.

use std::sync::Arc;

use super::backlog::save_text;
use super::checkpoint::Verified;
use super::prd::{PRD, Prd, Story, StoryStatus};
use super::prompt::{Brief, PromptSection};
use super::work::{RUN_TRAILER, Work};
use super::{Phase, Review, tools};
use crate::config::{Check, DEFAULT_MAX_REVIEWS, Kind};
use crate::detect::is_install;
use crate::event::{Failure, FailureKind, Status};
use crate::run::RunRequest;
use crate::sandbox::Writes;
use crate::text::{self, counted};
use crate::workflow::TaskEventKind;
use crate::workflow::commit_text::{commit_message, headline, title};

const MOCK_NOTE: &str = "This is the mock agent: no model was called, and the task was not done.";

impl Work<'_> {
    pub(super) async fn go_through_phases(&mut self) -> Result<Status, Failure> {
        let wants_pull_request = self.assignment.wants_pull_request;
        let has_open_story = self.item.record.phase >= Phase::Review
            && Prd::if_any(self.item)?.is_some_and(|prd| prd.next_story().is_some());
        self.look_at_git().await?;
        let tip = self.assignment.repository.tip_of(&self.branch).await;
        let has_moved = self
            .checkpoint
            .verified
            .as_ref()
            .zip(tip)
            .is_some_and(|(verified, tip)| verified.commit != tip);
        if has_open_story {
            self.item.record.phase = Phase::Implement;
        } else if has_moved && self.item.record.phase > Phase::Review {
            self.item.record.phase = Phase::Review;
        } else if self.item.record.phase == Phase::Done
            && wants_pull_request
            && self.item.record.pr_url.is_none()
        {
            self.item.record.phase = Phase::Pr;
        }
        let mut reviews = 0;
        loop {
            match self.item.record.phase {
                phase
                    if phase < Phase::Done
                        && self.assignment.until.is_some_and(|until| phase > until) =>
                {
                    return Ok(Status::Completed);
                }
                Phase::Research => self.research().await?,
                Phase::Plan => self.plan().await?,
                Phase::Implement => {
                    let prd = Prd::of(self.item)?;
                    match prd.next_story() {
                        Some(story) => self.implement(story, &prd).await?,
                        None => self.enter(Phase::Review)?,
                    }
                }
                Phase::Review => self.review(&mut reviews).await?,
                Phase::Pr | Phase::Done => {
                    if let Some(status) = self.conclude().await? {
                        return Ok(status);
                    }
                }
            }
        }
    }

    /// For the mock, which has no run of its own in a phase that only writes a document.
    fn stands_in(&mut self, request: &RunRequest) -> bool {
        let is_mock = request.settings().kind() == Kind::Mock;
        if is_mock {
            self.group.note_agent(Kind::Mock.to_string());
        }
        is_mock
    }

    async fn research(&mut self) -> Result<(), Failure> {
        self.announce(None, "research".to_owned()).await;
        let mut request = self.request(Brief::Research)?;
        if self.stands_in(&request) {
            save_text(&self.item.folder.join("research.md"), &format!("{MOCK_NOTE}\n"))?;
            return self.enter(Phase::Plan);
        }
        request.allow_tools(&["Write"])?;
        request.limit_writes(Writes::Only(self.item.folder.clone()));
        let item = self.item.clone();
        request.require(move |_| item.document("research.md").map(drop));
        let prompt = self.prompt(Brief::Research, &mut request, &[])?;
        self.run(request, prompt).await?;
        self.enter(Phase::Plan)
    }

    async fn plan(&mut self) -> Result<(), Failure> {
        self.announce(None, "plan".to_owned()).await;
        let mut request = self.request(Brief::Plan)?;
        if self.checkpoint.active.as_ref().is_none_or(|active| active.phase != Phase::Plan) {
            // The stories of an earlier plan must not pass for this one's.
            let _ =
                std::fs::rename(self.item.folder.join(PRD), self.item.folder.join("prd.old.json"));
        }
        let stories = if self.stands_in(&request) {
            save_text(&self.item.folder.join("plan.md"), &format!("{MOCK_NOTE}\n"))?;
            let acceptance_criteria = vec![MOCK_NOTE.to_owned()];
            vec![Story {
                id: "S1".to_owned(),
                title: self.item.record.title.clone(),
                acceptance_criteria,
                ..Story::default()
            }]
        } else {
            let (inbox, item) = (tools::save_prd(self.item), self.item.clone());
            request.allow_tools(&["Write", "Edit"])?;
            request.offer_tool(inbox.clone())?;
            request.limit_writes(Writes::Only(item.folder.clone()));
            request.require(move |answer| {
                let handed_in = inbox.demand(answer);
                // The file may also have been written directly.
                let stories = Prd::if_any(&item).map_err(|error| error.to_string());
                let stories = stories.and_then(|prd| prd.map_or(handed_in, |_| Ok(())));
                let faults: Vec<_> =
                    item.document("plan.md").err().into_iter().chain(stories.err()).collect();
                if faults.is_empty() { Ok(()) } else { Err(faults.join(", and ")) }
            });
            let prompt = self.prompt(
                Brief::Plan,
                &mut request,
                &[PromptSection::document("research", self.item)],
            )?;
            self.run(request, prompt).await?;
            Prd::of(self.item)?.stories
        };
        Prd::fresh(stories)
            .map_err(|why| Failure::new(FailureKind::Artifact, why))?
            .save(self.item)?;
        self.enter(Phase::Implement)
    }

    /// The checks for the checkout as it is, and those that were detected earlier.
    async fn checks(&mut self, request: &RunRequest) -> Vec<Check> {
        let is_dirty =
            self.checkpoint.active.as_ref().is_some_and(|active| active.phase == Phase::Implement);
        let mut checks = self.group.checks_for(request, &self.checkout).await;
        let configured = request.settings().checks();
        if !configured.is_empty() && !configured.iter().any(crate::run::is_auto) {
            return checks;
        }
        let is_detected = |check: &Check| {
            check.timeout_seconds().is_some()
                && configured.iter().all(|other| other.command() != check.command())
        };
        // An agent's half-done work has no say.
        checks.retain(|check| !is_dirty || !is_detected(check));
        for (place, earlier) in self.checkpoint.checks.iter().enumerate() {
            // An install step follows the project. Any other check runs in its old form too.
            let is_same = |check: &&mut Check| {
                check.name() == earlier.name() && check.command().ends_with(earlier.command())
            };
            let is_replaced = is_install(earlier) && checks.iter().any(is_install);
            match checks.iter_mut().find(is_same) {
                Some(check) => check.clone_from(earlier),
                None if is_replaced => {}
                None => checks.insert(place.min(checks.len()), earlier.clone()),
            }
        }
        self.checkpoint.checks =
            checks.iter().filter(|check| is_detected(check)).cloned().collect();
        self.group
            .task_outcome
            .skipped_checks
            .retain(|skipped| checks.iter().all(|check| check.name() != skipped.name));
        checks
    }

    async fn implement(&mut self, story: &Story, prd: &Prd) -> Result<(), Failure> {
        let (repository, id) = (self.assignment.repository, story.id.as_str());
        let mut request = self.request(Brief::Implement)?;
        let (_, tip) = self.base_and_tip(request.settings().base_branch.as_deref()).await?;
        if let Some(active) = &self.checkpoint.active
            && repository
                .has_lines(&tip, &[format!("{RUN_TRAILER}{}", active.id), story_trailer(id)])
                .await
        {
            // The last attempt stopped just after its commit.
            return self.finish_story(id, Some(tip)).await;
        }
        self.ensure_branch_is_free().await?;
        self.announce(Some(id), format!("implement {id}: {}", story.title)).await;
        let inbox = tools::update_story_status(self.item, story);
        request.offer_tool(inbox.clone())?;
        let sections = [
            PromptSection::document("plan", self.item),
            PromptSection::beside(story, prd),
            PromptSection::stories("story", [story]),
        ];
        let prompt = self.prompt(Brief::Implement, &mut request, &sections)?;
        if story.status == StoryStatus::Blocked {
            // Resumed, the run would end at once, and the story count as done.
            self.checkpoint.active.iter_mut().for_each(|active| active.digest.clear());
        }
        self.prepare_checkout(&request, &prompt, &tip).await?;
        let checks = self.checks(&request).await;
        request.set_checks(checks);
        request.set_generated_files(self.checkpoint.generated_files.clone());
        Prd::update(self.item, id, |story| story.status = StoryStatus::InProgress)?;

        let ran = self.run(request, prompt).await;
        let report = inbox.received();
        if let Some(report) = report.as_ref().filter(|report| report.status == StoryStatus::Blocked)
        {
            return Err(Failure::new(
                FailureKind::GaveUp,
                format!("story {id} is blocked: {}", report.notes),
            ));
        }
        if ran.is_err() && self.group.reporter.job_id.is_none() {
            self.group
                .reporter
                .warn(format!("the story's files so far are in {}", self.checkout.path().display()))
                .await;
        }
        let outcome = ran?;

        let tree = self.group.bounded(self.checkout.tree(&self.checkpoint.generated_files)).await?;
        let mut commit = None;
        if tree != repository.tree_of(&tip).await? {
            let run =
                self.checkpoint.active.iter().map(|active| format!("{RUN_TRAILER}{}", active.id));
            let trailers: Vec<_> = [story_trailer(id)]
                .into_iter()
                .chain(run)
                .chain(self.assignment.trailers.clone())
                .collect();
            let subject = headline(
                &title(&self.group.reporter.secrets.mask(&story.title)),
                self.group.task_outcome.mock,
            );
            let made = repository
                .commit(&tree, &[&tip], &commit_message(&subject, &outcome.output, &trailers))
                .await?;
            self.ensure_branch_is_free().await?;
            repository.move_branch(&self.branch, Some(&tip), &made).await?;
            commit = Some(made);
        }
        let tip = commit.clone().unwrap_or(tip);
        self.checkpoint.verified = Some(Verified { commit: tip.clone(), checks: outcome.checks });
        self.checkpoint.checkout_at = Some(tip);
        self.finish_story(id, commit).await
    }

    /// Moving a branch under a checkout would show up there as uncommitted work.
    async fn ensure_branch_is_free(&self) -> Result<(), Failure> {
        if self.assignment.repository.is_checked_out(&self.branch).await? {
            let message = format!(
                "the branch {} is checked out; switch to another, and run the item again",
                self.branch
            );
            return Err(Failure::new(FailureKind::Git, message));
        }
        Ok(())
    }

    async fn finish_story(&mut self, id: &str, commit: Option<String>) -> Result<(), Failure> {
        Prd::update(self.item, id, |story| {
            (story.status, story.commit) = (StoryStatus::Done, commit.clone())
        })?;
        self.enter(Phase::Implement)?;
        self.group
            .reporter
            .tell(TaskEventKind::StoryFinished { story: id.to_owned(), commit })
            .await;
        Ok(())
    }

    /// A run that reads the branch's files and its diff. A person may have added commits or marked
    /// stories as done, so the checks run first, unless they have passed on this very commit.
    /// `None` if they fail, and the item has gone back for that.
    async fn look_at_branch(
        &mut self,
        brief: Brief,
    ) -> Result<Option<(RunRequest, String)>, Failure> {
        let (repository, mut request) = (self.assignment.repository, self.request(brief)?);
        request.limit_writes(Writes::Nothing);
        let (base, tip) = self.base_and_tip(request.settings().base_branch.as_deref()).await?;
        let diff = repository.diff(&base, &tip, &["--stat", "--patch", "--find-renames"]).await?;
        let diff =
            if diff.is_empty() { "Nothing was changed.".into() } else { text::lenient(&diff) };
        let stories = Prd::if_any(self.item)?.map(|prd| prd.stories).unwrap_or_default();
        let sections = [
            PromptSection::document("plan", self.item),
            PromptSection::stories("stories", &stories),
            PromptSection::cut("change", &diff),
        ];
        let prompt = self.prompt(brief, &mut request, &sections)?;
        self.prepare_checkout(&request, &prompt, &tip).await?;

        let writing = self.request(Brief::Implement)?;
        let checks = self.checks(&writing).await;
        let has_passed = |verified: &Verified| {
            verified.commit == tip
                && checks
                    .iter()
                    .all(|check| verified.checks.iter().any(|ran| ran.command == check.command()))
        };
        if !self.checkpoint.verified.as_ref().is_some_and(has_passed) {
            // The checks may change files, which no later story may take for its own.
            self.checkpoint.checkout_at = None;
            self.save()?;
            let outcome = self.group.check(&writing, checks, true).await?;
            let failed = outcome.checks.iter().filter(|check| !check.passed);
            let criteria: Vec<_> =
                failed.map(|check| format!("`{}` passes", check.command)).collect();
            if !criteria.is_empty() {
                return self
                    .send_back(
                        'V',
                        "Make the checks pass",
                        "These fail on the work so far:",
                        criteria,
                    )
                    .map(|()| None);
            }
            self.checkpoint.verified = Some(Verified { commit: tip, checks: outcome.checks });
        }
        Ok(Some((request, prompt)))
    }

    /// Adds a story, whose id is `letter` and a number.
    fn send_back(
        &mut self,
        letter: char,
        title: &str,
        description: &str,
        acceptance_criteria: Vec<String>,
    ) -> Result<(), Failure> {
        let mut prd = Prd::of(self.item)?;
        let id = (1..)
            .map(|number| format!("{letter}{number}"))
            .find(|id| prd.stories.iter().all(|story| story.id != *id));
        let (id, title, description) =
            (id.unwrap_or_default(), title.to_owned(), description.to_owned());
        prd.stories.push(Story { id, title, description, acceptance_criteria, ..Story::default() });
        prd.save(self.item)?;
        self.enter(Phase::Implement)
    }

    /// `rounds` counts the reviews since reckon was started.
    async fn review(&mut self, rounds: &mut u32) -> Result<(), Failure> {
        self.announce(None, "review".to_owned()).await;
        let Some((mut request, prompt)) = self.look_at_branch(Brief::Review).await? else {
            return Ok(());
        };
        *rounds += 1;
        let limit = request.settings().max_reviews.unwrap_or(DEFAULT_MAX_REVIEWS);
        let mut review = Review { approved: true, reasons: vec![MOCK_NOTE.to_owned()] };
        if !self.stands_in(&request) {
            let inbox = tools::submit_review();
            request.offer_tool(inbox.clone())?;
            let demanded = Arc::clone(&inbox);
            request.require(move |answer| demanded.demand(answer));
            self.run(request, prompt).await?;
            review = inbox
                .received()
                .ok_or_else(|| Failure::new(FailureKind::Artifact, "no review was submitted"))?;
            review
                .reasons
                .iter_mut()
                .for_each(|reason| *reason = self.group.reporter.secrets.mask(reason).into_owned());
        }
        self.item.record.reviews.push(review.clone());
        let Review { approved, reasons } = review;
        if approved {
            self.enter(if self.assignment.wants_pull_request { Phase::Pr } else { Phase::Done })?;
        } else {
            self.send_back(
                'R',
                "Address the review",
                "A reviewer rejected the work so far. Mend each of these:",
                reasons.clone(),
            )?;
        }
        let why = text::abridge(&reasons.join("; "), 2000).into_owned();
        self.group.reporter.tell(TaskEventKind::ReviewFinished { approved, reasons }).await;
        if !approved && *rounds >= limit {
            return Err(Failure::new(
                FailureKind::Review,
                format!(
                    "the change is still rejected after {} (--max-reviews): {why}",
                    counted(limit, "review")
                ),
            ));
        }
        Ok(())
    }

    /// `None` if there is more to do after all.
    async fn conclude(&mut self) -> Result<Option<Status>, Failure> {
        let repository = self.assignment.repository;
        // The branch of an item that is done may have been merged and deleted.
        let (Some(base), Some(tip)) =
            (&self.item.record.base, repository.tip_of(&self.branch).await)
        else {
            if self.item.record.phase == Phase::Done {
                return Ok(Some(Status::Completed));
            }
            return Err(Failure::new(
                FailureKind::Git,
                format!("there is no branch {} to open a pull request from", self.branch),
            ));
        };
        let base = repository.commit_named(&base.commit).await.unwrap_or_default();
        if repository.tree_of(&base).await.ok() == repository.tree_of(&tip).await.ok() {
            self.item.record.phase = Phase::Done;
            return Ok(Some(Status::NoChanges));
        }
        if self.item.record.phase == Phase::Pr && self.assignment.wants_pull_request {
            self.announce(None, "pull request".to_owned()).await;
            let Some((request, prompt)) = self.look_at_branch(Brief::Pr).await? else {
                return Ok(None);
            };
            if self.stands_in(&request) {
                MOCK_NOTE.clone_into(&mut self.group.task_outcome.outcome.output);
            } else {
                self.run(request, prompt).await?;
            }
        }
        Ok(Some(Status::Completed))
    }
}

fn story_trailer(id: &str) -> String {
    format!("Reckon-Story: {id}")
}

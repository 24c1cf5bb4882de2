//! What an item or a job tells the world. The JSON form is a public format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::environment::Secrets;
use crate::event::{CheckResult, EventKind, Failure, Outcome, SkippedCheck, Status, now_ms};
use crate::text;

/// The work pauses while so many events are unread.
const BACKLOG: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskEvent {
    #[serde(flatten)]
    pub(crate) kind: TaskEventKind,
    /// Null between runs.
    pub(crate) run_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) item_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job_id: Option<String>,
    pub(crate) ts: u64,
    /// Its place in a Pod's log, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seq: Option<u64>,
}

impl TaskEvent {
    pub(crate) fn of_job(id: &str, kind: TaskEventKind) -> Self {
        Self {
            kind,
            run_id: None,
            item_id: None,
            job_id: Some(id.to_owned()),
            ts: now_ms(),
            seq: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum TaskEventKind {
    ItemStarted {
        title: String,
        branch: String,
    },
    PhaseStarted {
        phase: String,
        story: Option<String>,
        message: String,
    },
    /// `commit` is null if the story needed no change.
    StoryFinished {
        story: String,
        commit: Option<String>,
    },
    ReviewFinished {
        approved: bool,
        reasons: Vec<String>,
    },
    ItemFinished(Box<TaskOutcome>),
    JobProgress {
        progress: u8,
        stage: Stage,
        message: String,
    },
    JobFinished(Box<TaskOutcome>),
    #[serde(untagged)]
    OfRun(EventKind),
}

impl TaskEventKind {
    /// A step forward, in words.
    pub(crate) fn headline(&self) -> Option<String> {
        Some(match self {
            Self::ItemStarted { title, .. } => title.clone(),
            Self::PhaseStarted { message, .. } => message.clone(),
            Self::StoryFinished { story, commit: Some(commit) } => {
                format!("story {story} is commit {}", text::head(commit, 10))
            }
            Self::StoryFinished { story, commit: None } => {
                format!("story {story} needed no change")
            }
            Self::ReviewFinished { approved: true, .. } => "the review approves".to_owned(),
            Self::ReviewFinished { reasons, .. } => {
                format!("the review rejects: {}", reasons.join("; "))
            }
            Self::JobProgress { progress, message, .. } => format!("{progress}% {message}"),
            Self::ItemFinished(_) | Self::JobFinished(_) | Self::OfRun(_) => return None,
        })
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Initializing,
    Cloned,
    AgentStarted,
    ChangesMade,
    Verified,
    Done,
}

impl Stage {
    pub(crate) fn progress(self) -> u8 {
        self as u8 * 20
    }
}

/// How an item or a job ended: a run's outcome, summed, and where the work went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskOutcome {
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    pub(crate) skipped_checks: Vec<SkippedCheck>,
    /// Of the checks that failed, those that also fail without the change. Null if not known.
    pub(crate) failing_on_base: Option<Vec<String>>,
    /// Each agent that worked on it, with its model.
    pub(crate) agents: Vec<String>,
    /// No model was called, and the task was not done.
    pub(crate) mock: bool,
    /// For an item that is not through, the phase with which it goes on.
    pub(crate) next_phase: Option<String>,
    pub(crate) base: Option<String>,
    pub(crate) branch: String,
    /// An item's last commit, or the one that a job pushed.
    pub(crate) commit: Option<String>,
    pub(crate) pushed: bool,
    pub(crate) pr_url: Option<String>,
    pub(crate) patch: Option<PathBuf>,
    pub(crate) log: Option<PathBuf>,
}

impl TaskOutcome {
    pub(crate) fn on(branch: &str) -> Self {
        Self {
            outcome: Outcome::of(Ok(String::new())),
            skipped_checks: Vec::new(),
            failing_on_base: None,
            agents: Vec::new(),
            mock: false,
            next_phase: None,
            base: None,
            branch: branch.to_owned(),
            commit: None,
            pushed: false,
            pr_url: None,
            patch: None,
            log: None,
        }
    }

    /// Of a job that did not get as far as its own account.
    pub(crate) fn failed(failure: Failure) -> Self {
        let mut task_outcome = Self::on("");
        task_outcome.end(Err(failure));
        task_outcome
    }

    pub(crate) fn end(&mut self, ending: Result<Status, Failure>) {
        let outcome = &mut self.outcome;
        outcome.status =
            ending.as_ref().map_or_else(|failure| failure.kind.status(), |status| *status);
        outcome.exit_code = outcome.status.exit_code();
        outcome.verified &= ending.is_ok();
        outcome.error = ending.err();
    }

    /// Such as "completed, not verified".
    pub(crate) fn verdict(&self) -> String {
        let status = self.outcome.status;
        let verified = match self.outcome.verified {
            _ if status != Status::Completed || self.next_phase.is_some() => "",
            true => ", verified",
            false => ", not verified",
        };
        format!(
            "{}{verified}{}",
            status.as_str().replace('_', " "),
            if self.mock { " (mock result)" } else { "" }
        )
    }

    /// Where the work is now.
    pub(crate) fn whereabouts(&self) -> Option<String> {
        let branch = &self.branch;
        Some(match (&self.pr_url, &self.patch) {
            (Some(url), _) => url.clone(),
            _ if self.pushed && self.outcome.error.is_some() => format!("pushed {branch}"),
            _ if self.pushed => format!(
                "pushed {branch}; no pull request was opened, as the remote has no known forge (--forge)"
            ),
            (_, Some(patch)) => format!("nothing was pushed; the work is in {}", patch.display()),
            _ => {
                return self
                    .commit
                    .as_ref()
                    .map(|_| format!("the commits are on the branch {branch}"));
            }
        })
    }

    pub(crate) fn note_checks(&mut self, checks: Vec<CheckResult>) {
        // A hook may well look at nothing.
        self.outcome.verified =
            checks.iter().any(|check| check.name != crate::git::repository::HOOK)
                && checks.iter().all(|check| check.passed);
        self.outcome.checks = checks;
    }
}

/// The one way out of an item or a job.
#[derive(Clone)]
pub(crate) struct Reporter {
    events: Sender<TaskEvent>,
    pub(crate) secrets: Secrets,
    pub(crate) item_id: Option<String>,
    pub(crate) job_id: Option<String>,
}

impl Reporter {
    pub(crate) fn new(secrets: Secrets) -> (Self, Receiver<TaskEvent>) {
        let (events, receiver) = mpsc::channel(BACKLOG);
        (Self { events, secrets, item_id: None, job_id: None }, receiver)
    }

    pub(crate) async fn tell(&self, kind: TaskEventKind) {
        self.send(self.secrets.mask_all(kind), None, now_ms()).await;
    }

    pub(crate) async fn warn(&self, message: String) {
        self.tell(TaskEventKind::OfRun(EventKind::Warning { message })).await;
    }

    pub(super) async fn send(&self, kind: TaskEventKind, run_id: Option<String>, ts: u64) {
        let (item_id, job_id) = (self.item_id.clone(), self.job_id.clone());
        // Fails only if nobody listens any more.
        let _ = self.events.send(TaskEvent { kind, run_id, item_id, job_id, ts, seq: None }).await;
    }
}

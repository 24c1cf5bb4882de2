//! What an item or a job tells the world. The JSON form is a public format.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::outcome::TaskOutcome;
use crate::environment::Secrets;
use crate::event::{EventKind, Place, now_ms};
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
    #[serde(flatten)]
    pub(crate) place: Place,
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
            place: Place::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every event is of the large kind")]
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
        self.send(self.secrets.mask_all(kind), None, now_ms(), Place::default()).await;
    }

    pub(crate) async fn warn(&self, message: String) {
        self.tell(TaskEventKind::OfRun(EventKind::Warning { message })).await;
    }

    pub(super) async fn send(
        &self,
        kind: TaskEventKind,
        run_id: Option<String>,
        ts: u64,
        place: Place,
    ) {
        let item_id = self.item_id.clone();
        let job_id = self.job_id.clone();
        let event = TaskEvent { kind, run_id, item_id, job_id, ts, seq: None, place };
        // Fails only if nobody listens any more.
        let _ = self.events.send(event).await;
    }
}

//! Where a session stands. The operator and the Pod both write it, and neither undoes an ending.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::keywords;
use crate::event::{CheckResult, EventKind, Failure, FailureKind, Status, Usage};
use crate::evidence::{Evidence, EvidenceLevel};
use crate::text::abridge;
use crate::workflow::{TaskEventKind, TaskOutcome};

const MAX_CHECKS: usize = 50;
const MAX_MESSAGE: usize = 200;
pub(super) const MAX_TEST_NAMES: usize = 20;
const MAX_TEXT: usize = 2000;

keywords! {
    #[derive(Default)]
    pub(super) enum Phase {
        #[default]
        Pending = "Pending",
        Creating = "Creating",
        Running = "Running",
        Completed = "Completed",
        Failed = "Failed",
        Timeout = "Timeout",
        Cancelled = "Cancelled",
    }
}

impl Phase {
    pub(super) fn is_final(self) -> bool {
        self > Self::Running
    }
}

/// A moment, in RFC 3339.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Time(#[schemars(extend("format" = "date-time"))] String);

impl Time {
    pub(super) fn now() -> Self {
        Self(humantime::format_rfc3339_seconds(SystemTime::now()).to_string())
    }

    pub(super) fn age(&self) -> Duration {
        let time = humantime::parse_rfc3339_weak(&self.0).ok();
        time.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

/// Where the session stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionStatus {
    #[serde(default)]
    pub(super) phase: Phase,
    #[serde(flatten)]
    pub(super) work: Work,
    /// The job's own status, which tells apart the ways to complete or to fail.
    outcome: Option<Status>,
    error: Option<Failure>,
    /// Some check ran, and all passed.
    verified: Option<bool>,
    /// What the checks show about the change, with up to 20 names in each list.
    evidence: Option<Evidence>,
    /// No model was called, and the task was not done.
    mock: Option<bool>,
    /// The agent's final answer.
    output: Option<String>,
    /// The one that was pushed.
    branch: Option<String>,
    commit: Option<String>,
    pr_url: Option<String>,
    pub(super) patch: Option<KeptPatch>,
    /// The name of the Job, and of all else that the session owns.
    pub(super) job: Option<String>,
    /// The one Pod that may do the work.
    pub(super) pod: Option<String>,
    pub(super) start_time: Option<Time>,
    /// When the Pod last reported.
    pub(super) last_heartbeat_time: Option<Time>,
    pub(super) completion_time: Option<Time>,
    /// Started, Finished and Succeeded.
    conditions: Option<Vec<Condition>>,
}

/// What changes while the Pod works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Work {
    /// From 0 to 100.
    #[serde(default)]
    progress: u8,
    /// The job's stage or, with `phased`, the item's phase.
    current_phase: Option<String>,
    /// What is going on, in words.
    pub(super) message: Option<String>,
    /// The last round.
    checks: Option<Vec<CheckStatus>>,
    /// Absent if the price is not known.
    cost_usd: Option<f64>,
    tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct CheckStatus {
    name: String,
    passed: bool,
    /// Of a check that failed, abridged.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct KeptPatch {
    pub(super) bytes: u64,
    /// It has the patch under the key `patch`.
    pub(super) config_map: Option<String>,
    /// Why it could not be kept, such as that it is too large.
    pub(super) lost: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Phase,
    message: String,
    last_transition_time: Time,
}

impl Work {
    /// Folds in an event, and says whether that is a milestone. `spent` is the usage so far.
    pub(super) fn apply(&mut self, event: &TaskEventKind, spent: &mut Usage) -> bool {
        match event {
            TaskEventKind::JobProgress { progress, stage, message } => {
                self.progress = *progress;
                self.current_phase = json!(stage).as_str().map(str::to_owned);
                self.say(message);
            }
            TaskEventKind::PhaseStarted { phase, message, .. } => {
                self.current_phase = Some(phase.clone());
                self.say(message);
            }
            TaskEventKind::OfRun(EventKind::CheckFinished(check)) => self.note_check(check),
            TaskEventKind::OfRun(EventKind::Usage { usage, .. }) => {
                *spent = spent.plus(*usage);
                self.note_usage(*spent);
                return false;
            }
            _ => return false,
        }
        true
    }

    pub(super) fn say(&mut self, message: &str) {
        let line = message.split_whitespace().join(" ");
        self.message = Some(abridge(&line, MAX_MESSAGE).replace('\n', " "));
    }

    fn note_usage(&mut self, usage: Usage) {
        // Whole millionths, so that a column shows no noise.
        self.cost_usd = usage.cost_usd.map(|usd| (usd * 1e6).round() / 1e6);
        self.tokens = Some(usage.total_tokens().min(i64::MAX.cast_unsigned()));
    }

    fn note_check(&mut self, check: &CheckResult) {
        let checks = self.checks.get_or_insert_default();
        let name = abridge(&check.name, MAX_MESSAGE).into_owned();
        let output = (!check.passed).then(|| abridge(&check.output, MAX_TEXT).into_owned());
        checks.retain(|earlier| earlier.name != name);
        checks.push(CheckStatus { name, passed: check.passed, output });
        checks.truncate(MAX_CHECKS);
    }
}

impl SessionStatus {
    /// Sets the phase, and brings the conditions into line with it.
    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        let earlier = self.conditions.take().unwrap_or_default();
        let holding = [
            ("Started", self.pod.is_some()),
            ("Finished", phase.is_final()),
            ("Succeeded", phase == Phase::Completed),
        ];
        let message = if phase.is_final() { self.work.message.clone() } else { None };
        let conditions = holding.map(|(kind, holds)| {
            let status = if holds { "True" } else { "False" };
            let same = earlier.iter().find(|old| old.r#type == kind && old.status == status);
            Condition {
                r#type: kind.to_owned(),
                status: status.to_owned(),
                reason: phase,
                message: message.clone().unwrap_or_default(),
                last_transition_time: same
                    .map_or_else(Time::now, |old| old.last_transition_time.clone()),
            }
        });
        self.conditions = Some(conditions.into());
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.conclude(&TaskOutcome::failed(failure));
    }

    /// Ends the session. If it has ended already, this only notes where the work went and its cost.
    pub(super) fn conclude(&mut self, task_outcome: &TaskOutcome) {
        let outcome = &task_outcome.outcome;
        let cut = |text: &str| abridge(text, MAX_TEXT).into_owned();
        self.branch = task_outcome.pushed.then(|| task_outcome.branch.clone());
        self.commit.clone_from(&task_outcome.commit);
        self.pr_url.clone_from(&task_outcome.pr_url);
        if outcome.usage != Usage::default() {
            self.work.note_usage(outcome.usage);
        }
        if self.phase.is_final() {
            return;
        }
        if !outcome.checks.is_empty() {
            self.work.checks = None;
        }
        for check in &outcome.checks {
            self.work.note_check(check);
        }
        self.error =
            outcome.error.as_ref().map(|error| Failure::new(error.kind, cut(&error.message)));
        self.work.say(&match (&self.error, task_outcome.level()) {
            (Some(failure), _) => failure.to_string(),
            (None, level @ EvidenceLevel::Altered) => {
                format!("{}: {}", task_outcome.verdict(), level.meaning())
            }
            (None, _) => task_outcome.verdict(),
        });
        self.evidence = outcome.evidence.as_ref().map(|it| it.abridged(MAX_TEST_NAMES));
        self.output = Some(cut(&outcome.output)).filter(|output| !output.is_empty());
        self.outcome = Some(outcome.status);
        self.verified = Some(outcome.verified);
        self.mock = task_outcome.mock.then_some(true);
        self.completion_time = Some(Time::now());
        self.enter(match outcome.status {
            Status::Completed | Status::NoChanges => Phase::Completed,
            Status::TimedOut => Phase::Timeout,
            Status::Cancelled => Phase::Cancelled,
            _ => Phase::Failed,
        });
    }

    /// The outcome as far as the status tells it, for when the Pod's own is missing, as `why` says.
    pub(super) fn to_outcome(&self, why: &str) -> TaskOutcome {
        let mut task_outcome = TaskOutcome::on(self.branch.as_deref().unwrap_or_default());
        task_outcome.commit.clone_from(&self.commit);
        task_outcome.pr_url.clone_from(&self.pr_url);
        task_outcome.pushed = self.branch.is_some();
        task_outcome.mock = self.mock.is_some();
        task_outcome.outcome.verified = self.verified.unwrap_or_default();
        task_outcome.outcome.evidence.clone_from(&self.evidence);
        let unread = || Failure::new(FailureKind::Io, format!("the outcome cannot be read: {why}"));
        task_outcome.end(match (&self.error, self.outcome) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(status)) if task_outcome.pushed || self.patch.is_none() => Ok(status),
            (None, _) => Err(unread()),
        });
        task_outcome
    }
}

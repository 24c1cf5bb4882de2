//! What a session's Job and Pod say about it, for when the Pod cannot speak for itself.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Event, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::api::ApiError;
use super::objects::CONTAINER;
use super::resource::AgenticSession;
use super::status::Phase;
use crate::event::{Failure, FailureKind};
use crate::text;

/// How long a registry or a Secret gets to turn up.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// After this much silence, a Pod is not expected to end a cancelled session itself.
const SILENCE: Duration = Duration::from_secs(90);

#[derive(Debug, PartialEq)]
pub(super) enum Diagnosis {
    Working,
    Waiting(String),
    Ended(Failure),
}

pub(super) fn age(time: &Time) -> Duration {
    SystemTime::from(time.0).elapsed().unwrap_or_default()
}

pub(super) fn timed_out(limit: Duration) -> Failure {
    let limit = humantime::format_duration(limit);
    Failure::new(
        FailureKind::Timeout,
        format!("the time limit of {limit} has passed (timeoutSeconds)"),
    )
}

pub(super) fn cancelled() -> Failure {
    Failure::new(FailureKind::Cancelled, "cancelled on request")
}

fn interrupted(why: impl Into<String>) -> Diagnosis {
    Diagnosis::Ended(Failure::new(FailureKind::Interrupted, why))
}

pub(super) fn has_ended(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|one| one.status == "True" && ["Complete", "Failed"].contains(&&*one.type_))
}

pub(super) fn phase_of(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// Whether the Pod will do no more. One that outlasts its grace period is on a lost node.
fn is_over(pod: &Pod) -> bool {
    matches!(phase_of(pod), "Succeeded" | "Failed")
        || pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| !age(due).is_zero())
}

/// The time limit, if `job` has passed it. The clock counts too, as the Pod may be deleted before
/// the Job's conditions say why.
fn passed_limit(job: &Job) -> Option<Duration> {
    let status = job.status.as_ref()?;
    let seconds = job.spec.as_ref()?.active_deadline_seconds?;
    let limit = Duration::from_secs(seconds.unsigned_abs());
    let mut reasons = status.conditions.iter().flatten().filter_map(|one| one.reason.as_deref());
    let is_late =
        !has_ended(job) && status.start_time.as_ref().is_some_and(|start| age(start) >= limit);
    (is_late || reasons.any(|reason| reason == "DeadlineExceeded")).then_some(limit)
}

/// For a session that has no Job. `None` means that it is time to make one.
pub(super) fn diagnose_missing_job(session: &AgenticSession) -> Option<Diagnosis> {
    if session.current_status().job.is_some() {
        Some(interrupted("the session's Job was deleted"))
    } else if session.spec.cancel {
        Some(Diagnosis::Ended(cancelled()))
    } else {
        None
    }
}

/// For a session whose objects could not be made. `limit` is its time limit.
pub(super) fn diagnose_failed_launch(
    session: &AgenticSession,
    error: &ApiError,
    limit: Duration,
) -> Diagnosis {
    if error.is(400) || error.is(422) {
        let why = format!("the cluster refuses the Job: {error}");
        return Diagnosis::Ended(Failure::new(FailureKind::Config, why));
    }
    let is_late = session.creation_timestamp().is_some_and(|time| age(&time) > limit);
    if is_late && !error.is_transient() {
        let mut failure = timed_out(limit);
        failure.message += &format!(" before the work began: {error}");
        return Diagnosis::Ended(failure);
    }
    Diagnosis::Waiting(format!("the Job cannot be made yet: {error}"))
}

/// For a session that has its Job. `None` means that the Job has yet to make its Pod, which
/// `diagnose_missing_pod` explains.
pub(super) fn diagnose(
    session: &AgenticSession,
    job: &Job,
    pod: Option<&Pod>,
) -> Option<Diagnosis> {
    let status = session.current_status();
    let is_working = status.phase == Phase::Running && pod.is_some_and(|pod| !is_over(pod));
    let is_silent = status.last_heartbeat_time.is_none_or(|time| time.age() > SILENCE);
    if session.spec.cancel && (!is_working || is_silent) {
        return Some(Diagnosis::Ended(cancelled()));
    }
    if is_working {
        return Some(Diagnosis::Working);
    }
    if let Some(limit) = passed_limit(job) {
        let mut failure = timed_out(limit);
        if status.pod.is_none()
            && let Some(last) = status.work.message
        {
            failure.message += &format!(" before the work began: {last}");
        }
        return Some(Diagnosis::Ended(failure));
    }
    match pod {
        Some(pod) if is_over(pod) => Some(cause_of_death(pod)),
        Some(pod) => Some(cause_of_delay(pod)),
        None if status.pod.is_some() || has_ended(job) => Some(interrupted(
            "the Pod was removed before it reported, as by an eviction or the loss of its node",
        )),
        None => None,
    }
}

/// Why a Job has no Pod yet. Only its `FailedCreate` events, the `refusals`, tell of a quota or a
/// policy that is in the way.
pub(super) fn diagnose_missing_pod(job: &Job, refusals: Vec<Event>) -> Diagnosis {
    let latest = refusals.into_iter().max_by_key(|event| event.last_timestamp.clone());
    let Some(message) = latest.and_then(|event| event.message) else {
        return Diagnosis::Waiting(format!(
            "waiting for a Pod; if this lasts, see `kubectl describe job {}`",
            job.name_any()
        ));
    };
    // The message begins with the Pod's name, which is new at each try.
    let cause = message.split_once("is forbidden: ").map_or(&*message, |(_, cause)| cause);
    Diagnosis::Waiting(format!("the cluster refuses the Pod: {cause}"))
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|one| one.type_ == kind && one.status == status)
}

/// Each container's name and state, with the init containers first.
fn container_states(pod: &Pod) -> impl Iterator<Item = (&str, &ContainerState)> {
    let lists =
        pod.status.iter().flat_map(|all| [&all.init_container_statuses, &all.container_statuses]);
    lists.flatten().flatten().filter_map(|one| Some((one.name.as_str(), one.state.as_ref()?)))
}

fn cause_of_death(pod: &Pod) -> Diagnosis {
    let status = pod.status.clone().unwrap_or_default();
    let ended =
        container_states(pod).filter_map(|(name, state)| Some((name, state.terminated.as_ref()?)));
    let ended = ended.max_by_key(|(name, ended)| (ended.exit_code != 0, *name == CONTAINER));
    let disruption = condition(pod, "DisruptionTarget", "True").and_then(|one| one.message.clone());
    match ended {
        Some((name, ended)) if ended.reason.as_deref() == Some("OOMKilled") => {
            let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            let limit = containers.find(|one| one.name == name).and_then(|one| {
                Some(format!(" of {}", one.resources.as_ref()?.limits.as_ref()?.get("memory")?.0))
            });
            interrupted(format!(
                "the Pod ran out of memory (OOMKilled); \
                 raise its limit{} in kubernetes.podTemplate",
                limit.unwrap_or_default()
            ))
        }
        _ if status.reason.as_deref() == Some("Evicted") || disruption.is_some() => interrupted(
            format!("the Pod was evicted: {}", status.message.or(disruption).unwrap_or_default()),
        ),
        Some((name, ended)) => interrupted(format!(
            "the container `{name}` ended with code {} before it reported: {}",
            ended.exit_code,
            text::tail(ended.message.as_deref().unwrap_or("see its log").trim(), 1000)
        )),
        None => interrupted(format!(
            "the Pod ended before it reported: {}",
            status.message.as_deref().unwrap_or("it was deleted, or its node is gone")
        )),
    }
}

fn cause_of_delay(pod: &Pod) -> Diagnosis {
    if let Some(why) = condition(pod, "PodScheduled", "False").and_then(|one| one.message.as_ref())
    {
        return Diagnosis::Waiting(format!("waiting for a node: {why}"));
    }
    let Some((name, waiting)) =
        container_states(pod).find_map(|(name, state)| Some((name, state.waiting.as_ref()?)))
    else {
        return Diagnosis::Waiting("starting the Pod".to_owned());
    };
    let reason = waiting.reason.as_deref().unwrap_or_default();
    let detail = waiting.message.as_deref().unwrap_or_default();
    let why = match reason {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let mut containers = pod
                .spec
                .iter()
                .flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
            let image =
                containers.find(|one| one.name == name).and_then(|one| one.image.as_deref());
            format!("the image {} cannot be pulled ({reason}): {detail}", image.unwrap_or_default())
        }
        "CreateContainerConfigError" | "CreateContainerError" => {
            format!("the container cannot be made: {detail}")
        }
        _ => return Diagnosis::Waiting("starting the Pod".to_owned()),
    };
    let began = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    // The kubelet has no reason of its own for a missing image or Secret: only its text says so.
    let is_hopeless = matches!(reason, "ErrImageNeverPull" | "InvalidImageName")
        || detail.contains("not found")
        || began
            .or(pod.metadata.creation_timestamp.as_ref())
            .is_some_and(|time| age(time) > START_PATIENCE);
    if is_hopeless {
        Diagnosis::Ended(Failure::new(FailureKind::Config, why))
    } else {
        Diagnosis::Waiting(why)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn from_json<T: serde::de::DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }

    fn session(cancel: bool, status: Value) -> AgenticSession {
        let spec = json!({ "prompt": "fix it", "repo": "https://git.test/app", "cancel": cancel });
        let mut session = AgenticSession::new("one", from_json(spec));
        session.status = Some(from_json(status));
        session
    }

    fn waiting(why: &str) -> Diagnosis {
        Diagnosis::Waiting(why.to_owned())
    }

    #[test]
    fn a_session_is_diagnosed_from_its_pod() {
        let creating = session(false, json!({ "phase": "Creating" }));
        let running = session(false, json!({ "phase": "Running", "pod": "pod" }));
        let silent = session(true, json!({ "phase": "Running", "pod": "pod" }));
        let unscheduled = json!({ "type": "PodScheduled", "status": "False", "message": "full" });
        let removed =
            "the Pod was removed before it reported, as by an eviction or the loss of its node";
        let cases = [
            (&creating, None, None),
            (&creating, Some(json!({})), Some(waiting("starting the Pod"))),
            (
                &creating,
                Some(json!({ "conditions": [unscheduled] })),
                Some(waiting("waiting for a node: full")),
            ),
            (&running, Some(json!({ "phase": "Running" })), Some(Diagnosis::Working)),
            (&running, None, Some(interrupted(removed))),
            (
                &running,
                Some(json!({ "phase": "Failed", "reason": "Evicted", "message": "no disk" })),
                Some(interrupted("the Pod was evicted: no disk")),
            ),
            (&silent, Some(json!({ "phase": "Running" })), Some(Diagnosis::Ended(cancelled()))),
        ];
        for (session, pod_status, expected) in cases {
            let pod = pod_status.map(|status| Pod { status: from_json(status), ..Pod::default() });
            assert_eq!(diagnose(session, &Job::default(), pod.as_ref()), expected, "{pod:?}");
        }
    }

    #[test]
    fn a_missing_pod_is_explained_by_the_latest_refusal() {
        let mut job = Job::default();
        job.metadata.name = Some("one".to_owned());
        let refusal = |time: &str, message: &str| Event {
            last_timestamp: from_json(json!(time)),
            message: Some(message.to_owned()),
            ..Event::default()
        };
        let early = refusal("2025-01-01T00:00:00Z", "no account");
        let late = refusal("2025-01-02T00:00:00Z", "pods \"one-x\" is forbidden: over quota");
        let cases = [
            (vec![], "waiting for a Pod; if this lasts, see `kubectl describe job one`"),
            (vec![early.clone()], "the cluster refuses the Pod: no account"),
            (vec![late, early], "the cluster refuses the Pod: over quota"),
        ];
        for (refusals, expected) in cases {
            assert_eq!(diagnose_missing_pod(&job, refusals), waiting(expected));
        }
    }
}

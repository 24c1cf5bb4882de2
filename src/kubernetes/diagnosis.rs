//! What a session's Job and Pod say about it, for when the Pod cannot speak for itself.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::objects::CONTAINER;
use super::resource::AgenticSession;
use super::status::Phase;
use crate::event::{Failure, FailureKind};
use crate::text;

/// How long a registry or a Secret gets to turn up.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// After this much silence, a Pod is not expected to end a cancelled session itself.
const SILENCE: Duration = Duration::from_secs(90);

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

/// A Pod that outlasts its grace period is on a node that is gone.
fn is_over(pod: &Pod) -> bool {
    matches!(phase_of(pod), "Succeeded" | "Failed")
        || pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| !age(due).is_zero())
}

/// The limit that `job` has passed. Its Pod may be deleted before its conditions say so.
fn passed_limit(job: &Job) -> Option<Duration> {
    let (status, seconds) = (job.status.as_ref()?, job.spec.as_ref()?.active_deadline_seconds?);
    let limit = Duration::from_secs(seconds.unsigned_abs());
    let mut reasons = status.conditions.iter().flatten().filter_map(|one| one.reason.as_deref());
    let is_late =
        !has_ended(job) && status.start_time.as_ref().is_some_and(|start| age(start) >= limit);
    (is_late || reasons.any(|reason| reason == "DeadlineExceeded")).then_some(limit)
}

pub(super) fn diagnose(session: &AgenticSession, job: &Job, pod: Option<&Pod>) -> Diagnosis {
    let status = session.standing();
    let is_working = status.phase == Phase::Running && pod.is_some_and(|pod| !is_over(pod));
    let is_silent = status.last_heartbeat_time.is_none_or(|time| time.age() > SILENCE);
    if session.spec.cancel && (!is_working || is_silent) {
        return Diagnosis::Ended(cancelled());
    }
    if is_working {
        return Diagnosis::Working;
    }
    if let Some(limit) = passed_limit(job) {
        let mut failure = timed_out(limit);
        if let Some(last) = status.work.message.filter(|_| status.pod.is_none()) {
            failure.message += &format!(" before the work began: {last}");
        }
        return Diagnosis::Ended(failure);
    }
    match pod {
        Some(pod) if is_over(pod) => cause_of_death(pod),
        Some(pod) => cause_of_delay(pod),
        None if status.pod.is_some() || has_ended(job) => interrupted(
            "the Pod was removed before it reported, as by an eviction or the loss of its node",
        ),
        None => Diagnosis::Waiting(format!(
            "waiting for a Pod; if this lasts, see `kubectl describe job {}`",
            job.name_any()
        )),
    }
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|one| one.type_ == kind && one.status == status)
}

/// Those that run first come first.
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
                "the Pod ran out of memory (OOMKilled); raise its limit{} in kubernetes.podTemplate",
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
    let (reason, detail) = (
        waiting.reason.as_deref().unwrap_or_default(),
        waiting.message.as_deref().unwrap_or_default(),
    );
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

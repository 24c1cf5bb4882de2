//! The result that a Pod leaves in its session's ConfigMap: the job's outcome, and its patch.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;

use super::status::MAX_TEST_NAMES;
use crate::text;
use crate::workflow::TaskOutcome;

const PATCH_KEY: &str = "patch";
const OUTCOME_KEY: &str = "outcome.json";
/// A ConfigMap holds 1 MiB, of which the config and the outcome take some.
pub(super) const MAX_PATCH: usize = 900 * 1024;
/// The bytes of any one text in the outcome.
const MAX_TEXT: usize = 16_000;
/// The bytes of all the changed files' paths.
const MAX_PATHS: usize = 40_000;
const MAX_CHECK_OUTPUT: usize = 1000;

pub(super) struct JobResult {
    pub(super) outcome: Option<TaskOutcome>,
    pub(super) patch: Option<Vec<u8>>,
}

/// What the Pod merges into its ConfigMap.
pub(super) fn write(task_outcome: &TaskOutcome, patch: Option<Vec<u8>>) -> ConfigMap {
    let outcome = serde_json::to_string(&abridged(task_outcome)).unwrap_or_default();
    let mut data = BTreeMap::from([(OUTCOME_KEY.to_owned(), outcome)]);
    let mut binary_data = None;
    match patch.map(String::from_utf8) {
        Some(Ok(patch)) => {
            data.insert(PATCH_KEY.to_owned(), patch);
        }
        Some(Err(not_text)) => {
            binary_data = Some([(PATCH_KEY.to_owned(), ByteString(not_text.into_bytes()))].into());
        }
        None => {}
    }
    ConfigMap { data: Some(data), binary_data, ..ConfigMap::default() }
}

pub(super) fn read(map: ConfigMap) -> JobResult {
    let mut data = map.data.unwrap_or_default();
    let binary_patch = map.binary_data.unwrap_or_default().remove(PATCH_KEY).map(|bytes| bytes.0);
    JobResult {
        outcome: data.get(OUTCOME_KEY).and_then(|json| serde_json::from_str(json).ok()),
        patch: data.remove(PATCH_KEY).map(String::into_bytes).or(binary_patch),
    }
}

fn abridged(task_outcome: &TaskOutcome) -> TaskOutcome {
    let mut brief = text::rewrite_strings(task_outcome.clone(), &|text| {
        (text.len() > MAX_TEXT).then(|| text::abridge(text, MAX_TEXT).into_owned())
    });
    brief.outcome.evidence = brief.outcome.evidence.map(|it| it.abridged(MAX_TEST_NAMES));
    let mut size = 0;
    brief.outcome.files_changed.retain(|path| {
        size += path.len();
        size <= MAX_PATHS
    });
    for check in &mut brief.outcome.checks {
        check.output = text::abridge(&check.output, MAX_CHECK_OUTPUT).into_owned();
    }
    brief
}

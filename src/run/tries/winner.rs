//! Applies the winner's work, and says what is then true of the user's folder. That differs from the
//! winner's copy by the user's own edits and by what the winner installed, so the checks run there too.

use itertools::Itertools;

use super::folders::{Folders, Kept};
use crate::config::Requirement;
use crate::event::{CheckResult, Failure, FailureKind, Outcome, Spared, Status};
use crate::evidence::{Evidence, EvidenceLevel};
use crate::run::Canceller;
use crate::run::evidence::Beside;
use crate::run::session::Session;
use crate::text::{self, listed};
use crate::workspace::{self, Applied};

pub(super) struct Winner {
    pub(super) number: usize,
    /// What was true of its copy.
    pub(super) outcome: Outcome,
    pub(super) kept: Kept,
    pub(super) has_committed: bool,
}

impl Winner {
    /// The session must be ready for a write.
    pub(super) async fn apply(
        self,
        session: &mut Session,
        folders: &Folders,
        canceller: &Canceller,
    ) -> Outcome {
        let Self { number, outcome: won, kept, has_committed } = self;
        let Some(mut changes) = kept.changes else {
            let why = format!(
                "try {number} won, but it is not known what it changed, so nothing was applied. \
                 Its copy of the workspace is kept in {}",
                kept.other_files.unwrap_or_default().display()
            );
            return Outcome::of(Err(Failure::new(FailureKind::Io, why)));
        };
        let Applied { spared, mut ignored, applied_ignored } =
            workspace::apply(&mut changes, &folders.original, folders.replaced());
        let mut spared_patch = None;
        // Without it, the winner's whole patch still holds these changes.
        if !spared.is_empty()
            && let Ok(patch) = workspace::patch(&changes).await
        {
            let saved = folders.save_patch(&format!("{number}-spared"), &patch.bytes);
            spared_patch = saved.ok().flatten();
        }

        let mut outcome = session.take_turn(None, canceller).await;
        let mut evidence = judge(&mut outcome, &won, number, spared.is_empty());
        outcome.output = won.output;
        ignored.extend(kept.ignored);
        if !ignored.is_empty() {
            evidence.reasons.push(format!("Not applied, as git ignores it: {}.", listed(&ignored)));
        }
        if !applied_ignored.is_empty() {
            let files = listed(&applied_ignored);
            evidence.reasons.push(format!("Also changed, though git ignores it: {files}."));
        }
        if has_committed {
            let reason = "The winner's commits were not applied. Their changes are uncommitted.";
            evidence.reasons.push(reason.to_owned());
        }
        if !spared.is_empty() {
            let why = spared.iter().map(|file| format!("`{}` ({})", file.path, file.reason));
            let why = why.format(", ").to_string();
            evidence.reasons.push(format!("Left as it is: {}.", text::abridge(&why, 1000)));
            let files: Vec<_> = spared.into_iter().map(|file| file.path).collect();
            if matches!(outcome.status, Status::Completed | Status::VerificationFailed) {
                let what = listed(&files);
                fail(&mut outcome, format!("try {number} won, but was not applied to {what}"));
            }
            outcome.spared = Some(Spared { files, patch: spared_patch });
        }
        outcome.evidence = Some(evidence);
        outcome
    }
}

/// A try's files may change after its last check, as its processes end. Its proof is then gone.
pub(super) fn hold_to(requirement: Option<Requirement>, outcome: &mut Outcome) {
    let level = outcome.evidence.as_ref().map(|evidence| evidence.level).unwrap_or_default();
    if outcome.error.is_none() && requirement.is_some_and(|required| !required.is_met_by(level)) {
        fail(outcome, "its files changed after its checks, so they are not proven".to_owned());
    }
}

/// The evidence for the user's folder, where the checks have ended with `outcome`.
fn judge(outcome: &mut Outcome, won: &Outcome, number: usize, is_whole: bool) -> Evidence {
    let of_copy = won.evidence.clone().unwrap_or_default();
    let only =
        |level, reason: String| Evidence { level, reasons: vec![reason], ..Evidence::default() };
    if !matches!(outcome.status, Status::Completed | Status::VerificationFailed) {
        let reason = format!("Try {number} was applied, and the checks did not finish after that.");
        return only(EvidenceLevel::None, reason);
    }
    let beside_copy = |check: &CheckResult| {
        let in_copy = won.checks.iter().find(|earlier| earlier.name == check.name)?;
        Some(Beside::of(check, in_copy))
    };
    let failed_before =
        |check: &CheckResult| beside_copy(check).is_some_and(|it| !it.has_more_failures());
    let compared: Vec<_> = outcome.checks.iter().filter_map(beside_copy).collect();
    let failing = outcome.checks.iter().filter(|check| !check.passed);
    let (known, new): (Vec<_>, Vec<_>) = failing.partition(|check| failed_before(check));
    let names = |checks: Vec<&CheckResult>| checks.iter().map(|it| it.name.clone()).collect_vec();
    let (known, new) = (names(known), names(new));
    if !new.is_empty() {
        let new = listed(&new);
        fail(outcome, format!("try {number} won and was applied, but in your folder {new} failed"));
        let reason = format!(
            "{new} has a failure in your folder that it did not have in the copy of try {number}. \
             Your folder lacks what the try installed, and may have been edited meanwhile."
        );
        return only(EvidenceLevel::Failing, reason);
    }

    let mut evidence = of_copy;
    let was_fixed = evidence.fixed.len();
    evidence.fixed.retain(|test| !compared.iter().any(|it| it.lacks_pass_of(test)));
    if evidence.level == EvidenceLevel::Proven && was_fixed > 0 && evidence.fixed.is_empty() {
        evidence.level = EvidenceLevel::Passing;
        evidence.reasons =
            vec![format!("The tests that proved try {number} do not run in your folder.")];
    }
    if !is_whole {
        let level = if known.is_empty() { EvidenceLevel::Passing } else { EvidenceLevel::Failing };
        let reason =
            format!("What the checks showed of try {number} is not about this part of it.");
        evidence = only(level, reason);
    } else if !known.is_empty() {
        outcome.status = Status::Completed;
        outcome.exit_code = Status::Completed.exit_code();
        outcome.error = None;
        evidence
            .reasons
            .push(format!("{} fails in your folder as in the winner's copy.", listed(&known)));
    }
    evidence
}

fn fail(outcome: &mut Outcome, why: String) {
    outcome.status = Status::VerificationFailed;
    outcome.exit_code = outcome.status.exit_code();
    outcome.error = Some(Failure::new(FailureKind::Verification, why));
    outcome.verified = false;
}

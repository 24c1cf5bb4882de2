//! What a task may ask of the evidence. It can raise its project's bar, and never lower it. Pure.

use std::path::Path;

use super::problem::{Problem, ProblemKind};
use super::task::NewTask;
use crate::config::VerifySettings;
use crate::workspace::protect::Patterns;

const MAX_GLOBS: usize = 100;
const MAX_GLOB_BYTES: usize = 500;

/// Lays what `request` asks over the project's `verify`.
pub(super) fn apply(request: &NewTask, verify: &mut VerifySettings) -> Result<(), Problem> {
    check_globs(&request.allow_test_changes)?;
    if let (Some(asked), Some(least)) = (request.require, verify.require)
        && asked < least
    {
        let why = format!("`require` may be no less than the project's `{least}`");
        return Err(ProblemKind::Forbidden.because(why));
    }
    let has_bar = verify.require.is_some();
    let forbid = |field: &str| {
        let why = format!("the project's `verify` settings do not allow `{field}`; leave it out");
        Err(ProblemKind::Forbidden.because(why))
    };
    let listed = verify.allow_test_changes.as_deref().unwrap_or_default();
    if !request.allow_test_changes.iter().all(|glob| listed.contains(glob)) {
        if has_bar || verify.allow_test_changes.is_some() {
            return forbid("allow_test_changes");
        }
        verify.allow_test_changes = Some(request.allow_test_changes.clone());
    }
    if request.allow_known_failures && verify.allow_known_failures != Some(true) {
        if has_bar || verify.allow_known_failures.is_some() {
            return forbid("allow_known_failures");
        }
        verify.allow_known_failures = Some(true);
    }
    if request.no_evidence && verify.evidence != Some(false) {
        if has_bar || verify.evidence.is_some() {
            return forbid("no_evidence");
        }
        verify.evidence = Some(false);
    }
    verify.require = request.require.or(verify.require);

    let needs_extra_runs = verify.require.is_some() || verify.allow_known_failures == Some(true);
    if needs_extra_runs && verify.evidence == Some(false) {
        return Err(ProblemKind::Invalid.because(
            "`require` and `allow_known_failures` need extra runs of the checks, which \
             `no_evidence` or the project's `verify.evidence` switches off; leave one out",
        ));
    }
    Ok(())
}

fn check_globs(globs: &[String]) -> Result<(), Problem> {
    let is_text = |glob: &String| {
        (1..=MAX_GLOB_BYTES).contains(&glob.len()) && !glob.contains(char::is_control)
    };
    if globs.len() > MAX_GLOBS || !globs.iter().all(is_text) {
        return Err(ProblemKind::Invalid.because(format!(
            "`allow_test_changes` takes up to {MAX_GLOBS} globs of 1 to {MAX_GLOB_BYTES} bytes of text"
        )));
    }
    // The checkout does not exist yet, so only the globs' form can be checked.
    let root = Path::new("/checkout");
    match Patterns::new(globs, root, root) {
        Ok(_) => Ok(()),
        Err(error) => Err(ProblemKind::Invalid.because(format!("`allow_test_changes`: {error}"))),
    }
}

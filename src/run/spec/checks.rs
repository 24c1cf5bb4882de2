//! What a run's work must pass.

use super::WorkspaceSpec;
use crate::advice::{Control, Hint};
use crate::config::Check;
use crate::event::SkippedCheck;
use crate::run::verify::answer::AnswerCheck;
use crate::run::verify::output_schema::OutputSchema;
use crate::run::{RunRequest, StartError, StartErrorKind, expand_auto, is_auto};
use crate::workspace::protect::Patterns;

pub(crate) struct ChecksSpec {
    /// With the detected ones in place of `auto`.
    pub(crate) commands: Vec<Check>,
    /// The kinds of check that detection did not find.
    pub(crate) skipped: Vec<SkippedCheck>,
    /// As the user wrote them.
    pub(crate) protected_globs: Vec<String>,
    pub(crate) protected: Patterns,
    pub(crate) output_schema: Option<OutputSchema>,
    pub(crate) answer_check: Option<AnswerCheck>,
}

impl ChecksSpec {
    pub(super) fn resolve(
        request: &RunRequest,
        workspace: &WorkspaceSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Self, StartError> {
        let configured = request.settings.checks();
        // An empty command succeeds, and would call any run verified.
        if configured.iter().any(|check| check.command().trim().is_empty()) {
            let hint = Hint(|front| {
                format!("give {} a command, such as 'cargo test'", front.name(Control::Verify))
            });
            let error = StartError::new(StartErrorKind::Config, "a check has an empty command");
            return Err(error.with_hint(hint));
        }
        let expanded = expand_auto(configured, &workspace.cwd);
        if expanded.checks.is_empty() && configured.iter().any(is_auto) {
            let hint = Hint(|front| {
                let in_config = if front.has_flags() { ", or in verify.checks" } else { "" };
                format!("name one with {}{in_config}", front.name(Control::Verify))
            });
            warnings.push(hint.after("no check was detected in this project", request.front));
        }
        let protected_globs = request.settings.protected().to_vec();
        let output_schema = request.choices.output_schema.as_ref().map(OutputSchema::new);
        Ok(Self {
            commands: expanded.checks,
            skipped: expanded.skipped,
            protected: Patterns::new(&protected_globs, &workspace.root, &workspace.cwd)?,
            protected_globs,
            output_schema: output_schema.transpose()?,
            answer_check: request.answer_check.clone(),
        })
    }
}

//! What a run's work must pass.

use std::collections::BTreeMap;
use std::path::Path;

use super::WorkspaceSpec;
use crate::advice::{Control, Hint};
use crate::config::{Check, Requirement};
use crate::detect::LOOKED_FOR;
use crate::environment::Environment;
use crate::event::SkippedCheck;
use crate::files;
use crate::model::OutputSchema;
use crate::run::verify::answer::{AnswerCheck, Delivery};
use crate::run::{
    Mode, PRE_COMMIT_HOOK, RunRequest, StartError, StartErrorKind, expand_auto, is_auto,
};
use crate::test_report::past_failures;
use crate::workspace::protect::Patterns;

pub(crate) struct ChecksSpec {
    /// With the detected ones in place of `auto`.
    pub(crate) commands: Vec<Check>,
    /// Their commands, with each path into the workspace made relative. To be read, and not run.
    pub(crate) with_relative_paths: Vec<String>,
    /// By the name of each detected check, the file that it came from.
    pub(crate) sources: BTreeMap<String, String>,
    /// The kinds of check that detection did not find.
    pub(crate) skipped: Vec<SkippedCheck>,
    /// As the user wrote them.
    pub(crate) protected_globs: Vec<String>,
    pub(crate) protected: Patterns,
    pub(crate) requirement: Option<Requirement>,
    /// As the user wrote them.
    pub(crate) changeable_globs: Vec<String>,
    pub(crate) changeable_tests: Patterns,
    pub(crate) allows_known_failures: bool,
    pub(crate) makes_extra_runs: bool,
    /// A proof is sought, whether or not one is required.
    pub(crate) tries_for_proof: bool,
    pub(crate) output_schema: Option<OutputSchema>,
    pub(crate) answer_check: Option<AnswerCheck>,
    pub(crate) delivery: Option<Delivery>,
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
        let verify = &request.settings.verify;
        let allows_known_failures = verify.allow_known_failures == Some(true);
        let mut expanded = expand_auto(configured, &workspace.cwd, &request.env);
        if allows_known_failures {
            expanded.checks = expanded.checks.iter().flat_map(going_past_failures).collect();
        }
        if expanded.checks.is_empty() && configured.iter().any(is_auto) {
            let hint = Hint(|front| {
                let in_config = if front.has_flags() { ", or in verify.checks" } else { "" };
                format!("name one with {}{in_config}", front.name(Control::Verify))
            });
            warnings.push(hint.after(
                &format!(
                    "no check was detected in this project, where reckon looked for {LOOKED_FOR}"
                ),
                request.front,
            ));
        }
        let protected_globs = request.settings.protected().to_vec();
        let output_schema = request.choices.output_schema.as_ref().map(OutputSchema::new);
        let changeable_globs = verify.allow_test_changes.clone().unwrap_or_default();
        let relative = |check| with_relative_paths(check, request, workspace);
        let spec = Self {
            with_relative_paths: expanded.checks.iter().map(relative).collect(),
            requirement: verify.require,
            changeable_tests: Patterns::new(&changeable_globs, &workspace.root, &workspace.cwd)?,
            changeable_globs,
            allows_known_failures,
            makes_extra_runs: verify.evidence != Some(false)
                && (request.mode.has_agent() || request.mode == Mode::Judge),
            tries_for_proof: !request.defers_proof
                && request.isolation.stand_in.is_none()
                && request.parent.as_ref().is_some_and(|parent| parent.owner.is_some()),
            commands: expanded.checks,
            sources: expanded.sources,
            skipped: expanded.skipped,
            protected: Patterns::new(&protected_globs, &workspace.root, &workspace.cwd)?,
            protected_globs,
            output_schema: output_schema.transpose()?,
            answer_check: request.answer_check.clone(),
            delivery: request.delivery.clone(),
        };
        spec.check_evidence_can_be_had(request)?;
        Ok(spec)
    }

    /// Whether the outcome depends on extra runs of the checks.
    pub(crate) fn asks_for_evidence(&self) -> bool {
        self.requirement.is_some() || self.allows_known_failures
    }

    /// A warning that a check cannot start, before the agent is paid for. The agent may yet install
    /// the program.
    pub(super) fn missing_program(&self, env: &Environment, cwd: &Path) -> Option<String> {
        // A later check may use what an earlier one has installed.
        let name = program_of(self.commands.first()?.command())?;
        let is_found = files::programs_on_path(name, env.get("PATH")?, cwd).next().is_some();
        (!is_found).then(|| {
            format!(
                "a check needs `{name}`, which is not on PATH; install it, or correct the check"
            )
        })
    }

    fn check_evidence_can_be_had(&self, request: &RunRequest) -> Result<(), StartError> {
        let front = request.front;
        let asked =
            if self.requirement.is_some() { Control::Require } else { Control::AllowKnownFailures };
        let asked = front.name(asked);
        if self.asks_for_evidence() && !self.makes_extra_runs {
            let off = front.name(Control::NoEvidence);
            return Err(StartError::usage(format!(
                "{asked} needs extra runs of the checks, which {off} switches off; leave one out"
            )));
        }
        let has_check = self.commands.iter().any(|check| check.name() != PRE_COMMIT_HOOK);
        if self.requirement.is_some() && !has_check {
            let hint = Hint(|front| format!("name one with {}", front.name(Control::Verify)));
            let error = StartError::usage(format!("{asked} needs a check, and there is none"));
            return Err(StartError { lacks_check: true, ..error.with_hint(hint) });
        }
        Ok(())
    }
}

/// The first word of `command`, if that is plainly a program for bash to look up.
fn program_of(command: &str) -> Option<&str> {
    const OF_BASH: &str = ". alias builtin case cd command coproc declare eval exec exit export \
        for function getopts hash if let local mapfile pushd read readonly select set shopt source \
        time trap type typeset ulimit umask unset until wait while";
    let word = command.split_whitespace().next()?;
    let is_plain = word.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    // It may define that word as a function, or have a way out.
    let may_pass = command.contains("()") || command.contains("||");
    (is_plain && !may_pass && !OF_BASH.split(' ').any(|it| it == word)).then_some(word)
}

fn going_past_failures(check: &Check) -> Vec<Check> {
    let parts = past_failures(check.command());
    let is_whole = parts.len() == 1;
    let named = |command: String| Check::Named {
        name: Some(match check.name() {
            name if is_whole => name.to_owned(),
            name if name == check.command() => command.clone(),
            name => format!("{name}: {command}"),
        }),
        command,
        timeout_seconds: check.timeout_seconds(),
    };
    parts.into_iter().map(named).collect()
}

fn with_relative_paths(check: &Check, request: &RunRequest, workspace: &WorkspaceSpec) -> String {
    let command = match &request.isolation.stand_in {
        Some(stand_in) => stand_in.rewrite(check.command()),
        None => check.command().to_owned(),
    };
    let below = workspace.cwd.strip_prefix(&workspace.root).map_or(0, |rest| rest.iter().count());
    command.replace(&format!("{}/", workspace.root.display()), &"../".repeat(below))
}

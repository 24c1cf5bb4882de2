//! Which checks a run has, and one round of them.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::config::Check;
use crate::detect::{Detected, Use, detect};
use crate::event::{CheckResult, EventKind, Failure, millis};
use crate::journal::Record;
use crate::process::{Ending, Ran, Shell};
use crate::run::recorder::Recorder;
use crate::workspace::protect::Protection;

/// The name of the check that fails when a protected file has changed.
const PROTECT: &str = "protect";
/// Or `cargo test | tail` would always pass.
const PIPEFAIL: &str = "set -o pipefail; ";

/// In place of a command, this stands for the project's detected checks.
pub(crate) const AUTO: &str = "auto";

pub(crate) fn is_auto(check: &Check) -> bool {
    check.command().trim().eq_ignore_ascii_case(AUTO)
}

pub(crate) fn expand_auto(checks: &[Check], cwd: &Path) -> Detected {
    let place = checks.iter().position(is_auto);
    let mut detected = place.map(|_| detect(cwd, Use::Now)).unwrap_or_default();
    let (before, after) = checks.split_at(place.unwrap_or(0));
    detected.checks.splice(..0, before.iter().cloned());
    detected.checks.extend(after.iter().filter(|check| !is_auto(check)).cloned());
    detected
}

#[derive(Default)]
pub(crate) struct Round {
    pub(crate) results: Vec<CheckResult>,
    /// A check's own command is missing, which no repair can be trusted to mend.
    pub(crate) cannot_start: bool,
    /// Why not even a check's shell could be run. That is no fault of the check, or of the agent.
    pub(crate) no_shell: Option<String>,
}

impl Round {
    pub(crate) async fn run(
        checks: &[Check],
        protection: Option<&Protection>,
        shell: &Shell,
        recorder: &Recorder,
    ) -> Result<Self, Failure> {
        let mut round = Self::default();
        // Before and after, since a check runs the agent's code and so may change files too.
        let mut violations = violations_of(protection).await;
        for check in checks {
            let result = round.run_one(check, shell, recorder).await;
            round.add(result, recorder)?;
        }
        if violations.is_none() && !checks.is_empty() {
            violations = violations_of(protection).await;
        }
        if let Some(output) = violations {
            let name = PROTECT.to_owned();
            let result =
                CheckResult { name, command: String::new(), passed: false, output, duration_ms: 0 };
            round.add(result, recorder)?;
        }
        Ok(round)
    }

    async fn run_one(&mut self, check: &Check, shell: &Shell, recorder: &Recorder) -> CheckResult {
        let name = check.name().to_owned();
        let command = check.command().to_owned();
        recorder.show(EventKind::CheckStarted { name: name.clone(), command: command.clone() });
        let began = Instant::now();
        let timeout = check.timeout_seconds().map_or(Duration::MAX, Duration::from_secs);
        let mut result =
            CheckResult { name, command, passed: false, output: String::new(), duration_ms: 0 };
        match shell.run(&format!("{PIPEFAIL}{}", check.command()), timeout, |_| {}).await {
            Ok(ran) => {
                self.cannot_start |= never_started(&ran);
                result.passed = ran.succeeded();
                result.output = ran.output;
            }
            Err(error) => {
                self.no_shell = Some(error.to_string());
                result.output = format!("bash could not run the check: {error}");
            }
        }
        result.duration_ms = millis(began.elapsed());
        result
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.failures().next().is_none()
    }

    fn add(&mut self, result: CheckResult, recorder: &Recorder) -> Result<(), Failure> {
        recorder.record(Record::Check(result.clone()))?;
        self.results.push(result);
        Ok(())
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &CheckResult> {
        self.results.iter().filter(|result| !result.passed)
    }

    pub(crate) fn repair_request(&self) -> String {
        let reports = self.failures().map(|failure| match failure.command.as_str() {
            "" => failure.output.clone(),
            command => format!("$ {command}\n{}", failure.output),
        });
        format!(
            "Verification failed. Fix the cause, without weakening the checks, and then give your final answer again.\n\n{}",
            reports.collect::<Vec<_>>().join("\n\n")
        )
    }
}

async fn violations_of(protection: Option<&Protection>) -> Option<String> {
    protection?.violations().await
}

/// Whether bash itself could not find or parse the command. The same exit codes from deeper down,
/// as from a script, are the project's to mend.
fn never_started(ran: &Ran) -> bool {
    let prefixes: &[&str] = match ran.ending {
        Ending::Exited(126 | 127) => &["bash: ", "env: ", "timeout: "],
        Ending::Exited(2) => &["bash: -c: "],
        _ => &[],
    };
    // A fork that failed is the machine's fault.
    let mut lines = ran.output.lines().filter(|line| !line.starts_with("bash: fork: "));
    lines.any(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)))
}

//! What a run's work must pass.

use clap::Args;

use super::given_list;
use crate::config::{Check, Requirement, VerifySettings};

pub(crate) const HEADING: &str = "Verification";

#[derive(Args, Clone, Default)]
pub(crate) struct VerificationFlags {
    /// A command that must succeed, or auto for the detected checks (repeatable)
    #[arg(long, value_name = "CMD", help_heading = HEADING)]
    pub(crate) verify: Vec<String>,
    /// How many times a failed check goes back to the agent [default: 2, or 0 if read-only]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub(crate) max_repairs: Option<u32>,
    /// Fail verification if a file that matches changes (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = HEADING)]
    pub(crate) protect: Vec<String>,
    /// Fail below this level of evidence: passing, or proven
    #[arg(long, value_name = "LEVEL", help_heading = HEADING)]
    pub(crate) require: Option<Requirement>,
    /// The task may change the tests that match (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = HEADING)]
    pub(crate) allow_test_changes: Vec<String>,
    /// Do not fail for what was failing at the start
    #[arg(long, help_heading = HEADING)]
    pub(crate) allow_known_failures: bool,
    /// Run no check an extra time
    #[arg(long, help_heading = HEADING)]
    pub(crate) no_evidence: bool,
}

impl VerificationFlags {
    pub(super) fn settings(&self) -> VerifySettings {
        VerifySettings {
            checks: given_list(&self.verify, Check::Command),
            max_repairs: self.max_repairs,
            protect: given_list(&self.protect, String::from),
            require: self.require,
            allow_test_changes: given_list(&self.allow_test_changes, String::from),
            allow_known_failures: self.allow_known_failures.then_some(true),
            evidence: self.no_evidence.then_some(false),
        }
    }
}

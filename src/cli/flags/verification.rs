//! What a run's work must pass.

use clap::Args;

use super::given_list;
use crate::config::{Check, VerifySettings};

pub(crate) const HEADING: &str = "Verification";

#[derive(Args, Clone, Default)]
pub(crate) struct VerificationFlags {
    /// A command that must succeed, or auto for the detected checks (repeatable)
    #[arg(long, value_name = "CMD", help_heading = HEADING)]
    pub(crate) verify: Vec<String>,
    /// How many times a failed check goes back to the agent [default: 2]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub(crate) max_repairs: Option<u32>,
    /// Fail verification if a file that matches changes (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = HEADING)]
    pub(crate) protect: Vec<String>,
}

impl VerificationFlags {
    pub(super) fn settings(&self) -> VerifySettings {
        VerifySettings {
            checks: given_list(&self.verify, Check::Command),
            max_repairs: self.max_repairs,
            protect: given_list(&self.protect, String::from),
        }
    }
}

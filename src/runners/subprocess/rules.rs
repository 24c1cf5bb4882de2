//! How a run's rules are held against a subprocess runner, or why they cannot be.

use std::path::PathBuf;

use super::CliSetup;
use super::vendor::{CostReports, UsageReports};
use crate::advice::{Control, Hint};
use crate::config::{Allowlist, BuiltInTool, ConfigError, SandboxMode};
use crate::environment::Environment;
use crate::files;
use crate::process::Setup;
use crate::sandbox::Sandbox;

/// What a run asks of whoever works in it.
pub(crate) struct RunRules<'a> {
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) allowlist: &'a Allowlist,
    /// Whether a tool is offered. A read-only sandbox takes some from the allowlist.
    pub(crate) offers: &'a dyn Fn(&str) -> bool,
    pub(crate) has_token_limit: bool,
    pub(crate) has_cost_limit: bool,
}

impl RunRules<'_> {
    fn has_budget(&self) -> bool {
        self.has_token_limit || self.has_cost_limit
    }

    fn offers_writing(&self) -> bool {
        BuiltInTool::ALL.iter().any(|tool| !tool.is_read_only() && (self.offers)(tool.name))
    }
}

impl CliSetup {
    /// Refuses what the CLI cannot honour, and returns warnings for what it honours in part.
    pub(crate) fn check_rules(&self, rules: &RunRules) -> Result<Vec<String>, ConfigError> {
        self.refuse_what_cannot_be_kept(rules)?;
        Ok(self.warnings(rules))
    }

    fn refuse_what_cannot_be_kept(&self, rules: &RunRules) -> Result<(), ConfigError> {
        let kind = self.kind;
        let capabilities = self.capabilities();
        let front = rules.sandbox.front;
        let cannot =
            |what: &str, why: &str| format!("the agent `{kind}` cannot honour {what}, as {why}");
        if !rules.sandbox.network {
            let why = "it is confined whole and needs the network itself";
            let hint = Hint(|front| front.set_to(Control::Agent, "rlm"));
            return Err(ConfigError::advised(cannot(front.name(Control::NoNetwork), why), hint));
        }
        if capabilities.usage == UsageReports::Never && rules.has_budget() {
            let message = cannot("a budget of tokens or dollars", "it reports no usage");
            let hint = Hint(|front| format!("use {}", front.name(Control::Timeout)));
            return Err(ConfigError::advised(message, hint));
        }
        if capabilities.cost == CostReports::Never
            && rules.has_cost_limit
            && self.known_prices().is_none()
        {
            let why = "it reports no cost and the model's price is not known";
            let hint = Hint(|front| format!("set {}", front.name(Control::Prices)));
            return Err(ConfigError::advised(cannot(front.name(Control::MaxCost), why), hint));
        }
        if !capabilities.removes_tools && !rules.offers_writing() && !rules.sandbox.is_enforced() {
            return Err(ConfigError::invalid(cannot(
                "an allowlist without writing tools",
                "only an enforced sandbox can keep its shell from writing",
            )));
        }
        Ok(())
    }

    fn warnings(&self, rules: &RunRules) -> Vec<String> {
        let kind = self.kind;
        let capabilities = self.capabilities();
        let mut warnings = Vec::new();
        let allows_all = BuiltInTool::names_in_clis().all(|tool| rules.allowlist.allows(tool));
        if !capabilities.removes_tools && !allows_all {
            let reach = if rules.offers_writing() { "" } else { ", though it cannot write" };
            warnings.push(format!(
                "`{kind}` has no means of removing its own tools, so its shell remains{reach}"
            ));
        }
        if rules.allowlist.rules().iter().any(|rule| rule.pattern.is_some()) {
            warnings.push(format!(
                "beyond the allowlist's patterns, `{kind}` allows reading and what its own settings allow"
            ));
        }
        if capabilities.couples_write_and_edit && (rules.offers)("Write") != (rules.offers)("Edit")
        {
            warnings.push(format!("`{kind}` allows Write and Edit only together"));
        }
        if capabilities.usage == UsageReports::AtEnd && rules.has_budget() {
            warnings.push(format!(
                "`{kind}` reports usage only at its end, so the budget is checked only before a \
                 repair or a resume"
            ));
        }
        if !capabilities.limits_output_tokens && self.max_tokens.is_some() {
            warnings.push(format!("`{kind}` has no setting for maxTokens, which has no effect"));
        }
        warnings
    }

    /// The sandbox of the run's commands, widened by the CLI's own state. The CLI sees no variables
    /// but those in `env`.
    pub(crate) fn confinement(
        &self,
        rules: &RunRules,
        env: Environment,
        end_marker: PathBuf,
    ) -> Setup {
        let mut own = self.state_folders();
        if rules.sandbox.mode != SandboxMode::Off {
            // Only what exists can be granted.
            for folder in &own {
                let _ = files::create_private_dir(folder);
            }
            if let Some(file) = self.account_file()
                && (file.exists() || files::write_private(&file, b"{}").is_ok())
            {
                own.push(file);
            }
        }
        let sandbox = rules.sandbox.for_cli(own, rules.offers_writing());
        Setup::confined(&self.cwd, env, &sandbox, end_marker)
    }
}

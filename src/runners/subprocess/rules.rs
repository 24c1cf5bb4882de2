//! How a run's rules are held against a subprocess runner, or why they cannot be.

use std::path::PathBuf;

use super::CliSetup;
use crate::config::{Allowlist, BUILT_IN_TOOLS, ConfigError, Kind, SandboxMode};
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
    fn offers_writing(&self) -> bool {
        ["Write", "Edit", "Bash"].into_iter().any(self.offers)
    }
}

impl CliSetup {
    /// Refuses what the CLI cannot honour, and returns warnings for what it honours in part.
    pub(crate) fn check_rules(&self, rules: &RunRules) -> Result<Vec<String>, ConfigError> {
        let kind = self.kind;
        let has_budget = rules.has_token_limit || rules.has_cost_limit;
        let cannot = |what: &str, why: &str| {
            Err(ConfigError::invalid(format!("the agent `{kind}` cannot honour {what}, as {why}")))
        };
        if !rules.sandbox.network {
            return cannot(
                "--no-network",
                "it is confined whole and needs the network itself; use --agent rlm",
            );
        }
        if kind == Kind::Process && has_budget {
            return cannot("a budget of tokens or dollars", "it reports no usage; use --timeout");
        }
        if matches!(kind, Kind::Codex | Kind::Amp)
            && rules.has_cost_limit
            && self.known_prices().is_none()
        {
            return cannot(
                "--max-cost",
                "it reports no cost and the model's price is not known; set agent.prices",
            );
        }
        if !self.removes_tools() && !rules.offers_writing() && !rules.sandbox.is_enforced() {
            return cannot(
                "an allowlist without writing tools",
                "only an enforced sandbox can keep its shell from writing",
            );
        }

        let mut warnings = Vec::new();
        if !self.removes_tools() && !BUILT_IN_TOOLS.iter().all(|tool| rules.allowlist.allows(tool))
        {
            let reach = if rules.offers_writing() { "" } else { ", though it cannot write" };
            warnings.push(format!(
                "`{kind}` has no means of removing its own tools, so its shell remains{reach}"
            ));
        }
        if kind == Kind::Opencode && (rules.offers)("Write") != (rules.offers)("Edit") {
            warnings.push("`opencode` allows Write and Edit only together".to_owned());
        }
        if kind == Kind::Codex && has_budget {
            warnings.push("`codex` reports usage only at its end, so the budget is checked only before a repair or a resume".to_owned());
        }
        if matches!(kind, Kind::Codex | Kind::Amp) && self.max_tokens.is_some() {
            warnings.push(format!("`{kind}` has no setting for maxTokens, which has no effect"));
        }
        Ok(warnings)
    }

    /// The sandbox of the run's commands, widened by the CLI's own state. `env` is all that it sees.
    pub(crate) fn confinement(
        &self,
        rules: &RunRules,
        env: Environment,
        end_marker: PathBuf,
    ) -> Setup {
        let mut own = self.own_folders();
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

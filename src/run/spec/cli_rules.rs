//! How a run's rules are held against a subprocess runner, or why they cannot be.

use crate::config::{BUILT_IN_TOOLS, ConfigError, Kind, SandboxMode};
use crate::process::Setup;
use crate::run::RunSpec;
use crate::runners::CliSetup;

impl RunSpec {
    fn offers_writing(&self) -> bool {
        ["Write", "Edit", "Bash"].iter().any(|tool| self.allows(tool))
    }

    /// Refuses what the CLI cannot honour, and returns warnings for what it honours in part.
    pub(crate) fn judge_cli(&self, cli: &CliSetup) -> Result<Vec<String>, ConfigError> {
        let (kind, limits, rlm) = (cli.kind, &self.limits, &self.options.settings.agent.rlm);
        let cannot = |what: &str, why: &str| {
            Err(ConfigError::invalid(format!("the agent `{kind}` cannot honour {what}, as {why}")))
        };
        if !self.sandbox.network {
            return cannot(
                "--no-network",
                "it is confined whole and needs the network itself; use --agent rlm",
            );
        }
        if kind == Kind::Process && (limits.tokens.is_some() || limits.usd.is_some()) {
            return cannot("a budget of tokens or dollars", "it reports no usage; use --timeout");
        }
        if matches!(kind, Kind::Codex | Kind::Amp)
            && limits.usd.is_some()
            && cli.known_prices().is_none()
        {
            return cannot(
                "--max-cost",
                "it reports no cost and the model's price is not known; set agent.prices",
            );
        }
        if !cli.removes_tools() && !self.offers_writing() && !self.sandbox.is_enforced() {
            return cannot(
                "an allowlist without writing tools",
                "only an enforced sandbox can keep its shell from writing",
            );
        }

        let mut warnings = Vec::new();
        if !cli.removes_tools() && !BUILT_IN_TOOLS.iter().all(|tool| self.allowlist.allows(tool)) {
            let reach = if self.offers_writing() { "" } else { ", though it cannot write" };
            warnings.push(format!(
                "`{kind}` has no means of removing its own tools, so its shell remains{reach}"
            ));
        }
        if kind == Kind::Opencode && self.allows("Write") != self.allows("Edit") {
            warnings.push("`opencode` allows Write and Edit only together".to_owned());
        }
        if kind == Kind::Codex && (limits.tokens.is_some() || limits.usd.is_some()) {
            warnings.push("`codex` reports usage only at its end, so the budget is checked only before a repair or a resume".to_owned());
        }
        if matches!(kind, Kind::Codex | Kind::Amp) && rlm.max_tokens.is_some() {
            warnings.push(format!("`{kind}` has no setting for maxTokens, which has no effect"));
        }
        Ok(warnings)
    }

    /// The CLI's sandbox and variables: those of commands, with its own state and key.
    pub(crate) fn confinement_of(&self, cli: &CliSetup) -> Setup {
        let mut own = cli.own_folders();
        if self.sandbox.mode != SandboxMode::Off {
            // Only what exists can be granted.
            own.iter().for_each(|folder| drop(crate::files::create_private_dir(folder)));
            own.extend(
                cli.account_file().filter(|file| {
                    file.exists() || crate::files::write_private(file, b"{}").is_ok()
                }),
            );
        }
        let configured = &self.options.settings.agent.rlm.env;
        let mut env = self.command_env.0.clone();
        env.extend(Vec::from(cli.credentials()));
        env.extend(
            configured
                .iter()
                .filter_map(|(name, value)| Some((name, self.env.expand(value).ok()?))),
        );
        let sandbox = self.sandbox.for_cli(own, self.offers_writing());
        Setup::confined(&self.cwd, env, &sandbox, self.folder.end_marker())
    }
}

//! A subprocess kind's config, checked: its program, its variables and its own files.

use std::path::{Path, PathBuf};

use super::vendor::{Capabilities, Vendor};
use super::vendors;
use crate::config::{BuiltInTool, CliConfig, ConfigError, Kind, Prices, ProcessConfig};
use crate::environment::Environment;
use crate::files;
use crate::sandbox::StandIn;

#[derive(Clone)]
pub(crate) struct CliSetup {
    pub(crate) kind: Kind,
    pub(super) vendor: &'static Vendor,
    /// The program, as it was given.
    pub(crate) command: String,
    /// Where the program was found.
    pub(crate) program: Option<PathBuf>,
    pub(crate) model: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) max_tokens: Option<u64>,
    pub(super) prices: Option<Prices>,
    pub(super) completion_signal: Option<String>,
    pub(super) cwd: PathBuf,
    /// All of the run's variables, of which the CLI gets only some.
    pub(super) env: Environment,
    /// The CLI may load the repository's own settings.
    pub(crate) trusts_project: bool,
    /// Where reckon finds the files of `cwd`.
    real_cwd: PathBuf,
}

impl CliSetup {
    pub(crate) fn of_vendor(
        kind: Kind,
        config: &CliConfig,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, ConfigError> {
        let vendor = vendors::of(kind)
            .ok_or_else(|| ConfigError::invalid(format!("the agent `{kind}` is not a program")))?;
        let command = env.expand(config.command.as_deref().unwrap_or(kind.as_str()))?;
        Ok(Self {
            kind,
            vendor,
            program: locate(&command, cwd, env),
            command,
            model: config.model.clone(),
            args: config.args.iter().map(|arg| env.expand(arg)).collect::<Result<_, _>>()?,
            max_tokens: config.max_tokens,
            prices: config.prices,
            completion_signal: None,
            cwd: cwd.to_owned(),
            env: env.clone(),
            trusts_project: false,
            real_cwd: cwd.to_owned(),
        })
    }

    pub(crate) fn of_process(
        config: &ProcessConfig,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, ConfigError> {
        if config.command.trim().is_empty() {
            return Err(ConfigError::invalid("the agent kind `process` needs agent.command"));
        }
        let as_vendor = CliConfig {
            command: Some(config.command.clone()),
            args: config.args.clone(),
            ..CliConfig::default()
        };
        let completion_signal =
            config.completion_signal.clone().filter(|signal| !signal.is_empty());
        Ok(Self { completion_signal, ..Self::of_vendor(Kind::Process, &as_vendor, cwd, env)? })
    }

    /// Has the CLI work in a copy of the workspace for which it was set up.
    pub(crate) fn move_to(&mut self, stand_in: &StandIn) {
        self.real_cwd = stand_in.in_copy(&self.cwd);
        self.cwd = stand_in.as_seen(&self.cwd);
        self.program = self.program.as_deref().map(|program| stand_in.as_seen(program));
    }

    pub(crate) fn capabilities(&self) -> &'static Capabilities {
        &self.vendor.capabilities
    }

    /// What to do, if the program is not there.
    pub(crate) fn missing(&self) -> Option<String> {
        if self.program.is_some() {
            return None;
        }
        Some(format!(
            "the program `{}` was not found; {}, or set agent.command to its path",
            self.command, self.vendor.install_advice
        ))
    }

    /// What to do, if `--version` printed one that is too old.
    pub(crate) fn outdated(&self, printed: &str) -> Option<String> {
        let oldest = self.vendor.oldest_version.filter(|oldest| oldest.is_after(printed))?;
        let advice = self.vendor.install_advice;
        Some(format!("reckon supports {} {oldest} or later; {advice}", self.kind))
    }

    /// Whether the CLI uses its own version of a tool, and so is not offered reckon's.
    pub(super) fn has_own(&self, tool: &str) -> bool {
        BuiltInTool::named(tool).is_some_and(|tool| tool.cli_has_own)
            && !self.capabilities().lacks_tools.contains(&tool)
    }

    /// Whether it can be held to permission rules that have a pattern.
    pub(crate) fn takes_rules(&self) -> bool {
        self.kind == Kind::Claude
    }

    /// The program as it is started.
    pub(super) fn executable(&self) -> String {
        match &self.program {
            Some(path) => path.to_string_lossy().into_owned(),
            None => self.command.clone(),
        }
    }

    /// The secret variables that are the CLI's own.
    pub(crate) fn credentials(&self) -> Environment {
        (self.vendor.credentials)(&self.env, self.model.as_deref())
    }

    pub(crate) fn provider_urls(&self) -> Vec<String> {
        (self.vendor.provider_urls)(&self.env, self.model.as_deref())
    }

    pub(super) fn state_folders(&self) -> Vec<PathBuf> {
        (self.vendor.state_folders)(&self.env)
    }

    pub(super) fn account_file(&self) -> Option<PathBuf> {
        (self.vendor.account_file)(&self.env)
    }

    /// The files and folders through which a run could steer the CLI's later runs.
    pub(super) fn settings_paths(&self) -> Vec<PathBuf> {
        self.vendor.settings_paths(&self.env, &self.real_cwd)
    }

    /// The user's prices, or else the model's list price.
    pub(super) fn known_prices(&self) -> Option<Prices> {
        self.prices.or_else(|| crate::model::list_prices(self.model.as_ref()?))
    }
}

/// Finds a program by the run's `PATH`, home and working directory. The `which` crate would expand
/// a `~` in `PATH` by the home of the process.
fn locate(command: &str, cwd: &Path, env: &Environment) -> Option<PathBuf> {
    if command.contains('/') {
        let path = env.locate(cwd, Path::new(command));
        return files::is_program(&path).then_some(path);
    }
    let workspace = files::workspace_of(cwd);
    let programs = files::programs_on_path(command, env.get("PATH")?, cwd);
    // One that came with the repository would get the key, so any other goes first.
    programs.min_by_key(|path| path.starts_with(workspace))
}

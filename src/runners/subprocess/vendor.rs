//! The description of a vendor's CLI. Each file in `vendors/` fills one in, and the rest of reckon
//! reads it and never asks which CLI it has.

use std::path::{Path, PathBuf};

use super::dialect::Dialect;
use crate::config::{self, Kind};
use crate::environment::Environment;
use crate::process::Version;

pub(super) struct Vendor {
    pub(super) kind: Kind,
    /// What to do if the program is not found, or is too old.
    pub(super) install_advice: &'static str,
    /// The version against which its dialect was written.
    pub(super) oldest_version: Option<Version>,
    /// The arguments with which it lists its features, if its dialect needs to know them.
    pub(super) feature_listing: Option<&'static [&'static str]>,
    /// What to do if its key is refused.
    pub(super) login_advice: &'static str,
    /// Picks the CLI's own secret variables from the run's, for the model that was chosen.
    pub(super) credentials: fn(&Environment, Option<&str>) -> Environment,
    /// Where it may call its model, or renew its login.
    pub(super) provider_urls: fn(&Environment, Option<&str>) -> Vec<String>,
    /// The folders that hold its login and state. Its settings are in the first.
    pub(super) state_folders: fn(&Environment) -> Vec<PathBuf>,
    /// A file outside those folders that holds its account.
    pub(super) account_file: fn(&Environment) -> Option<PathBuf>,
    /// The files and folders in its settings folder through which a run could steer later ones.
    pub(super) guarded_settings: &'static [&'static str],
    /// The variable that gives it a temporary folder, if it ignores `TMPDIR`.
    pub(super) temp_variable: Option<&'static str>,
    pub(super) dialect: fn() -> Box<dyn Dialect>,
    pub(super) capabilities: Capabilities,
}

/// What a CLI can do, and so which of a run's rules it can be held to.
pub(crate) struct Capabilities {
    pub(super) output: Output,
    pub(super) usage: UsageReports,
    pub(super) cost: CostReports,
    pub(super) instructions: Instructions,
    /// It can be told to drop a tool.
    pub(super) removes_tools: bool,
    /// The built-in tools of which it has no version. It gets reckon's, as it gets MCP tools.
    pub(super) lacks_tools: &'static [&'static str],
    /// One permission covers both Write and Edit.
    pub(super) couples_write_and_edit: bool,
    /// It keeps the limit on iterations itself, and then ends in better order than if stopped.
    pub(super) limits_iterations: bool,
    /// It has a setting for the size of a reply.
    pub(super) limits_output_tokens: bool,
    /// It can be started without the project's settings for it.
    pub(crate) can_ignore_project: bool,
    /// It takes the briefing apart from the prompt.
    pub(super) takes_system_prompt: bool,
    /// It takes a prompt that starts with `/` for one of its own commands.
    pub(super) has_slash_commands: bool,
}

/// What a CLI prints on stdout.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// One JSON object on each line, for its dialect to translate.
    Events,
    /// Its answer. No steps can be seen in that, so each invocation counts as one iteration.
    Text,
}

/// When a CLI says how many tokens it has used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UsageReports {
    PerStep,
    AtEnd,
    Never,
}

/// What a CLI knows of its cost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CostReports {
    /// It keeps a limit in dollars itself, and reports the total.
    KeepsLimit,
    /// It reports the cost of each step, if it knows the model's price.
    PerStep,
    Never,
}

/// Which of the project's instruction files a CLI reads by itself. It is briefed on the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Instructions {
    ReadsAll,
    ReadsAllIfTrusted,
    ReadsClaudeMdIfTrusted,
    /// It need not be an agent, so it is told only what the user added to the prompt.
    NotWanted,
}

impl Vendor {
    /// The user's and the project's settings for the CLI. Not all need exist.
    pub(super) fn settings_paths(&self, env: &Environment, cwd: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some(folder) = (self.state_folders)(env).first() {
            paths.extend(self.guarded_settings.iter().map(|name| folder.join(name)));
        }
        paths.extend(config::cli_project_paths(self.kind, cwd));
        paths
    }
}

pub(super) fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// A program's folders by the XDG convention, with that of its settings first.
pub(super) fn xdg_folders(env: &Environment, program: &str) -> Vec<PathBuf> {
    let bases = [
        env.folder("XDG_CONFIG_HOME", ".config"),
        env.folder("XDG_DATA_HOME", ".local/share"),
        env.folder("XDG_STATE_HOME", ".local/state"),
        env.folder("XDG_CACHE_HOME", ".cache"),
    ];
    bases.into_iter().flatten().map(|base| base.join(program)).collect()
}

/// The URL in `variable`, or else the vendor's `own`.
pub(super) fn urls_of(env: &Environment, variable: &str, own: &[&str]) -> Vec<String> {
    match env.get(variable) {
        Some(url) => vec![url.to_owned()],
        None => own.iter().map(|host| format!("https://{host}")).collect(),
    }
}

//! A subprocess kind's config, checked: its program, its variables and its own files.

use std::path::{Path, PathBuf};

use super::vendors::codex::CodexConfig;
use crate::config::{CliConfig, ConfigError, Kind, Prices, ProcessConfig};
use crate::environment::Environment;
use crate::files;

#[derive(Clone)]
pub(crate) struct CliSetup {
    pub(crate) kind: Kind,
    /// As it was given.
    pub(crate) command: String,
    /// Where it was found.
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
}

impl CliSetup {
    pub(crate) fn of_vendor(
        kind: Kind,
        config: &CliConfig,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, ConfigError> {
        let command = env.expand(config.command.as_deref().unwrap_or(kind.as_str()))?;
        Ok(Self {
            kind,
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

    /// What to do, if the program is not there.
    pub(crate) fn missing(&self) -> Option<String> {
        let advice = match self.kind {
            Kind::Claude => "install it with `npm install -g @anthropic-ai/claude-code`",
            Kind::Codex => "install it with `npm install -g @openai/codex`",
            Kind::Opencode => "install it with `npm install -g opencode-ai`",
            Kind::Amp => "install it with `npm install -g @ampcode/cli`",
            _ => "install it, with its arguments in agent.args",
        };
        self.program.is_none().then(|| {
            format!(
                "the program `{}` was not found; {advice}, or set agent.command to its path",
                self.command
            )
        })
    }

    pub(super) fn login_advice(&self) -> &'static str {
        match self.kind {
            Kind::Claude => "Check ANTHROPIC_API_KEY, or log in with `claude /login`.",
            Kind::Codex => "Check OPENAI_API_KEY, or log in with `codex login`.",
            Kind::Opencode => "Check the provider's key, or log in with `opencode auth login`.",
            _ => "Check AMP_API_KEY, or log in with `amp login`.",
        }
    }

    /// The secret variables that are the CLI's own.
    pub(crate) fn credentials(&self) -> Environment {
        let codex = if self.kind == Kind::Codex {
            CodexConfig::of_user(&self.env)
        } else {
            CodexConfig::default()
        };
        let provider = self.model.as_ref().and_then(|model| {
            Some(model.split_once('/')?.0.to_uppercase().replace('-', "_") + "_API_KEY")
        });
        let prefixes: &[&str] = match (self.kind, provider.as_deref()) {
            (Kind::Claude, _) => &["ANTHROPIC_", "CLAUDE_CODE_"],
            (Kind::Codex, _) => &["OPENAI_", "CODEX_"],
            (Kind::Opencode, Some("GOOGLE_API_KEY")) => {
                &["OPENCODE_", "GOOGLE_API_", "GOOGLE_GENERATIVE_", "GEMINI_"]
            }
            (Kind::Opencode, Some(key)) => &["OPENCODE_", key],
            (Kind::Opencode, None) => &[
                "OPENCODE_",
                "ANTHROPIC_",
                "OPENAI_",
                "GOOGLE_GENERATIVE_",
                "GEMINI_",
                "OPENROUTER_",
            ],
            (Kind::Amp, _) => &["AMP_"],
            _ => &[],
        };
        self.env.filtered(|name| {
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                || codex.key_variables().any(|key| key == name)
        })
    }

    /// The folders that hold the CLI's login and state. Its settings are in the first.
    pub(crate) fn own_folders(&self) -> Vec<PathBuf> {
        let env = &self.env;
        let bases = [
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CACHE_HOME", ".cache"),
        ];
        let xdg = |name: &str| {
            bases
                .iter()
                .filter_map(|(variable, default)| Some(env.folder(variable, default)?.join(name)))
                .collect()
        };
        match self.kind {
            Kind::Claude => env.folder("CLAUDE_CONFIG_DIR", ".claude").into_iter().collect(),
            Kind::Codex => env.folder("CODEX_HOME", ".codex").into_iter().collect(),
            Kind::Opencode | Kind::Amp => xdg(self.kind.as_str()),
            _ => Vec::new(),
        }
    }

    /// Claude Code keeps its account beside its folder.
    pub(crate) fn account_file(&self) -> Option<PathBuf> {
        let folder = self.env.path("CLAUDE_CONFIG_DIR").or_else(|| self.env.home())?;
        (self.kind == Kind::Claude).then(|| folder.join(".claude.json"))
    }

    /// The files and folders through which a run could steer the CLI's later runs.
    pub(crate) fn settings_paths(&self) -> Vec<PathBuf> {
        let names: &[&str] = match self.kind {
            Kind::Claude => &[
                "settings.json",
                "settings.local.json",
                "CLAUDE.md",
                "agents",
                "commands",
                "skills",
                "hooks",
                "rules",
                "plugins/installed_plugins.json",
            ],
            Kind::Codex => &[
                "config.toml",
                "AGENTS.md",
                "AGENTS.override.md",
                "hooks.json",
                "rules",
                "prompts",
                "skills",
                ".env",
            ],
            Kind::Opencode => &[
                "opencode.json",
                "opencode.jsonc",
                "config.json",
                "AGENTS.md",
                "plugin",
                "plugins",
                "tool",
                "tools",
                "agent",
                "agents",
                "command",
                "commands",
                "skill",
                "skills",
                "mode",
                "modes",
            ],
            Kind::Amp => &["settings.json", "AGENTS.md", "plugins", "tools"],
            _ => &[],
        };
        let own = self
            .own_folders()
            .into_iter()
            .take(1)
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        own.chain(crate::config::cli_project_paths(self.kind, &self.cwd)).collect()
    }

    pub(crate) fn known_prices(&self) -> Option<Prices> {
        self.prices.or_else(|| crate::model::list_prices(self.model.as_ref()?))
    }

    /// Whether the CLI can be told to drop a tool.
    pub(crate) fn removes_tools(&self) -> bool {
        !matches!(self.kind, Kind::Codex | Kind::Process)
    }
}

fn locate(command: &str, cwd: &Path, env: &Environment) -> Option<PathBuf> {
    let can_run = |path: &PathBuf| files::is_program(path);
    if command.contains('/') {
        return Some(env.locate(cwd, Path::new(command))).filter(can_run);
    }
    let workspace = files::workspace_of(cwd);
    let on_path =
        env.get("PATH")?.split(':').map(|folder| cwd.join(folder).join(command)).filter(can_run);
    // One that came with the repository would get the key, so any other goes first.
    on_path.min_by_key(|path| path.starts_with(workspace))
}

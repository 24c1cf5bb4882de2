//! A request, checked and resolved once: on what a run works, and within which limits.

mod briefing;
mod cli_rules;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::time::Instant;

use self::briefing::{conditions, instructions};
use super::session::budget::Limits;
use super::verify::checks::{expand_auto, is_auto};
use super::verify::output_schema::OutputSchema;
use super::{AnswerCheck, RunRequest, StartError, StartErrorKind};
use crate::config::{
    self, Allowlist, BUILT_IN_TOOLS, ConfigError, DEFAULT_TOOL_RESULT_BYTES, Kind, READ_ONLY_PHASE,
    SandboxMode, Settings,
};
use crate::environment::{Environment, Secrets, is_secret};
use crate::event::{RunStarted, SkippedCheck};
use crate::journal::{Options, RunFolder};
use crate::mcp::ServerSpec;
use crate::process::OutputLimit;
use crate::runners::{Agent, Briefing};
use crate::sandbox::{Isolation, Sandbox, Writes};
use crate::tools::Tool;
use crate::workspace::protect::Patterns;
use crate::{files, text};

pub(crate) struct RunSpec {
    pub(crate) cwd: PathBuf,
    pub(crate) workspace: PathBuf,
    pub(crate) options: Options,
    pub(crate) agent: Agent,
    pub(crate) limits: Limits,
    pub(crate) sandbox: Sandbox,
    pub(crate) servers: Vec<ServerSpec>,
    pub(crate) warnings: Vec<String>,
    pub(super) folder: RunFolder,
    pub(super) env: Environment,
    /// What commands see, and the names that they do not.
    pub(super) command_env: (Environment, Vec<String>),
    pub(super) output: OutputLimit,
    pub(super) allowlist: Allowlist,
    pub(super) extra_tools: Vec<Arc<dyn Tool>>,
    pub(super) protected: Patterns,
    pub(super) output_schema: Option<OutputSchema>,
    pub(super) briefing: Briefing,
    pub(super) answer_check: Option<AnswerCheck>,
    pub(super) skipped: Vec<SkippedCheck>,
    /// In place of the one that follows from the timeout.
    deadline: Option<Instant>,
}

impl RunSpec {
    /// Starts nothing and writes nothing.
    pub(crate) fn resolve(request: RunRequest, folder: RunFolder) -> Result<Self, StartError> {
        let RunRequest {
            cwd,
            env,
            claude_variables,
            mut options,
            trusted,
            extra_tools,
            mut warnings,
            mut isolation,
            answer_check,
            deadline,
            spent_before,
            ..
        } = request;
        let cwd = checked_folder(&cwd)?;
        let workspace = files::workspace_of(&cwd).to_owned();
        check_commands(&options.settings)?;
        let mut skipped = Vec::new();
        if options.settings.checks().iter().any(is_auto) {
            let detected = expand_auto(options.settings.checks(), &cwd);
            if detected.checks.is_empty() {
                warnings.push("no check was detected in this project; name one with --verify, or in verify.checks".to_owned());
            }
            (options.settings.verify.checks, skipped) = (Some(detected.checks), detected.skipped);
        }
        let settings = &options.settings;

        let mut agent_env = env.clone();
        agent_env.extend(env.expand_values(&settings.agent.rlm.env).map_err(ConfigError::from)?);
        let mut agent = Agent::resolve(
            &settings.agent_config()?,
            &cwd,
            &agent_env,
            &claude_variables,
            options.is_replay,
        )?;
        if options.checks_only {
            agent = Agent::Absent;
        }
        if let Agent::Cli(cli) = &mut agent {
            let requests = config::cli_project_trust(cli.kind, &cwd);
            let untrusted = requests
                .iter()
                .find(|request| !trusted && !request.untrusted_keys(&env).is_empty());
            cli.trusts_project = trusted || (!requests.is_empty() && untrusted.is_none());
            match untrusted.map(|request| request.file.display()) {
                // opencode loads a project's plugins whatever it is told.
                Some(file) if matches!(cli.kind, Kind::Amp | Kind::Opencode) => {
                    let (kind, file) = (cli.kind, file.to_string());
                    return Err(ConfigError::UntrustedForCli { kind, file }.into());
                }
                Some(file) => warnings.push(format!(
                    "{file} is not trusted, so `{}` starts without the project's settings; run \
                     `reckon trust` or pass --trust",
                    cli.kind
                )),
                None => {}
            }
        }
        if options.phase.as_deref() == Some(READ_ONLY_PHASE) {
            isolation.writes = Writes::Nothing;
        }
        let sandbox = Sandbox::plan(&settings.sandbox, &isolation, &cwd, &env, &folder.spill())?;
        if let Some(key) = options.needs_sandbox.as_ref().filter(|_| !sandbox.is_enforced()) {
            let what = format!(
                "the project sets {key}, which without your trust runs only in an enforced sandbox"
            );
            return Err(ConfigError::Untrusted { what }.into());
        }
        warnings.extend(
            sandbox.gaps.iter().map(|gap| format!("the sandbox is not fully enforced: {gap}")),
        );
        warnings.extend(sandbox.missing_roots().map(|path| {
            format!("--add-dir has no effect on commands, as {} does not exist", path.display())
        }));
        let allowlist = allowlist(&options, &extra_tools)?;
        let wanted = settings.mcp_servers.iter().filter(|(name, server)| {
            server.disabled != Some(true) && allowlist.may_allow_server(name)
        });
        let servers: Vec<_> =
            wanted.map(|(name, server)| ServerSpec::resolve(name, server, &cwd, &env)).collect();

        let model = agent.model();
        warnings.extend(model.and_then(|model| model.warning.clone()));
        if let Some(model) =
            model.filter(|model| settings.budget.usd.is_some() && model.prices.is_none())
        {
            return Err(ConfigError::invalid(format!(
                "--max-cost cannot be kept, as the price of {} is not known; set agent.prices, or use --max-total-tokens",
                model.endpoint.model
            ))
            .into());
        }
        let key = model.and_then(|model| model.endpoint.key.as_ref());
        let server_values: Vec<_> = servers.iter().flat_map(ServerSpec::values).collect();
        let server_variables = server_values.iter().map(|(name, value)| (&**name, &**value));
        let secrets = Secrets::new(
            key.map(|key| (&*key.variable, &*key.value))
                .into_iter()
                .chain(isolation.secrets_in(&env)),
            (agent_env
                .texts()
                .chain(env.texts())
                .chain(claude_variables.texts())
                .chain(server_variables))
            .chain(model.map(|model| ("BASE_URL", &*model.endpoint.base_url)))
            // A folder's name is no secret, and paths must stay usable.
            .filter(|(_, value)| !cwd.iter().any(|folder| folder == *value)),
        );
        let command_env = command_env(&agent_env, settings, &secrets, &isolation);
        let bytes = settings.tool_result_bytes.unwrap_or(DEFAULT_TOOL_RESULT_BYTES);
        let output_schema = options.output_schema.as_ref().map(OutputSchema::new).transpose()?;
        let briefing = Briefing {
            instructions: instructions(&cwd, trusted, &env, &mut warnings),
            conditions: conditions(settings, &sandbox),
            additions: options
                .append_system_prompt
                .iter()
                .cloned()
                .chain(output_schema.as_ref().map(OutputSchema::instruction))
                .collect(),
            cwd: cwd.clone(),
        };
        let (limits, protected) = (
            Limits {
                spent_before,
                timeout: deadline.map_or(Limits::of(settings).timeout, |(_, limit)| limit),
                ..Limits::of(settings)
            },
            Patterns::new(settings.protected(), &workspace, &cwd)?,
        );
        // A resume must not pick another provider because other keys are set by then.
        if let Some(model) = model {
            options.settings.agent.rlm.ai_provider = Some(model.endpoint.provider);
            options.settings.agent.rlm.model = Some(model.endpoint.model.clone());
        }
        let output = OutputLimit { bytes, spill_folder: folder.spill(), secrets };
        let mut spec = Self {
            cwd,
            workspace,
            options,
            agent,
            limits,
            sandbox,
            servers,
            warnings,
            folder,
            env,
            command_env,
            output,
            allowlist,
            extra_tools,
            protected,
            output_schema,
            briefing,
            answer_check,
            skipped,
            deadline: deadline.map(|(at, _)| at),
        };
        let of_cli = spec.agent.cli().map(|cli| spec.judge_cli(cli)).transpose()?;
        spec.warnings.extend(of_cli.unwrap_or_default());
        Ok(spec)
    }

    pub(super) fn deadline(&self, began: Instant) -> Instant {
        self.deadline.unwrap_or(began + self.limits.timeout)
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.output.secrets
    }

    /// The key or the program without which the agent cannot start.
    pub(crate) fn lack(&self) -> Option<StartError> {
        let key = self.agent.model().and_then(|model| model.endpoint.missing_key.clone());
        let program =
            || Some(StartError::new(StartErrorKind::MissingCli, self.agent.cli()?.missing()?));
        key.map(|advice| StartError::new(StartErrorKind::NoKey, advice)).or_else(program)
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        let frozen = self.sandbox.mode == SandboxMode::ReadOnly && matches!(tool, "Write" | "Edit");
        !frozen && self.allowlist.allows(tool)
    }

    pub(crate) fn announcement(&self, tools: &[&str], resumed: bool) -> RunStarted {
        let endpoint = self.agent.model().map(|model| &model.endpoint);
        let own = self.agent.cli().map(|cli| cli.credentials()).unwrap_or_default();
        let is_given = |name: &String| {
            own.get(name).is_some()
                || (self.agent.cli().is_some()
                    && self.options.settings.agent.rlm.env.contains_key(name))
        };
        RunStarted {
            agent: if self.options.checks_only {
                "none".to_owned()
            } else {
                self.options.settings.kind().to_string()
            },
            provider: endpoint.map(|endpoint| endpoint.provider.to_string()),
            model: endpoint
                .map(|endpoint| endpoint.model.clone())
                .or_else(|| self.agent.cli()?.model.clone()),
            cwd: self.cwd.clone(),
            phase: self.options.phase.clone(),
            tools: tools.iter().map(|tool| (*tool).to_owned()).collect(),
            sandbox: self.sandbox.mode.to_string(),
            sandbox_enforced: self.sandbox.is_enforced(),
            sandbox_gaps: self.sandbox.gaps.clone(),
            withheld_env: self
                .command_env
                .1
                .iter()
                .filter(|name| !is_given(name))
                .cloned()
                .collect(),
            resumed,
        }
    }
}

pub(crate) fn checked_folder(cwd: &Path) -> Result<PathBuf, StartError> {
    let cannot = |why: &dyn std::fmt::Display| {
        StartError::usage(format!("cannot work in {}: {why}", cwd.display()))
    };
    match cwd.canonicalize().map_err(|error| cannot(&error))? {
        real if !real.is_dir() => Err(cannot(&"it is not a folder")),
        real if real.to_str().is_none() => Err(cannot(&"its path is not UTF-8; rename it")),
        real => Ok(real),
    }
}

/// An empty command succeeds, and would call any run verified.
fn check_commands(settings: &Settings) -> Result<(), ConfigError> {
    if settings.checks().iter().any(|check| check.command().trim().is_empty()) {
        return Err(ConfigError::invalid(
            "a check has an empty command; give --verify a command, as in --verify 'cargo test'",
        ));
    }
    Ok(())
}

fn allowlist(options: &Options, extra_tools: &[Arc<dyn Tool>]) -> Result<Allowlist, ConfigError> {
    let extra: Vec<_> = extra_tools.iter().map(|tool| tool.spec().name).collect();
    let mut known = BUILT_IN_TOOLS.to_vec();
    for name in &extra {
        let is_legal = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && *name == config::legal_name(name);
        if !is_legal || known.contains(&name.as_str()) {
            return Err(ConfigError::invalid(format!(
                "the tool name `{name}` is taken, or is not a letter and then up to 63 of A-Z a-z 0-9 _ -"
            )));
        }
        known.push(name);
    }
    let of_phase = options
        .phase
        .as_ref()
        .map(|phase| Allowlist::of_phase(phase, &options.settings))
        .transpose()?;
    let allowlist = options
        .allowed_tools
        .as_deref()
        .map(Allowlist::new)
        .or(of_phase)
        .unwrap_or_else(Allowlist::everything);
    allowlist.check(&known)?;
    Ok(allowlist)
}

fn command_env(
    env: &Environment,
    settings: &Settings,
    secrets: &Secrets,
    isolation: &Isolation,
) -> (Environment, Vec<String>) {
    let passed = settings.sandbox.pass_env.as_deref().unwrap_or_default();
    let key_variable = settings.agent.rlm.api_key_env.as_deref();
    let is_withheld = |(name, value): &(&str, &str)| {
        // Without its proxy, a command has no network at all.
        let needed = name.to_uppercase().ends_with("_PROXY")
            || matches!(*name, "PATH" | "HOME")
            || passed.iter().any(|pattern| text::wildcard(pattern, name));
        let is_forbidden = |never: &String| {
            never == name
                || env.get(never).is_some_and(|secret| secret.len() >= 8 && value.contains(secret))
        };
        isolation.withheld.iter().any(is_forbidden)
            || (!needed
                && (is_secret(name, value)
                    || secrets.found_in(value)
                    || isolation.secret_variables.iter().any(|secret| secret == name)
                    || Some(*name) == key_variable))
    };
    let mut withheld: Vec<_> =
        env.texts().filter(is_withheld).map(|(name, _)| name.to_owned()).collect();
    // Git refuses to run if one of the counted values is missing.
    if withheld.iter().any(|name| name.starts_with("GIT_CONFIG_VALUE_")) {
        withheld.push("GIT_CONFIG_COUNT".to_owned());
    }
    (env.filtered(|name| !withheld.iter().any(|withheld| withheld == name)), withheld)
}

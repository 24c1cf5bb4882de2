//! How the runs of an item or a job are configured, wherever each one works.

use std::path::{Path, PathBuf};

use crate::config::{
    Config, ConfigError, Provider, Query, RunContext, SandboxMode, Settings, Sources,
};
use crate::environment::{Environment, Secrets};
use crate::journal::{Options, Store};
use crate::run::{RunRequest, RunSpec, StartError};
use crate::sandbox::Isolation;
use crate::text;

#[derive(Clone)]
pub(crate) struct RunTemplate {
    pub(crate) env: Environment,
    /// Relative paths in settings start here.
    pub(crate) started_in: PathBuf,
    pub(crate) flags: Settings,
    /// All that the flags say besides settings.
    pub(crate) options: Options,
    pub(crate) context: RunContext,
    pub(crate) trust: bool,
    pub(crate) verbose: bool,
    /// The name of one of the configured `environments`.
    pub(crate) environment: Option<String>,
    /// The forge was given by flags, and so holds for a repository on any host.
    pub(crate) forge_is_named: bool,
    pub(crate) isolation: Isolation,
}

impl RunTemplate {
    /// With the files of `project`, if there is one yet.
    pub(crate) fn config(
        &self,
        project: Option<&Path>,
        phase: Option<&str>,
    ) -> Result<Config, ConfigError> {
        let mut sources: Sources = self.options.sources.clone();
        sources.no_project_config |= project.is_none();
        Config::load(&Query {
            cwd: project.unwrap_or(&self.started_in),
            env: &self.env,
            sources: &sources,
            trust: self.trust,
            phase,
            flags: &self.flags,
            context: self.context,
        })
    }

    /// The secrets that are known before any run.
    pub(crate) fn secrets(&self, settings: &Settings) -> Secrets {
        let configured =
            settings.environments.values().map(|named| &named.env).chain([&settings.agent.rlm.env]);
        let configured = configured.flatten().filter(|(_, value)| !value.contains("${"));
        let variables = self.env.texts().chain(configured.map(|(name, value)| (&**name, &**value)));
        Secrets::new(
            self.isolation.secrets_in(&self.env),
            variables.filter(|(_, value)| !self.started_in.iter().any(|folder| folder == *value)),
        )
    }

    /// A run in `cwd` under `config`.
    pub(crate) fn request(
        &self,
        config: Config,
        cwd: &Path,
        phase: Option<&str>,
    ) -> Result<RunRequest, StartError> {
        let mut settings = config.settings;
        self.anchor(&mut settings);
        if self.context == RunContext::Job {
            // A mode that is named must be enforced.
            settings.sandbox.mode.get_or_insert(SandboxMode::Workspace);
        }
        let mut env = self.env.clone();
        if let Some(name) = &self.environment {
            let Some(named) = settings.environments.get(name) else {
                return Err(unknown_environment(name, &settings).into());
            };
            env.extend(self.env.expand_values(&named.env).map_err(ConfigError::from)?);
            settings.sandbox.pass_env.get_or_insert_default().extend(named.env.keys().cloned());
        }
        let options = Options {
            settings,
            needs_sandbox: config.needs_sandbox,
            phase: phase.map(str::to_owned),
            ..self.options.clone()
        };
        let request = RunRequest {
            cwd: cwd.to_owned(),
            env,
            claude_variables: config.claude_variables,
            options,
            trusted: self.trust,
            verbose: self.verbose,
            warnings: config.warnings,
            isolation: self.isolation.clone(),
            ..RunRequest::default()
        };
        Ok(request.with_fallback())
    }

    /// Refuses what would keep a run of one of `phases` from starting.
    pub(crate) fn preflight(
        &self,
        project: Option<&Path>,
        cwd: &Path,
        phases: &[Option<&str>],
    ) -> Result<(), StartError> {
        for phase in phases {
            let mut request = self.request(self.config(project, *phase)?, cwd, *phase)?;
            // No run writes the folder that holds these, though `cwd` may stand in for its own.
            request.isolation.hidden.clear();
            RunSpec::resolve(request, Store::of(&self.env)?.allot())?.lack().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// A run would look for these from its own folder, which the user has never seen.
    fn anchor(&self, settings: &mut Settings) {
        let agent = &mut settings.agent;
        let script =
            agent.rlm.model.as_mut().filter(|_| agent.rlm.ai_provider == Some(Provider::Script));
        let program = agent.command.as_mut().filter(|command| command.contains('/'));
        for name in script.into_iter().chain(program) {
            let path = self.env.locate(&self.started_in, Path::new(name));
            if path.exists() {
                *name = path.to_string_lossy().into_owned();
            }
        }
        for path in
            settings.sandbox.writable.iter_mut().chain(&mut settings.sandbox.readable).flatten()
        {
            *path = self.env.locate(&self.started_in, path);
        }
    }
}

fn unknown_environment(name: &str, settings: &Settings) -> ConfigError {
    let known: Vec<_> = settings.environments.keys().map(String::as_str).collect();
    let advice = match known[..] {
        [] => "define it under `environments` in your user config, or in a file named by --config"
            .to_owned(),
        _ => text::suggest(name, &known),
    };
    ConfigError::invalid(format!("unknown environment `{name}`; {advice}"))
}

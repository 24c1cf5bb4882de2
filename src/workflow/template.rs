//! How the runs of an item or a job are configured, wherever each one works.

use std::path::Path;

use crate::advice::Hint;
use crate::config::{Config, ConfigError, Provider, RunContext, SandboxMode, Settings};
use crate::environment::{Environment, Secrets};
use crate::journal::Store;
use crate::run::{RunInput, RunRequest, RunSpec, StartError};
use crate::sandbox::Isolation;
use crate::text;

#[derive(Clone)]
pub(crate) struct RunTemplate {
    /// Its `cwd` is where reckon was started. Relative paths in settings start there.
    pub(crate) input: RunInput,
    /// The name of one of the configured `environments`.
    pub(crate) environment: Option<String>,
    /// The forge was given by flags, and so holds for a repository on any host.
    pub(crate) forge_is_named: bool,
    pub(crate) isolation: Isolation,
}

impl RunTemplate {
    pub(crate) fn env(&self) -> &Environment {
        &self.input.env
    }

    /// The config of a phase, with the files of `project` if there is one yet.
    pub(crate) fn config(
        &self,
        project: Option<&Path>,
        phase: Option<&str>,
    ) -> Result<Config, ConfigError> {
        let mut input = self.input_for(project.unwrap_or(&self.input.cwd), phase);
        input.choices.sources.no_project_config |= project.is_none();
        input.load_config()
    }

    fn input_for(&self, cwd: &Path, phase: Option<&str>) -> RunInput {
        let mut input = self.input.clone();
        input.cwd = cwd.to_owned();
        input.choices.phase = phase.map(str::to_owned);
        input
    }

    /// The secrets that are known before any run.
    pub(crate) fn secrets(&self, settings: &Settings) -> Secrets {
        let configured =
            settings.environments.values().map(|named| &named.env).chain([&settings.agent.rlm.env]);
        let configured = configured.flatten().filter(|(_, value)| !value.contains("${"));
        let variables =
            self.env().texts().chain(configured.map(|(name, value)| (&**name, &**value)));
        Secrets::new(
            self.isolation.secrets_in(self.env()),
            variables.filter(|(_, value)| !self.input.cwd.iter().any(|folder| folder == *value)),
        )
    }

    /// A run in `cwd`, under the config of `project`.
    pub(crate) fn request(
        &self,
        project: Option<&Path>,
        cwd: &Path,
        phase: Option<&str>,
    ) -> Result<RunRequest, StartError> {
        let mut config = self.config(project, phase)?;
        let mut input = self.input_for(cwd, phase);
        let settings = &mut config.settings;
        self.anchor(settings);
        if input.context == RunContext::Job {
            // A mode that is named must be enforced.
            settings.sandbox.mode.get_or_insert(SandboxMode::Workspace);
        }
        if let Some(name) = &self.environment {
            let Some(named) = settings.environments.get(name) else {
                return Err(unknown_environment(name, settings).into());
            };
            input.env.extend(self.env().expand_values(&named.env).map_err(ConfigError::from)?);
            settings.sandbox.pass_env.get_or_insert_default().extend(named.env.keys().cloned());
        }
        let mut request = input.into_request_with(config);
        request.set_isolation(self.isolation.clone());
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
            let mut request = self.request(project, cwd, *phase)?;
            request.drop_requirement();
            self.resolve(request)?.check_agent_can_start()?;
        }
        Ok(())
    }

    /// Refuses a required level that the checks of `project`, configured or detected, cannot reach.
    pub(crate) fn check_requirement(
        &self,
        project: &Path,
        phase: Option<&str>,
    ) -> Result<(), StartError> {
        if self.config(Some(project), phase)?.settings.verify.require.is_some() {
            let mut request = self.request(Some(project), project, phase)?;
            request.set_checks(request.checks_or_auto());
            self.resolve(request)?;
        }
        Ok(())
    }

    fn resolve(&self, mut request: RunRequest) -> Result<RunSpec, StartError> {
        // No run writes the folder that holds these, though its `cwd` may stand in for its own.
        request.set_isolation(Isolation { hidden: Vec::new(), ..self.isolation.clone() });
        RunSpec::resolve(&request, Store::of(self.env())?.allot())
    }

    /// Makes the relative paths in `settings` absolute. A run would look for them from its own
    /// folder, which the user has never seen.
    fn anchor(&self, settings: &mut Settings) {
        let agent = &mut settings.agent;
        let script = match agent.rlm.ai_provider {
            Some(Provider::Script) => agent.rlm.model.as_mut(),
            _ => None,
        };
        let program = agent.command.as_mut().filter(|command| command.contains('/'));
        for name in script.into_iter().chain(program) {
            let path = self.env().locate(&self.input.cwd, Path::new(name));
            if path.exists() {
                *name = path.to_string_lossy().into_owned();
            }
        }
        for path in
            settings.sandbox.writable.iter_mut().chain(&mut settings.sandbox.readable).flatten()
        {
            *path = self.env().locate(&self.input.cwd, path);
        }
    }
}

fn unknown_environment(name: &str, settings: &Settings) -> ConfigError {
    let known: Vec<_> = settings.environments.keys().map(String::as_str).collect();
    let unknown = format!("unknown environment `{name}`");
    if known.is_empty() {
        return ConfigError::advised(unknown, Hint::DEFINE_ENVIRONMENT);
    }
    ConfigError::invalid(format!("{unknown}; {}", text::suggest(name, &known)))
}

//! Where and how reckon was started, and the request that follows from the flags and the config.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::args::{GlobalFlags, RunFlags};
use super::commands::task_args::DeliveryFlags;
use crate::config::{self, Config, Format, Kind, Query, RunContext, Settings, Sources};
use crate::environment::{Environment, Secrets};
use crate::files;
use crate::journal::{Options, RunFolder, Store};
use crate::run::{RunRequest, RunSpec, StartError};
use crate::sandbox::{Isolation, git_config_with_login};
use crate::workflow::RunTemplate;

#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) global: GlobalFlags,
    pub(super) cwd: PathBuf,
    pub(super) env: Environment,
}

impl Invocation {
    pub(super) fn new(global: GlobalFlags) -> Result<Self, StartError> {
        if let Some(kind) = global.agent.filter(|kind| global.rlm && *kind != Kind::Rlm) {
            return Err(StartError::usage(format!(
                "--rlm and --agent {kind} contradict each other; pass one"
            )));
        }
        let cwd = crate::run::checked_folder(global.cwd.as_deref().unwrap_or(Path::new(".")))?;
        Ok(Self { global, cwd, env: Environment::of_process() })
    }

    pub(super) fn workspace(&self) -> &Path {
        files::workspace_of(&self.cwd)
    }

    pub(super) fn store(&self) -> Result<Store, StartError> {
        Ok(Store::of(&self.env)?)
    }

    /// The run with this prefix, or with none the workspace's last.
    pub(super) fn find_run(&self, prefix: Option<&str>) -> Result<RunFolder, StartError> {
        let store = self.store()?;
        Ok(prefix.map_or_else(|| store.last_in(self.workspace()), |prefix| store.find(prefix))?)
    }

    /// `earlier`, with what the flags say of all that is not a setting.
    fn options(&self, flags: &RunFlags, earlier: Options) -> Result<Options, StartError> {
        let locate = |path: &PathBuf| self.env.locate(&self.cwd, path);
        let schema = flags
            .output_schema
            .as_ref()
            .map(|path| config::load_json(&locate(path), Format::Foreign))
            .transpose()?;
        let sources = Sources {
            config_file: self.global.config.as_ref().map(locate).or(earlier.sources.config_file),
            mcp_files: earlier
                .sources
                .mcp_files
                .into_iter()
                .chain(flags.mcp_config.iter().map(locate))
                .collect(),
            no_project_config: self.global.no_project_config || earlier.sources.no_project_config,
        };
        Ok(Options {
            sources,
            // A new phase brings its own tools.
            allowed_tools: flags
                .allowed_tools
                .clone()
                .or(earlier.allowed_tools.filter(|_| flags.phase.is_none())),
            phase: flags.phase.clone().or(earlier.phase),
            append_system_prompt: flags
                .append_system_prompt
                .clone()
                .or(earlier.append_system_prompt),
            output_schema: schema.or(earlier.output_schema),
            ..earlier
        })
    }

    fn load(&self, cwd: &Path, options: &Options, flags: &Settings) -> Result<Config, StartError> {
        let (sources, phase) = (&options.sources, options.phase.as_deref());
        Ok(Config::load(&Query {
            cwd,
            env: &self.env,
            sources,
            trust: self.global.trust,
            phase,
            flags,
            context: RunContext::Alone,
        })?)
    }

    pub(super) fn config(&self, flags: &RunFlags) -> Result<Config, StartError> {
        self.load(
            &self.cwd,
            &self.options(flags, Options::default())?,
            &flags.settings(&self.global),
        )
    }

    pub(super) fn request(&self, flags: &RunFlags) -> Result<RunRequest, StartError> {
        let mut options = self.options(flags, Options::default())?;
        let config = self.load(&self.cwd, &options, &flags.settings(&self.global))?;
        (options.settings, options.needs_sandbox) =
            (config.settings.clone(), config.needs_sandbox.clone());
        Ok(self.assemble(&self.cwd, options, config))
    }

    /// A resumed run keeps its settings, but for what the flags say. Only what may hold secrets,
    /// and so is in no journal, is read from the config again.
    pub(super) fn resumed_request(
        &self,
        cwd: &Path,
        earlier: Options,
        flags: &RunFlags,
    ) -> Result<RunRequest, StartError> {
        let mut options = self.options(flags, earlier)?;
        let mut given = flags.settings(&self.global);
        for path in given.sandbox.writable.iter_mut().chain(&mut given.sandbox.readable).flatten() {
            *path = self.env.locate(&self.cwd, path);
        }
        let kind = options.settings.kind();
        if given.agent.kind.replace(kind).is_some_and(|other| other != kind) {
            return Err(StartError::usage(format!(
                "this run's conversation belongs to the agent `{kind}`; start a new run for another"
            )));
        }
        let config = self.load(cwd, &options, &given)?;

        let (old, new) = (&mut options.settings.agent.rlm, &mut given.agent.rlm);
        let named_by = |model: &Option<String>| config::provider_named_by(model.as_deref()?);
        if kind == Kind::Rlm && old.ai_provider == named_by(&old.model) {
            new.ai_provider = new.ai_provider.or(named_by(&new.model));
        }
        if new.ai_provider.is_some_and(|provider| Some(provider) != old.ai_provider) {
            (old.model, old.base_url, old.api_key_env, old.prices) = (None, None, None, None);
        }
        options.settings =
            config::overlay(&options.settings, &config::flags_tree(&given, &options.settings))?;
        // The journal holds a mask where a setting held a secret, and a check must not run with that.
        let configured =
            config.settings.agent.rlm.env.iter().map(|(name, value)| (&**name, &**value));
        options = Secrets::new([], configured.chain(self.env.texts())).unmask_all(options);
        let settings = options.settings.to_tree();
        let is_masked = |(_, value): &(_, &Value)| value.to_string().contains("[masked:");
        if let Some((key, value)) = config::leaves(&settings).into_iter().find(is_masked) {
            return Err(StartError::usage(format!(
                "the run's {} held a secret, which was not stored: {value}. Set that variable, or pass the setting's flag again",
                key.join(".")
            )));
        }
        options.settings.agent.rlm.env.clone_from(&config.settings.agent.rlm.env);
        options.settings.mcp_servers.clone_from(&config.settings.mcp_servers);
        options.needs_sandbox.take_if(|_| self.global.trust);
        Ok(self.assemble(cwd, options, config))
    }

    fn assemble(&self, cwd: &Path, options: Options, config: Config) -> RunRequest {
        RunRequest {
            cwd: cwd.to_owned(),
            env: self.env.clone(),
            claude_variables: config.claude_variables,
            options,
            trusted: self.global.trust,
            verbose: self.global.verbose,
            warnings: config.warnings,
            ..RunRequest::default()
        }
    }

    /// For the runs of an item or a job.
    pub(super) fn template(
        &self,
        flags: &RunFlags,
        delivery: &DeliveryFlags,
        context: RunContext,
    ) -> Result<RunTemplate, StartError> {
        let hidden = Vec::from_iter(git_config_with_login(self.workspace()));
        let settings = delivery.settings(flags, &self.global);
        Ok(RunTemplate {
            forge_is_named: settings.forge.kind.is_some() || settings.forge.url.is_some(),
            env: self.env.clone(),
            started_in: self.cwd.clone(),
            flags: settings,
            options: self.options(flags, Options::default())?,
            context,
            trust: self.global.trust,
            verbose: self.global.verbose,
            environment: delivery.environment.clone(),
            isolation: Isolation { private_temp: true, hidden, ..Isolation::default() },
        })
    }

    /// For commands that look at a run without starting it.
    pub(super) fn spec(&self, request: RunRequest) -> Result<RunSpec, StartError> {
        RunSpec::resolve(request, self.store()?.allot())
    }
}

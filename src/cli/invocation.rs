//! Where and how reckon was started, and the request that follows from the flags and the config.

use std::path::{Path, PathBuf};

use super::flags::{DeliveryFlags, GlobalFlags, RunFlags};
use super::stdin::attachment_from;
use super::ui::activity::COMMAND_OUTPUT;
use super::ui::output;
use crate::advice::Front;
use crate::config::{self, Config, Format, Kind, RunContext, Sources};
use crate::environment::Environment;
use crate::files;
use crate::jobs::Remote;
use crate::journal::{RunFolder, Store};
use crate::run::{Choices, RunInput, RunRequest, RunSpec, StartError};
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

    /// The repository that `--repo` has `given`, or else this checkout's origin.
    pub(super) async fn remote(&self, given: Option<&str>) -> Result<Remote, StartError> {
        let remote = match given {
            Some(repo) => Remote::parse(repo, &self.cwd, &self.env),
            None => Remote::origin_of(self.workspace(), &self.env)
                .await
                .map_err(|why| format!("{why}; name the repository with --repo")),
        };
        remote.map_err(StartError::usage)
    }

    /// What the flags say of a run.
    pub(super) fn input(&self, flags: &RunFlags) -> Result<RunInput, StartError> {
        let locate = |path: &PathBuf| self.env.locate(&self.cwd, path);
        let output_schema = match &flags.model.output_schema {
            Some(path) => Some(config::load_json(&locate(path), Format::Foreign)?),
            None => None,
        };
        if flags.tools.mcp_config.iter().any(|given| given.to_string_lossy().starts_with('{')) {
            let why = "--mcp-config takes a file's name; put the JSON in a file";
            return Err(StartError::usage(why));
        }
        let attachments =
            flags.model.attach.iter().map(|given| attachment_from(given, locate(given)));
        let choices = Choices {
            sources: Sources {
                config_file: self.global.config.as_ref().map(locate),
                mcp_files: flags.tools.mcp_config.iter().map(locate).collect(),
                no_project_config: self.global.no_project_config,
            },
            phase: flags.tools.phase.clone(),
            allowed_tools: flags.tools.allowed_tools.clone(),
            append_system_prompt: flags.model.append_system_prompt.clone(),
            output_schema,
            attachments: attachments.collect::<Result<_, _>>()?,
        };
        Ok(RunInput {
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            flags: flags.settings(&self.global),
            choices,
            context: RunContext::Alone,
            front: Front::Run,
            trusts_project: self.global.trust,
            verbose: self.global.verbose,
            live_output: output::stderr_width().map(|_| COMMAND_OUTPUT.clone()),
        })
    }

    pub(super) fn config(&self, flags: &RunFlags) -> Result<Config, StartError> {
        Ok(self.input(flags)?.load_config()?)
    }

    pub(super) fn request(&self, flags: &RunFlags) -> Result<RunRequest, StartError> {
        Ok(self.input(flags)?.into_request()?)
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
        let front = if context == RunContext::Job { Front::Job } else { Front::Item };
        Ok(RunTemplate {
            forge_is_named: settings.forge.kind.is_some() || settings.forge.url.is_some(),
            input: RunInput { flags: settings, context, front, ..self.input(flags)? },
            environment: delivery.environment.clone(),
            isolation: Isolation { private_temp: true, hidden, ..Isolation::default() },
        })
    }

    /// For commands that look at a run without starting it.
    pub(super) fn spec(&self, request: &RunRequest) -> Result<RunSpec, StartError> {
        RunSpec::resolve(request, self.store()?.allot())
    }
}

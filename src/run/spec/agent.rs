//! Who works in a run, and with which variables.

use super::WorkspaceSpec;
use crate::advice::{Control, Front, Hint};
use crate::config::{self, ConfigError, Kind, Provider};
use crate::environment::Environment;
use crate::event::RunStarted;
use crate::model::{ModelSetup, ScriptMode};
use crate::run::{Limits, Mode, RunRequest};
use crate::runners::{Agent, CliSetup};

pub(crate) struct AgentSpec {
    /// `None` in a mode without an agent.
    pub(super) kind: Option<Kind>,
    pub(crate) setup: Agent,
    /// The run's variables, with `agent.env` on top.
    pub(super) env: Environment,
    /// `agent.env` alone.
    configured_env: Environment,
}

impl AgentSpec {
    pub(super) fn resolve(
        request: &RunRequest,
        workspace: &WorkspaceSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut configured_env = Environment::default();
        configured_env.extend(request.env.expand_values(&request.settings.agent.rlm.env)?);
        let mut env = request.env.clone();
        env.extend(Vec::from(configured_env.clone()));
        if !request.mode.has_agent() {
            return Ok(Self { kind: None, setup: Agent::Absent, env, configured_env });
        }

        let script_mode =
            if request.mode == Mode::Replay { ScriptMode::Replay } else { ScriptMode::Play };
        let mut setup = Agent::resolve(
            &request.settings.agent_config()?,
            &workspace.cwd,
            &env,
            &request.claude_variables,
            script_mode,
        )?;
        match &mut setup {
            Agent::Cli(cli) => {
                decide_trust(cli, request, workspace, warnings)?;
                if let Some(stand_in) = &request.isolation.stand_in {
                    cli.move_to(stand_in);
                }
            }
            Agent::Rlm(model) => {
                let notices = model.all().filter_map(|model| model.warning.as_ref());
                warnings.extend(notices.map(|notice| notice.worded(request.front)));
            }
            Agent::Mock | Agent::Absent => {}
        }
        Ok(Self { kind: Some(request.settings.kind()), setup, env, configured_env })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.kind.map_or(RunStarted::NO_AGENT, Kind::as_str)
    }

    pub(crate) fn model(&self) -> Option<&ModelSetup> {
        self.setup.model()
    }

    /// The model and its fallbacks.
    pub(crate) fn models(&self) -> impl Iterator<Item = &ModelSetup> {
        self.model().into_iter().flat_map(ModelSetup::all)
    }

    pub(crate) fn cli(&self) -> Option<&CliSetup> {
        self.setup.cli()
    }

    /// What a CLI gets even though it looks secret: its own key, and `agent.env`.
    pub(super) fn cli_variables(&self) -> Environment {
        let Some(cli) = self.cli() else { return Environment::default() };
        let mut variables = cli.credentials();
        variables.extend(Vec::from(self.configured_env.clone()));
        variables
    }

    /// Whether only scripts answer, for which no price is set.
    pub(super) fn is_free(&self) -> bool {
        let is_free = |it: &ModelSetup| it.endpoint.provider == Provider::Script && !it.is_priced();
        self.model().is_some() && self.models().all(is_free)
    }

    /// A limit in dollars needs a price.
    pub(super) fn check_price(&self, limits: &Limits, front: Front) -> Result<(), ConfigError> {
        if let Some(model) = self.models().find(|model| !model.is_priced())
            && limits.usd.is_some()
        {
            let max_cost = front.name(Control::MaxCost);
            let name = &model.endpoint.model;
            let why = format!("{max_cost} cannot be kept, as the price of {name} is not known");
            let hint = Hint(|front| {
                let prices = front.name(Control::Prices);
                format!("set {prices}, or use {}", front.name(Control::MaxTotalTokens))
            });
            return Err(ConfigError::advised(why, hint));
        }
        Ok(())
    }
}

/// Decides whether a CLI may load the project's own settings for it.
fn decide_trust(
    cli: &mut CliSetup,
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    if request.trusts_project {
        cli.trusts_project = true;
        return Ok(());
    }
    let files = config::cli_project_trust(cli.kind, &workspace.cwd);
    let Some(untrusted) = files.iter().find(|file| !file.untrusted_keys(&request.env).is_empty())
    else {
        cli.trusts_project = !files.is_empty();
        return Ok(());
    };
    let file = untrusted.file.display().to_string();
    if !cli.capabilities().can_ignore_project {
        return Err(ConfigError::UntrustedForCli { kind: cli.kind, file });
    }
    let kind = cli.kind;
    let why = format!("{file} is not trusted, so `{kind}` starts without the project's settings");
    warnings.push(Hint::TRUST.after(&why, request.front));
    Ok(())
}

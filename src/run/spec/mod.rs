//! A request, checked and resolved once. A spec holds no raw settings: every default is filled in.

mod agent;
mod briefing;
mod checks;
mod extensions;
mod resources;
pub(super) mod secrets;
mod tools;

use std::path::{Path, PathBuf};

use tokio::time::Instant;

use self::agent::AgentSpec;
use self::checks::ChecksSpec;
use self::extensions::ExtensionsSpec;
use self::tools::ToolsSpec;
use super::{Budget, Limits, Mode, Parent, RunRequest, StartError, StartErrorKind};
use crate::advice::Front;
use crate::attendant::Attendant;
use crate::config::{DEFAULT_SNAPSHOT_BYTES, Kind, SandboxMode};
use crate::environment::{Environment, Secrets};
use crate::event::RunStarted;
use crate::files;
use crate::journal::RunFolder;
use crate::process::{LiveOutput, Role, Setup, Watchdog};
use crate::runners::{Briefing, CliSetup, RunRules};

pub(crate) struct RunSpec {
    pub(crate) mode: Mode,
    pub(crate) front: Front,
    pub(crate) workspace: WorkspaceSpec,
    pub(crate) agent: AgentSpec,
    pub(crate) tools: ToolsSpec,
    pub(crate) checks: ChecksSpec,
    pub(crate) extensions: ExtensionsSpec,
    pub(crate) limits: Limits,
    pub(crate) warnings: Vec<String>,
    pub(super) briefing: Briefing,
    pub(super) budget: Budget,
    /// Absent if there is no limit on memory, processes or disk.
    pub(super) watchdog: Option<Watchdog>,
    pub(super) parent: Option<Parent>,
    /// Present in a conversation.
    pub(super) attendant: Option<Attendant>,
    pub(super) live_output: Option<LiveOutput>,
    /// Its agents work in runs of their own, and it takes the winner's work.
    pub(super) has_tries: bool,
    phase: Option<String>,
}

/// Where a run works, and where it keeps its own files.
#[derive(Clone)]
pub(crate) struct WorkspaceSpec {
    pub(crate) cwd: PathBuf,
    /// The top of the git work tree, or `cwd` outside git.
    pub(crate) root: PathBuf,
    pub(super) run_folder: RunFolder,
    pub(super) env: Environment,
    /// The limit on the snapshots of all runs.
    pub(crate) snapshot_bytes: u64,
}

impl RunSpec {
    /// Starts nothing and writes nothing.
    pub(crate) fn resolve(request: &RunRequest, run_folder: RunFolder) -> Result<Self, StartError> {
        let cwd = checked_folder(&request.cwd)?;
        let root = files::workspace_of(&cwd).to_owned();
        let snapshot_bytes = request.settings.snapshot_bytes.unwrap_or(DEFAULT_SNAPSHOT_BYTES);
        let env = request.env.clone();
        // Trust, and the paths in an agent's settings, are about the user's own folder.
        let original = WorkspaceSpec { cwd, root, run_folder, env, snapshot_bytes };
        let mut workspace = original.clone();
        if let Some(stand_in) = &request.isolation.stand_in {
            workspace.cwd = checked_folder(&stand_in.in_copy(&original.cwd))?;
            workspace.root.clone_from(&stand_in.copy);
        }
        let mut limits = Limits::of(&request.settings);
        let mut budget = Budget::default();
        if let Some(parent) = &request.parent {
            limits.timeout = parent.timeout;
            budget = parent.budget.clone();
        }

        let mut warnings = request.warnings.clone();
        for attachment in request.attachments() {
            attachment.check(&mut warnings)?;
        }
        let checks = ChecksSpec::resolve(request, &workspace, &mut warnings)?;
        let agent = AgentSpec::resolve(request, &original, &mut warnings)?;
        let extensions = ExtensionsSpec::resolve(request, &original, &agent)?;
        warnings.extend(extensions.findings.warnings());
        let tools = ToolsSpec::resolve(request, &workspace, &agent, &extensions, &mut warnings)?;
        if tools.sandbox.mode == SandboxMode::ReadOnly {
            // An agent that cannot write cannot repair anything.
            limits.repairs = request.settings.verify.max_repairs.unwrap_or(0);
        }
        if !agent.is_free() {
            agent.check_price(&limits, request.front)?;
        } else if !request.has_tries() {
            // With tries, a later one may cost something.
            limits.usd = None;
        }
        if request.mode.has_agent() {
            warnings.extend(checks.missing_program(&tools.command_env.visible, &workspace.cwd));
        }
        let watchdog = resources::watchdog_for(request, &workspace, limits.resources)?;
        let mut briefing = briefing::of(request, &original, &checks, &tools.sandbox, &extensions);
        briefing.conditions.extend(resources::conditions(limits.resources));
        if checks.delivery.is_some() && agent.model().is_some() {
            let ending = "The run ends as soon as its result is saved, so save it last, and whole.";
            briefing.conditions.push(ending.to_owned());
        }
        if let Some(cli) = agent.cli() {
            warnings.extend(tools.with_rules(&limits, |rules| cli.check_rules(rules))?);
        }
        Ok(Self {
            mode: request.mode,
            front: request.front,
            workspace,
            agent,
            tools,
            checks,
            extensions,
            limits,
            warnings,
            briefing,
            budget,
            watchdog,
            parent: request.parent.clone(),
            attendant: request.attendant.clone(),
            live_output: request.live_output.clone(),
            has_tries: request.start_of_tries.is_some(),
            phase: request.choices.phase.clone(),
        })
    }

    pub(super) fn deadline(&self, began: Instant) -> Instant {
        match &self.parent {
            Some(parent) => parent.deadline,
            None => began + self.limits.timeout,
        }
    }

    /// Whether the workspace is a checkout or a copy of reckon's own, which nobody else has open.
    pub(super) fn owns_workspace(&self) -> bool {
        self.parent.as_ref().is_some_and(|parent| parent.owner.is_some())
    }

    /// Whether this is one of several tries.
    pub(super) fn is_try(&self) -> bool {
        self.tools.sandbox.stand_in().is_some()
    }

    /// Whether this is a part of an item or a job.
    pub(super) fn is_in_workflow(&self) -> bool {
        self.parent.is_some() && !self.is_try()
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.tools.output.secrets
    }

    /// Fails without the key or the program that the agent needs.
    pub(crate) fn check_agent_can_start(&self) -> Result<(), StartError> {
        if let Some(advice) =
            self.agent.models().find_map(|model| model.endpoint.missing_key.clone())
        {
            return Err(StartError::of(StartErrorKind::NoKey, advice));
        }
        if let Some(advice) = self.agent.cli().and_then(CliSetup::missing) {
            return Err(StartError::new(StartErrorKind::MissingCli, advice));
        }
        Ok(())
    }

    /// A CLI gets what commands get, and its own key and state as well.
    pub(super) fn confinement_of(&self, cli: &CliSetup) -> Setup {
        let mut env = self.tools.command_env.visible.clone();
        env.extend(Vec::from(self.agent.cli_variables()));
        let end_marker = self.workspace.run_folder.end_marker();
        let confine = |rules: &RunRules| cli.confinement(rules, env, end_marker);
        let mut setup = self.tools.with_rules(&self.limits, confine);
        let is_plain = self.agent.kind == Some(Kind::Process);
        let role = if is_plain { Role::PlainAgent } else { Role::VendorCli };
        setup.watch = self.watchdog.as_ref().map(|watchdog| watchdog.watch(role));
        setup.firewall =
            self.tools.firewall.as_ref().map(|it| it.with_providers(&cli.provider_urls()));
        setup
    }

    /// The names of the variables that the agent's commands do not get.
    pub(crate) fn withheld_variables(&self) -> Vec<String> {
        let given = self.agent.cli_variables();
        let withheld = self.tools.command_env.withheld.iter();
        withheld.filter(|name| given.get(name).is_none()).cloned().collect()
    }

    /// The run's first event.
    pub(crate) fn run_started(&self, tools: &[&str], resumed: bool) -> RunStarted {
        let endpoint = self.agent.model().map(|model| &model.endpoint);
        let sandbox = &self.tools.sandbox;
        RunStarted {
            agent: self.agent.name().to_owned(),
            provider: endpoint.map(|endpoint| endpoint.provider.to_string()),
            model: match endpoint {
                Some(endpoint) => Some(endpoint.model.clone()),
                None => self.agent.cli().and_then(|cli| cli.model.clone()),
            },
            cwd: self.workspace.cwd.clone(),
            phase: self.phase.clone(),
            tools: tools.iter().map(|tool| (*tool).to_owned()).collect(),
            sandbox: sandbox.mode.to_string(),
            sandbox_enforced: sandbox.is_enforced(),
            sandbox_gaps: sandbox.gaps.clone(),
            withheld_env: self.withheld_variables(),
            resumed,
            tries: Vec::new(),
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

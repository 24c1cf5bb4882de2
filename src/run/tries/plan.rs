//! The request of each try, checked before anything is paid. Starts nothing.

use std::path::Path;

use crate::advice::Control;
use crate::config::{
    self, AgentSettings, ConfigError, Kind, Requirement, RlmConfig, Settings, TrySettings,
};
use crate::event::{RunStarted, Try};
use crate::files;
use crate::journal::Store;
use crate::run::{PRE_COMMIT_HOOK, RunRequest, RunSpec, Services, StartError, expand_auto};
use crate::tools::RemoteTools;

const MAX_TRIES: usize = 20;

pub(crate) struct Plan {
    pub(super) first: PlannedTry,
    pub(super) later: Vec<PlannedTry>,
    /// The limit on the iterations of all tries together, if one was set.
    pub(super) shared_iterations: Option<u64>,
    request: RunRequest,
}

pub(super) struct PlannedTry {
    pub(super) which: Try,
    /// As if it were to work in the user's folder.
    pub(super) request: RunRequest,
    pub(super) spec: RunSpec,
}

impl Plan {
    pub(crate) fn of(request: &RunRequest) -> Result<Self, StartError> {
        let mut request = request.clone();
        check_flags(&request)?;
        let tries = request.settings.tries();
        let agents: Result<Vec<_>, _> = tries.iter().map(TrySettings::agent).collect();
        let agents = agents.map_err(ConfigError::invalid)?;
        check_flags_are_used(&request, &agents)?;
        // The key of one try must not reach the commands of another.
        let key_variables = agents.iter().chain([&request.settings.agent]);
        let key_variables = key_variables.filter_map(|agent| agent.rlm.api_key_env.clone());
        request.isolation.secret_variables.extend(key_variables);

        let mut planned = Vec::new();
        for (agent, number) in agents.into_iter().zip(1..) {
            let naming = |error: StartError| StartError {
                message: format!("try {number}: {}", error.message),
                ..error
            };
            planned.push(PlannedTry::new(&request, agent, number).map_err(naming)?);
        }
        let mut planned = planned.into_iter();
        let first = planned.next().ok_or_else(|| StartError::usage("there is no try"))?;
        check_there_is_a_place(&request, &first.spec.workspace.root)?;
        let shared_iterations = request.settings.iteration_limit();
        Ok(Self { first, later: planned.collect(), shared_iterations, request })
    }

    pub(super) fn tries(&self) -> impl Iterator<Item = &PlannedTry> {
        [&self.first].into_iter().chain(&self.later)
    }

    pub(crate) fn labels(&self) -> Vec<String> {
        self.tries().map(|planned| planned.which.label()).collect()
    }

    pub(crate) fn first_spec(&self) -> &RunSpec {
        &self.first.spec
    }

    /// The first try, with the warnings about all.
    pub(crate) fn into_first_spec(self) -> RunSpec {
        let warnings = self.warnings();
        let mut spec = self.first.spec;
        spec.warnings.extend(warnings);
        spec
    }

    pub(crate) fn shared_iterations(&self) -> Option<u64> {
        self.shared_iterations
    }

    /// The config's warnings, and one for each try that lacks its key or its program.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.request.warnings.clone();
        for PlannedTry { which, spec, .. } in self.tries() {
            if let Err(error) = spec.check_agent_can_start() {
                let (number, label) = (which.number, which.label());
                let why = error.worded(spec.front);
                warnings.push(format!("try {number} ({label}) cannot start: {why}"));
            }
        }
        warnings
    }

    /// Fails with the first try's obstacle, if each has one.
    pub(crate) fn check_a_try_can_start(&self) -> Result<(), StartError> {
        if self.later.iter().any(|planned| planned.spec.check_agent_can_start().is_ok()) {
            return Ok(());
        }
        self.first.spec.check_agent_can_start()
    }

    /// The run around the tries. It takes the winner's work, and runs the checks on it once.
    pub(super) fn own_request(&self) -> RunRequest {
        let spec = &self.first.spec;
        let toolbox = Services::new(spec).toolbox(spec, RemoteTools::default());
        let run_started = spec.run_started(&toolbox.names(), false);
        let mut request = self.request.clone().checks_only(self.request.settings.checks().to_vec());
        request.start_of_tries = Some(RunStarted { tries: self.labels(), ..run_started });
        request.warnings = self.warnings();
        request
    }
}

impl PlannedTry {
    fn new(of_run: &RunRequest, agent: AgentSettings, number: usize) -> Result<Self, StartError> {
        let mut request = of_run.clone();
        request.warnings.clear();
        request.settings.agent = agent_of_try(of_run, agent)?;
        request.settings.tries = None;
        request.settings.max_iterations = None;
        request.settings.verify.require.get_or_insert(Requirement::Passing);
        let spec = RunSpec::resolve(&request, Store::of(&request.env)?.allot())?;
        // Each try must pass the same checks, whatever is detected later.
        request.set_checks(spec.checks.commands.clone());
        let RunStarted { agent, model, .. } = spec.run_started(&[], false);
        Ok(Self { which: Try { number, agent, model, try_run_id: None }, request, spec })
    }
}

/// The try's own keys, over the flags that its kind can use, over `agent`.
fn agent_of_try(request: &RunRequest, own: AgentSettings) -> Result<AgentSettings, ConfigError> {
    let kind = own.kind.unwrap_or(request.settings.kind());
    let flags = match kind {
        Kind::Rlm => request.agent_flags.clone(),
        Kind::Process => RlmConfig::default(),
        _ => RlmConfig { max_tokens: request.agent_flags.max_tokens, ..RlmConfig::default() },
    };
    let own_limit = own.rlm.max_iterations;
    let mut merged = Settings { agent: request.settings.agent.clone(), ..Settings::default() };
    for agent in [AgentSettings { kind: Some(kind), rlm: flags, ..AgentSettings::default() }, own] {
        merged = config::overlay(&merged, &Settings { agent, ..Settings::default() }.to_tree())?;
    }
    merged.agent.rlm.max_iterations = own_limit;
    Ok(merged.agent)
}

fn check_flags(request: &RunRequest) -> Result<(), StartError> {
    let settings = &request.settings;
    let name = |control| request.front.name(control);
    let tries = name(Control::Try);
    if settings.tries().len() > MAX_TRIES {
        return Err(StartError::usage(format!("a run takes at most {MAX_TRIES} tries")));
    }
    if settings.verify.evidence == Some(false) {
        return Err(StartError::usage(format!(
            "{tries} picks its winner by the evidence, which {} switches off; leave one out",
            name(Control::NoEvidence)
        )));
    }
    let checks = expand_auto(settings.checks(), &request.cwd, &request.env).checks;
    if checks.iter().all(|check| check.name() == PRE_COMMIT_HOOK) {
        return Err(StartError::usage(format!(
            "{tries} needs a check to pick its winner, and there is none; name one with {}",
            name(Control::Verify)
        )));
    }
    Ok(())
}

/// Refuses a flag of reckon's own loop, if that is none of the tries.
fn check_flags_are_used(request: &RunRequest, agents: &[AgentSettings]) -> Result<(), StartError> {
    if agents.iter().any(|agent| agent.kind.unwrap_or(request.settings.kind()) == Kind::Rlm) {
        return Ok(());
    }
    let flags = &request.agent_flags;
    for (control, is_given) in [
        (Control::Provider, flags.ai_provider.is_some()),
        (Control::FallbackModel, flags.fallback_models.is_some()),
        (Control::SubModel, flags.sub_model.is_some()),
        (Control::BaseUrl, flags.base_url.is_some()),
        (Control::Effort, flags.effort.is_some()),
        (Control::ContextWindow, flags.context_window.is_some()),
    ] {
        if is_given {
            return Err(StartError::usage(format!(
                "{} is for a try of the kind `rlm`, and there is none; leave it out",
                request.front.name(control)
            )));
        }
    }
    Ok(())
}

/// The copies lie in reckon's own folder, and each must be a workspace by itself.
fn check_there_is_a_place(request: &RunRequest, root: &Path) -> Result<(), StartError> {
    let home = request.env.reckon_home()?;
    let home = files::resolve(&home).unwrap_or(home);
    let around = match files::git_root(&home) {
        _ if home.starts_with(root) => root,
        Some(repository) if files::git_root(root).is_none() => repository,
        _ => return Ok(()),
    };
    Err(StartError::usage(format!(
        "tries work in copies under {}, which lies inside {}; set RECKON_HOME to a folder outside it",
        home.display(),
        around.display()
    )))
}

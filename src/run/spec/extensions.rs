//! What a run takes of the team's instructions, skills, sub-agents, rules and hooks, given its agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::WorkspaceSpec;
use super::agent::AgentSpec;
use crate::advice::{Control, Hint};
use crate::config::{Allowlist, ConfigError, Hook, Kind};
use crate::extensions::{Controls, Findings, Guidance, Loader, Site, Topic, rules_of_own};
use crate::model::ModelSetup;
use crate::permissions::{Denial, Permissions, Places};
use crate::run::{Mode, RunRequest};
use crate::runners::CliSetup;

#[derive(Default)]
pub(crate) struct ExtensionsSpec {
    /// The hooks that run, and the rules of other agents' files.
    pub(crate) controls: Controls,
    /// Those rules, and reckon's own.
    pub(super) denials: Vec<Denial>,
    /// The `ask` rules, if there is someone to ask. Otherwise they are among the denials.
    pub(super) questions: Vec<Denial>,
    /// What of the denials the sandbox can enforce.
    pub(super) hidden: Vec<PathBuf>,
    pub(crate) guidance: Arc<Guidance>,
    /// By the name that a type of sub-agent gives.
    pub(crate) agent_models: BTreeMap<String, ModelSetup>,
    pub(crate) findings: Findings,
}

impl ExtensionsSpec {
    /// `workspace` is the user's own, and no copy of it.
    pub(super) fn resolve(
        request: &RunRequest,
        workspace: &WorkspaceSpec,
        agent: &AgentSpec,
    ) -> Result<Self, ConfigError> {
        if matches!(request.mode, Mode::ChecksOnly | Mode::Judge)
            || request.start_of_tries.is_some()
        {
            return Ok(Self::default());
        }
        let site = Site {
            cwd: workspace.cwd.clone(),
            env: request.env.clone(),
            reach: request.reach.clone(),
            trusts_project: request.trusts_project,
            front: request.front,
        };
        let mut loader = Loader::new(&site);
        let mut spec = Self { controls: loader.controls()?, ..Self::default() };
        if let Some(earlier) = &request.earlier_controls {
            spec.keep(earlier.clone(), request, loader.findings());
        }
        let custom: Vec<_> =
            request.custom_tools.iter().map(|tool| tool.spec.name.as_str()).collect();
        let own = rules_of_own(&request.settings.permissions, &custom, loader.findings())?;
        if let Some(cli) = agent.cli() {
            refuse_patterns(cli, &own, request)?;
        }
        spec.denials = [own, spec.controls.denials.clone()].concat();
        if request.attendant.is_some() && agent.model().is_some() {
            spec.questions = spec.denials.extract_if(.., |denial| denial.asks).collect();
        } else {
            spec.pass_over_bare_asks(loader.findings());
        }

        let places = places(&workspace.cwd, &workspace.root, request);
        let denying =
            Arc::new(Permissions::new(Allowlist::everything(), spec.denials.clone(), places));
        spec.hidden = denying.hidden_in_home();
        if request.mode.has_agent() {
            spec.guidance = Arc::new(loader.guidance(Some(denying)));
        }
        spec.findings = loader.into_findings();
        match agent.model() {
            Some(model) => spec.choose_models(model, request, workspace),
            None if request.mode == Mode::ToolsOnly => {}
            None => spec.leave_to_other_agent(agent, request),
        }
        Ok(spec)
    }

    fn pass_over_bare_asks(&mut self, findings: &mut Findings) {
        for Denial { rule, .. } in
            self.denials.extract_if(.., |it| it.asks && it.rule.pattern.is_none())
        {
            let name = format!("ask {rule}");
            for finding in findings.in_use(Topic::Rule).filter(|finding| finding.name == name) {
                finding.withdraw(&format!(
                    "nobody is there to ask, and to refuse would leave the agent no {rule}"
                ));
                finding.is_warning = true;
            }
        }
    }

    /// A resumed run has the hooks that it began with, and loses no rule.
    fn keep(&mut self, mut earlier: Controls, request: &RunRequest, findings: &mut Findings) {
        if request.reach.project.is_none() {
            earlier.denials.retain(|denial| denial.project_folder.is_none());
            earlier.hooks.retain(|hook| hook.project_folder.is_none());
        }
        earlier.denials.retain(|denial| !self.controls.denials.contains(denial));
        self.controls.denials.extend(earlier.denials);
        let is_kept = |hook: &Hook| earlier.hooks.iter().any(|it| it.does_the_same_as(hook));
        let new: Vec<_> =
            self.controls.hooks.iter().filter(|it| !is_kept(it)).map(Hook::to_string).collect();
        // That a file is no longer trusted does not matter to the hooks that it had.
        findings.0.retain(|it| {
            it.kind != Topic::Hook
                || !it.is_warning
                || earlier.hooks.iter().all(|hook| hook.file != it.file)
        });
        for finding in findings.in_use(Topic::Hook).filter(|it| new.contains(&it.name)) {
            finding.withdraw("a resumed run keeps the hooks that it began with");
            finding.is_warning = true;
        }
        self.controls.hooks = earlier.hooks;
    }

    /// A type of sub-agent may choose another model of the same maker, unless the user has chosen one.
    fn choose_models(&mut self, own: &ModelSetup, request: &RunRequest, workspace: &WorkspaceSpec) {
        let mut found = BTreeMap::new();
        for kind in &self.guidance.agent_types {
            let Some(name) = &kind.model else { continue };
            let sibling = found.entry(name.clone()).or_insert_with(|| {
                own.sibling(
                    name,
                    &request.settings.agent.rlm,
                    &workspace.cwd,
                    &request.claude_variables,
                )
                .filter(|_| own.sub_model.is_none())
            });
            if sibling.is_none() {
                let file = kind.file.display().to_string();
                for finding in self.findings.in_use(Topic::Agent).filter(|it| it.file == file) {
                    finding.add_note(&format!(
                        "it has the run's model for sub-agents, and not `{name}`"
                    ));
                }
            }
        }
        self.agent_models =
            found.into_iter().filter_map(|(name, setup)| Some((name, setup?))).collect();
    }

    /// A vendor's CLI reads its own files, and makes its own calls.
    fn leave_to_other_agent(&mut self, agent: &AgentSpec, request: &RunRequest) {
        let name = agent.name();
        let is_reckons =
            |file: &str| request.reach.hook_files.iter().any(|it| it.file == Path::new(file));
        let runs = |hook: &Hook| is_reckons(&hook.file) && !hook.event.is_within_work();
        self.controls.hooks.retain(runs);
        let running: Vec<_> = self.controls.hooks.iter().map(Hook::to_string).collect();
        let only_loop = format!("it is for reckon's own loop, and the agent is `{name}`");
        let lacks_rules = agent.cli().is_some_and(|cli| !cli.takes_rules());
        for finding in &mut self.findings.0 {
            match finding.kind {
                Topic::Hook if !is_reckons(&finding.file) => {
                    finding.withdraw(&only_loop);
                    finding.is_warning = false;
                }
                Topic::Hook if finding.used && !running.contains(&finding.name) => {
                    finding.withdraw(&only_loop);
                    finding.is_warning = true;
                }
                Topic::Agent if finding.used => finding.withdraw(&only_loop),
                Topic::Skill if finding.used => {
                    finding.add_note("reckon uses it only for /NAME in a prompt")
                }
                Topic::Rule if finding.used && lacks_rules && finding.name.contains('(') => {
                    finding.withdraw(&format!("`{name}` cannot be held to a pattern"));
                    finding.is_warning = true;
                }
                _ => {}
            }
        }
    }
}

pub(super) fn places(cwd: &Path, top: &Path, request: &RunRequest) -> Places {
    let home = request.env.home().map(|home| home.canonicalize().unwrap_or(home));
    Places { cwd: cwd.to_owned(), top: top.to_owned(), home, always_readable: Vec::new() }
}

/// The user wrote these for reckon, and so counts on them.
fn refuse_patterns(
    cli: &CliSetup,
    own: &[Denial],
    request: &RunRequest,
) -> Result<(), ConfigError> {
    let allowlist = request.allowlist()?;
    let mut rules = own.iter().map(|denial| &denial.rule).chain(allowlist.rules());
    match rules.find(|rule| rule.pattern.is_some()) {
        Some(rule) if !cli.takes_rules() => {
            let why = format!(
                "the agent `{}` cannot honour the rule {rule}, as it makes its own calls",
                cli.kind
            );
            Err(ConfigError::advised(
                why,
                Hint(|front| front.set_to(Control::Agent, Kind::Rlm.as_str())),
            ))
        }
        _ => Ok(()),
    }
}

//! `--dry-run`: shows a run without starting it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Ended;
use super::invocation::Invocation;
use super::ui::output;
use super::ui::render::one_line;
use crate::config::{Requirement, mcp_prefix};
use crate::event::{RunStarted, SkippedCheck};
use crate::extensions::Findings;
use crate::model::ModelSetup;
use crate::run::{Mode, Plan, RunRequest, RunSpec, Services, StartError, check_message};
use crate::tools::RemoteTools;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "dry_run")]
struct DryRun {
    prompt: String,
    workspace: PathBuf,
    base_url: Option<String>,
    network: bool,
    allowed_hosts: Option<Vec<String>>,
    checks: Vec<String>,
    /// For each check, the file that it was detected in.
    check_sources: Vec<Option<String>>,
    skipped_checks: Vec<SkippedCheck>,
    protect: Vec<String>,
    require: Option<Requirement>,
    allow_test_changes: Vec<String>,
    allow_known_failures: bool,
    evidence: bool,
    max_iterations: u64,
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    max_memory_mib: Option<u64>,
    max_processes: Option<u64>,
    max_disk_mib: Option<u64>,
    max_repairs: u32,
    timeout_seconds: u64,
    warnings: Vec<String>,
    /// Each as `PROVIDER:MODEL`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fallback_models: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sub_model: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<String>,
    /// The instructions, skills, commands, sub-agents, rules and hooks that were found.
    found: Findings,
    #[serde(flatten)]
    run: RunStarted,
}

pub(crate) fn dry_run(invocation: &Invocation, request: &RunRequest, prompt: &str) -> Ended {
    check_message(prompt)?;
    if request.has_tries() {
        let plan = Plan::of(request)?;
        show(invocation, request, plan.first_spec(), DryRun::of_tries(&plan, prompt));
    } else {
        let spec = invocation.spec(request)?;
        show(invocation, request, &spec, DryRun::of(&spec, prompt, spec.check_agent_can_start()));
    }
    Ok(0)
}

fn show(invocation: &Invocation, request: &RunRequest, spec: &RunSpec, mut dry_run: DryRun) {
    dry_run.attachments = request.attachments().iter().map(|it| it.name().to_owned()).collect();
    let dry_run = spec.secrets().mask_all(dry_run);
    if invocation.global.json {
        output::json_line(&dry_run);
    } else {
        dry_run.print(spec.mode);
    }
}

/// A check's command, and the file that it was detected in.
pub(crate) fn with_source(command: &str, source: Option<&String>) -> String {
    source.map_or_else(|| command.to_owned(), |source| format!("{command}  # from {source}"))
}

/// Prints warnings about a run that is not started.
pub(crate) fn warn(spec: &RunSpec, warnings: &[String]) {
    for warning in warnings {
        output::warning(&spec.secrets().mask(warning));
    }
}

impl DryRun {
    /// Starts no MCP server, so a server's tools are shown as a pattern.
    fn of(spec: &RunSpec, prompt: &str, can_start: Result<(), StartError>) -> Self {
        let mut run = spec
            .run_started(&Services::new(spec).toolbox(spec, RemoteTools::default()).names(), false);
        let mut warnings = spec.warnings.clone();
        for server in &spec.tools.servers {
            run.tools.push(mcp_prefix(&server.name) + "*");
            if let Some(fault) = server.fault() {
                warnings.push(format!("the MCP server `{}` {fault}", server.name));
            }
        }
        warnings.extend(spec.command_in(prompt).err());
        if let Err(error) = can_start {
            warnings.push(format!("a real run would not start: {}", error.worded(spec.front)));
        }
        let model = spec.agent.model();
        let label = |it: &ModelSetup| format!("{}:{}", it.endpoint.provider, it.endpoint.model);
        Self {
            prompt: prompt.to_owned(),
            workspace: spec.workspace.root.clone(),
            base_url: model.map(|model| model.endpoint.base_url.clone()),
            fallback_models: model.iter().flat_map(|it| &it.fallbacks).map(label).collect(),
            sub_model: model.and_then(|it| it.sub_model.as_deref()).map(label),
            attachments: Vec::new(),
            found: spec.extensions.findings.clone(),
            network: spec.tools.sandbox.network,
            allowed_hosts: spec.tools.sandbox.hosts.as_ref().map(|hosts| hosts.entries.clone()),
            checks: spec.checks.commands.iter().map(|check| check.command().to_owned()).collect(),
            check_sources: spec
                .checks
                .commands
                .iter()
                .map(|check| spec.checks.sources.get(check.name()).cloned())
                .collect(),
            skipped_checks: spec.checks.skipped.clone(),
            protect: spec.checks.protected_globs.clone(),
            require: spec.checks.requirement,
            allow_test_changes: spec.checks.changeable_globs.clone(),
            allow_known_failures: spec.checks.allows_known_failures,
            evidence: spec.checks.makes_extra_runs,
            max_iterations: spec.limits.iterations,
            max_total_tokens: spec.limits.tokens,
            max_cost_usd: spec.limits.usd,
            max_memory_mib: spec.limits.resources.memory_mib,
            max_processes: spec.limits.resources.processes,
            max_disk_mib: spec.limits.resources.disk_mib,
            max_repairs: spec.limits.repairs,
            timeout_seconds: spec.limits.timeout.as_secs(),
            warnings,
            run,
        }
    }

    /// All but the list of tries is about the first.
    fn of_tries(plan: &Plan, prompt: &str) -> Self {
        let spec = plan.first_spec();
        let mut dry_run = Self::of(spec, prompt, plan.check_a_try_can_start());
        dry_run.run.tries = plan.labels();
        dry_run.max_iterations = plan.shared_iterations().unwrap_or(dry_run.max_iterations);
        dry_run.warnings.extend(plan.warnings());
        dry_run
    }

    /// Leaves out the rows that mean nothing in `mode`.
    fn print(&self, mode: Mode) {
        let run = &self.run;
        let mut rows = Vec::new();
        let mut row = |name: &str, value: String| {
            let value = if value.is_empty() { "none".to_owned() } else { value };
            rows.push([name.to_owned(), value]);
        };
        if mode.has_agent() {
            row("prompt", one_line(&self.prompt));
            for name in &self.attachments {
                row("attached", name.clone());
            }
            for (label, number) in run.tries.iter().zip(1..) {
                row(&format!("try {number}"), label.clone());
            }
        }
        if mode.has_agent() && run.tries.is_empty() {
            if mode == Mode::Agent {
                row("agent", run.agent.clone());
            }
            row("model", self.model());
            if let Some(model) = &self.sub_model {
                row("sub-model", model.clone());
            }
        }
        row("folder", run.cwd.display().to_string());
        if mode != Mode::ChecksOnly {
            row("phase", run.phase.clone().unwrap_or_default());
            row("tools", run.tools.join(", "));
            for (kind, detail) in self.found.rows() {
                row(kind.as_str(), detail);
            }
        }
        if mode != Mode::ToolsOnly {
            if self.checks.is_empty() {
                row("checks", String::new());
            }
            for (check, source) in self.checks.iter().zip(&self.check_sources) {
                row("check", with_source(check, source.as_ref()));
            }
            for check in &self.skipped_checks {
                row("skipped", format!("{}: {}", check.name, check.reason));
            }
        }
        if mode.has_agent() {
            row("protected", self.protect.join(", "));
            row("evidence", self.evidence());
        }
        let network = match &self.allowed_hosts {
            Some(hosts) if hosts.is_empty() => "only to the run's own servers".to_owned(),
            Some(hosts) => format!("only to {}", hosts.join(", ")),
            None if self.network => "on".to_owned(),
            None => "off".to_owned(),
        };
        row("sandbox", format!("{}, network {network}", run.sandbox));
        row("withheld", run.withheld_env.join(", "));
        if mode == Mode::Agent {
            row("limits", self.limits());
        }

        output::line("Dry run: nothing was called or written.");
        output::table(&rows);
        for warning in &self.warnings {
            output::warning(warning);
        }
    }

    fn model(&self) -> String {
        let model = self.run.model.clone().unwrap_or_default();
        let later: Vec<_> = self.fallback_models.iter().map(|it| format!(", then {it}")).collect();
        match (&self.run.provider, &self.base_url) {
            (Some(provider), Some(url)) => format!("{model} ({provider}) {url}{}", later.concat()),
            _ => model,
        }
    }

    fn evidence(&self) -> String {
        let mut parts = vec![match self.require {
            _ if !self.evidence => "no extra runs".to_owned(),
            Some(level) => format!("must be {level}"),
            None => "reported".to_owned(),
        }];
        if !self.allow_test_changes.is_empty() {
            parts.push(format!("may change {}", self.allow_test_changes.join(", ")));
        }
        if self.allow_known_failures {
            parts.push("known failures allowed".to_owned());
        }
        parts.join("; ")
    }

    fn limits(&self) -> String {
        let time = std::time::Duration::from_secs(self.timeout_seconds);
        let mut limits = vec![
            format!("{} iterations", self.max_iterations),
            format!("{} repairs", self.max_repairs),
            humantime::format_duration(time).to_string(),
        ];
        limits.extend(self.max_total_tokens.map(|tokens| format!("{tokens} tokens")));
        limits.extend(self.max_cost_usd.map(|usd| format!("${usd}")));
        limits.extend(self.max_memory_mib.map(|mib| format!("{mib} MiB of memory")));
        limits.extend(self.max_processes.map(|count| format!("{count} processes")));
        limits.extend(self.max_disk_mib.map(|mib| format!("{mib} MiB of disk")));
        limits.join(", ")
    }
}

//! Which tools a run has, and what they may touch and see.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::WorkspaceSpec;
use super::agent::AgentSpec;
use super::extensions::{self, ExtensionsSpec};
use super::secrets::{CommandEnv, secrets_of};
use crate::advice::Control;
use crate::config::{
    self, Allowlist, BuiltInTool, ConfigError, DEFAULT_MAX_MCP_TOOLS, DEFAULT_TOOL_RESULT_BYTES,
    LoopTool, READ_ONLY_PHASE, SandboxMode,
};
use crate::mcp::ServerSpec;
use crate::model::ModelSetup;
use crate::permissions::{Permissions, Places};
use crate::process::{Firewall, OutputLimit, SpillFolder};
use crate::run::steering::OWN_RUN;
use crate::run::{Limits, RunRequest};
use crate::runners::RunRules;
use crate::sandbox::{Sandbox, Writes};
use crate::tools::DescribedTool;

const MAX_TOOL_NAME: usize = 64;
const DEFAULT_COMMAND_TIMEOUT_SECONDS: u64 = 120;

pub(crate) struct ToolsSpec {
    pub(crate) sandbox: Sandbox,
    /// Absent without a list of allowed hosts.
    pub(crate) firewall: Option<Firewall>,
    pub(crate) permissions: Arc<Permissions>,
    /// Only those that are enabled, and of which some tool may be allowed.
    pub(crate) servers: Vec<ServerSpec>,
    pub(crate) custom: Vec<DescribedTool>,
    /// Past so many MCP tools, the model searches for them.
    pub(crate) max_mcp_tools: usize,
    pub(crate) output: OutputLimit,
    /// After this, a command with no timeout of its own moves to the background.
    pub(crate) command_timeout: Duration,
    pub(crate) command_env: CommandEnv,
}

impl ToolsSpec {
    pub(super) fn resolve(
        request: &RunRequest,
        workspace: &WorkspaceSpec,
        agent: &AgentSpec,
        extensions: &ExtensionsSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let settings = &request.settings;
        let mut sandbox = plan_sandbox(request, workspace, extensions, warnings)?;
        let mut allowlist = request.allowlist()?;
        let is_own_loop = agent.setup.model().is_some();
        if request.allows_confined_commands && is_own_loop && sandbox.is_enforced() {
            allowlist.add("Bash");
        }
        let mut names = local_tool_names(&request.custom_tools)?;
        names.extend(LoopTool::ALL.map(LoopTool::name));
        allowlist.check(&names)?;
        let places = places_of(request, workspace, extensions, &sandbox);
        let permissions = Permissions::new(allowlist, extensions.denials.clone(), places);
        let permissions = Arc::new(permissions.asking_about(extensions.questions.clone()));
        let allowlist = permissions.allowlist();
        let mut servers = Vec::new();
        for (name, server) in &settings.mcp_servers {
            if server.disabled != Some(true) && allowlist.may_allow_server(name) {
                let cwd = sandbox.as_seen(&workspace.cwd);
                servers.push(ServerSpec::resolve(name, server, &cwd, &request.env));
            }
        }
        let secrets = secrets_of(request, workspace, agent, &servers);
        let mut command_env = CommandEnv::of(request, agent, &secrets);
        if !sandbox.is_enforced() {
            command_env.visible.set(OWN_RUN, &workspace.run_folder.id);
        }
        sandbox.note_withheld(&command_env.withheld);
        let firewall = |hosts| {
            Firewall::new(hosts, &command_env.visible, request.front, request.attendant.clone())
        };
        let by_window = agent.setup.model().map(ModelSetup::result_bytes);
        let seconds = settings.command_timeout_seconds.unwrap_or(DEFAULT_COMMAND_TIMEOUT_SECONDS);
        Ok(Self {
            command_timeout: Duration::from_secs(seconds),
            firewall: sandbox.hosts.clone().map(firewall),
            sandbox,
            permissions,
            servers,
            custom: request.custom_tools.clone(),
            max_mcp_tools: settings.max_mcp_tools.unwrap_or(DEFAULT_MAX_MCP_TOOLS),
            command_env,
            output: OutputLimit {
                bytes: settings
                    .tool_result_bytes
                    .or(by_window)
                    .unwrap_or(DEFAULT_TOOL_RESULT_BYTES),
                spill_folder: SpillFolder::at(workspace.run_folder.spill()),
                secrets,
            },
        })
    }

    /// Whether the run offers this tool, if there is one of that name.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        let is_useless = self.sandbox.mode == SandboxMode::ReadOnly
            && BuiltInTool::named(tool).is_some_and(BuiltInTool::writes_files);
        !is_useless && self.allowlist().allows(tool)
    }

    pub(crate) fn allowlist(&self) -> &Allowlist {
        self.permissions.allowlist()
    }

    /// Lends the rules that a CLI must keep.
    pub(super) fn with_rules<T>(&self, limits: &Limits, apply: impl FnOnce(&RunRules) -> T) -> T {
        apply(&RunRules {
            sandbox: &self.sandbox,
            allowlist: self.allowlist(),
            offers: &|tool| self.offers(tool),
            has_token_limit: limits.tokens.is_some(),
            has_cost_limit: limits.usd.is_some(),
        })
    }
}

fn places_of(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    extensions: &ExtensionsSpec,
    sandbox: &Sandbox,
) -> Places {
    let [cwd, top] = [&workspace.cwd, &workspace.root].map(|folder| sandbox.as_seen(folder));
    let spill = workspace.run_folder.spill();
    let mut always_readable = vec![crate::files::resolve(&spill).unwrap_or(spill)];
    always_readable.extend(extensions.guidance.skill_folders().map(Path::to_owned));
    Places { always_readable, ..extensions::places(&cwd, &top, request) }
}

fn plan_sandbox(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    extensions: &ExtensionsSpec,
    warnings: &mut Vec<String>,
) -> Result<Sandbox, ConfigError> {
    let mut isolation = request.isolation.clone();
    if request.choices.phase.as_deref() == Some(READ_ONLY_PHASE) {
        isolation.writes = Writes::Nothing;
    }
    isolation.hidden.extend(extensions.hidden.iter().cloned());
    // The user's skills lie beside Claude Code's login, which is hidden.
    let own_skills = extensions.guidance.users_skill_folders().map(Path::to_owned);
    isolation.readable.extend(own_skills);
    if extensions.controls.hooks.iter().any(|hook| hook.project_folder.is_some()) {
        isolation.readable.push(workspace.run_folder.journal());
    }
    let sandbox = Sandbox::plan(
        &request.settings.sandbox,
        &isolation,
        &workspace.cwd,
        &request.env,
        &workspace.run_folder.spill(),
        request.front,
    )?;
    if let Some(key) = &request.needs_sandbox
        && !sandbox.is_enforced()
    {
        let what = format!(
            "the project sets {key}, which without your trust runs only in an enforced sandbox"
        );
        return Err(ConfigError::Untrusted { what });
    }
    for gap in &sandbox.gaps {
        warnings.push(format!("the sandbox is not fully enforced: {gap}"));
    }
    warnings.extend(sandbox.rules_not_enforced());
    for path in sandbox.missing_roots() {
        let path = path.display();
        let add_dir = request.front.name(Control::AddDir);
        warnings.push(format!("{add_dir} has no effect on commands, as {path} does not exist"));
    }
    Ok(sandbox)
}

/// The names of the built-in and the custom tools. Each must be unique, and legal for every provider.
fn local_tool_names(custom: &[DescribedTool]) -> Result<Vec<&str>, ConfigError> {
    let mut names: Vec<_> = BuiltInTool::ALL.iter().map(|tool| tool.name).collect();
    for tool in custom {
        let name = tool.spec.name.as_str();
        let is_legal = name.len() <= MAX_TOOL_NAME
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name == config::legal_name(name);
        if !is_legal || names.contains(&name) {
            return Err(ConfigError::invalid(format!(
                "the tool name `{name}` is taken, or is not a letter and then up to 63 of A-Z a-z 0-9 _ -"
            )));
        }
        names.push(name);
    }
    Ok(names)
}

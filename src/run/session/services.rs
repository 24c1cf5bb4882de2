//! What stands behind a run's tools: its shell, its view of the files, and its MCP servers.

use std::sync::Arc;

use crate::advice::{Control, Hint};
use crate::config::{APPLY_PATCH, LoopTool};
use crate::hooks::{self, Hooks};
use crate::mcp::{LiveTools, Servers};
use crate::process::{Role, Setup, Shell, Supervisor};
use crate::run::{Mode, RunSpec, StartError, StartErrorKind};
use crate::tools::{self, FileAccess, Oversight, RemoteTools, Toolbox};

pub(crate) struct Services {
    pub(crate) shell: Arc<Shell>,
    pub(crate) files: Arc<FileAccess>,
    pub(crate) servers: Servers,
    pub(crate) hooks: Arc<Hooks>,
}

/// What came of starting the MCP servers.
#[derive(Default)]
pub(crate) struct Connected {
    pub(crate) tools: RemoteTools,
    /// How each server wants to be used.
    pub(crate) instructions: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Services {
    /// Starts no process.
    pub(crate) fn new(spec: &RunSpec) -> Self {
        let workspace = &spec.workspace;
        let tools = &spec.tools;
        let shell = Shell::new(
            &workspace.cwd,
            tools.command_env.visible.clone(),
            tools.sandbox.clone(),
            tools.output.clone(),
            workspace.run_folder.end_marker(),
            spec.watchdog.clone(),
            tools.firewall.clone(),
        );
        let watch = spec.watchdog.as_ref().map(|watchdog| watchdog.watch(Role::Servers));
        let files = FileAccess::new(
            &workspace.cwd,
            &workspace.env,
            tools.sandbox.clone(),
            spec.secrets().clone(),
            tools.output.bytes,
            Arc::clone(&tools.permissions),
        );
        let shell = Arc::new(shell.showing_output_in(spec.live_output.clone()));
        Self {
            hooks: Arc::new(hooks_of(spec, &shell)),
            shell,
            files: Arc::new(files),
            servers: Servers::new(
                &tools.sandbox.as_seen(&workspace.root),
                &workspace.env,
                watch,
                tools.sandbox.stand_in().cloned(),
            ),
        }
    }

    pub(crate) async fn check_firewall(&self, spec: &RunSpec) -> Result<(), StartError> {
        let Err(why) = self.shell.check_firewall().await else { return Ok(()) };
        self.shut_down().await;
        let allow_host = spec.front.name(Control::AllowHost);
        let message = format!("{allow_host} cannot be enforced: {why}");
        let hint = Hint(|front| format!("leave it out, or {}", front.set(Control::NoNetwork)));
        Err(StartError::new(StartErrorKind::Config, message).with_hint(hint))
    }

    /// Starts the MCP servers. Only one that is required can fail this.
    pub(crate) async fn connect(&mut self, spec: &RunSpec) -> Result<Connected, StartError> {
        let mut connected = Connected::default();
        let mut tools = Vec::new();
        let mut changing = Vec::new();
        let reports = self.servers.start(&spec.tools.servers).await;
        for report in &reports {
            let name = &report.name;
            match &report.failure {
                Some(why) if report.required || spec.mode == Mode::Replay => {
                    self.shut_down().await;
                    let message = format!("the MCP server `{name}` is required, and {why}");
                    let message = spec.secrets().mask(&message);
                    return Err(StartError::new(StartErrorKind::Mcp, message));
                }
                Some(why) => {
                    let warning = format!("going on without the MCP server `{name}`, which {why}");
                    connected.warnings.push(warning);
                }
                None => connected.warnings.extend(report.warnings()),
            }
            tools.extend(report.tools());
            if report.may_change {
                changing.push(name.clone());
            }
            if let Some(text) = &report.instructions {
                let text = format!("\nThe MCP server {name} says of its tools:\n{text}");
                connected.instructions.push(text);
            }
        }

        let offered = tools.iter().chain(&spec.tools.custom);
        let offered: Vec<_> = offered.map(|tool| tool.spec.name.as_str()).collect();
        for entry in spec.tools.allowlist().unmatched(&offered) {
            if entry.starts_with("mcp__") && entry != "mcp__*" {
                let warning = format!("`{entry}` is allowed, but no MCP server offers such a tool");
                connected.warnings.push(warning);
            }
        }
        connected.tools =
            RemoteTools::new(tools, &changing, LiveTools::new(reports), spec.tools.allowlist());
        Ok(connected)
    }

    /// The built-in, custom and `remote` tools, under the run's allowlist.
    pub(crate) fn toolbox(&self, spec: &RunSpec, remote: RemoteTools) -> Toolbox {
        let mut all = tools::built_in(&self.files, &self.shell, spec.tools.command_timeout);
        let is_name_taken = spec.tools.custom.iter().any(|tool| tool.spec.name == APPLY_PATCH);
        // Any model may call it, so that the script of a GPT model's run can be replayed.
        let patcher = spec.agent.setup.model().filter(|_| !is_name_taken);
        all.extend(patcher.map(|_| tools::apply_patch(&self.files)));
        all.extend(spec.tools.custom.iter().cloned());
        let offers = |name: &str| {
            spec.tools.offers(if name == APPLY_PATCH && !is_name_taken { "Edit" } else { name })
        };
        let mut toolbox =
            Toolbox::new(all, offers, remote, spec.tools.max_mcp_tools, spec.tools.output.clone());
        if patcher.is_some_and(|model| !model.writes_patches()) {
            toolbox.unlist(APPLY_PATCH);
        }
        if spec.agent.model().is_some() {
            let has_skills = spec.extensions.guidance.for_model().next().is_some();
            toolbox.add_loop_tools(|name| {
                offers(name) && (has_skills || name != LoopTool::Skill.name())
            });
        }
        let permissions = Arc::clone(&spec.tools.permissions);
        let hooks = Arc::clone(&self.hooks);
        toolbox.put_under(Oversight { permissions, hooks, attendant: spec.attendant.clone() });
        toolbox
    }

    /// Ends every process that the run started.
    pub(crate) async fn shut_down(&self) {
        tokio::join!(self.shell.shut_down(), self.servers.shut_down(), self.hooks.shut_down());
    }
}

fn hooks_of(spec: &RunSpec, shell: &Arc<Shell>) -> Hooks {
    let (workspace, tools) = (&spec.workspace, &spec.tools);
    let places = tools.permissions.places().clone();
    let unconfined = Supervisor::new(Setup {
        env: workspace.env.clone(),
        stand_in: tools.sandbox.stand_in().cloned(),
        ..Setup::default()
    });
    let session = hooks::Session {
        session_id: workspace.run_folder.id.clone(),
        transcript_path: workspace.run_folder.journal(),
        cwd: places.cwd.clone(),
    };
    let mut hooks =
        Hooks::new(&spec.extensions.controls.hooks, Arc::clone(shell), unconfined, session, places);
    hooks.is_attended = spec.attendant.is_some();
    hooks
}

//! Undoes what a run plants where it would later run with the user's rights: git's hooks and
//! config, and a CLI's own settings.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::OnceCell;

use crate::config::SandboxMode;
use crate::event::{Failure, FailureKind};
use crate::run::RunSpec;
use crate::run::recorder::Recorder;
use crate::runners::SettingsGuard;
use crate::workspace::git_guard::GitGuard;

pub(super) struct Guards {
    git: GitGuard,
    /// A read-only sandbox needs no git guard, and with the sandbox off the user wants none.
    arms_git: bool,
    cli_settings: Option<SettingsGuard>,
    armed: OnceCell<()>,
    /// When an earlier part of the run was last at work. What changed later is the user's.
    last_active: SystemTime,
    recorder: Arc<Recorder>,
}

impl Guards {
    pub(super) fn new(spec: &RunSpec, last_active: SystemTime, recorder: Arc<Recorder>) -> Self {
        let workspace = &spec.workspace;
        let folder = workspace.run_folder.baseline();
        Self {
            git: GitGuard::new(&workspace.root, &folder, &workspace.env),
            arms_git: spec.tools.sandbox.mode == SandboxMode::Workspace,
            cli_settings: spec.agent.cli().map(|cli| SettingsGuard::new(cli, &folder)),
            armed: OnceCell::new(),
            last_active,
            recorder,
        }
    }

    /// Notes how the guarded files are now. Only the first call does anything.
    pub(super) async fn arm(&self) {
        self.armed.get_or_init(|| self.note_baselines()).await;
    }

    async fn note_baselines(&self) {
        if let Some(guard) = &self.cli_settings
            && let Err(error) = guard.arm()
        {
            self.recorder
                .warn(format!("changes to the CLI's own settings will not be undone: {error}"));
        }
        if self.arms_git
            && let Err(error) = self.git.arm().await
        {
            self.recorder
                .warn(format!("changes to git's hooks and config will not be undone: {error}"));
        }
    }

    /// Puts back what changed since `arm`. Before that, puts back what a crash left behind.
    pub(super) async fn restore(&self) {
        let spare_after = if self.armed.initialized() { None } else { Some(self.last_active) };
        let of_cli = self.cli_settings.as_ref().and_then(|guard| guard.restore(spare_after));
        let of_git = self.git.restore(spare_after).await;
        for warning in of_git.into_iter().chain(of_cli) {
            self.recorder.warn(warning);
        }
    }

    /// Puts back what an earlier part of the run left behind when it crashed.
    pub(super) async fn restore_after_crash(&self) {
        if !self.armed.initialized() {
            self.restore().await;
        }
    }

    /// Neither the CLI nor the checks may see settings that the other wrote.
    pub(super) fn reset_cli_settings(&self) -> Result<(), Failure> {
        let Some(guard) = &self.cli_settings else { return Ok(()) };
        if !self.armed.initialized() {
            return Ok(());
        }
        if let Some(warning) = guard.restore(None) {
            self.recorder.warn(warning);
        }
        guard.arm().map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot note the CLI's own settings: {error}"))
        })
    }
}

//! How a library user describes a run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Canceller, Run, RunRequest, StartError};
use crate::config::{AgentConfig, Check, SandboxMode, Settings};
use crate::environment::Environment;
use crate::tools::Tool;

/// A run that has yet to start. Each setting does what the flag of the same name does.
#[must_use]
pub struct RunBuilder {
    prompt: String,
    request: RunRequest,
}

impl RunBuilder {
    pub(super) fn new(agent: AgentConfig, prompt: String) -> Self {
        let mut request =
            RunRequest { cwd: ".".into(), env: Environment::of_process(), ..RunRequest::default() };
        request.options.settings.agent = agent.into();
        request.options.sources.no_project_config = true;
        Self { prompt, request }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.request.options.settings);
        self
    }

    /// The folder that the agent works in.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.request.cwd = folder.into();
        self
    }

    /// The variables that the run sees, in place of this process's own.
    pub fn environment<N: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        self.request.env = Environment::default();
        self.request.env.extend(variables);
        self
    }

    /// Offers the model one more tool.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.request.extra_tools.push(Arc::new(tool));
        self
    }

    /// Offers only the tools that match these names and `*` patterns.
    pub fn allowed_tools<S: Into<String>>(mut self, patterns: impl IntoIterator<Item = S>) -> Self {
        self.request.options.allowed_tools = Some(patterns.into_iter().map(Into::into).collect());
        self
    }

    /// Adds a shell command that must succeed for the run to complete.
    pub fn verify(self, command: impl Into<String>) -> Self {
        self.set(|settings| {
            settings.verify.checks.get_or_insert_default().push(Check::Command(command.into()))
        })
    }

    /// How often a failed check goes back to the agent.
    pub fn max_repairs(self, repairs: u32) -> Self {
        self.set(|settings| settings.verify.max_repairs = Some(repairs))
    }

    /// The run's deadline, rounded up to whole seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.timeout_seconds = Some(timeout.as_secs_f64().ceil() as u64))
    }

    /// What commands may write. A mode that cannot be enforced keeps the run from starting.
    pub fn sandbox(self, mode: SandboxMode) -> Self {
        self.set(|settings| settings.sandbox.mode = Some(mode))
    }

    /// Checks the settings, and starts the run as a task of the current Tokio runtime.
    pub async fn start(self) -> Result<Run, StartError> {
        super::start(self.request, super::RunStart::New(self.prompt), Canceller::new()).await
    }
}

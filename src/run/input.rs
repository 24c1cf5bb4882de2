//! What a front knows of a run before any config is read. The command line, the library, items and
//! jobs all come this way to their `RunRequest`.

use std::path::PathBuf;

use super::{Choices, RunRequest};
use crate::advice::Front;
use crate::config::{Config, ConfigError, Query, RunContext, Settings};
use crate::environment::Environment;
use crate::process::LiveOutput;

#[derive(Clone)]
pub(crate) struct RunInput {
    pub(crate) cwd: PathBuf,
    pub(crate) env: Environment,
    /// The flags, or a `RunBuilder`'s settings. They beat every config file.
    pub(crate) flags: Settings,
    pub(crate) choices: Choices,
    pub(crate) context: RunContext,
    pub(crate) front: Front,
    pub(crate) trusts_project: bool,
    /// Each line of the MCP servers' stderr becomes an event.
    pub(crate) verbose: bool,
    /// Where a front finds what the running command prints.
    pub(crate) live_output: Option<LiveOutput>,
}

impl RunInput {
    pub(crate) fn load_config(&self) -> Result<Config, ConfigError> {
        Config::load(&Query {
            cwd: &self.cwd,
            env: &self.env,
            sources: &self.choices.sources,
            trust: self.trusts_project,
            phase: self.choices.phase.as_deref(),
            flags: &self.flags,
            context: self.context,
            front: self.front,
        })
    }

    pub(crate) fn into_request(self) -> Result<RunRequest, ConfigError> {
        let config = self.load_config()?;
        Ok(self.into_request_with(config))
    }

    /// For a caller that has loaded the config already.
    pub(crate) fn into_request_with(self, config: Config) -> RunRequest {
        let mut request = RunRequest::new(self.cwd, self.env, self.choices, self.front, config);
        request.trusts_project = self.trusts_project;
        request.verbose = self.verbose;
        request.live_output = self.live_output;
        request.agent_flags = self.flags.agent.rlm;
        request
    }
}

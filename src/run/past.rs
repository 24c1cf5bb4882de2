//! Runs that have ended: what they changed, and which can be removed.

use std::io;
use std::time::Duration;

use super::spec::secrets::secrets_among;
use super::{Choices, RunInput, StartError, StartErrorKind, checked_folder};
use crate::environment::{Environment, Secrets};
use crate::files;
use crate::journal::{Header, Journal, RunFolder, Standing, Store};
use crate::mcp::ServerSpec;
use crate::workspace::Changes;

/// A run's changes. The run cannot be resumed while this lives.
pub(crate) struct PastChanges {
    pub(crate) changes: Changes,
    header: Header,
    _lock: Journal,
}

impl PastChanges {
    pub(crate) async fn open(run: &RunFolder, env: &Environment) -> Result<Self, StartError> {
        let lock = Journal::lock(run)?;
        let header = run.header()?;
        if let Some(owner) = &header.options.part_of
            && header.options.is_try
        {
            return Err(StartError::usage(format!(
                "this was one try of {owner}, in a copy of the workspace; `reckon runs show` on \
                 that run names its patch"
            )));
        }
        if let Some(owner) = &header.options.part_of
            && !header.workspace.exists()
        {
            return Err(StartError::usage(format!(
                "this run was part of {owner}, whose checkout is gone; the work is on its branch, \
                 or in its patch"
            )));
        }
        checked_folder(&header.workspace)?;
        let mut changes = Changes::load(run, &header.workspace, env).map_err(snapshot_error)?;
        changes.settle().await.map_err(snapshot_error)?;
        if changes.is_partial() {
            let why = match files::git_root(&header.workspace) {
                Some(_) => "`reckon runs show` has the warning that says why",
                None => "one is taken only in a git repository",
            };
            let id = &run.id;
            return Err(StartError::usage(format!(
                "run {id} has no snapshot of all its work; {why}"
            )));
        }
        Ok(Self { changes, header, _lock: lock })
    }

    /// The values that the run masked. No journal holds them, so they come from today's variables
    /// and config.
    pub(crate) fn secrets(&self, mut input: RunInput) -> Secrets {
        let Header { cwd, workspace, options, .. } = &self.header;
        input.cwd = if cwd.is_dir() { cwd.clone() } else { workspace.clone() };
        let given = std::mem::replace(&mut input.choices.sources, options.sources.clone());
        input.choices.sources.config_file =
            given.config_file.or(options.sources.config_file.clone());
        input.choices.phase.clone_from(&options.phase);
        // Nothing of the project's is run.
        input.trusts_project = true;
        let config = input.load_config().or_else(|_| {
            // The run may have broken a file of the project's.
            input.choices = Choices::default();
            input.choices.sources.no_project_config = true;
            input.load_config()
        });
        let settings = config.map(|config| config.settings).unwrap_or_default();

        let mut values = Vec::new();
        for (name, value) in settings.agent.rlm.env {
            values.extend(input.env.expand(&value).map(|value| (name, value)));
        }
        let mut servers = Vec::new();
        for (name, server) in &settings.mcp_servers {
            servers.push(ServerSpec::resolve(name, server, &input.cwd, &input.env));
        }
        let key_variable = options.settings.agent.rlm.api_key_env.as_deref();
        let key = key_variable.and_then(|name| Some((name, input.env.get(name)?)));
        let configured = values.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let variables = configured.chain(input.env.texts()).collect();
        secrets_among(Vec::from_iter(key), variables, &servers, cwd)
    }
}

pub(crate) fn snapshot_error(error: io::Error) -> StartError {
    StartError::new(StartErrorKind::Journal, format!("cannot use the run's snapshot: {error}"))
}

/// The runs that are not going. With a `min_age`, only those not written to for that long.
pub(crate) fn idle_runs(store: &Store, min_age: Option<Duration>) -> Vec<RunFolder> {
    let mut runs = store.all();
    if let Some(min_age) = min_age {
        runs.retain(|run| run.last_written().elapsed().is_ok_and(|age| age >= min_age));
    }
    runs.retain(|run| !matches!(run.standing(), Standing::Running));
    runs
}

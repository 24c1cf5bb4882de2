//! Finds the config files, variables and flags of a run, and lays them over each other in order.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hosts::AllowedHosts;
use super::json_file::{self, Format};
use super::layers::{self, Layer, Source, flags_tree, overlay};
use super::mcp_file::{McpFile, fill_in_plugin_root};
use super::schema::agent::Kind;
use super::schema::hooks::HookSettings;
use super::schema::sections::VerifySettings;
use super::schema::settings::Settings;
use super::trust::{self, TrustRequest};
use super::{ConfigError, PROJECT_FILES, PROJECT_FOLDER, endpoint};
use crate::advice::{Control, Front, Hint};
use crate::environment::Environment;
use crate::files;

/// Which files to read, besides the user's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sources {
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) mcp_files: Vec<PathBuf>,
    pub(crate) no_project_config: bool,
}

pub(crate) struct Query<'a> {
    pub(crate) cwd: &'a Path,
    pub(crate) env: &'a Environment,
    pub(crate) sources: &'a Sources,
    pub(crate) trust: bool,
    pub(crate) phase: Option<&'a str>,
    pub(crate) flags: &'a Settings,
    pub(crate) context: RunContext,
    /// For the wording of warnings.
    pub(crate) front: Front,
}

impl Query<'_> {
    /// Whether the user's file, the project's files and the `RECKON_*` variables count.
    fn reads_surroundings(&self) -> bool {
        self.context != RunContext::Embedded
    }
}

/// What a run belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunContext {
    Alone,
    /// A library run that reads only the files that it names, and no `RECKON_*` variable.
    Embedded,
    Item,
    /// Nobody is there to trust its clone, so what needs trust is passed over.
    Job,
}

/// Whose instructions, skills, agents, commands, rules and hooks a run reads.
#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub(crate) has_home: bool,
    /// The folder that the project's config was looked for from, if it was.
    pub(crate) project: Option<PathBuf>,
    /// Those of reckon's own config files. A project's are not trusted yet.
    pub(crate) hook_files: Vec<HookFile>,
}

#[derive(Clone)]
pub(crate) struct HookFile {
    pub(crate) file: PathBuf,
    pub(crate) is_projects: bool,
    pub(crate) hooks: HookSettings,
}

/// All layers, merged.
#[derive(Default)]
pub(crate) struct Config {
    pub(crate) settings: Settings,
    /// Lowest first.
    pub(crate) layers: Vec<Layer>,
    /// Everything that the project's files ask trust for, granted or not.
    pub(crate) trust_requests: Vec<TrustRequest>,
    /// An untrusted key that chooses commands, which must then run in an enforced sandbox.
    pub(crate) needs_sandbox: Option<String>,
    /// Why the project's `.mcp.json` is not used. For a run that is only a warning.
    pub(crate) skipped_servers: Option<ConfigError>,
    pub(crate) claude_variables: Environment,
    pub(crate) reach: Reach,
    pub(crate) warnings: Vec<String>,
}

impl Config {
    pub(crate) fn load(query: &Query) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        config.add_files(query)?;
        config.add_overrides(query)?;
        config.settle_tries(query)?;
        if query.flags.verify.checks.is_some() {
            config.needs_sandbox.take_if(|key| key == "verify.checks");
        }
        if query.reads_surroundings() {
            match endpoint::claude_variables(query.env) {
                Ok(variables) => config.claude_variables = variables,
                Err(error) => config.warnings.push(format!("{error}; that file is not used")),
            }
        }
        Ok(config)
    }

    /// The user's file, the project's files, and then those that the query names.
    fn add_files(&mut self, query: &Query) -> Result<(), ConfigError> {
        self.reach.has_home = query.reads_surroundings();
        if query.reads_surroundings()
            && let Some(path) = query.env.reckon_config().map(|folder| folder.join("config.json"))
            && let Some(settings) = json_file::load_if_present::<Settings>(&path, Format::Ours)?
        {
            self.add_file(path, settings, false)?;
        }
        if query.reads_surroundings() && !query.sources.no_project_config {
            self.reach.project = Some(query.cwd.canonicalize().unwrap_or(query.cwd.to_owned()));
            self.add_project(query)?;
        }
        if let Some(path) = &query.sources.config_file {
            let settings: Settings = json_file::load_settings(path, Format::Ours)?;
            self.add_file(path.clone(), settings, false)?;
        }
        for path in &query.sources.mcp_files {
            let file = json_file::load_settings::<McpFile>(path, Format::Foreign)?;
            let mut settings = file.into_settings(path, &mut self.warnings);
            fill_in_plugin_root(&mut settings, path, query.env);
            if settings.mcp_servers.is_empty() {
                self.warnings.push(format!("{} has no `mcpServers`", path.display()));
            }
            self.replace_servers(path, &settings)?;
        }
        Ok(())
    }

    /// What beats the files: the phase's own agent, variables and flags.
    fn add_overrides(&mut self, query: &Query) -> Result<(), ConfigError> {
        let Some(phase) = self.phase_layer(query) else {
            return self.add_variables_and_flags(query);
        };
        if matches!(query.context, RunContext::Alone | RunContext::Embedded) {
            self.add(phase.source, phase.tree)?;
            return self.add_variables_and_flags(query);
        }

        // The flags of an item are for all its phases, so one phase's own agent beats them.
        let file_layers = self.layers.len();
        self.add_variables_and_flags(query)?;
        // Whoever asks for the mock wants no model called in any phase.
        let names_mock = |layer: &Layer| layer.tree["agent"]["kind"] == "mock";
        if self.settings.kind() == Kind::Mock && self.layers[file_layers..].iter().any(names_mock) {
            return Ok(());
        }
        self.add(phase.source, phase.tree)?;
        let limit = query.flags.agent.rlm.max_iterations.or(self.settings.agent.rlm.max_iterations);
        self.add(Source::Flag, json!({ "agent": { "maxIterations": limit } }))
    }

    /// Refuses tries that were asked for and cannot be had. Those of a file give way, with a warning.
    fn settle_tries(&mut self, query: &Query) -> Result<(), ConfigError> {
        if self.settings.tries().is_empty() {
            return Ok(());
        }
        let flags = query.flags;
        let name = |control| query.front.name(control);
        let (why, fix) = if matches!(query.context, RunContext::Item | RunContext::Job) {
            let why = "only a plain run takes tries, and an item or a job has one agent".to_owned();
            (why, format!("choose it with {}", name(Control::Agent)))
        } else if flags.agent.kind.is_some() || flags.agent.rlm.model.is_some() {
            let chosen = if flags.agent.kind.is_some() { Control::Agent } else { Control::Model };
            let why = format!("{} chooses one agent for the whole run", name(chosen));
            (why, "leave it out, and name each try as KIND:MODEL".to_owned())
        } else {
            return Ok(());
        };
        if flags.tries.is_some() {
            let tries = name(Control::Try);
            return Err(ConfigError::invalid(format!("{tries} cannot be used, as {why}; {fix}")));
        }
        self.warnings.push(format!("the config's `tries` are not used, as {why}"));
        self.settings.tries = None;
        Ok(())
    }

    fn phase_layer(&self, query: &Query) -> Option<Layer> {
        let (name, phase) = self.settings.phases.get_key_value(query.phase?)?;
        let agent = Settings { agent: phase.agent.clone(), ..Settings::default() };
        Some(Layer { source: Source::Phase(name.clone()), tree: agent.to_tree() })
    }

    fn add_variables_and_flags(&mut self, query: &Query) -> Result<(), ConfigError> {
        let is_job = query.context == RunContext::Job;
        if query.reads_surroundings() {
            for layer in layers::from_variables(query.env, is_job)? {
                self.add(layer.source, layer.tree)?;
            }
        }
        self.add(Source::Flag, flags_tree(query.flags, &self.settings))?;
        if is_job
            && self.settings.kind() != Kind::Rlm
            && let Some(path) = query.env.get("AI_CLI_PATH")
        {
            self.add(Source::Variable("AI_CLI_PATH"), json!({ "agent": { "command": path } }))?;
        }
        Ok(())
    }

    fn add(&mut self, source: Source, tree: Value) -> Result<(), ConfigError> {
        self.settings = overlay(&self.settings, &tree)?;
        self.layers.push(Layer { source, tree });
        Ok(())
    }

    /// No file takes away the rules or the hooks of another.
    fn add_file(
        &mut self,
        file: PathBuf,
        mut settings: Settings,
        is_projects: bool,
    ) -> Result<(), ConfigError> {
        layers::add_up_rules(&mut settings, &self.settings);
        if !settings.hooks.is_empty() {
            let hooks = settings.hooks.clone();
            self.reach.hook_files.push(HookFile { file: file.clone(), is_projects, hooks });
        }
        self.add(Source::File(file), settings.to_tree())
    }

    /// In other tools' files an entry is a whole server, never a patch to one.
    fn replace_servers(&mut self, path: &Path, file: &Settings) -> Result<(), ConfigError> {
        self.settings.mcp_servers.retain(|name, _| !file.mcp_servers.contains_key(name));
        self.add(Source::File(path.to_owned()), file.to_tree())
    }

    /// Takes from a `project`'s allowed hosts those that the user's `own` lists do not cover, trusted
    /// or not.
    fn narrow_hosts(
        &mut self,
        file: &Path,
        project: &mut Settings,
        own: [&Settings; 2],
    ) -> Result<(), ConfigError> {
        let own: Vec<_> = own.iter().filter_map(|it| it.sandbox.allowed_hosts.clone()).collect();
        let Some(asked) = project.sandbox.allowed_hosts.as_mut().filter(|_| !own.is_empty()) else {
            return Ok(());
        };
        let own = AllowedHosts::parse(&own.concat())?;
        for entry in std::mem::take(asked) {
            if own.covers(&AllowedHosts::parse(std::slice::from_ref(&entry))?) {
                asked.push(entry);
            } else {
                self.warnings.push(format!(
                    "{} allows the host {entry}, which is left out, as your own list does not",
                    file.display()
                ));
            }
        }
        Ok(())
    }

    fn add_project(&mut self, query: &Query) -> Result<(), ConfigError> {
        let user = self.settings.clone();
        if let Some(folder) = nearest(query.cwd, |folder| folder.join(".mcp.json").exists()) {
            self.add_project_servers(folder, query, &user)?;
        }
        for name in PROJECT_FILES {
            let holds_it = |folder: &Path| folder.join(PROJECT_FOLDER).join(name).exists();
            let Some(folder) = nearest(query.cwd, holds_it) else { continue };
            let file = folder.join(PROJECT_FOLDER).join(name);
            let Some(mut settings) = json_file::load_if_present::<Settings>(&file, Format::Ours)?
            else {
                continue;
            };
            self.narrow_hosts(&file, &mut settings, [&user, query.flags])?;
            // Untrusted hooks stop no run. They are skipped, like those of other agents' files.
            let hooks = std::mem::take(&mut settings.hooks);
            let trust::Scrutiny { restricted, confined } =
                trust::scrutinise(&settings.to_tree(), &user)?;
            let keys = restricted.into_iter().chain(confined.clone()).collect();
            let request = TrustRequest { file: file.clone(), keys };
            if !query.trust {
                let (sandboxed, refused): (Vec<_>, Vec<_>) = request
                    .untrusted_keys(query.env)
                    .into_iter()
                    .partition(|key| confined.contains_key(*key));
                if !refused.is_empty() && query.context == RunContext::Job {
                    let why = format!(
                        "{PROJECT_FOLDER}/{name} sets {}, which is skipped, as a clone is not \
                         trusted",
                        refused.join(", ")
                    );
                    self.warnings.push(Hint::TRUST_OR_OWN_CONFIG.after(&why, query.front));
                    settings = trust::without(&settings, &refused)?;
                } else if !refused.is_empty() {
                    let what = format!(
                        "{} sets {}, which needs your trust",
                        file.display(),
                        refused.join(", ")
                    );
                    return Err(ConfigError::Untrusted { what });
                }
                if let Some(key) = sandboxed.first() {
                    self.needs_sandbox = Some((*key).to_owned());
                }
            }
            if weakens_verification(&settings, &user) {
                self.warnings.push(format!(
                    "{} removes checks or protected files that your own config sets",
                    file.display()
                ));
            }
            if weakens_evidence(&settings.verify, &user.verify) {
                self.warnings.push(format!(
                    "{} asks for less evidence than your own config does",
                    file.display()
                ));
            }
            self.trust_requests.push(request);
            start_servers_in(folder, &mut settings);
            self.add_file(file, Settings { hooks, ..settings }, true)?;
        }
        Ok(())
    }

    fn add_project_servers(
        &mut self,
        folder: &Path,
        query: &Query,
        user: &Settings,
    ) -> Result<(), ConfigError> {
        let file = folder.join(".mcp.json");
        let loaded = match json_file::load_if_present::<McpFile>(&file, Format::Foreign) {
            // A file that cannot be read cannot be the one that was trusted.
            Err(error) if !query.trust => {
                self.warnings.push(format!("{error}; its servers are skipped"));
                self.skipped_servers = Some(error);
                return Ok(());
            }
            loaded => loaded?,
        };
        let loaded = loaded.unwrap_or_default();
        if !loaded.is_about_servers() {
            self.warnings.push(format!("{} has no `mcpServers`", file.display()));
        }
        let mut settings = loaded.into_settings(&file, &mut self.warnings);
        let keys = trust::scrutinise(&settings.to_tree(), user)?.restricted;
        let request = TrustRequest { file: file.clone(), keys };
        if query.trust || request.untrusted_keys(query.env).is_empty() {
            fill_in_plugin_root(&mut settings, &file, query.env);
            start_servers_in(folder, &mut settings);
            self.replace_servers(&file, &settings)?;
        } else {
            let what = format!("{} starts servers, which needs your trust", file.display());
            self.skipped_servers = Some(ConfigError::Untrusted { what });
            let why = format!("{} is not trusted, so its servers are skipped", file.display());
            self.warnings.push(Hint::TRUST.after(&why, query.front));
        }
        self.trust_requests.push(request);
        Ok(())
    }
}

/// Whether `project` empties the `user`'s checks, or drops one of their protected globs.
fn weakens_verification(project: &Settings, user: &Settings) -> bool {
    let drops_checks =
        project.verify.checks.as_ref().is_some_and(Vec::is_empty) && !user.checks().is_empty();
    let keeps = |glob| project.verify.protect.as_ref().is_none_or(|globs| globs.contains(glob));
    drops_checks || !user.protected().iter().all(keeps)
}

/// Whether `project` lowers the bar of a `user` who has set one.
fn weakens_evidence(project: &VerifySettings, user: &VerifySettings) -> bool {
    let requires_less = project.require.is_some() && project.require < user.require;
    let allows_more = project.allow_test_changes.is_some()
        || project.allow_known_failures > user.allow_known_failures.or(Some(false));
    requires_less || (user.require.is_some() && allows_more)
}

/// A project's servers are written relative to the project, wherever in it reckon starts.
fn start_servers_in(folder: &Path, settings: &mut Settings) {
    for server in settings.mcp_servers.values_mut().filter(|server| server.command.is_some()) {
        // One that starts with a variable or a tilde is absolute once that is expanded.
        if !server.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(['$', '~'])) {
            let start = server.cwd.as_ref().map_or(folder.to_owned(), |cwd| folder.join(cwd));
            server.cwd = Some(start.to_string_lossy().into_owned());
        }
    }
}

/// The nearest folder, from `cwd` up to the top of the workspace, that `holds` something.
fn nearest(cwd: &Path, holds: impl Fn(&Path) -> bool) -> Option<&Path> {
    files::up_to_workspace(cwd).find(|folder| holds(folder))
}

//! Settings: finding the files, merging their layers and judging a project's trust.
//! Starts nothing, and knows no runner.

mod allowlist;
mod endpoint;
mod instructions;
mod json_file;
mod layers;
mod schema;
mod trust;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use allowlist::{
    Allowlist, BUILT_IN_TOOLS, READ_ONLY_PHASE, legal_name, mcp_prefix, mcp_server_of,
};
pub(crate) use endpoint::{Endpoint, Key, provider_named_by};
pub(crate) use instructions::{cli_project_paths, cli_project_trust, instruction_files};
pub(crate) use json_file::{
    Format, load as load_json, parse_json, parse_typed, schema_of, snake_case,
};
pub(crate) use layers::{Layer, Source, at, flags_tree, leaves, overlay, parse_seconds};
pub(crate) use schema::agent::Kind;
pub use schema::agent::{
    AgentConfig, CliConfig, Effort, MockConfig, Prices, ProcessConfig, Provider, RlmConfig,
};
pub use schema::keyword::UnknownKeyword;
pub(crate) use schema::keyword::{keywords, same_word};
pub(crate) use schema::mcp::{
    DEFAULT_MAX_MCP_TOOLS, Grant, McpRevision, McpServer, McpTransport, OAuthSettings,
    SigningAlgorithm,
};
pub use schema::mcp_builder::McpServerConfig;
#[cfg(feature = "server")]
pub(crate) use schema::server::ProjectSettings;
pub use schema::settings::SandboxMode;
pub(crate) use schema::settings::{
    AgentSettings, BudgetSettings, Check, DEFAULT_MAX_ITERATIONS, DEFAULT_MAX_LOG_LINES,
    DEFAULT_MAX_REPAIRS, DEFAULT_MAX_REVIEWS, DEFAULT_TIMEOUT_SECONDS, DEFAULT_TOOL_RESULT_BYTES,
    Fallback, ForgeKind, ForgeSettings, SandboxSettings, Settings, VerifySettings,
};
pub(crate) use trust::TrustRequest;

use crate::environment::{Environment, NoHome, Unset};
use crate::files;

pub(crate) const PROJECT_FOLDER: &str = ".reckon";
pub(crate) const PROJECT_FILES: [&str; 2] = ["config.json", "config.local.json"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("{0}")]
    Invalid(String),
    #[error(
        "{what}.\nRun `reckon trust` to see and accept the project's settings, pass --trust for \
         this command alone, or pass --no-project-config to ignore them."
    )]
    Untrusted { what: String },
    #[error(
        "`{kind}` cannot be told to pass over {file}, which needs your trust.\nRead it and run \
         `reckon trust`, pass --trust for this command alone, or use another --agent."
    )]
    UntrustedForCli { kind: Kind, file: String },
    #[error(transparent)]
    Unset(#[from] Unset),
    #[error(transparent)]
    NoHome(#[from] NoHome),
}

impl ConfigError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}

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
    pub(crate) warnings: Vec<String>,
}

/// An `mcpServers` file of another tool.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
struct McpFile {
    mcp_servers: BTreeMap<String, McpServer>,
    /// VS Code's name for the same.
    servers: BTreeMap<String, McpServer>,
    /// Its place in VS Code's settings.
    mcp: EditorSettings,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct EditorSettings {
    servers: BTreeMap<String, McpServer>,
}

impl McpFile {
    fn into_settings(mut self) -> Settings {
        self.servers.append(&mut self.mcp.servers);
        self.servers.append(&mut self.mcp_servers);
        Settings { mcp_servers: self.servers, ..Settings::default() }
    }
}

impl Config {
    pub(crate) fn load(query: &Query) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        let reads_surroundings = query.context != RunContext::Embedded;
        if reads_surroundings
            && let Some(path) = query.env.reckon_config().map(|folder| folder.join("config.json"))
            && let Some(settings) = json_file::load_if_present::<Settings>(&path, Format::Ours)?
        {
            config.add(Source::File(path), settings.to_tree())?;
        }
        if reads_surroundings && !query.sources.no_project_config {
            config.add_project(query)?;
        }
        if let Some(path) = &query.sources.config_file {
            let settings: Settings = json_file::load(path, Format::Ours)?;
            config.add(Source::File(path.clone()), settings.to_tree())?;
        }
        for path in &query.sources.mcp_files {
            let settings = json_file::load::<McpFile>(path, Format::Foreign)?.into_settings();
            if settings.mcp_servers.is_empty() {
                config.warnings.push(format!("{} has no `mcpServers`", path.display()));
            }
            config.replace_servers(path, &settings)?;
        }
        let phase = query.phase.and_then(|name| config.settings.phases.get_key_value(name));
        let mut phase = phase.map(|(name, phase)| {
            let agent = Settings { agent: phase.agent.clone(), ..Settings::default() };
            Layer { source: Source::Phase(name.clone()), tree: agent.to_tree() }
        });
        // The flags of an item are for all its phases, so one phase's own agent beats them.
        let below =
            phase.take_if(|_| matches!(query.context, RunContext::Alone | RunContext::Embedded));
        let is_job = query.context == RunContext::Job;
        let first_given = config.layers.len();
        let mut layers = Vec::from_iter(below);
        if reads_surroundings {
            layers.extend(layers::from_variables(query.env, is_job)?);
        }
        for layer in layers {
            config.add(layer.source, layer.tree)?;
        }
        config.add(Source::Flag, flags_tree(query.flags, &config.settings))?;
        if let Some(path) =
            query.env.get("AI_CLI_PATH").filter(|_| is_job && config.settings.kind() != Kind::Rlm)
        {
            config.add(Source::Variable("AI_CLI_PATH"), json!({ "agent": { "command": path } }))?;
        }
        // Whoever asks for the mock wants no model called in any phase.
        let asks_for_mock = config.settings.kind() == Kind::Mock
            && config.layers[first_given..]
                .iter()
                .any(|layer| layer.tree["agent"]["kind"] == "mock");
        if let Some(layer) = phase.filter(|_| !asks_for_mock) {
            config.add(layer.source, layer.tree)?;
            config.add(Source::Flag, json!({ "agent": { "maxIterations": query.flags.agent.rlm.max_iterations.or(config.settings.agent.rlm.max_iterations) } }))?;
        }
        if query.flags.verify.checks.is_some() {
            config.needs_sandbox.take_if(|key| key == "verify.checks");
        }
        if reads_surroundings {
            match endpoint::claude_variables(query.env) {
                Ok(variables) => config.claude_variables = variables,
                Err(error) => config.warnings.push(format!("{error}; that file is not used")),
            }
        }
        Ok(config)
    }

    fn add(&mut self, source: Source, tree: Value) -> Result<(), ConfigError> {
        self.settings = overlay(&self.settings, &tree)?;
        self.layers.push(Layer { source, tree });
        Ok(())
    }

    /// In other tools' files an entry is a whole server, never a patch to one.
    fn replace_servers(&mut self, path: &Path, file: &Settings) -> Result<(), ConfigError> {
        self.settings.mcp_servers.retain(|name, _| !file.mcp_servers.contains_key(name));
        self.add(Source::File(path.to_owned()), file.to_tree())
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
                    self.warnings.push(format!("{PROJECT_FOLDER}/{name} sets {}, which is skipped, as a clone is not trusted; pass --trust, or name a file of your own with --config", refused.join(", ")));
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
            let drops_checks = settings.verify.checks.as_ref().is_some_and(Vec::is_empty)
                && !user.checks().is_empty();
            let keeps =
                |glob| settings.verify.protect.as_ref().is_none_or(|globs| globs.contains(glob));
            if drops_checks || !user.protected().iter().all(keeps) {
                self.warnings.push(format!(
                    "{} removes checks or protected files that your own config sets",
                    file.display()
                ));
            }
            self.trust_requests.push(request);
            start_servers_in(folder, &mut settings);
            self.add(Source::File(file), settings.to_tree())?;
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
        let mut settings = loaded.unwrap_or_default().into_settings();
        let keys = trust::scrutinise(&settings.to_tree(), user)?.restricted;
        let request = TrustRequest { file: file.clone(), keys };
        if query.trust || request.untrusted_keys(query.env).is_empty() {
            start_servers_in(folder, &mut settings);
            self.replace_servers(&file, &settings)?;
        } else {
            let what = format!("{} starts servers, which needs your trust", file.display());
            self.skipped_servers = Some(ConfigError::Untrusted { what });
            self.warnings.push(format!(
                "{} is not trusted, so its servers are skipped; run `reckon trust` or pass --trust",
                file.display()
            ));
        }
        self.trust_requests.push(request);
        Ok(())
    }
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

/// The JSON Schema of a config file, for editors.
pub(crate) fn editor_schema() -> Value {
    fn close(schema: &mut Value) {
        match schema {
            Value::Object(fields) => {
                fields.shift_remove("default");
                fields.values_mut().for_each(close);
                if let Some(Value::Object(properties)) = fields.get_mut("properties") {
                    for (key, property) in properties.clone() {
                        properties.entry(json_file::snake_case(&key)).or_insert(property);
                    }
                    fields.insert("additionalProperties".to_owned(), json!(false));
                }
            }
            Value::Array(items) => items.iter_mut().for_each(close),
            _ => {}
        }
    }
    let mut schema = schema_of::<Settings>();
    close(&mut schema);
    schema
}

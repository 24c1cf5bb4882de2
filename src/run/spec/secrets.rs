//! Which values a run masks, and which variables its commands do not get.

use std::path::Path;

use super::WorkspaceSpec;
use super::agent::AgentSpec;
use crate::config::Endpoint;
use crate::environment::{Environment, Secrets, is_secret, without_logins};
use crate::mcp::ServerSpec;
use crate::run::RunRequest;
use crate::text;

/// A shorter value turns up inside others by chance.
const MIN_SECRET_LENGTH: usize = 8;

pub(super) fn secrets_of(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    agent: &AgentSpec,
    servers: &[ServerSpec],
) -> Secrets {
    let endpoints = || agent.models().map(|model| &model.endpoint);
    let mut certain: Vec<_> = endpoints().flat_map(Endpoint::secrets).collect();
    certain.extend(request.isolation.secrets_in(&request.env));

    let mut variables: Vec<_> = agent.env.texts().collect();
    variables.extend(request.env.texts());
    variables.extend(request.claude_variables.texts());
    variables.extend(endpoints().map(|endpoint| ("BASE_URL", &*endpoint.base_url)));
    secrets_among(certain, variables, servers, &workspace.cwd)
}

/// The `certain` values, and those of `variables` and `servers` that look secret to a run in `cwd`.
pub(in crate::run) fn secrets_among(
    certain: Vec<(&str, &str)>,
    variables: Vec<(&str, &str)>,
    servers: &[ServerSpec],
    cwd: &Path,
) -> Secrets {
    let of_servers: Vec<_> = servers.iter().flat_map(ServerSpec::values).collect();
    let mut candidates = variables;
    candidates.extend(of_servers.iter().map(|(name, value)| (&**name, &**value)));
    // A folder's name is no secret, and paths must stay usable.
    candidates.retain(|(_, value)| !cwd.iter().any(|folder| folder == *value));
    Secrets::new(certain, candidates)
}

/// The variables of a run's commands.
pub(crate) struct CommandEnv {
    pub(crate) visible: Environment,
    /// The names of the others.
    pub(crate) withheld: Vec<String>,
}

impl CommandEnv {
    pub(super) fn of(request: &RunRequest, agent: &AgentSpec, secrets: &Secrets) -> Self {
        let mut withheld = Vec::new();
        for (name, value) in agent.env.texts() {
            let is_withheld = is_forbidden(name, value, request, &agent.env)
                || (!is_passed(name, request) && holds_secret(name, value, request, secrets));
            if is_withheld {
                withheld.push(name.to_owned());
            }
        }
        // Git refuses to run if one of the counted values is missing.
        if withheld.iter().any(|name| name.starts_with("GIT_CONFIG_VALUE_")) {
            withheld.push("GIT_CONFIG_COUNT".to_owned());
        }
        let mut visible = agent.env.filtered(|name| !withheld.iter().any(|other| other == name));
        // Or a package manager would turn to the public registry, in silence.
        for name in withheld.iter().filter(|name| names_a_registry(name)) {
            let address = agent.env.get(name).map(without_logins).unwrap_or_default();
            if !address.is_empty() && !holds_secret(name, &address, request, secrets) {
                visible.set(name, &*address);
            }
        }
        Self { visible, withheld }
    }
}

fn names_a_registry(variable: &str) -> bool {
    let endings = ["INDEX", "INDEX_URL", "REGISTRY", "REGISTRY_SERVER", "GOPROXY"];
    endings.iter().any(|ending| variable.to_uppercase().ends_with(ending))
}

/// An item or a job keeps some values from commands under any name, whatever the settings say.
fn is_forbidden(name: &str, value: &str, request: &RunRequest, env: &Environment) -> bool {
    request.isolation.withheld.iter().any(|forbidden| {
        let is_inside = |secret: &str| secret.len() >= MIN_SECRET_LENGTH && value.contains(secret);
        forbidden == name || env.get(forbidden).is_some_and(is_inside)
    })
}

/// Whether commands get the variable even if it holds a secret.
fn is_passed(name: &str, request: &RunRequest) -> bool {
    let mut patterns = request.settings.sandbox.pass_env.iter().flatten();
    // Without its proxy, a command has no network at all.
    name.to_uppercase().ends_with("_PROXY")
        || matches!(name, "PATH" | "HOME")
        || patterns.any(|pattern| text::wildcard(pattern, name))
}

fn holds_secret(name: &str, value: &str, request: &RunRequest, secrets: &Secrets) -> bool {
    is_secret(name, value)
        || secrets.found_in(value)
        || request.isolation.secret_variables.iter().any(|secret| secret == name)
        || request.settings.agent.rlm.api_key_env.as_deref() == Some(name)
}

//! What the server's config lets a request choose, and the order that follows from the two.

use std::net::IpAddr;

use ipnet::IpNet;
use reqwest::Url;

use super::evidence_rules;
use super::problem::{Problem, ProblemKind};
use super::repo_rules::RepoRules;
use super::store::tokens::check_project_name;
use super::task::{NewTask, ProjectChoices, Task};
use crate::config::{
    AgentSettings, DEFAULT_TIMEOUT_SECONDS, ProjectSettings, Settings, flags_tree, overlay,
};
use crate::jobs::Order;
use crate::run::{StartError, StartErrorKind, check_message};
use crate::text;

pub(crate) struct Policy {
    /// The server's config and flags, merged.
    pub(crate) settings: Settings,
    /// The forge was given by flags, and so holds for a repository on any host.
    pub(crate) forge_is_named: bool,
    pub(crate) allows_local_repos: bool,
    /// The environment of tasks that name none.
    pub(crate) environment: Option<String>,
    /// Where people reach the page.
    pub(crate) url: Option<String>,
}

/// A mistake in the server's config or flags, found at its start.
#[derive(Debug, thiserror::Error)]
pub(super) enum PolicyError {
    #[error("the default environment: `environments` has no `{0}`")]
    DefaultEnvironment(String),
    #[error("server.projects.{project}: `environments` has no `{environment}`")]
    ProjectEnvironment { project: String, environment: String },
    #[error("server.projects.{project}: {rule}")]
    ProjectName { project: String, rule: String },
    #[error("server.publicUrl: `{0}` is no URL such as https://reckon.example.com")]
    PublicUrl(String),
    #[error(
        "server.trustedProxies: `{0}` is no address such as 10.0.0.7, \
         nor a network such as 10.0.0.0/24"
    )]
    TrustedProxy(String),
}

impl From<PolicyError> for StartError {
    fn from(error: PolicyError) -> Self {
        Self::new(StartErrorKind::Config, error.to_string())
    }
}

impl Policy {
    /// Finds the mistakes that would otherwise show only when a task runs.
    pub(super) fn check(&self) -> Result<(), PolicyError> {
        let is_unknown = |name: &String| !self.settings.environments.contains_key(name);
        if let Some(name) = &self.environment
            && is_unknown(name)
        {
            return Err(PolicyError::DefaultEnvironment(name.clone()));
        }
        for (name, project) in &self.settings.server.projects {
            check_project_name(name)
                .map_err(|rule| PolicyError::ProjectName { project: name.clone(), rule })?;
            for environment in project.environments.iter().flatten().chain(&project.environment) {
                if is_unknown(environment) {
                    return Err(PolicyError::ProjectEnvironment {
                        project: name.clone(),
                        environment: environment.clone(),
                    });
                }
            }
        }
        if let Some(url) = &self.settings.server.public_url
            && !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        {
            return Err(PolicyError::PublicUrl(url.clone()));
        }
        Ok(())
    }

    pub(super) fn trusted_proxies(&self) -> Result<Vec<IpNet>, PolicyError> {
        let parse = |proxy: &String| {
            let network = proxy.parse().or_else(|_| proxy.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| PolicyError::TrustedProxy(proxy.clone()))
        };
        self.settings.server.trusted_proxies.iter().flatten().map(parse).collect()
    }

    fn project(&self, name: &str) -> ProjectSettings {
        self.settings.server.projects.get(name).cloned().unwrap_or_default()
    }

    pub(super) fn choices(&self, name: String) -> ProjectChoices {
        let project = self.project(&name);
        let environments = project
            .environments
            .unwrap_or_else(|| self.settings.environments.keys().cloned().collect());
        ProjectChoices {
            name,
            repos: project.repos.unwrap_or_default(),
            agents: project.agents.into_keys().collect(),
            environments,
        }
    }

    /// The order for a request, or why it is not allowed. Each attempt gets a new one, so that the
    /// config of that time holds.
    pub(super) fn order(&self, task: &Task, request: NewTask) -> Result<Order, Problem> {
        let invalid = |why: String| ProblemKind::Invalid.because(why);
        check_message(&request.prompt).map_err(|error| invalid(error.message))?;
        if request.prompt.contains('\0') {
            return Err(invalid("the prompt holds a NUL; send text".to_owned()));
        }
        for (field, name) in [("base", &request.base), ("name", &request.name)] {
            if name.as_ref().is_some_and(|name| {
                !(1..=200).contains(&name.trim().len())
                    || name.starts_with('-')
                    || name.contains(char::is_control)
            }) {
                return Err(invalid(format!(
                    "`{field}` must be 1 to 200 bytes of text that do not start with `-`"
                )));
            }
        }
        let project = self.project(&task.project);
        let mut settings = self.settings_for(&project, &request)?;
        let repo_rules = RepoRules {
            patterns: project.repos.as_deref().unwrap_or_default(),
            allows_local: self.allows_local_repos,
            forge_url: settings.forge.url.as_deref(),
        };
        repo_rules.check(&request.repo)?;
        let known = self.choices(task.project.clone()).environments;
        if let Some(name) = request.environment.as_ref().filter(|name| !known.contains(name)) {
            return Err(not_among("environment", name, &known));
        }
        let environment = request.environment.or(project.environment).or(self.environment.clone());
        settings.environments.retain(|name, _| Some(name) == environment.as_ref());
        Ok(Order {
            id: task.id.clone(),
            attempt: task.attempt,
            project: task.project.clone(),
            prompt: request.prompt,
            repo: request.repo,
            name: request.name,
            phased: request.phased,
            draft: request.draft,
            push: !request.no_push,
            environment,
            settings,
            forge_is_named: self.forge_is_named,
            creator: Some(task.creator.clone()),
            link: self
                .url
                .as_ref()
                .map(|url| format!("{}/#/{}/{}", url.trim_end_matches('/'), task.project, task.id)),
        })
    }

    fn settings_for(
        &self,
        project: &ProjectSettings,
        request: &NewTask,
    ) -> Result<Settings, Problem> {
        let lay = |lower: &Settings, upper: Settings| {
            overlay(lower, &flags_tree(&upper, lower))
                .map_err(|error| ProblemKind::Internal.because(error.to_string()))
        };
        // An order leaves out what is about one machine. Each has that from its own config.
        let mut shared = self.settings.clone();
        shared.server = Default::default();
        shared.kubernetes = Default::default();
        shared.mcp_servers = Default::default();
        shared.agent.rlm.forget_secrets();
        shared.agent.rlm.api_key_command = None;
        shared.sandbox.writable = None;
        shared.sandbox.readable = None;
        let mut settings = lay(&shared, project.as_settings())?;

        if let Some(name) = &request.agent {
            let agent = match project.agents.get(name) {
                Some(agent) => agent.clone(),
                None if name == settings.kind().as_str() => AgentSettings::default(),
                None => {
                    return Err(not_among(
                        "agent",
                        name,
                        &Vec::from_iter(project.agents.keys().cloned()),
                    ));
                }
            };
            settings = lay(&settings, Settings { agent, ..Settings::default() })?;
        }
        settings.base_branch = request.base.clone().or(settings.base_branch);
        let timeout = settings.timeout_seconds.or(Some(DEFAULT_TIMEOUT_SECONDS));
        settings.timeout_seconds = within("timeout_seconds", request.timeout_seconds, 1, timeout)?;
        settings.budget.tokens =
            within("max_total_tokens", request.max_total_tokens, 1, settings.budget.tokens)?;
        settings.budget.usd =
            within("max_cost_usd", request.max_cost_usd, 0.0, settings.budget.usd)?;
        evidence_rules::apply(request, &mut settings.verify)?;
        Ok(settings)
    }
}

/// What a request `asked` for, if that is within bounds. Without a request, the `limit`.
fn within<T: PartialOrd + Copy + std::fmt::Display>(
    field: &str,
    asked: Option<T>,
    least: T,
    limit: Option<T>,
) -> Result<Option<T>, Problem> {
    match (asked, limit) {
        (Some(asked), _) if asked < least => {
            Err(ProblemKind::Invalid.because(format!("`{field}` must be at least {least}")))
        }
        (Some(asked), Some(limit)) if asked > limit => Err(ProblemKind::Forbidden
            .because(format!("`{field}` may be at most the project's {limit}"))),
        _ => Ok(asked.or(limit)),
    }
}

fn not_among(what: &str, name: &str, known: &[String]) -> Problem {
    let advice = if known.is_empty() {
        "it has none to choose from".to_owned()
    } else {
        format!("use one of: {}", known.join(", "))
    };
    ProblemKind::Forbidden
        .because(format!("the project has no {what} named `{}`; {advice}", text::abridge(name, 60)))
}

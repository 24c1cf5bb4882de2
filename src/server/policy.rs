//! What the server's config lets a request choose, and the order that follows from the two.

use reqwest::Url;

use super::problem::{Problem, ProblemKind};
use super::store::tokens::check_project_name;
use super::task::{NewTask, ProjectChoices, Task};
use crate::config::{
    AgentSettings, DEFAULT_TIMEOUT_SECONDS, ProjectSettings, Settings, flags_tree, overlay,
};
use crate::jobs::Order;
use crate::run::check_message;
use crate::text;

pub(crate) struct Policy {
    /// The server's config and flags, merged.
    pub(crate) settings: Settings,
    pub(crate) forge_is_named: bool,
    pub(crate) allows_local_repos: bool,
    /// For tasks that name none.
    pub(crate) environment: Option<String>,
    /// Where people reach the page.
    pub(crate) url: Option<String>,
}

impl Policy {
    /// What would otherwise show only in a task.
    pub(super) fn check(&self) -> Result<(), String> {
        let exists = |name: &String| {
            let is_known = self.settings.environments.contains_key(name);
            is_known.then_some(()).ok_or_else(|| format!("`environments` has no `{name}`"))
        };
        self.environment
            .iter()
            .try_for_each(exists)
            .map_err(|why| format!("--environment: {why}"))?;
        for (name, project) in &self.settings.server.projects {
            let mut named = project.environments.iter().flatten().chain(&project.environment);
            check_project_name(name)
                .and_then(|()| named.try_for_each(exists))
                .map_err(|why| format!("server.projects.{name}: {why}"))?;
        }
        let is_web = |url: &String| {
            Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        };
        match self.settings.server.public_url.as_ref().filter(|url| !is_web(url)) {
            Some(url) => Err(format!(
                "server.publicUrl: `{url}` is no URL such as https://reckon.example.com"
            )),
            None => Ok(()),
        }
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

    /// Made anew for each attempt, so that the config of that time holds.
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
        self.check_repo(&request.repo, &project, &settings)?;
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
        // These are about one machine, which has them from its own config.
        let mut shared = self.settings.clone();
        (shared.server, shared.kubernetes, shared.mcp_servers, shared.agent.rlm.env) =
            Default::default();
        (shared.sandbox.writable, shared.sandbox.readable) = (None, None);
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
        Ok(settings)
    }

    fn check_repo(
        &self,
        repo: &str,
        project: &ProjectSettings,
        settings: &Settings,
    ) -> Result<(), Problem> {
        let forbidden = |why: &str| Err(ProblemKind::Forbidden.because(why));
        let url = Url::parse(repo).ok().filter(|_| repo.contains("://"));
        let is_local = repo.starts_with('/') || text::head(repo, 5).eq_ignore_ascii_case("file:");
        let is_scp = !is_local
            && url.is_none()
            && repo.split_once(':').is_some_and(|(host, path)| {
                !host.is_empty()
                    && !host.contains('/')
                    && !path.is_empty()
                    && !path.starts_with([':', '-'])
                    && !path.starts_with("//")
            });
        // Whatever a server or git would read in another way than a pattern does.
        let is_odd = repo.len() > 2000
            || repo.starts_with('-')
            || repo.contains(|c: char| {
                c.is_control()
                    || "\\?#".contains(c)
                    || (!is_local && c.is_whitespace())
                    || (c == '%' && !repo.starts_with('/')) && repo.replace("%20", "").contains('%')
            })
            || repo.split(['/', ':']).any(|part| part == ".." || part == ".");
        if is_odd || !(is_local || is_scp || url.is_some()) {
            return Err(ProblemKind::Invalid.because("`repo` must be a plain URL, such as https://github.com/team/app or git@github.com:team/app.git"));
        }
        if url.as_ref().is_some_and(|url| {
            url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty())
        }) {
            return Err(ProblemKind::Invalid.because("`repo` must hold no login, as the task is shown to others; the server has its own token"));
        }
        if is_local && !self.allows_local_repos {
            return forbidden(
                "the server takes a local path only if it is started with --allow-local-repos",
            );
        }
        let repos = project.repos.as_deref().unwrap_or_default();
        if !repos.is_empty() {
            let is_allowed = repos.iter().any(|pattern| fits(pattern, repo));
            return if is_allowed {
                Ok(())
            } else {
                forbidden(&format!(
                    "the project allows only these repositories: {}",
                    repos.join(", ")
                ))
            };
        }
        let forge = settings.forge.url.as_deref().and_then(|forge| Url::parse(forge).ok());
        match url {
            Some(url)
                if !is_local
                    && !matches!(url.scheme(), "https" | "ssh")
                    && forge.is_none_or(|forge| forge.origin() != url.origin()) =>
            {
                forbidden(
                    "the project allows https and ssh; for anything else, name the repository in its `repos`",
                )
            }
            _ => Ok(()),
        }
    }
}

/// A `*` in the host stays in the host.
fn fits(pattern: &str, repo: &str) -> bool {
    fn parts(text: &str) -> (&str, &str) {
        let text = text.trim_end_matches('/').trim_end_matches(".git");
        let end = match text.find("://") {
            Some(scheme) => text[scheme + 3..].find('/').map(|slash| scheme + 3 + slash),
            None => text.find([':', '/']),
        };
        text.split_at(end.unwrap_or(text.len()))
    }
    let ((host, path), (given_host, given_path)) = (parts(pattern), parts(repo));
    pattern == "*"
        || (text::wildcard(&host.to_lowercase(), &given_host.to_lowercase())
            && text::wildcard(path, given_path))
}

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

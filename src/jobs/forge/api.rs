//! Finding and opening pull requests on GitHub and Gitea.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::detect::{Forge, ForgeDialect};
use crate::event::{Failure, FailureKind};
use crate::workflow::Reporter;
use crate::{net, text};

const CALL_DEADLINE: Duration = Duration::from_secs(60);
const MAX_BODY: usize = 32 << 20;
const ATTEMPTS: u32 = 4;
const PAGE_SIZE: &str = "50";
const MAX_PAGES: usize = 200;
/// What GitHub asks for when it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize)]
pub(crate) struct NewPullRequest {
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) head: String,
    pub(crate) base: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) draft: bool,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    pub(crate) html_url: String,
    #[serde(default)]
    pub(crate) title: String,
    head: Option<Head>,
}

#[derive(Deserialize)]
struct Head {
    r#ref: String,
    repo: Option<HeadRepository>,
}

#[derive(Deserialize)]
struct HeadRepository {
    full_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    message: String,
    errors: Option<Vec<Complaint>>,
}

enum ForgeError {
    /// The request may have been carried out all the same.
    Transient(String),
    Refused(StatusCode, String),
    Permanent(String),
}

pub(crate) struct ForgeApi<'a> {
    pub(crate) forge: &'a Forge,
    pub(crate) reporter: &'a Reporter,
    pub(crate) deadline: Instant,
}

impl ForgeApi<'_> {
    /// The open pull request from `branch`.
    pub(crate) async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, Failure> {
        let mut attempt = 0;
        loop {
            match self.look_for(branch).await {
                Err(ForgeError::Transient(_)) if attempt + 1 < ATTEMPTS => {
                    pause(&mut attempt).await
                }
                found => {
                    return found
                        .map_err(|trouble| self.failure("list the pull requests of", trouble));
                }
            }
        }
    }

    async fn look_for(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError> {
        let Forge { dialect, owner, name, .. } = self.forge;
        // Gitea ignores the filter, and a fork may have a branch of the same name.
        let is_ours = |pull: &PullRequest| {
            let source = |head: &Head| head.repo.as_ref().and_then(|repo| repo.full_name.clone());
            pull.head.as_ref().is_some_and(|head| {
                head.r#ref == branch
                    && source(head).is_none_or(|source| {
                        source.eq_ignore_ascii_case(&format!("{owner}/{name}"))
                    })
            })
        };
        let mut last_first = None;
        for page in 1..=MAX_PAGES {
            let mut url = self.pulls_url();
            url.query_pairs_mut().append_pair("state", "open");
            match dialect {
                ForgeDialect::GitHub => {
                    url.query_pairs_mut().append_pair("head", &format!("{owner}:{branch}"))
                }
                ForgeDialect::Gitea => url
                    .query_pairs_mut()
                    .extend_pairs([("limit", PAGE_SIZE), ("page", &page.to_string())]),
            };
            let pulls: Vec<PullRequest> = self.call(Method::GET, url, None).await?;
            let first = pulls.first().map(|pull| pull.html_url.clone());
            let found = pulls.into_iter().find(is_ours);
            if found.is_some()
                || *dialect == ForgeDialect::GitHub
                || first.is_none()
                || first == last_first
            {
                return Ok(found);
            }
            last_first = first;
        }
        Err(ForgeError::Permanent("it has too many open ones to look through".to_owned()))
    }

    /// The link to the new pull request, or to the one that its branch has already.
    pub(crate) async fn open(&self, mut pull: NewPullRequest) -> Result<String, Failure> {
        if self.forge.dialect == ForgeDialect::Gitea && std::mem::take(&mut pull.draft) {
            pull.title.insert_str(0, "WIP: ");
        }
        let mut attempt = 0;
        loop {
            let trouble =
                match self.call::<PullRequest>(Method::POST, self.pulls_url(), Some(&pull)).await {
                    Ok(opened) => return Ok(opened.html_url),
                    Err(trouble) => trouble,
                };
            let is_passing = matches!(trouble, ForgeError::Transient(_));
            if is_passing {
                pause(&mut attempt).await;
            }
            let may_exist = is_passing
                || matches!(
                    trouble,
                    ForgeError::Refused(StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY, _)
                );
            if may_exist && let Ok(Some(open)) = self.look_for(&pull.head).await {
                return Ok(open.html_url);
            }
            if !is_passing || attempt == ATTEMPTS {
                return Err(self.failure("open a pull request on", trouble));
            }
        }
    }

    fn pulls_url(&self) -> Url {
        let mut url = self.forge.api.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["repos", &self.forge.owner, &self.forge.name, "pulls"]);
        }
        url
    }

    /// Waits out rate limits.
    async fn call<T: serde::de::DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<&NewPullRequest>,
    ) -> Result<T, ForgeError> {
        let passing = |error: reqwest::Error| ForgeError::Transient(net::root_cause(&error));
        // A redirect would take the token with it.
        let client = net::client_for(&url)
            .timeout(CALL_DEADLINE)
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .map_err(passing)?;
        loop {
            let mut request =
                client.request(method.clone(), url.clone()).bearer_auth(&self.forge.token);
            request = match self.forge.dialect {
                ForgeDialect::GitHub => request.header(ACCEPT, "application/vnd.github+json"),
                ForgeDialect::Gitea => request.header(ACCEPT, "application/json"),
            };
            if let Some(body) = body {
                request = request
                    .header(CONTENT_TYPE, "application/json")
                    .body(serde_json::to_vec(body).unwrap_or_default());
            }
            let mut response = request.send().await.map_err(passing)?;
            let (status, mut bytes) = (response.status(), Vec::new());
            while bytes.len() < MAX_BODY
                && let Some(chunk) = response.chunk().await.map_err(passing)?
            {
                bytes.extend_from_slice(&chunk);
            }
            if status.is_success() {
                let odd = |_| {
                    ForgeError::Permanent(
                        "its answer is not that of a forge's API; check --forge and --forge-url"
                            .to_owned(),
                    )
                };
                return serde_json::from_slice(&bytes).map_err(odd);
            }
            let complaint: Complaint = serde_json::from_slice(&bytes).unwrap_or_default();
            let details = complaint.errors.into_iter().flatten().map(|detail| detail.message);
            let said: Vec<_> = [status.to_string(), complaint.message]
                .into_iter()
                .chain(details)
                .filter(|part| !part.is_empty())
                .collect();
            let said = text::abridge(&said.join(": "), 600).into_owned();
            match rate_limit(status, response.headers(), &said) {
                Some(wait) if wait >= self.deadline.saturating_duration_since(Instant::now()) => {
                    return Err(ForgeError::Permanent(format!(
                        "{said} (its rate limit ends in {} s, after the --timeout)",
                        wait.as_secs()
                    )));
                }
                Some(wait) => {
                    self.reporter
                        .warn(format!("waiting {} s for the forge's rate limit", wait.as_secs()))
                        .await;
                    tokio::time::sleep(wait).await;
                }
                None if status.is_server_error() => return Err(ForgeError::Transient(said)),
                None => return Err(ForgeError::Refused(status, said)),
            }
        }
    }

    fn failure(&self, action: &str, trouble: ForgeError) -> Failure {
        let Forge { api, owner, name, token_variable, .. } = self.forge;
        let why = match trouble {
            ForgeError::Transient(why) | ForgeError::Permanent(why) => why,
            ForgeError::Refused(status, why) => match status.as_u16() {
                300..=399 => {
                    format!("{why}; the repository or the API has moved, so give its new URL")
                }
                401 => format!("{why}; check {token_variable}"),
                403 | 404 => format!(
                    "{why}; check --forge-url, and that {token_variable} may write pull requests there"
                ),
                _ => why,
            },
        };
        Failure::new(FailureKind::Forge, format!("cannot {action} {owner}/{name} at {api}: {why}"))
    }
}

async fn pause(attempt: &mut u32) {
    tokio::time::sleep(Duration::from_millis(500) * 2u32.pow(*attempt)).await;
    *attempt += 1;
}

/// How long to wait, if the answer is a rate limit.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    let asked = header("retry-after").and_then(|value| {
        value
            .parse()
            .map(Duration::from_secs)
            .ok()
            .or_else(|| httpdate::parse_http_date(value).map(until).ok())
    });
    let reset =
        header("x-ratelimit-reset").filter(|_| header("x-ratelimit-remaining") == Some("0"));
    let reset = reset
        .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds.parse().ok()?)))
        .map(until);
    let is_named =
        status == StatusCode::TOO_MANY_REQUESTS || said.to_lowercase().contains("rate limit");
    let wait = asked.or(reset).or(is_named.then_some(USUAL_WAIT));
    wait.filter(|_| matches!(status.as_u16(), 403 | 429))
        .map(|wait| wait.max(Duration::from_secs(1)))
}

//! Finding and opening pull requests through a forge's API.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::complaint::complaint_in;
use super::detect::Forge;
use super::dialect::NewPullRequest;
use super::error::{ForgeError, Obstacle};
use crate::event::{Failure, FailureKind};
use crate::net;
use crate::workflow::Reporter;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
const MAX_BODY: usize = 32 << 20;
const ATTEMPTS: usize = 4;
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500));
const RETRIES: ExponentialBuilder = BACKOFF.with_max_times(ATTEMPTS - 1);
const OPEN: &str = "open a pull request on";
const MAX_PAGES: usize = 200;
/// What GitHub asks for when it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    pub(crate) html_url: String,
    #[serde(default)]
    pub(crate) title: String,
    #[serde(default)]
    pub(crate) number: u64,
    pub(crate) body: Option<String>,
    state: Option<String>,
    head: Option<Head>,
    base: Option<Head>,
}

impl PullRequest {
    pub(crate) fn is_open(&self) -> bool {
        self.state.as_deref() == Some("open")
    }

    pub(crate) fn base_branch(&self) -> Option<&str> {
        self.base.as_ref().map(|base| base.r#ref.as_str())
    }

    /// `repository` is `OWNER/NAME`. A fork may have a branch of the same name.
    fn comes_from(&self, repository: &str, branch: &str) -> bool {
        let Some(head) = &self.head else { return false };
        let source = head.repo.as_ref().and_then(|repo| repo.full_name.as_ref());
        head.r#ref == branch && source.is_none_or(|source| source.eq_ignore_ascii_case(repository))
    }
}

#[derive(Deserialize)]
pub(crate) struct Head {
    pub(crate) r#ref: String,
    #[serde(default)]
    pub(crate) sha: String,
    repo: Option<HeadRepository>,
}

#[derive(Deserialize)]
struct HeadRepository {
    full_name: Option<String>,
}

#[derive(Deserialize)]
struct RepositoryRights {
    permissions: Permissions,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    bytes: Vec<u8>,
}

pub(crate) struct ForgeApi<'a> {
    pub(crate) forge: &'a Forge,
    pub(crate) reporter: &'a Reporter,
    pub(crate) deadline: Instant,
}

impl ForgeApi<'_> {
    /// The open pull request from `branch`.
    pub(crate) async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, Failure> {
        let look = || self.look_for(branch);
        let found = look.retry(RETRIES).when(ForgeError::is_transient);
        found.await.map_err(|error| self.failure("list the pull requests of", &error))
    }

    /// `None` if it comes from a fork, also from one that is gone.
    pub(crate) fn own_head<'p>(&self, pull: &'p PullRequest) -> Option<&'p Head> {
        let repository = format!("{}/{}", self.forge.owner, self.forge.name);
        pull.head.as_ref().filter(|head| {
            let source = head.repo.as_ref().and_then(|repo| repo.full_name.as_ref());
            source.is_some_and(|source| source.eq_ignore_ascii_case(&repository))
        })
    }

    async fn look_for(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError> {
        let Forge { dialect, owner, name, .. } = self.forge;
        let repository = format!("{owner}/{name}");
        let mut first_of_last_page = None;
        for page in 1..=MAX_PAGES {
            let Some(query) = dialect.search(owner, branch, page) else { return Ok(None) };
            let mut url = self.pulls_url();
            url.query_pairs_mut().append_pair("state", "open").extend_pairs(query);
            let pulls: Vec<PullRequest> = self.call(Method::GET, url, None).await?;
            let first = pulls.first().map(|pull| pull.html_url.clone());
            // A server that ignores the page's number sends the same page again.
            let is_last_page = first.is_none() || first == first_of_last_page;
            let found = pulls.into_iter().find(|pull| pull.comes_from(&repository, branch));
            if found.is_some() || is_last_page {
                return Ok(found);
            }
            first_of_last_page = first;
        }
        Err(ForgeError::TooManyPullRequests)
    }

    /// Asks for a pull request from `base` into itself. No forge opens that, but each one looks at
    /// the token's rights first. No other request shows them.
    pub(crate) async fn rehearse_opening(&self, base: &str) -> Result<(), Obstacle> {
        let pull = NewPullRequest {
            title: "reckon checks that it may open pull requests".to_owned(),
            body: String::new(),
            head: base.to_owned(),
            base: base.to_owned(),
            draft: false,
        };
        let ask = || self.post::<PullRequest>(self.pulls_url(), &pull);
        let asked = ask.retry(RETRIES).when(ForgeError::is_transient).await;
        match asked {
            Err(error) if error.is_transient() => Err(Obstacle::Doubt(self.failure(OPEN, &error))),
            Err(error) if !error.is_about_the_content() => {
                Err(Obstacle::Refusal(self.failure(OPEN, &error)))
            }
            _ => Ok(()),
        }
    }

    /// The refusal that a push by the token's owner would meet, if a dry run would not show it.
    pub(crate) async fn hidden_refusal_to_push(&self) -> Option<Failure> {
        let Forge { dialect, owner, name, token_variable, .. } = self.forge;
        if !dialect.lets_readers_begin_a_push() {
            return None;
        }
        let rights: RepositoryRights = self.call(Method::GET, self.url_of(&[]), None).await.ok()?;
        let message = format!(
            "the owner of {token_variable} may only read {owner}/{name}; give them write access"
        );
        (!rights.permissions.push).then(|| Failure::new(FailureKind::Forge, message))
    }

    /// The link to the new pull request, or to the one that its branch has already.
    pub(crate) async fn open(&self, mut pull: NewPullRequest) -> Result<String, Failure> {
        self.forge.dialect.adapt(&mut pull);
        let mut opened = self.open_once(&pull).await;
        if pull.draft && matches!(opened, Err(ForgeError::NoDrafts(_))) {
            pull.mark_draft_in_title();
            let warning = "the repository takes no drafts, so the pull request is an ordinary \
                           one, with WIP in its title";
            self.reporter.warn(warning.to_owned()).await;
            opened = self.open_once(&pull).await;
        }
        opened.map_err(|error| self.failure(OPEN, &error))
    }

    /// Tries again after an outage, without ever opening a second one.
    async fn open_once(&self, pull: &NewPullRequest) -> Result<String, ForgeError> {
        // Each pause comes before a look at whether the call took effect, also the last call's.
        let mut pauses = BACKOFF.with_max_times(ATTEMPTS).build().peekable();
        loop {
            let opened = self.post::<PullRequest>(self.pulls_url(), pull);
            let error = match opened.await {
                Ok(opened) => return Ok(opened.html_url),
                Err(error) => error,
            };
            if error.is_transient()
                && let Some(pause) = pauses.next()
            {
                tokio::time::sleep(pause).await;
            }
            if error.may_exist_already()
                && let Ok(Some(open)) = self.look_for(&pull.head).await
            {
                return Ok(open.html_url);
            }
            if !error.is_transient() || pauses.peek().is_none() {
                return Err(error);
            }
        }
    }

    fn pulls_url(&self) -> Url {
        self.url_of(&["pulls"])
    }

    /// Of the repository, or of something in it.
    pub(super) fn url_of(&self, parts: &[&str]) -> Url {
        let mut url = self.forge.api.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .extend(["repos", &self.forge.owner, &self.forge.name])
                .extend(parts);
        }
        url
    }

    /// Tries again after an outage.
    pub(super) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, ForgeError> {
        let get = || self.call(Method::GET, url.clone(), None);
        get.retry(RETRIES).when(ForgeError::is_transient).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        url: Url,
        body: &impl Serialize,
    ) -> Result<T, ForgeError> {
        self.call(Method::POST, url, serde_json::to_vec(body).ok()).await
    }

    /// For a file, which may lie on another server. That one does not get the token.
    pub(super) async fn download(&self, url: Url) -> Result<Vec<u8>, ForgeError> {
        let Answer { status, headers, bytes } =
            self.exchange(Method::GET, url.clone(), None).await?;
        if status.is_success() {
            return Ok(bytes);
        }
        let place = headers.get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
        let Some(place) = place.filter(|_| status.is_redirection()) else {
            return Err(ForgeError::of_answer(status, complaint_in(status, &bytes)));
        };
        let client = net::client_for(&place).timeout(CALL_DEADLINE).build()?;
        let response = client.get(place).send().await?.error_for_status()?;
        Ok(net::read_body(response, MAX_BODY).await?)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<T, ForgeError> {
        let Answer { status, bytes, .. } = self.exchange(method, url, body).await?;
        if !status.is_success() {
            return Err(ForgeError::of_answer(status, complaint_in(status, &bytes)));
        }
        serde_json::from_slice(&bytes).map_err(|_| ForgeError::NotAForge)
    }

    /// Waits out rate limits.
    async fn exchange(
        &self,
        method: Method,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<Answer, ForgeError> {
        // A redirect would take the token with it.
        let client = net::client_for(&url)
            .timeout(CALL_DEADLINE)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        loop {
            let mut request =
                client.request(method.clone(), url.clone()).bearer_auth(&self.forge.token);
            request = request.header(ACCEPT, self.forge.dialect.media_type());
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            }
            let response = request.send().await?;
            let status = response.status();
            let headers = response.headers().clone();
            let bytes = net::read_body(response, MAX_BODY).await?;
            if status.is_success() {
                return Ok(Answer { status, headers, bytes });
            }
            let said = complaint_in(status, &bytes);
            match rate_limit(status, &headers, &said) {
                Some(wait) if wait >= self.deadline.saturating_duration_since(Instant::now()) => {
                    return Err(ForgeError::RateLimited { wait, said });
                }
                Some(wait) => {
                    self.reporter
                        .warn(format!("waiting {} s for the forge's rate limit", wait.as_secs()))
                        .await;
                    tokio::time::sleep(wait).await;
                }
                None => return Ok(Answer { status, headers, bytes }),
            }
        }
    }

    pub(super) fn failure(&self, action: &str, error: &ForgeError) -> Failure {
        let Forge { api, owner, name, token_variable, .. } = self.forge;
        let mut message = format!("cannot {action} {owner}/{name} at {api}: {error}");
        if let Some(advice) = error.advice(token_variable) {
            message += &format!("; {advice}");
        }
        Failure { hint: error.hint(), ..Failure::new(FailureKind::Forge, message) }
    }
}

/// How long to wait, if the answer is a rate limit.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    let until_reset = || {
        if header("x-ratelimit-remaining")? != "0" {
            return None;
        }
        let seconds = header("x-ratelimit-reset")?.parse().ok()?;
        UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).map(until)
    };
    if let Some(wait) = net::retry_after(headers).or_else(until_reset) {
        return Some(wait.max(Duration::from_secs(1)));
    }
    let is_rate_limit =
        status == StatusCode::TOO_MANY_REQUESTS || said.to_lowercase().contains("rate limit");
    is_rate_limit.then_some(USUAL_WAIT)
}
